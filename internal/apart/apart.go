// Package apart runs a user's program, such as a template, in a process of its own, where the kernel
// bounds its memory and time. That process is this binary under another name.
package apart

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"runtime/debug"
	"syscall"
	"time"
)

// ErrExceeded says that the process died, as it does past either limit.
var ErrExceeded = errors.New("the work passed a limit")

// Work is a function from In to Out, both of which travel as JSON.
type Work[In, Out any] struct {
	// Name is the process's.
	Name   string
	Memory uint64
	// Time is processor time, so it also ends a process whose parent has died.
	Time time.Duration
	Env  []string
}

// Serve does the work and exits, if this process was started for it. Call it from init.
func (w Work[In, Out]) Serve(do func(In) Out) {
	if len(os.Args) == 0 || os.Args[0] != w.Name {
		return
	}
	var in In
	if Confine(w.Memory, w.Time) != nil || json.NewDecoder(os.Stdin).Decode(&in) != nil || json.NewEncoder(os.Stdout).Encode(do(in)) != nil {
		os.Exit(1)
	}
	os.Exit(0)
}

// Confine has the kernel end this process once it uses more memory or processor time.
func Confine(memory uint64, processor time.Duration) error {
	debug.SetMemoryLimit(int64(memory / 2)) // The collector then keeps garbage from counting.
	for resource, most := range map[int]uint64{syscall.RLIMIT_DATA: memory, syscall.RLIMIT_CPU: uint64(processor.Seconds())} {
		if err := syscall.Setrlimit(resource, &syscall.Rlimit{Cur: most, Max: most}); err != nil {
			return err
		}
	}
	return nil
}

// Do has a new process do the work. What that prints as it crashes is dropped, since it may quote a secret.
func (w Work[In, Out]) Do(ctx context.Context, in In) (out Out, _ error) {
	input, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	child := exec.CommandContext(ctx, "/proc/self/exe")
	child.Args, child.Env, child.Stdin = []string{w.Name}, append([]string{"GOMAXPROCS=1"}, w.Env...), bytes.NewReader(input)
	output, err := child.Output()
	if _, died := errors.AsType[*exec.ExitError](err); died {
		return out, ErrExceeded
	} else if err != nil {
		return out, err
	}
	err = json.Unmarshal(output, &out)
	return out, err
}
