package model_test

import (
	"fmt"
	"slices"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/test/seeded"
)

// office is a loop with one rule: a node is ineligible if an odd number of these hold. It has an odd
// number of allocations, the node before it is ineligible, and its own second has come.
type office struct {
	state   model.State
	now     time.Time
	agenda  model.Agenda[*model.Node]
	decided []model.NodeID
}

func numbered(i int) *model.Node {
	return &model.Node{ID: model.NodeID(fmt.Sprintf("%03d", i)), Cores: i}
}

func (o *office) rule(s model.State, n *model.Node) (ineligible bool, wake time.Time) {
	if n.Class == "curious" {
		s.ReadsEverything()
	}
	ineligible = len(slices.Collect(s.NodeAllocs(n.ID)))%2 == 1 != s.Order(numbered(n.Cores-1).ID).Ineligible
	if wake = time.Unix(int64(n.Cores), 0); o.now.Before(wake) {
		return ineligible, wake
	}
	return !ineligible, time.Time{}
}

func (o *office) plan() (*model.Draft, time.Time) {
	draft := model.NewDraft(o.state)
	return draft, o.agenda.Work(draft, draft.Nodes(), o.now, func(n *model.Node) time.Time {
		o.decided = append(o.decided, n.ID)
		ineligible, wake := o.rule(draft.State, n)
		if ineligible != draft.Order(n.ID).Ineligible {
			draft.Put(&model.NodeOrder{Node: n.ID, Ineligible: ineligible})
		}
		return wake
	})
}

func (o *office) move(to model.State) {
	o.agenda.Notice(model.Diff(o.state, to).Touch())
	o.state = to
}

func (o *office) settle() time.Time {
	for {
		draft, wake := o.plan()
		if o.move(draft.State); draft.Empty() && !wake.Equal(o.now) {
			return wake
		}
	}
}

func newOffice(nodes int, class string) *office {
	o := &office{state: model.NewState(), now: time.Unix(0, 0)}
	for i := range nodes {
		n := numbered(i)
		n.Class, o.state = class, o.state.With(n)
	}
	return o
}

func TestAnAgendaMissesNothing(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		const nodes = 6
		o := newOffice(nodes, "")
		node := rapid.Map(rapid.IntRange(0, nodes-1), numbered)
		alloc := rapid.Custom(func(t *rapid.T) *model.Alloc {
			return &model.Alloc{ID: rapid.SampledFrom([]model.AllocID{"a", "b", "c"}).Draw(t, "id"), Node: node.Draw(t, "on").ID}
		})
		t.Repeat(map[string]func(*rapid.T){
			"put an allocation":    func(t *rapid.T) { o.move(o.state.With(alloc.Draw(t, "alloc"))) },
			"remove an allocation": func(t *rapid.T) { o.move(o.state.Without(alloc.Draw(t, "alloc").Path())) },
			"remove a node":        func(t *rapid.T) { o.move(o.state.Without(node.Draw(t, "node").Path())) },
			"put a node": func(t *rapid.T) {
				n := node.Draw(t, "node")
				n.Class = rapid.SampledFrom([]string{"", "curious"}).Draw(t, "class")
				o.move(o.state.With(n))
			},
			"wait":           func(*rapid.T) { o.now = o.now.Add(time.Second) },
			"fail to commit": func(*rapid.T) { o.plan() },
			"settle": func(t *rapid.T) {
				wake := o.settle()
				var first time.Time
				for n := range o.state.Nodes() {
					ineligible, due := o.rule(o.state, n)
					require.Equal(t, ineligible, o.state.Order(n.ID).Ineligible, "node %s", n.ID)
					first = model.Earliest(first, due)
				}
				require.True(t, first.Equal(wake), "it wakes at %v, and not at %v", wake, first)
			},
		})
	})
}

func TestAnAgendaDecidesOnlyAboutWhatAChangeConcerns(t *testing.T) {
	o := newOffice(200, "")
	o.settle()
	require.True(t, o.state.Order("199").Ineligible, "the work took several transactions")

	o.decided = nil
	o.move(o.state.With(&model.Job{}))
	o.settle()
	require.Empty(t, o.decided)

	o.move(o.state.With(&model.Alloc{ID: "a", Node: "198"}))
	o.settle()
	require.Equal(t, []model.NodeID{"198", "199"}, slices.Compact(slices.Sorted(slices.Values(o.decided))))
}

func TestThoseThatReadEverythingDoNotHoldUpTheRest(t *testing.T) {
	o := newOffice(100, "curious")
	o.settle()
	o.decided = nil
	o.move(o.state.With(&model.Job{}).With(numbered(500)))
	_, wake := o.plan()
	require.Equal(t, model.NodeID("500"), o.decided[0])
	require.Less(t, len(o.decided), 50)
	require.Equal(t, o.now, wake)
	o.settle()
	require.Len(t, o.decided, 101)
}

func TestThoseThatReadEverythingGetTheirTurnWhileEveryDraftIsFull(t *testing.T) {
	o := newOffice(3, "curious")
	o.settle()
	o.decided = nil
	for round := range 10 {
		next := o.state
		for i := range 50 {
			// Its second is long past, so it needs an order.
			next = next.With(&model.Node{ID: model.NodeID(fmt.Sprint("new", round, "-", i)), Cores: -1})
		}
		o.move(next)
		draft, _ := o.plan()
		require.True(t, draft.Full())
		o.move(draft.State)
	}
	for i := range 3 {
		require.True(t, slices.Contains(o.decided, numbered(i).ID), "node %d", i)
	}
}

// withClockSet returns the same moment by the monotonic clock, after the wall clock has been set
// forward. No function of package time makes one.
func withClockSet(t *testing.T, moment time.Time, forward time.Duration) time.Time {
	const nanosecondBits = 30
	set := moment
	*(*uint64)(unsafe.Pointer(&set)) += uint64(forward/time.Second) << nanosecondBits
	require.Zero(t, set.Sub(moment))
	require.Equal(t, forward, set.Round(0).Sub(moment))
	return set
}

func TestAnAlarmRingsWhenTheClockIsSetPastIt(t *testing.T) {
	o := newOffice(0, "")
	o.now = time.Now()
	n := &model.Node{ID: "n", Cores: int(o.now.Add(time.Hour).Unix())}
	o.move(o.state.With(n))
	o.settle()
	o.decided, o.now = nil, o.now.Add(time.Minute)
	o.settle()
	require.Empty(t, o.decided)

	o.now = withClockSet(t, o.now, 2*time.Hour)
	o.settle()
	require.True(t, o.state.Order(n.ID).Ineligible)
}
