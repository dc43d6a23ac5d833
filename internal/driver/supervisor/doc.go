// Package supervisor runs a task so that its process, its log and its exit status
// outlive the agent.
//
// The agent starts its own binary as a launcher, in a new session. The launcher
// starts the task as its child, in whatever way the driver has, and then executes
// the binary once more. This time a C constructor takes over before the Go runtime
// starts, and stays as the supervisor: it writes the logs, passes on signals, kills
// what the main process leaves behind, and records the exit.
//
// The agent knows a supervisor by the pipes in the task's state directory, never by
// its PID. A pipe has a writer exactly as long as its holder lives, so neither PID
// reuse nor a reboot can mislead. The pipes are held from before the fork, so there
// is no moment at which a process exists that [Recover] would miss.
//
// The main process dies with its supervisor. The agent kills the rest by cgroup.
//
// A command inside a running task is the child of a visitor, which starts it from the
// order that the supervisor has kept, and kills it if the agent dies.
//
// A task that an engine runs needs no supervisor, and gets only a writer for its log:
// a [Scribe] for two named pipes, or a [Relay] for Docker's stream.
package supervisor

// #cgo CFLAGS: -Wall -Wextra -Wno-unused-parameter -D_GNU_SOURCE
import "C"
