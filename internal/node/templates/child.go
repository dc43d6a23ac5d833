package templates

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/berth-project/berth/internal/model"
)

// A template is a program, and may loop or grow without end. So it runs in a process of
// its own, which is the agent's binary under this name.
const childName = "berth-template"

// childPath lets sockaddr find ip(8), which it asks for the default route.
const childPath = "PATH=/usr/sbin:/usr/bin:/sbin:/bin"

const (
	mostMemory = 1 << 30
	mostOutput = 16 << 20
	mostTime   = time.Minute
)

type order struct {
	Template  model.Template
	Env       map[string]string
	Namespace string
	HasConsul bool
	Facts     []fact
}

type fact struct {
	Need   need
	Answer *answer
}

// outcome is that of one run. Content and Failure count only if it lacked nothing.
type outcome struct {
	Needs   []need
	Lacks   *need
	Input   string
	Content []byte
	Failure string
}

func init() {
	if len(os.Args) == 0 || os.Args[0] != childName {
		return
	}
	if err := serve(); err != nil {
		os.Exit(1)
	}
	os.Exit(0)
}

func serve() error {
	// The limit on processor time ends a child whose agent has died.
	for resource, most := range map[int]uint64{syscall.RLIMIT_DATA: mostMemory, syscall.RLIMIT_CPU: uint64(mostTime.Seconds())} {
		if err := syscall.Setrlimit(resource, &syscall.Rlimit{Cur: most, Max: most}); err != nil {
			return err
		}
	}
	var o order
	if err := json.NewDecoder(os.Stdin).Decode(&o); err != nil {
		return err
	}
	l := newLibrary(o)
	content, err := execute(o.Template, l.functions())
	r := outcome{Needs: l.needs, Lacks: l.lacks, Input: l.input()}
	switch {
	case r.Lacks != nil:
	case err != nil:
		r.Failure = err.Error()
	case len(content) > mostOutput:
		r.Failure = fmt.Sprintf("its result is larger than %d MiB", mostOutput>>20)
	default:
		r.Content = content
	}
	return json.NewEncoder(os.Stdout).Encode(r)
}

// executeApart is execute in a child. What a crashing child prints is dropped, since it
// may quote a secret.
func executeApart(ctx context.Context, o order) (r outcome, _ error) {
	input, err := json.Marshal(o)
	if err != nil {
		return r, err
	}
	ctx, cancel := context.WithTimeout(ctx, mostTime)
	defer cancel()
	child := exec.CommandContext(ctx, "/proc/self/exe")
	child.Args, child.Env, child.Stdin = []string{childName}, []string{"GOMAXPROCS=1", childPath}, bytes.NewReader(input)
	output, err := child.Output()
	if _, died := errors.AsType[*exec.ExitError](err); died {
		return r, fmt.Errorf("it needs more than %d MiB or %s to render", mostMemory>>20, mostTime)
	}
	if err == nil {
		err = json.Unmarshal(output, &r)
	}
	if err != nil {
		return r, fmt.Errorf("render it: %w", err)
	}
	return r, nil
}
