package sim

import (
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/attach"
	"github.com/berth-project/berth/internal/plan/audit"
	"github.com/berth-project/berth/internal/plan/mounts"
	"github.com/berth-project/berth/internal/plan/presence"
	"github.com/berth-project/berth/internal/plan/provision"
	"github.com/berth-project/berth/internal/plan/snapshot"
	"github.com/berth-project/berth/internal/problem"
)

// decisions are the functions that the tests wrap, to take a safety check away and
// see the simulator notice. All other decisions are called directly.
type decisions struct {
	attach         func(*attach.Planner, *model.Draft, func() string)
	attachCalls    func(model.State, model.Calls, time.Time) ([]model.Call, time.Time)
	hear           func(*model.Draft, model.NodeID, model.AttachmentReport)
	delete         func(*model.Draft, *model.Volume, model.Secrets, string) *problem.Problem
	fail           func(*model.Draft, model.Call, *problem.Problem, int, time.Time)
	mountFailed    func(*mounts.Have, mounts.Action, string, *problem.Problem, time.Time)
	changes        func(*model.Draft) []model.Change
	presence       func(*model.Draft, *presence.Contact, time.Time) time.Time
	admit          func(*model.Draft, presence.Arrival) (bool, *problem.Problem)
	compare        func(*model.Draft, audit.Listing, func() string)
	schedule       func(*model.Draft, time.Time, func() string) time.Time
	finishSnapshot func(*model.Draft, model.Call, model.Reply, *problem.Problem)
	succeed        func(*model.Draft, model.Call, model.Reply, time.Time)
	volumeCalls    func(model.State, model.Calls, time.Time) ([]model.Call, time.Time)
	judge          func(*mounts.Vigil, mounts.Round, time.Time) mounts.Verdict
	// touch is what the planners are told of a change.
	touch func(model.Transition) model.Touch
	// lease is what a beat is granted by a leader that last made sure of its term so long ago.
	lease func(doubt time.Duration) time.Duration
	// verify is the kernel's word on a publication, which is nil if nothing is mounted.
	verify func(*publication) bool
}

func realDecisions() decisions {
	return decisions{
		attach: (*attach.Planner).Plan, attachCalls: attach.Calls, hear: attach.Hear,
		delete: provision.Delete, fail: provision.Fail, mountFailed: (*mounts.Have).Fail,
		changes: (*model.Draft).Changes, verify: (*publication).live, judge: (*mounts.Vigil).Judge,
		presence: presence.Plan, admit: presence.Admit, compare: audit.Compare,
		schedule: snapshot.Plan, finishSnapshot: snapshot.Finish, succeed: provision.Succeed, volumeCalls: provision.Calls,
		touch: model.Transition.Touch,
		lease: func(doubt time.Duration) time.Duration { return max(model.LeaseTime-doubt, 0) },
	}
}
