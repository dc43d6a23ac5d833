package nomadcompat

import (
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
)

// NewEvalViews is [NewEvalView] followed by its [NewBlockedEvalView], if it has one.
func NewEvalViews(s model.State, eval *model.Evaluation) []*EvalView {
	views := []*EvalView{NewEvalView(s, eval)}
	if blocked := NewBlockedEvalView(s, eval); blocked != nil {
		views = append(views, blocked)
	}
	return views
}

// NewBlockedEvalView is nil unless this is the job's latest evaluation, and a group still has no place.
// Nomad has a second evaluation for that wait, and without one `nomad job status` shows no reason.
// The first does not name it as its BlockedEval, which would make `nomad job restart -reschedule`
// give up on a replacement that only waits for its volume.
func NewBlockedEvalView(s model.State, eval *model.Evaluation) *EvalView {
	if eval == nil || len(eval.Blocked) == 0 {
		return nil
	}
	if job := s.Job(eval.Job); job == nil || job.Eval != eval.ID {
		return nil
	}
	v := NewEvalView(s, eval)
	v.ID, v.PreviousEval, v.Status, v.TriggeredBy = string(TwinEval(eval.ID)), v.ID, api.EvalStatusBlocked, "queued-allocs"
	v.FailedTGAllocs, v.DeploymentID = nil, ""
	return v
}

// TwinEval turns the ID of an evaluation into that of its blocked one, and back.
func TwinEval(id model.EvalID) model.EvalID {
	const digits = "0123456789abcdef"
	return model.EvalID(strings.Map(func(r rune) rune {
		if i := strings.IndexRune(digits, r); i >= 0 {
			return rune(digits[len(digits)-1-i])
		}
		return r
	}, string(id)))
}
