package vm

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
)

const (
	emulator = "qemu-system-x86_64"
	// dirVar names the directory that install.sh filled, if it is not the usual one.
	dirVar = "BERTH_VM_DIR"
	// guestVar is set for every process in the guest.
	guestVar = "BERTH_TEST_VM"
	// kernelArgs leave out work that is slow under emulation and of no use to a test.
	kernelArgs = "console=ttyS0 loglevel=5 panic=-1 mitigations=off cryptomgr.notests no_timer_check init_on_alloc=0 tsc=reliable"
)

//go:embed boot.sh
var bootScript []byte

func installed(name string) string {
	return filepath.Join(cmp.Or(os.Getenv(dirVar), "/opt/berth-vm"), name)
}

// lacking names what this machine lacks to boot a guest, or returns "".
func lacking() string {
	if runtime.GOARCH != "amd64" {
		return "an amd64 machine, whose programs the guest can run"
	}
	if _, err := exec.LookPath(emulator); err != nil {
		return emulator + " (run test/vm/install.sh)"
	}
	if _, err := os.Stat(installed("vmlinux")); err != nil {
		return "a guest kernel at " + installed("vmlinux") + " (run test/vm/install.sh)"
	}
	return ""
}

// Command is a program to run as root in a guest of its own.
type Command struct {
	Args []string
	// Dir is the absolute path of the working directory.
	Dir string
	// Output receives standard output and standard error.
	Output io.Writer
}

// Run boots a guest, runs the command and returns its exit status. An error means
// that the command did not finish, and carries the kernel's log.
func (c Command) Run(ctx context.Context) (int, error) {
	if what := lacking(); what != "" {
		return 0, fmt.Errorf("a guest needs %s", what)
	}
	job, err := os.MkdirTemp("", "berth-vm-")
	if err != nil {
		return 0, fmt.Errorf("prepare the guest: %w", err)
	}
	defer os.RemoveAll(job)
	if err := errors.Join(
		os.WriteFile(filepath.Join(job, "boot.sh"), bootScript, 0o600),
		os.WriteFile(filepath.Join(job, "command.sh"), c.script(), 0o600),
	); err != nil {
		return 0, fmt.Errorf("prepare the guest: %w", err)
	}

	var complaints bytes.Buffer
	qemu := exec.CommandContext(ctx, emulator, emulatorArgs(job)...)
	qemu.Stdout, qemu.Stderr = c.Output, &complaints
	// The signal is tied to the thread that starts the process, so that thread must stay.
	qemu.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	ended := qemu.Run()

	reported, _ := os.ReadFile(filepath.Join(job, "status"))
	status, err := strconv.Atoi(string(bytes.TrimSpace(reported)))
	if err != nil {
		console, _ := os.ReadFile(filepath.Join(job, "console"))
		cause := cmp.Or(ctx.Err(), ended, errors.New("it reported no exit status"))
		return 0, fmt.Errorf("the guest stopped early: %w\n%s%s", cause, &complaints, console)
	}
	return status, nil
}

// script starts the command with the caller's PATH and BERTH_ variables, and no others.
func (c Command) script() []byte {
	words := []string{"env", "-i", "HOME=/root", "TMPDIR=/scratch", "PATH=/usr/sbin:/usr/bin:" + os.Getenv("PATH"), guestVar + "=1"}
	for _, variable := range os.Environ() {
		if strings.HasPrefix(variable, "BERTH_") {
			words = append(words, variable)
		}
	}
	script := []byte("cd " + quote(c.Dir) + " && exec")
	for _, word := range append(words, c.Args...) {
		script = append(script, " "+quote(word)...)
	}
	return append(script, '\n')
}

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

func emulatorArgs(job string) []string {
	share := func(tag, path string) string {
		return "local,security_model=none,readonly=on,multidevs=remap,mount_tag=" + tag + ",path=" + strings.ReplaceAll(path, ",", ",,")
	}
	return []string{
		"-accel", "tcg", "-cpu", "qemu64", "-smp", "1", "-m", "3G",
		"-nodefaults", "-nic", "none", "-display", "none", "-no-reboot",
		"-kernel", installed("vmlinux"), "-initrd", installed("initrd"), "-append", kernelArgs,
		"-serial", "file:" + filepath.Join(job, "console"), "-serial", "stdio", "-serial", "file:" + filepath.Join(job, "status"),
		"-virtfs", share("host", "/"), "-virtfs", share("guest", installed("root")), "-virtfs", share("job", job),
	}
}
