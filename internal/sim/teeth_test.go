package sim

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/attach"
	"github.com/berth-project/berth/internal/plan/audit"
	"github.com/berth-project/berth/internal/plan/mounts"
	"github.com/berth-project/berth/internal/plan/presence"
	"github.com/berth-project/berth/internal/plan/provision"
	"github.com/berth-project/berth/internal/problem"
)

// sabotage takes one safety check away, by changing what a decision sees or says.
type sabotage struct {
	check  string
	breaks guarantee
	remove func(*decisions)
}

var sabotages = []sabotage{
	{"a task starts only on the kernel's word", noPhantoms, func(d *decisions) {
		d.verify = func(*publication) bool { return true }
	}},
	{"a new user waits for one that is ending", oneWriter, func(d *decisions) {
		d.attach = func(_ *attach.Planner, draft *model.Draft, newID func() string) {
			hideAllocs(draft, func(a *model.Alloc) bool { return a.Stop })
			new(attach.Planner).Plan(draft, newID)
		}
	}},
	{"a detach waits for the node's release", rightOrder, func(d *decisions) {
		d.hear = func(draft *model.Draft, node model.NodeID, report model.AttachmentReport) {
			report.Released = true
			attach.Hear(draft, node, report)
		}
	}},
	{"a storage has one controller call at a time", rightOrder, func(d *decisions) {
		d.attachCalls = func(s model.State, calls model.Calls, now time.Time) ([]model.Call, time.Time) {
			clear(calls.Running)
			return attach.Calls(s, calls, now)
		}
	}},
	{"a failed publish may have mounted", nothingSticks, func(d *decisions) {
		d.mountFailed = func(have *mounts.Have, action mounts.Action, request string, why *problem.Problem, now time.Time) {
			if have.Fail(action, request, why, now); action.Step == model.StepPublish {
				delete(have.Published, action.Alloc)
			}
		}
	}},
	{"a failed create may have made storage", nothingSticks, func(d *decisions) {
		d.fail = func(draft *model.Draft, call model.Call, _ *problem.Problem, failures int, now time.Time) {
			provision.Fail(draft, call, problem.New(problem.PluginRefused, "refused"), failures, now)
		}
	}},
	{"a delete looks for users", nothingDestroyed, func(d *decisions) {
		d.delete = func(draft *model.Draft, v *model.Volume, secrets model.Secrets, work string) *problem.Problem {
			hideAllocs(draft, func(*model.Alloc) bool { return true })
			for at := range draft.Attachments() {
				draft.State = draft.Without(at.Path())
			}
			return provision.Delete(draft, v, secrets, work)
		}
	}},
	{"a placement and a delete cannot both win", nothingDestroyed, func(d *decisions) {
		d.changes = func(draft *model.Draft) []model.Change {
			changes := draft.Changes()
			if !slices.ContainsFunc(changes, func(c model.Change) bool { return strings.HasPrefix(c.Path, "alloc/") }) {
				return changes
			}
			return slices.DeleteFunc(changes, func(c model.Change) bool {
				return strings.HasPrefix(c.Path, "guard/") || strings.HasPrefix(c.Path, "volume/")
			})
		}
	}},
	{"silence is no evidence", oneWriter, func(d *decisions) {
		d.attach = func(_ *attach.Planner, draft *model.Draft, newID func() string) {
			showAbsences(draft, func(a *model.Absence) { a.Fenced = a.Down })
			new(attach.Planner).Plan(draft, newID)
		}
	}},
	{"only some plugins' detach fences", oneWriter, func(d *decisions) {
		d.attach = func(_ *attach.Planner, draft *model.Draft, newID func() string) {
			draft.State = allFencing(draft.State)
			new(attach.Planner).Plan(draft, newID)
		}
		d.attachCalls = func(s model.State, calls model.Calls, now time.Time) ([]model.Call, time.Time) {
			return attach.Calls(allFencing(s), calls, now)
		}
	}},
	{"a lease is waited out", oneWriter, func(d *decisions) {
		d.attach = func(_ *attach.Planner, draft *model.Draft, newID func() string) {
			showAbsences(draft, func(a *model.Absence) { a.LeaseOver = true })
			new(attach.Planner).Plan(draft, newID)
		}
	}},
	{"a lease has a margin", oneWriter, func(d *decisions) {
		d.lease = func(doubt time.Duration) time.Duration { return max(model.LeaseTime+model.LeaseMargin-doubt, 0) }
	}},
	{"a copy of a data directory is refused", oneWriter, func(d *decisions) {
		d.admit = func(draft *model.Draft, a presence.Arrival) (bool, *problem.Problem) {
			if known := draft.Node(a.Node.ID); known != nil && known.Home.Machine != a.Node.Home.Machine {
				same := *known
				same.Home = a.Node.Home
				draft.State = draft.With(&same)
			}
			return presence.Admit(draft, a)
		}
	}},
	{"a clean stop has its grace", leftAlone, func(d *decisions) {
		d.presence = func(draft *model.Draft, c *presence.Contact, now time.Time) time.Time {
			showAbsences(draft, func(a *model.Absence) { a.Left = false })
			return presence.Plan(draft, c, now)
		}
	}},
	{"nothing is taken while most nodes are silent", leftAlone, func(d *decisions) {
		d.attach = func(_ *attach.Planner, draft *model.Draft, newID func() string) {
			showAbsences(draft, func(a *model.Absence) { a.Spared = false })
			new(attach.Planner).Plan(draft, newID)
		}
	}},
	{"the audit undoes a late attach", nothingSticks, func(d *decisions) {
		d.compare = func(*model.Draft, audit.Listing, func() string) {}
	}},
}

// showAbsences changes what the draft's lookups say of each absence, without writing it.
func showAbsences(draft *model.Draft, change func(*model.Absence)) {
	for absence := range draft.Absences() {
		shown := *absence
		change(&shown)
		draft.State = draft.With(&shown)
	}
}

// allFencing returns a state in which every plugin is declared to fence.
func allFencing(s model.State) model.State {
	for n := range s.Nodes() {
		shown := *n
		shown.Plugins = slices.Clone(n.Plugins)
		for i := range shown.Plugins {
			shown.Plugins[i].Fencing = model.FencingDetach
		}
		s = s.With(&shown)
	}
	return s
}

// hideAllocs keeps allocations from the draft's lookups, without deleting them.
func hideAllocs(draft *model.Draft, hidden func(*model.Alloc) bool) {
	for a := range draft.Allocs() {
		if hidden(a) {
			draft.State = draft.Without(a.Path())
		}
	}
}

func TestTheSimulatorHasTeeth(t *testing.T) {
	const mostSeeds = 2000
	all := slices.Concat(sabotages, lifeSabotages)
	if testing.Short() {
		all = all[:4]
	}
	for i, sabotage := range all {
		t.Run(sabotage.check, func(t *testing.T) {
			t.Parallel()
			decide := realDecisions()
			sabotage.remove(&decide)
			for n := range uint64(mostSeeds) {
				// The odd seeds are those of a volume's whole life.
				seed := 2 * n
				if i >= len(sabotages) {
					seed++
				}
				failure := newWorld(seed, decide).run()
				if failure == nil || failure.guarantee != sabotage.breaks {
					continue
				}
				t.Logf("seed %d: %s", seed, failure.message)
				require.NoError(t, Run(seed), "the seed fails with the check in place too")
				replay := newWorld(seed, decide)
				replay.tracing = true
				report := replay.run().Error()
				assert.Contains(t, report, "is elected")
				assert.Contains(t, report, fmt.Sprintf("seed %d breaks %s: %s", seed, sabotage.breaks, failure.message))
				return
			}
			t.Errorf("no seed of %d breaks %s", mostSeeds, sabotage.breaks)
		})
	}
}
