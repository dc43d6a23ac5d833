package nomadcompat

import (
	"fmt"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/periodic"
)

// viewChildren counts what a periodic job has launched, and is not yet collected.
func viewChildren(s model.State, job *model.Job) *api.JobChildrenSummary {
	summary := new(api.JobChildrenSummary)
	for child := range s.Children(job.Key) {
		switch viewJobStatus(s, child) {
		case "pending":
			summary.Pending++
		case "running":
			summary.Running++
		default:
			summary.Dead++
		}
	}
	return summary
}

// viewSkipped says why the job's last launch was skipped, or is empty.
func viewSkipped(s model.State, job *model.Job) string {
	launches := s.Launches(job.Key)
	if launches == nil || launches.Skipped == "" {
		return ""
	}
	return fmt.Sprintf("the launch of %s was skipped: %s", launches.Last.UTC().Format(time.RFC3339), launches.Skipped)
}

// LaunchedView answers a forced launch.
type LaunchedView struct {
	// JobID is the child's.
	JobID           string
	EvalID          string
	EvalCreateIndex uint64
}

// NextLaunch is when the job, as submitted or as shown, next launches. It is zero for never.
func NextLaunch(job *api.Job, now time.Time) time.Time {
	if job.Periodic == nil || orZero(job.Stop) {
		return time.Time{}
	}
	config := *job.Periodic
	config.Canonicalize()
	schedule := toPeriodic(newReview(), &config, model.Batch)
	calendar, err := periodic.Parse(*schedule)
	if err != nil || schedule.Disabled {
		return time.Time{}
	}
	return calendar.Next(now)
}
