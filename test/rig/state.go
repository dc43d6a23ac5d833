package rig

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/problem"
)

// Alloc is an allocation as listings show it.
type Alloc = nomadcompat.AllocStubView

// attemptTime is how long one request to a server of a cluster may take.
const attemptTime = 4 * time.Second

// Until asks the API for the path each time that the state changes, and returns the
// first answer that is done. In a cluster, it outlasts the loss of a server or of quorum.
func Until[T any](a *Agent, path string, done func(T) bool) T {
	a.T.Helper()
	ctx := Context(a.T)
	var index uint64
	var last []byte
	for {
		answer, next, err := ask[T](ctx, a, path, index)
		if a.clustered && Passing(err) && pause(ctx) {
			continue
		}
		require.NoError(a.T, err, "waiting on %s, whose last answer was %s", path, last)
		if done(answer) {
			return answer
		}
		last, _ = json.Marshal(answer)
		index = next
	}
}

func ask[T any](ctx context.Context, a *Agent, path string, index uint64) (answer T, next uint64, err error) {
	query := &api.QueryOptions{WaitIndex: index}
	if a.clustered {
		// A machine that loses power never ends the request.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, attemptTime)
		defer cancel()
		query.WaitTime = attemptTime / 4
	}
	meta, err := a.API.Raw().Query(path, &answer, query.WithContext(ctx))
	if err != nil {
		return answer, 0, err
	}
	return answer, meta.LastIndex, nil
}

// Passing reports whether the error is that of a server that is gone, lacks quorum or lags.
func Passing(err error) bool {
	var answer api.UnexpectedResponseError
	if errors.As(err, &answer) {
		return answer.StatusCode() == http.StatusServiceUnavailable || answer.StatusCode() == http.StatusNotFound
	}
	return err != nil
}

// pause paces a wait that no event can wake, and reports whether ctx still lasts.
func pause(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(10 * time.Millisecond):
		return true
	}
}

// Eventually returns once the condition holds. It is for what the API does not show.
func Eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for ctx := Context(t); !holds(); {
		require.True(t, pause(ctx), "waiting until %s", what)
	}
}

// Get asks the API for the path once.
func Get[T any](a *Agent, path string) T {
	a.T.Helper()
	return Until(a, path, func(T) bool { return true })
}

// Volume returns a volume.
func (a *Agent) Volume(id string) nomadcompat.VolumeView {
	a.T.Helper()
	return Get[nomadcompat.VolumeView](a, "/v1/volume/csi/"+url.PathEscape(id))
}

// UntilAllocs returns the job's allocations, oldest first, once they are done.
func (a *Agent) UntilAllocs(job string, done func([]Alloc) bool) []Alloc {
	a.T.Helper()
	return Until(a, "/v1/job/"+url.PathEscape(job)+"/allocations", func(allocs []Alloc) bool {
		slices.SortFunc(allocs, func(x, y Alloc) int { return cmp.Compare(x.CreateIndex, y.CreateIndex) })
		return done(allocs)
	})
}

// Allocs returns the job's allocations, oldest first.
func (a *Agent) Allocs(job string) []Alloc {
	a.T.Helper()
	return a.UntilAllocs(job, func([]Alloc) bool { return true })
}

// UntilLatest returns the job's newest allocation once it is done.
func (a *Agent) UntilLatest(job string, done func(Alloc) bool) Alloc {
	a.T.Helper()
	allocs := a.UntilAllocs(job, func(allocs []Alloc) bool { return len(allocs) > 0 && done(allocs[len(allocs)-1]) })
	return allocs[len(allocs)-1]
}

// Running returns the job's newest allocation once it runs.
func (a *Agent) Running(job string) Alloc {
	a.T.Helper()
	return a.UntilLatest(job, func(alloc Alloc) bool { return alloc.DesiredStatus == "run" && alloc.ClientStatus == "running" })
}

// Settled returns the job's allocations once all have ended and hold no volume.
func (a *Agent) Settled(job string) []Alloc {
	a.T.Helper()
	return a.UntilAllocs(job, func(allocs []Alloc) bool {
		return len(allocs) > 0 && !slices.ContainsFunc(allocs, func(alloc Alloc) bool { return !alloc.Settled })
	})
}

// Waiting returns the job's newest allocation once it waits for that reason.
func (a *Agent) Waiting(job string, code problem.Code) (Alloc, problem.Problem) {
	a.T.Helper()
	alloc := a.UntilLatest(job, func(alloc Alloc) bool { return find(alloc.Waits, code) >= 0 })
	return alloc, alloc.Waits[find(alloc.Waits, code)]
}

// Blocked returns the reason once the job has no place for it.
func (a *Agent) Blocked(job string, code problem.Code) problem.Problem {
	a.T.Helper()
	view := Until(a, "/v1/job/"+url.PathEscape(job), func(view nomadcompat.JobView) bool { return find(view.Waits, code) >= 0 })
	return view.Waits[find(view.Waits, code)]
}

func find(waits []problem.Problem, code problem.Code) int {
	return slices.IndexFunc(waits, func(p problem.Problem) bool { return p.Code == code })
}

// Printed follows the standard output of the task "main", and returns all of it up to
// the point where it holds the text.
func (a *Agent) Printed(alloc Alloc, text string) string {
	a.T.Helper()
	body, err := a.API.Raw().Response("/v1/client/fs/logs/"+alloc.ID+"?task=main&type=stdout&follow=true&plain=true",
		(&api.QueryOptions{}).WithContext(Context(a.T)))
	require.NoError(a.T, err)
	defer body.Close()
	var printed strings.Builder
	for !strings.Contains(printed.String(), text) {
		if _, err := io.CopyN(&printed, body, 1); err != nil {
			require.FailNow(a.T, "the task did not print "+text, "%v; it printed %q, and on standard error:\n%s",
				err, printed.String(), a.Command("", "alloc", "logs", "-stderr", alloc.ID, "main").Output)
		}
	}
	return printed.String()
}

// Run submits the job, and returns its newest allocation once that runs or has completed.
func (a *Agent) Run(job Job) Alloc {
	a.T.Helper()
	a.Pipe(job.String(), "job", "run", "-timeout", Patience.String(), "-")
	return a.UntilLatest(job.ID, func(Alloc) bool { return true })
}

// Submit submits the job and does not wait.
func (a *Agent) Submit(job Job) {
	a.T.Helper()
	a.Pipe(job.String(), "job", "run", "-detach", "-")
}

// Output runs the job as a batch job, and returns what it printed once it has let go of its volumes.
func (a *Agent) Output(job Job) string {
	a.T.Helper()
	job.Type = "batch"
	if a.clustered {
		// Run would give up on a node that has yet to find a new leader.
		a.Submit(job)
	} else {
		a.Run(job)
	}
	allocs := a.Settled(job.ID)
	alloc := allocs[len(allocs)-1]
	require.Equal(a.T, "complete", alloc.ClientStatus, a.Berth("alloc", "logs", "-stderr", alloc.ID, "main"))
	return a.Berth("alloc", "logs", alloc.ID, "main")
}
