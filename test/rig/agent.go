package rig

import (
	"bufio"
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/test/sandbox"
)

// Patience is how long anything may take before a test gives up. It is no speed aim.
const Patience = 90 * time.Second

// Address is where every agent outside a [Cluster] listens, each in its own sandbox.
const Address = "http://127.0.0.1:4646"

// Permissive is the configuration of an agent that allows everything, and runs no plugin by itself.
const Permissive = `
name = "alpha"
server { enabled = true }
client {
  enabled           = true
  cpu_total_compute = 100000
}
` + allowAll

const allowAll = `
plugin "raw_exec" { config { enabled = true } }
plugin "exec" {
  config {
    allow_privileged = true
    allow_caps       = ["all"]
    volumes { enabled = true }
  }
}
plugin "docker" {
  config {
    allow_privileged = true
    allow_caps       = ["all"]
    volumes { enabled = true }
  }
}
plugin "containerd-driver" {
  config {
    allow_privileged = true
    allow_caps       = ["all"]
    volumes { enabled = true }
  }
}
`

// Agent is a running berth agent.
type Agent struct {
	T       *testing.T
	DataDir string
	API     *api.Client

	args []string
	log  string
	cmd  *exec.Cmd
	out  *os.File
	// address is where the next command is to go.
	address func() string
	// spawn starts the agent's process.
	spawn func(*exec.Cmd) error
	// clustered says that a server may be lost, or lag, while a test waits on it.
	clustered bool
	// host is a process in the agent's mount namespace.
	host int
}

// New returns an agent that is not started yet. Its arguments follow "berth agent".
func New(t *testing.T, args ...string) *Agent {
	t.Helper()
	dir := sandbox.Dir(t)
	client, err := api.NewClient(&api.Config{Address: Address})
	require.NoError(t, err)
	a := &Agent{
		T: t, DataDir: filepath.Join(dir, "data"), API: client, args: args, log: filepath.Join(dir, "agent.log"),
		address: func() string { return Address }, spawn: (*exec.Cmd).Start, host: os.Getpid(),
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the log of the agent at %s:\n%s", a.address(), a.Log())
		}
	})
	return a
}

// Start starts an agent with the [Permissive] configuration.
func Start(t *testing.T) *Agent {
	t.Helper()
	return New(t, "-config", File(t, "agent.hcl", Permissive)).Start()
}

// File writes a new file and returns its path.
func File(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(sandbox.Dir(t), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

// Start starts the agent, again if need be, and returns once it takes requests.
func (a *Agent) Start(flags ...string) *Agent {
	a.T.Helper()
	a.Launch(flags...)
	a.Ready()
	return a
}

// Launch is the first half of Start, for an agent that cannot be ready until others are started.
func (a *Agent) Launch(flags ...string) {
	a.T.Helper()
	log, err := os.OpenFile(a.log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	require.NoError(a.T, err)
	defer log.Close()
	a.cmd = exec.Command(Binary("berth"), slices.Concat([]string{"agent", "-data-dir", a.DataDir}, a.args, flags)...)
	a.cmd.Stderr = log
	out, err := a.cmd.StdoutPipe()
	require.NoError(a.T, err)
	a.out = out.(*os.File)
	require.NoError(a.T, a.spawn(a.cmd))
}

// Ready is the second half of Start.
func (a *Agent) Ready() {
	a.T.Helper()
	require.NoError(a.T, a.out.SetReadDeadline(time.Now().Add(Patience)))
	line, err := bufio.NewReader(a.out).ReadString('\n')
	require.Contains(a.T, line, "is ready", "the agent at %s: %v", a.address(), err)
}

// Address is the URL at which the next command finds the agent.
func (a *Agent) Address() string { return a.address() }

// PID is the agent's process.
func (a *Agent) PID() int { return a.cmd.Process.Pid }

// Kill ends the agent as a crash would.
func (a *Agent) Kill() {
	a.T.Helper()
	require.NoError(a.T, a.cmd.Process.Kill())
	require.Error(a.T, a.cmd.Wait())
}

// Stop ends the agent as an upgrade would.
func (a *Agent) Stop() {
	a.T.Helper()
	require.NoError(a.T, a.cmd.Process.Signal(syscall.SIGTERM))
	require.NoError(a.T, a.cmd.Wait())
}

// Failed waits for the agent to exit with an error, and returns the last line of its log.
func (a *Agent) Failed() string {
	a.T.Helper()
	process := a.cmd.Process
	defer time.AfterFunc(Patience, func() { _ = process.Kill() }).Stop()
	require.EqualError(a.T, a.cmd.Wait(), "exit status 1")
	log := strings.TrimSpace(a.Log())
	return log[strings.LastIndex(log, "\n")+1:]
}

// At says where the agent listens, if not at [Address].
func (a *Agent) At(address string) *Agent {
	client, err := api.NewClient(&api.Config{Address: address})
	require.NoError(a.T, err)
	a.API, a.address = client, func() string { return address }
	return a
}

// Log is all that the agent has logged, over all its starts.
func (a *Agent) Log() string {
	text, _ := os.ReadFile(a.log)
	return string(text)
}

// Context ends when patience has run out.
func Context(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	t.Cleanup(cancel)
	return ctx
}

// Result is how a command ended.
type Result struct {
	Code int
	// Output is both of its streams.
	Output string
}

// Command runs berth with the input, and returns whatever the result.
func Command(t *testing.T, input string, args ...string) Result {
	return command(t, Address, input, args)
}

// Command is [Command] for this agent's address.
func (a *Agent) Command(input string, args ...string) Result {
	return command(a.T, a.address(), input, args)
}

func command(t *testing.T, address, input string, args []string) Result {
	var out bytes.Buffer
	cmd := exec.CommandContext(Context(t), Binary("berth"), args...)
	cmd.Env = append(os.Environ(), "BERTH_ADDR="+address)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &out, &out
	if err := cmd.Run(); cmd.ProcessState == nil {
		out.WriteString(err.Error())
	}
	return Result{Code: cmd.ProcessState.ExitCode(), Output: out.String()}
}

// Berth runs a command that must succeed, and returns its output.
func (a *Agent) Berth(args ...string) string {
	a.T.Helper()
	return a.Pipe("", args...)
}

// Pipe is Berth with standard input.
func (a *Agent) Pipe(input string, args ...string) string {
	a.T.Helper()
	result := a.Command(input, args...)
	require.Zero(a.T, result.Code, "berth %s:\n%s", strings.Join(args, " "), result.Output)
	return result.Output
}

// Refused runs a command that must fail, and returns its output.
func (a *Agent) Refused(input string, args ...string) string {
	a.T.Helper()
	result := a.Command(input, args...)
	require.Positive(a.T, result.Code, "berth %s:\n%s", strings.Join(args, " "), result.Output)
	return result.Output
}
