package presence_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/presence"
	"github.com/berth-project/berth/internal/problem"
)

const period = 15 * time.Second

var (
	home   = model.Home{Machine: "m", Boot: "first", Dir: "d", Start: 2}
	handle = model.Handle{Plugin: "p", External: "disk"}
)

// world is a leader with the nodes a, b and c.
type world struct {
	*model.Draft
	contact *presence.Contact
	now     time.Time
}

func newWorld() *world {
	w := &world{Draft: model.NewDraft(model.NewState()), now: time.Unix(1000, 0)}
	w.elect()
	for _, id := range []model.NodeID{"a", "b", "c"} {
		w.Put(&model.Node{ID: id, Name: string(id), Home: home})
	}
	return w
}

func (w *world) elect() { w.contact = presence.NewContact(period, w.now) }

// pass lets time go by in which only these nodes are heard.
func (w *world) pass(d time.Duration, heard ...model.NodeID) {
	for ; d > 0; d -= time.Second {
		w.now = w.now.Add(time.Second)
		for _, id := range heard {
			w.contact.Heard[id] = w.now
		}
		w.Draft = model.NewDraft(w.State)
		presence.Plan(w.Draft, w.contact, w.now)
	}
}

func (w *world) admit(id model.NodeID, a presence.Arrival) *problem.Problem {
	if a.Node == nil {
		a.Node = &model.Node{ID: id, Name: string(id), Home: home}
	}
	w.Draft = model.NewDraft(w.State)
	_, why := presence.Admit(w.Draft, a)
	return why
}

func (w *world) use(node model.NodeID, alloc model.AllocID) {
	w.Put(&model.Alloc{ID: alloc, Node: node})
	w.Put(&model.Attachment{ID: model.AttachmentID(alloc), Handle: handle, Node: node, Phase: model.Attached, Users: []model.AllocID{alloc}})
}

func TestALeaderForgetsOnlyNodesThatAreLongGone(t *testing.T) {
	w := newWorld()
	w.pass(time.Second, "a", "b", "c", "purged")
	w.now = w.now.Add(2 * time.Hour)
	w.contact.Heard["arriving"] = w.now
	w.pass(time.Second, "b", "c")
	require.NotContains(t, w.contact.Heard, model.NodeID("purged"))
	require.Contains(t, w.contact.Heard, model.NodeID("arriving"))
	require.Contains(t, w.contact.Heard, model.NodeID("a"))
}

func TestANewLeaderGivesEveryNodeAFullPeriodAndLease(t *testing.T) {
	w := newWorld()
	w.pass(period-time.Second, "b", "c")
	w.elect()
	w.pass(period-time.Second, "b", "c")
	require.False(t, w.Down("a"))
	w.pass(time.Second, "b", "c")
	require.True(t, w.Down("a"))

	w.elect()
	w.pass(model.LeaseTime+model.LeaseMargin-time.Second, "b", "c")
	require.False(t, w.Absence("a").LeaseOver)
	w.pass(time.Second, "b", "c")
	require.True(t, w.Absence("a").LeaseOver)
}

func TestACleanStopHasItsGrace(t *testing.T) {
	w := newWorld()
	require.Nil(t, presence.Leave(w.Draft, "a", w.now))
	w.pass(model.LeaveGrace-time.Second, "b", "c")
	require.Equal(t, &model.Absence{Node: "a", Since: time.Unix(1000, 0), Left: true}, w.Absence("a"))
	w.pass(time.Second, "b", "c")
	require.True(t, w.Down("a"))
	require.False(t, w.Absence("a").LeaseOver)
}

func TestNodesAreSparedWhileMostAreSilent(t *testing.T) {
	w := newWorld()
	w.pass(2*time.Second, "b", "c")
	w.pass(period-2*time.Second, "c")
	require.False(t, w.Down("b"))
	require.True(t, w.Absence("a").Spared, "b is on its way to being down")

	w.pass(time.Minute, "c")
	require.Nil(t, w.admit("b", presence.Arrival{}))
	w.pass(period-time.Second, "b", "c")
	require.True(t, w.Absence("a").Spared, "a may be about to return too")
	w.pass(time.Second, "b", "c")
	require.False(t, w.Absence("a").Spared)
}

func TestACopyOfADataDirectoryIsRefused(t *testing.T) {
	for says, copied := range map[string]model.Home{
		"on another machine":   {Machine: "other", Boot: "other", Dir: "d", Start: 3},
		"in another directory": {Machine: "m", Boot: "first", Dir: "other", Start: 3},
		"with a newer journal": {Machine: "m", Boot: "second", Dir: "d", Start: 2},
	} {
		w := newWorld()
		w.use("a", "db")
		arrival := presence.Arrival{Node: &model.Node{ID: "a", Home: copied}}
		why := w.admit("a", arrival)
		require.Equal(t, problem.NodeCloned, why.Code)
		require.Contains(t, why.Message, says)
		require.True(t, w.Empty())

		presence.Fence(w.Draft, w.Node("a"), w.now)
		require.Nil(t, w.admit("a", arrival), "the original is known to be off")
	}
	w := newWorld()
	w.use("a", "db")
	require.Nil(t, w.admit("a", presence.Arrival{Node: &model.Node{ID: "a", Home: model.Home{Machine: "m", Boot: "second", Dir: "other", Start: 3}}}), "a reboot")
}

func TestARecoveryKeepsOnlyWhatNodesConfirm(t *testing.T) {
	mounted := func(id model.AllocID) presence.Arrival {
		return presence.Arrival{Allocs: []model.AllocID{id}, Mounted: []model.Mounted{{Attachment: model.AttachmentID(id), Handle: handle, Allocs: []model.AllocID{id}}}}
	}
	for name, c := range map[string]struct {
		onA, onB presence.Arrival
		kept     bool
	}{
		"unchanged":               {onA: mounted("db"), kept: true},
		"moved":                   {onB: mounted("later")},
		"replaced in place":       {onA: mounted("later")},
		"moved from a fenced one": {onA: mounted("db"), onB: mounted("later")},
	} {
		w := newWorld()
		w.use("a", "db")
		w.Put(&model.Recovery{})
		require.Nil(t, w.admit("a", c.onA))
		require.Nil(t, w.admit("b", c.onB))
		w.pass(time.Hour, "a", "b")
		require.Contains(t, w.Recovering().Message, "reported: c")

		presence.Fence(w.Draft, w.Node("c"), w.now)
		w.pass(time.Second, "a", "b")
		require.Nil(t, w.Recovery(), name)
		require.Equal(t, c.kept, w.Live(w.Alloc("db")), name)
		for at := range w.Attachments() {
			require.Equal(t, !c.kept, at.Unwanted() && at.Stray, name)
		}
		require.Equal(t, c.onB.Mounted != nil, w.Attachment(handle, "b") != nil, name)
	}
}

func TestANodeIsPurgedOnlyOnceItHoldsNothing(t *testing.T) {
	w := newWorld()
	w.use("a", "db")
	require.Equal(t, problem.Conflict, presence.Purge(w.Draft, w.Node("a")).Code)
	w.pass(period, "b", "c")
	require.Equal(t, problem.Unfenced, presence.Purge(w.Draft, w.Node("a")).Code)

	presence.Fence(w.Draft, w.Node("a"), w.now)
	require.Nil(t, presence.Purge(w.Draft, w.Node("a")))
	w.pass(time.Minute, "b", "c")
	require.NotNil(t, w.Node("a"))

	w.Delete(w.Attachment(handle, "a"))
	w.Put(&model.Alloc{ID: "db", Node: "a", Stop: true, Lost: true})
	w.pass(time.Second, "b", "c")
	require.Nil(t, w.Node("a"))
	require.Nil(t, w.Absence("a"))
}

func TestADrainedNodeThatIsGoneIsNoPartOfACrowd(t *testing.T) {
	w := newWorld()
	w.pass(time.Minute, "c")
	require.True(t, w.Absence("a").Spared)
	w.Put(&model.NodeOrder{Node: "b", Ineligible: true})
	w.pass(period, "c")
	require.False(t, w.Absence("a").Spared)
}

func TestOnlyAnOperatorsPurgeTakesANodesIdentity(t *testing.T) {
	w := newWorld()
	w.Put(&model.Identity{Node: "a"})
	w.Put(&model.Identity{Node: "b"})
	w.pass(period, "c")
	presence.Collect(w.Draft, w.Node("a"))
	require.Nil(t, presence.Purge(w.Draft, w.Node("b")))
	w.pass(time.Minute, "c")
	require.Nil(t, w.Node("a"))
	require.NotNil(t, w.Identity("a"))
	require.Nil(t, w.Identity("b"))
}
