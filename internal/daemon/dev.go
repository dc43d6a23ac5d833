package daemon

import (
	"context"
	_ "embed" // for the local plugin's job
	"fmt"
	"os"
	"time"

	"github.com/berth-project/berth/internal/jobspec"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
)

// clearTimeout bounds the wait for tasks and mounts when a temporary agent stops.
const clearTimeout = time.Minute

//go:embed local.nomad.hcl
var localJob []byte

// runLocalPlugin submits the job of the plugin `local`, as a user would.
func (a *agent) runLocalPlugin(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return fmt.Errorf("find the berth binary: %w", err)
	}
	file, err := jobspec.Parse(jobspec.Input{Name: "local.nomad.hcl", Source: localJob, Vars: []string{"berth=" + self}})
	if err != nil {
		return err
	}
	spec, findings := nomadcompat.ToJob(file.Job)
	if err := findings.Err(); err != nil {
		return err
	}
	if _, _, err := a.server.SubmitJob(ctx, spec, nil); err != nil {
		return fmt.Errorf("run the plugin local: %w", err)
	}
	return nil
}

// clear purges every job, and reports whether all has been stopped and unmounted.
// Plugins go last, as they always do.
func (a *agent) clear(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, clearTimeout)
	defer cancel()
	a.log.Info("stopping all jobs, since the data directory is temporary")
	for job := range a.server.State().Jobs() {
		if job.Purged {
			continue
		}
		if _, err := a.server.StopJob(ctx, job.Key, true); err != nil {
			a.log.Warn("cannot stop a job", "job", job.Key.ID, "error", err)
		}
	}
	_, err := a.server.Until(ctx, func(state model.State) bool {
		for range state.Jobs() {
			return false
		}
		return true
	})
	return err == nil
}
