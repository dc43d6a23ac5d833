package sim

import (
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/attach"
	"github.com/berth-project/berth/internal/plan/mounts"
	"github.com/berth-project/berth/internal/plan/provision"
	"github.com/berth-project/berth/internal/problem"
)

// decisions are the functions that the tests wrap, to take a safety check away and
// see the simulator notice. All other decisions are called directly.
type decisions struct {
	attach      func(*model.Draft, func() string)
	attachCalls func(model.State, model.Calls, time.Time) ([]model.Call, time.Time)
	hear        func(*model.Draft, model.NodeID, model.AttachmentReport)
	delete      func(*model.Draft, *model.Volume, model.Secrets, string) *problem.Problem
	fail        func(*model.Draft, model.Call, *problem.Problem, int, time.Time)
	mountFailed func(*mounts.Have, mounts.Action, string, *problem.Problem, time.Time)
	changes     func(*model.Draft) []model.Change
	// verify is the kernel's word on a publication, which is nil if nothing is mounted.
	verify func(*publication) bool
}

func realDecisions() decisions {
	return decisions{
		attach: attach.Plan, attachCalls: attach.Calls, hear: attach.Hear,
		delete: provision.Delete, fail: provision.Fail, mountFailed: (*mounts.Have).Fail,
		changes: (*model.Draft).Changes, verify: (*publication).sound,
	}
}
