package templates

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/berth-project/berth/internal/apart"
	"github.com/berth-project/berth/internal/model"
)

// A template is a program, and may loop or grow without end. So it runs in a process of its own.
var child = apart.Work[order, outcome]{Name: "berth-template", Memory: mostMemory, Time: mostTime, Env: []string{childPath}}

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

func init() { child.Serve(executeHere) }

func executeHere(o order) outcome {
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
	return r
}

// executeApart is executeHere in a child.
func executeApart(ctx context.Context, o order) (outcome, error) {
	ctx, cancel := context.WithTimeout(ctx, mostTime)
	defer cancel()
	r, err := child.Do(ctx, o)
	if errors.Is(err, apart.ErrExceeded) {
		return r, fmt.Errorf("it needs more than %d MiB or %s to render", mostMemory>>20, mostTime)
	} else if err != nil {
		return r, fmt.Errorf("render it: %w", err)
	}
	return r, nil
}
