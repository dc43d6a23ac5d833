package rig

import (
	"bufio"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"sync/atomic"
	"syscall"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// Machine is network, mount, PID and UTS namespaces with an agent in them. Its disk is
// the sandbox's, so a loss of power loses nothing that was merely not synced.
//
// Kill and Stop end only the agent. The methods that use the API go to this machine.
type Machine struct {
	*Agent
	Name, IP string

	number    int
	machineID string    // the path of its /etc/machine-id
	init      *exec.Cmd // nil while it is off
	// These say whether a request could be answered.
	running, isolated atomic.Bool
}

// initScript furnishes a machine, and then reaps its orphans.
const initScript = `set -e
mount -t proc proc /proc
mount -t tmpfs -o mode=755 tmpfs /run
mount --bind "$1" /proc/sys/kernel/random/boot_id
if [ -e /etc/machine-id ]; then mount --bind "$2" /etc/machine-id; fi
echo "$3" >/proc/sys/kernel/hostname
echo up
sleep infinity
exit`

func randomBytes() []byte {
	b := make([]byte, 16)
	rand.Read(b)
	return b
}

// PowerOn boots the machine with a new boot ID, and starts no agent.
func (m *Machine) PowerOn() {
	m.T.Helper()
	require.Nil(m.T, m.init, "%s is on", m.Name)
	id := randomBytes()
	bootID := File(m.T, "boot_id", fmt.Sprintf("%x-%x-%x-%x-%x\n", id[:4], id[4:6], id[6:8], id[8:10], id[10:]))
	cmd := exec.Command("/bin/sh", "-c", initScript, "init", bootID, m.machineID, m.Name)
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS, Unshareflags: syscall.CLONE_NEWNS,
	}
	out, err := cmd.StdoutPipe()
	require.NoError(m.T, err)
	require.NoError(m.T, cmd.Start())
	line, err := bufio.NewReader(out).ReadString('\n')
	require.Equal(m.T, "up\n", line, "boot %s: %v", m.Name, err)
	m.init, m.host = cmd, cmd.Process.Pid
	m.plugIn()
}

// Boot is PowerOn and Start.
func (m *Machine) Boot() {
	m.T.Helper()
	m.PowerOn()
	m.Start()
}

// PowerOff ends all of the machine's processes and mounts. No other machine gets a packet about it.
func (m *Machine) PowerOff() {
	m.T.Helper()
	m.unplug()
	require.NoError(m.T, m.init.Process.Kill())
	// The namespace cannot end until the agent has been reaped.
	if m.running.Swap(false) {
		require.Error(m.T, m.cmd.Wait())
	}
	require.Error(m.T, m.init.Wait())
	m.init = nil
}

// Kill ends only the agent, as a crash would.
func (m *Machine) Kill() {
	m.T.Helper()
	m.running.Store(false)
	m.Agent.Kill()
}

// Stop ends only the agent, as an upgrade would.
func (m *Machine) Stop() {
	m.T.Helper()
	m.running.Store(false)
	m.Agent.Stop()
}

// enter starts the command on the machine. It is born in the PID namespace, so that
// nsenter need not fork, and the caller's child is the program itself.
func (m *Machine) enter(cmd *exec.Cmd) (err error) {
	cmd.Args = append([]string{"nsenter", "--target", strconv.Itoa(m.host), "--mount", "--net", "--uts"}, cmd.Args...)
	if cmd.Path, err = exec.LookPath("nsenter"); err != nil {
		return err
	}
	runtime.LockOSThread()
	if err := bearChildrenBeside(m.host); err != nil {
		return err
	}
	started := cmd.Start()
	if err := bearChildrenBeside(os.Getpid()); err != nil {
		return err
	}
	runtime.UnlockOSThread()
	m.running.Store(started == nil)
	return started
}

// bearChildrenBeside makes this thread's children join the PID namespace of the process.
func bearChildrenBeside(pid int) error {
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/pid", pid))
	if err != nil {
		return err
	}
	defer namespace.Close()
	return os.NewSyscallError("setns", unix.Setns(int(namespace.Fd()), unix.CLONE_NEWPID))
}
