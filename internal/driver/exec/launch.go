package exec

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"

	_ "github.com/opencontainers/cgroups/devices" // Lets libcontainer apply device rules.
	"github.com/opencontainers/runc/libcontainer"
	_ "github.com/opencontainers/runc/libcontainer/nsenter" // Enters the namespaces, before the Go runtime starts.
	"github.com/opencontainers/runc/libcontainer/specconv"
	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/driver/oci"
	"github.com/berth-project/berth/internal/driver/supervisor"
)

const viewHint = "a task sees only the host's system directories and its own; " +
	"add what it needs with a `mount` block in its config, or with chroot_env in the agent's"

// execFD is a pipe from the container's first process. It is closed by a successful
// exec, and carries the error of a failed one.
const execFD = 3

type details struct {
	Grant     oci.Grant
	ChrootEnv map[string]string
	// Masked are the places in the view that hold the agent's secrets.
	Masked []string `json:",omitempty"`
	// State is libcontainer's, once the task runs.
	State json.RawMessage `json:",omitempty"`
}

var launcher = supervisor.Launcher[details]{Name: "berth-launch-exec", OwnMounts: true, Launch: launch, Enter: enter}

func init() {
	// libcontainer starts the container's first process under the launcher's name.
	if len(os.Args) > 1 && os.Args[0] == launcher.Name && os.Getenv("_LIBCONTAINER_INITPIPE") != "" {
		becomeTask()
	}
	launcher.Serve()
}

// becomeTask runs inside the container's namespaces, and never returns.
func becomeTask() {
	runtime.LockOSThread()
	unix.CloseOnExec(execFD)
	// The collector would close the task's standard error along with the replaced file.
	debug.SetGCPercent(-1)
	os.Stderr = os.NewFile(execFD, "exec")
	// libcontainer keeps this across the change of user.
	if err := unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0); err != nil {
		fmt.Fprintln(os.Stderr, "set the parent-death signal:", err)
		os.Exit(1)
	}
	libcontainer.Init()
}

func launch(order *supervisor.Order[details], stdio supervisor.Stdio) (int, error) {
	task := order.Task
	// What is made for the container has exactly the modes that are asked for.
	unix.Umask(0)
	spec, err := oci.Spec(task, order.Details.Grant)
	if err != nil {
		return 0, err
	}
	spec.Linux.CgroupsPath = order.Cgroup.Path
	spec.Root.Readonly = !task.Config.Privileged
	if !task.Config.Privileged {
		mask(spec, order.Details.Masked)
	}
	site := site(task.StateDir)
	if err := site.assemble(spec, order.Details.ChrootEnv); err != nil {
		return 0, err
	}
	if err := stdio.GiveTo(order.Details.Grant.Account.UID); err != nil {
		return 0, err
	}
	config, err := specconv.CreateLibcontainerConfig(&specconv.CreateOpts{Spec: spec})
	if err != nil {
		return 0, fmt.Errorf("configure the container: %w", err)
	}
	config.ParentDeathSignal = int(unix.SIGKILL)
	// libcontainer's directory ends with the launcher.
	container, err := libcontainer.Create(site.path("runc"), containerID, config)
	if err != nil {
		return 0, fmt.Errorf("create the container: %w", err)
	}
	process := processOf(spec.Process)
	process.Init, process.Stdin, process.Stdout, process.Stderr = true, stdio.In, stdio.Out, stdio.Err
	pid, err := run(container, process)
	if err != nil {
		return 0, err
	}
	state, err := container.State()
	if err == nil {
		// A command's launcher starts out in the root, whose own path ends with this process.
		state.Config.Rootfs = "/"
		order.Details.State, err = json.Marshal(state)
	}
	return pid, err
}

func processOf(spec *specs.Process) *libcontainer.Process {
	process := &libcontainer.Process{
		Args: spec.Args, Env: spec.Env, Cwd: spec.Cwd, UID: int(spec.User.UID), GID: int(spec.User.GID),
		// By default each step is described to the launcher, which drops it.
		LogLevel: strconv.Itoa(int(logrus.WarnLevel)),
	}
	for _, gid := range spec.User.AdditionalGids {
		process.AdditionalGroups = append(process.AdditionalGroups, int(gid))
	}
	return process
}

func run(container *libcontainer.Container, process *libcontainer.Process) (int, error) {
	outcome, report, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	process.ExtraFiles = []*os.File{report}
	if err := container.Run(process); err != nil {
		return 0, explain(process.Args[0], err.Error())
	}
	if err := report.Close(); err != nil {
		return 0, err
	}
	complaint, err := io.ReadAll(outcome)
	if err != nil {
		return 0, fmt.Errorf("wait for the command to be executed: %w", err)
	}
	if len(complaint) > 0 {
		return 0, explain(process.Args[0], string(bytes.TrimSpace(complaint)))
	}
	return process.Pid()
}

// explain adds the way out to a missing command. Errors leave the container only as text.
func explain(command, complaint string) error {
	_, lookup, inLookup := strings.Cut(complaint, fmt.Sprintf("exec: %q: ", command))
	switch {
	case inLookup && (strings.Contains(lookup, "not found") || strings.Contains(lookup, unix.ENOENT.Error())):
		return fmt.Errorf("command %s is not in the task's file system: %s", command, viewHint)
	case inLookup:
		return fmt.Errorf("execute %s: %s", command, lookup)
	case strings.HasPrefix(complaint, "exec ") && strings.HasSuffix(complaint, unix.ENOENT.Error()):
		return fmt.Errorf("the interpreter of %s is not in the task's file system: %s", command, viewHint)
	default:
		return fmt.Errorf("start the container: %s", complaint)
	}
}
