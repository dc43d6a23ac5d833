package jobspec

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/berth-project/berth/internal/apart"
	"github.com/berth-project/berth/internal/problem"
)

// The budget refuses a file quickly and says where. These limits hold whatever the budget misjudges.
const (
	mostMemory = 1 << 30
	mostTime   = 10 * time.Second
	// mostReadings are under way at once. Others wait.
	mostReadings = 2
)

// Foreign is a job file that came over the network, with a file of variables if it has one.
type Foreign struct {
	Source, Variables string
	// Canonicalize fills in the API's defaults.
	Canonicalize bool
}

type reading struct {
	Job     json.RawMessage `json:",omitempty"`
	Refusal string
}

var (
	reader   = apart.Work[Foreign, reading]{Name: "berth-parse", Memory: mostMemory, Time: mostTime}
	readings = make(chan struct{}, mostReadings)
)

func init() {
	reader.Serve(func(f Foreign) reading {
		job, err := f.read()
		if err != nil {
			return reading{Refusal: err.Error()}
		}
		return reading{Job: job}
	})
}

// Parse returns the job as JSON. The file is read in a process of its own, and gets neither
// a directory nor an environment: the agent's own are not the sender's to read.
func (f Foreign) Parse(ctx context.Context) (json.RawMessage, error) {
	select {
	case readings <- struct{}{}:
		defer func() { <-readings }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	switch r, err := reader.Do(ctx, f); {
	case errors.Is(err, apart.ErrExceeded):
		return nil, problem.New(problem.Invalid, "reading the file takes more than the limit of %d MiB or %s of processor time", mostMemory>>20, mostTime)
	case err != nil:
		return nil, fmt.Errorf("read the job file: %w", err)
	case r.Refusal != "":
		return nil, problem.New(problem.Invalid, "%s", r.Refusal)
	default:
		return r.Job, nil
	}
}

func (f Foreign) read() (json.RawMessage, error) {
	input := Input{Name: "input.hcl", Source: []byte(f.Source)}
	if f.Variables != "" {
		input.VarFiles = []VarFile{{Name: "variables.hcl", Source: []byte(f.Variables)}}
	}
	file, err := Parse(input)
	if err != nil {
		return nil, err
	}
	if f.Canonicalize {
		file.Job.Canonicalize()
	}
	job, err := json.Marshal(file.Job)
	if len(job) > mostKept {
		return nil, errors.New(tooMuchKept)
	}
	return job, err
}
