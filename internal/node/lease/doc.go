// Package lease stops a node's writes to its leased volumes once the node has not
// heard from the servers for too long, whatever has become of the agent.
//
// The agent begins a [Watch] before it asks a plugin to mount, and ends it once nothing
// is mounted. Each watch is a deadline and a [Scope] in a small tmpfs, which outlives
// the agent, needs no room on a disk, and ends with the boot as the mounts do. The
// tmpfs and the watchdog exist only while there is a watch.
//
// The deadline is one word of shared memory. The agent moves it, and the watchdog fires
// it, by compare-and-swap: exactly one of them wins, and a stopped agent holds no lock
// that the watchdog needs. A watch that has lapsed never lives again. The node's lease
// can be revived, but only for new watches, and so for new mounts.
//
// The watchdog is this binary, in a session of its own. The agent knows it by a pipe
// that it holds from before the fork, never by its PID. When a deadline passes, it shuts
// the filesystem down, kills the allocations and unmounts, and does so again for any
// mount that appears until the watch has ended.
package lease
