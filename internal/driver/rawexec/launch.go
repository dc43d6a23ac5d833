package rawexec

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/driver/account"
	"github.com/berth-project/berth/internal/driver/cgroup"
	"github.com/berth-project/berth/internal/driver/supervisor"
	"github.com/berth-project/berth/internal/model"
)

var launcher = supervisor.Launcher[account.Account]{Name: "berth-launch-raw-exec", Launch: launch, Enter: enter}

func init() { launcher.Serve() }

func launch(order *supervisor.Order[account.Account], stdio supervisor.Stdio) (int, error) {
	task := order.Task
	if len(order.Cgroup.Dirs) > 0 {
		// An agent in a container may see cgroups that it cannot write to.
		if err := order.Cgroup.Create(task.Resources); errors.Is(err, syscall.EROFS) || errors.Is(err, fs.ErrPermission) {
			order.Cgroup = cgroup.Group{}
		} else if err != nil {
			return 0, err
		}
	}
	args := append([]string{task.Config.Command}, task.Config.Args...)
	return spawn(order, args, order.Details.Environment(task.Env), stdio, &syscall.SysProcAttr{})
}

func spawn(order *supervisor.Order[account.Account], args, env []string, stdio supervisor.Stdio, sys *syscall.SysProcAttr) (int, error) {
	task, user := order.Task, order.Details
	sys.Setsid, sys.Pdeathsig = true, syscall.SIGKILL
	attr := &syscall.ProcAttr{
		Dir:   within(string(task.Dir), task.Config.WorkDir),
		Env:   env,
		Files: []uintptr{stdio.In.Fd(), stdio.Out.Fd(), stdio.Err.Fd()},
		Sys:   sys,
	}
	if task.User != "" && os.Geteuid() == 0 {
		attr.Sys.Credential = credential(user)
		if err := stdio.GiveTo(user.UID); err != nil {
			return 0, err
		}
	}
	program, err := find(args[0], string(task.Dir), attr.Env)
	if err != nil {
		return 0, err
	}
	if err := joinNetwork(task.Network.Namespace); err != nil {
		return 0, err
	}
	pid, err := order.Cgroup.Spawn(program, args, attr)
	if err != nil {
		return 0, fmt.Errorf("execute %s in %s: %w", program, attr.Dir, err)
	}
	return pid, nil
}

// joinNetwork moves the calling thread, and so the task that it starts, to the group's network.
func joinNetwork(namespace model.HostPath) error {
	if namespace == "" {
		return nil
	}
	file, err := os.Open(string(namespace))
	if err != nil {
		return fmt.Errorf("join the group's network: %w", err)
	}
	defer file.Close()
	if err := unix.Setns(int(file.Fd()), unix.CLONE_NEWNET); err != nil {
		return fmt.Errorf("join the group's network %s: %w", namespace, err)
	}
	return nil
}

// find looks for a bare name on the task's PATH, and takes a relative path from its directory.
func find(command, taskDir string, env []string) (string, error) {
	if strings.Contains(command, "/") {
		return within(taskDir, command), nil
	}
	for _, pair := range env {
		if path, ok := strings.CutPrefix(pair, "PATH="); ok {
			if err := os.Setenv("PATH", path); err != nil {
				return "", fmt.Errorf("use the task's PATH: %w", err)
			}
		}
	}
	return exec.LookPath(command)
}

func within(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

func credential(user account.Account) *syscall.Credential {
	credential := &syscall.Credential{Uid: uint32(user.UID), Gid: uint32(user.GID)}
	for _, gid := range user.Groups {
		credential.Groups = append(credential.Groups, uint32(gid))
	}
	return credential
}
