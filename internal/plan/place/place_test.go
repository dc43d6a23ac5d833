package place

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// world is a state that is planned to its end after each submission.
type world struct {
	t *testing.T
	Input
	ids int
	// planner has been told of every change up to seen.
	planner Planner
	seen    model.State
}

func newWorld(t *testing.T, nodes ...model.NodeID) *world {
	w := &world{t: t, seen: model.NewState(), Input: Input{State: model.NewState(), Connected: map[model.NodeID]bool{}, Now: time.Unix(1000, 0)}}
	w.NewID = func() string { w.ids++; return fmt.Sprintf("%08d", w.ids) }
	for _, id := range nodes {
		w.Connected[id] = true
		w.State = w.State.With(&model.Node{
			ID: id, Name: string(id), Datacenter: "dc1", Capacity: model.Resources{CPUMHz: 1000, MemoryMiB: 1000},
			Drivers:     map[model.DriverName]model.DriverInfo{model.Exec: {Healthy: true}},
			HostVolumes: map[string]model.HostVolume{"on-" + string(id): {ReadOnly: true}},
		})
	}
	return w
}

func group(count, memory int) model.Group {
	return model.Group{Name: "g", Count: count, Tasks: []model.Task{{Driver: model.Exec, Resources: model.Resources{MemoryMiB: memory}}}}
}

func (w *world) submit(id string, kind model.JobType, g model.Group) {
	job := &model.Job{Key: model.JobKey{ID: id}, Eval: model.EvalID(w.NewID())}
	if old := w.State.Job(job.Key); old != nil {
		job.Version = old.Version + 1
	}
	spec := &model.JobSpec{Key: job.Key, Version: job.Version, Type: kind, Datacenters: []string{"dc*"}, Groups: []model.Group{g}}
	w.State = w.State.With(job).With(spec).With(&model.Evaluation{ID: job.Eval, Job: job.Key})
	w.plan()
}

func (w *world) plan() time.Time {
	for {
		w.planner.Notice(model.Diff(w.seen, w.State).Touch())
		w.seen = w.State
		draft, wake := w.planner.Plan(w.Input)
		require.Less(w.t, len(draft.Changes()), 128, "etcd's limit on a transaction")
		if w.State = draft.State; draft.Empty() && !wake.Equal(w.Now) {
			missed, due := w.planner.Afresh().Plan(w.Input)
			require.True(w.t, missed.Empty(), "a planner that looks at everything finds more to do")
			require.True(w.t, model.Earliest(wake, due).Equal(wake), "it wakes at %v, and not at %v", wake, due)
			return wake
		}
	}
}

func (w *world) live(id string) []*model.Alloc {
	return slices.DeleteFunc(slices.Collect(w.State.JobAllocs(model.JobKey{ID: id})), func(a *model.Alloc) bool { return !w.State.Live(a) })
}

func (w *world) blocked(id string) []model.Blocked {
	return w.State.Eval(w.State.Job(model.JobKey{ID: id}).Eval).Blocked
}

func TestALargeJobTakesSeveralTransactions(t *testing.T) {
	w := newWorld(t, "a", "b")
	w.submit("web", model.Service, group(250, 10))
	require.Len(t, w.live("web"), 200)
	require.Equal(t, 50, w.blocked("web")[0].Count)

	w.submit("web", model.Service, group(150, 5))
	require.Len(t, w.live("web"), 150)
	require.Empty(t, w.blocked("web"))
}

func TestAVersionThatDoesNotFitLeavesTheOldOneRunning(t *testing.T) {
	w := newWorld(t, "a")
	w.submit("db", model.Service, group(1, 900))
	old := w.live("db")
	w.submit("db", model.Service, group(1, 1001))
	require.Equal(t, old, w.live("db"))
	require.Contains(t, w.blocked("db")[0].Problem.Message, "memory is exhausted")

	w.submit("db", model.Service, group(1, 1000))
	require.Equal(t, old[0].ID, w.live("db")[0].Previous)
}

func TestASystemJobRunsOnEachNodeThatItIsMeantFor(t *testing.T) {
	w := newWorld(t, "a", "b", "c")
	g := group(1, 10)
	g.Constraints = []model.Constraint{{Left: "${node.unique.name}", Operator: model.OpNotEqual, Right: "b"}}
	w.submit("agent", model.System, g)
	live := w.live("agent")
	require.Equal(t, []model.NodeID{"a", "c"}, []model.NodeID{live[0].Node, live[1].Node})
	require.Empty(t, w.blocked("agent"))
}

func TestDistinctHostsAndStaticPortsSpreadAGroup(t *testing.T) {
	distinct, ports := group(3, 10), group(3, 10)
	distinct.Constraints = []model.Constraint{{Operator: model.OpDistinctHosts}}
	ports.Network.Ports = []model.Port{{Label: "db", Host: 5432}, {Label: "admin", To: 80}}
	for words, g := range map[string]model.Group{"distinct hosts": distinct, "port 5432 is taken": ports} {
		w := newWorld(t, "a", "b")
		w.submit("db", model.Service, g)
		require.Len(t, w.live("db"), 2)
		require.Contains(t, w.blocked("db")[0].Problem.Message, words)

		g.Count, g.Tasks = 2, group(0, 20).Tasks
		w.submit("db", model.Service, g)
		require.Empty(t, w.blocked("db"), "a replacement does not collide with what it replaces")
	}
}

func TestDynamicPortsAreUniqueOnANode(t *testing.T) {
	w := newWorld(t, "a")
	g := group(300, 1)
	g.Network.Ports = []model.Port{{Label: "x"}, {Label: "y", To: 80}}
	w.submit("web", model.Service, g)
	taken := map[int]bool{}
	for _, a := range w.live("web") {
		taken[a.Ports[0].Host], taken[a.Ports[1].Host] = true, true
		require.Equal(t, []int{a.Ports[0].Host, 80}, []int{a.Ports[0].To, a.Ports[1].To})
	}
	require.Len(t, taken, 600)
}

func TestAHostVolumeChoosesTheNode(t *testing.T) {
	w := newWorld(t, "a", "b")
	g := group(1, 10)
	g.HostVolumes = []model.HostVolumeRequest{{Source: "on-b"}}
	w.submit("db", model.Service, g)
	require.Contains(t, w.blocked("db")[0].Problem.Message, "read-only")
	g.HostVolumes = []model.HostVolumeRequest{{Source: "on-b", ReadOnly: true}}
	w.submit("db", model.Service, g)
	require.EqualValues(t, "b", w.live("db")[0].Node)
}

func TestAFailureIsReplacedElsewhereAfterAGrowingDelay(t *testing.T) {
	for growth, seconds := range map[model.Growth][]float64{
		model.Constant: {5, 5, 5, 5, 5}, model.Exponential: {5, 10, 20, 30, 30}, model.Fibonacci: {5, 5, 10, 15, 25},
	} {
		w := newWorld(t, "a", "b")
		g := group(1, 10)
		g.Reschedule = model.ReschedulePolicy{Attempts: 5, Interval: time.Hour, Delay: 5 * time.Second, MaxDelay: 30 * time.Second, Growth: growth}
		w.submit("db", model.Service, g)
		fail := func() (*model.Alloc, time.Time) {
			a := w.live("db")[0]
			w.State = w.State.With(&model.AllocStatus{ID: a.ID, Phase: model.Failed, Tasks: map[string]model.TaskStatus{"t": {Finished: w.Now}}})
			return a, w.plan()
		}
		for _, want := range seconds {
			failed, wake := fail()
			require.Equal(t, want, wake.Sub(w.Now).Seconds(), growth)
			require.Equal(t, problem.RescheduleDelay, w.blocked("db")[0].Problem.Code)
			w.Now = wake
			w.plan()
			require.NotEqual(t, failed.Node, w.live("db")[0].Node)
		}
		_, wake := fail()
		require.Zero(t, wake, "the attempts are spent")
	}
}

func (w *world) perNode(id string) map[model.NodeID]int {
	count := map[model.NodeID]int{}
	for _, a := range w.live(id) {
		count[a.Node]++
	}
	return count
}

func TestPreferences(t *testing.T) {
	onB := model.Constraint{Left: "${node.unique.name}", Operator: model.OpEqual, Right: "b"}
	for name, c := range map[string]struct {
		affinities []model.Affinity
		spreads    []model.Spread
		want       map[model.NodeID]int
	}{
		"none follows the load": {want: map[model.NodeID]int{"b": 6, "c": 6}},
		"affinity, until full":  {affinities: []model.Affinity{{Constraint: onB, Weight: 50}}, want: map[model.NodeID]int{"b": 10, "c": 2}},
		"aversion":              {affinities: []model.Affinity{{Constraint: onB, Weight: -50}}, want: map[model.NodeID]int{"a": 3, "c": 9}},
		"even spread":           {spreads: []model.Spread{{Attribute: onB.Left, Weight: 50}}, want: map[model.NodeID]int{"a": 4, "b": 4, "c": 4}},
		"targets": {
			spreads: []model.Spread{{Attribute: onB.Left, Weight: 50, Percents: map[string]int{"a": 25, "b": 75}}},
			want:    map[model.NodeID]int{"a": 3, "b": 9},
		},
	} {
		w := newWorld(t, "a", "b", "c")
		w.submit("ballast", model.Service, group(1, 600))
		g := group(12, 100)
		g.Affinities, g.Spreads = c.affinities, c.spreads
		w.submit("web", model.Service, g)
		assert.Equal(t, c.want, w.perNode("web"), name)
	}
}

func TestADrainMovesServicesAtOnceAndBatchJobsAtItsDeadline(t *testing.T) {
	w := newWorld(t, "a", "b")
	w.Connected["b"] = false
	w.submit("web", model.Service, group(1, 10))
	w.submit("report", model.Batch, group(1, 10))
	w.Connected["b"] = true
	w.submit("agent", model.System, group(1, 10))

	w.State = w.State.With(&model.NodeOrder{Node: "a", Ineligible: true, Drain: &model.Drain{Deadline: w.Now.Add(time.Hour)}})
	w.Now = w.plan()
	require.Equal(t, map[model.NodeID]int{"b": 1}, w.perNode("web"))
	require.Equal(t, map[model.NodeID]int{"a": 1}, w.perNode("report"))
	require.Equal(t, map[model.NodeID]int{"a": 1, "b": 1}, w.perNode("agent"))

	w.plan()
	require.Equal(t, map[model.NodeID]int{"b": 1}, w.perNode("report"))
	require.Equal(t, map[model.NodeID]int{"b": 1}, w.perNode("agent"))
	require.Empty(t, w.blocked("agent"))
	require.NotNil(t, w.State.Order("a").Drain)

	for a := range w.State.NodeAllocs("a") {
		w.State = w.State.With(&model.AllocStatus{ID: a.ID, Phase: model.Complete, Released: true})
	}
	w.plan()
	require.Equal(t, &model.NodeOrder{Node: "a", Ineligible: true}, w.State.Order("a"))
}

func TestConstraints(t *testing.T) {
	node := &model.Node{Attributes: map[string]string{"cores": "10", "os": "debian", "v": "1.3.0-beta"}, Meta: map[string]string{"tags": "ssd, fast"}}
	for c, want := range map[model.Constraint]bool{
		{Left: "${attr.os}", Operator: model.OpEqual, Right: "debian"}:             true,
		{Left: "${attr.none}", Operator: model.OpEqual, Right: ""}:                 false,
		{Left: "${attr.none}", Operator: model.OpNotEqual, Right: "x"}:             true,
		{Left: "${attr.cores}", Operator: model.OpGreater, Right: "9"}:             true,
		{Left: "${attr.os}", Operator: model.OpLessOrEqual, Right: "arch"}:         false,
		{Left: "${attr.os}", Operator: model.OpRegexp, Right: "^deb"}:              true,
		{Left: "${attr.v}", Operator: model.OpVersion, Right: ">= 1.2"}:            false,
		{Left: "${attr.v}", Operator: model.OpSemver, Right: ">= 1.2.0, != 1.2.5"}: true,
		{Left: "${attr.v}", Operator: model.OpSemver, Right: ">= 1.3.0"}:           false,
		{Left: "${meta.tags}", Operator: model.OpSetContains, Right: "fast,ssd"}:   true,
		{Left: "${meta.tags}", Operator: model.OpSetContains, Right: "fast,big"}:   false,
		{Left: "${meta.tags}", Operator: model.OpSetContainsAny, Right: "big,ssd"}: true,
		{Left: "${meta.tags}", Operator: model.OpIsSet}:                            true,
		{Left: "${meta.tags}", Operator: model.OpIsNotSet}:                         false,
	} {
		assert.Equal(t, want, satisfies(node, c), c)
	}
}
