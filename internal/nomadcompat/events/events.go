// Package events tells a change of the state as the events of Nomad's stream. Nothing is stored
// for that: an event is a difference between two views of one thing.
package events

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/problem"
)

// The topics that Nomad's client has no constant for.
const (
	TopicVolume api.Topic = "CSIVolume"
	TopicPlugin api.Topic = "CSIPlugin"
)

// Event is [api.Event] as it is sent.
type Event struct {
	Topic api.Topic
	Type  string
	Key   string
	// Namespace is empty for what belongs to the whole cluster.
	Namespace  string
	FilterKeys []string
	Index      int64
	Payload    Payload
}

// Payload has the thing as it is after the change or, if it is gone, as it was.
type Payload struct {
	Job        *nomadcompat.JobView          `json:",omitempty"`
	Evaluation *nomadcompat.EvalView         `json:",omitempty"`
	Deployment *api.Deployment               `json:",omitempty"`
	Allocation *nomadcompat.AllocView        `json:",omitempty"`
	Service    *nomadcompat.RegistrationView `json:",omitempty"`
	Node       *nomadcompat.NodeView         `json:",omitempty"`
	NodePool   *api.NodePool                 `json:",omitempty"`
	Volume     *nomadcompat.VolumeView       `json:",omitempty"`
	Plugin     *nomadcompat.PluginView       `json:",omitempty"`
	// Deleted tells a purged job from a stopped one.
	Deleted bool `json:",omitempty"`
}

type topic struct {
	name api.Topic
	tell func(*touched) ([]Event, error)
}

// topics are in the order that their events have within one index.
func topics() []topic {
	return []topic{
		{api.TopicNodePool, pools}, {api.TopicNode, nodes}, {api.TopicJob, jobs}, {api.TopicEvaluation, evals},
		{api.TopicDeployment, deployments}, {api.TopicAllocation, allocs}, {api.TopicService, services},
		{TopicPlugin, plugins}, {TopicVolume, volumes},
	}
}

// Filter is what a reader asks for.
type Filter struct {
	// Keys has the wanted keys of each wanted topic. Either may be "*".
	Keys map[api.Topic][]string
	// Allows says whether the reader gets a topic's events in a namespace, which may be empty.
	Allows func(topic api.Topic, namespace string) bool
}

// ParseTopics reads values such as "Job", "Job:web" and "*:web". None stands for all.
func ParseTopics(values []string) (map[api.Topic][]string, error) {
	var known []string
	for _, t := range topics() {
		known = append(known, string(t.name))
	}
	if len(values) == 0 {
		values = []string{"*"}
	}
	keys := map[api.Topic][]string{}
	for _, value := range values {
		name, key, _ := strings.Cut(value, ":")
		if name != "*" && !slices.Contains(known, name) {
			return nil, problem.New(problem.Invalid, "Berth has no topic %q; it has %s", name, strings.Join(known, ", "))
		}
		keys[api.Topic(name)] = append(keys[api.Topic(name)], cmp.Or(key, "*"))
	}
	return keys, nil
}

// Plugins shows the plugins of the latest state.
type Plugins func() map[model.PluginID]*nomadcompat.PluginView

// Of returns the events of the change that pass the filter. A volume's show its plugin as it is by now.
func Of(change model.Transition, filter Filter, plugins Plugins) (passed []Event, _ error) {
	t := touch(change)
	t.latest = sync.OnceValue(plugins)
	for _, topic := range topics() {
		keys := slices.Concat(filter.Keys[topic.name], filter.Keys[api.TopicAll])
		if len(keys) == 0 {
			continue
		}
		events, err := topic.tell(t)
		if err != nil {
			return nil, err
		}
		slices.SortStableFunc(events, func(a, b Event) int { return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Key, b.Key)) })
		for _, e := range events {
			e.Topic, e.Index = topic.name, change.After.Index
			e.FilterKeys = slices.DeleteFunc(e.FilterKeys, func(key string) bool { return key == "" })
			matches := func(key string) bool { return key == "*" || key == e.Key || slices.Contains(e.FilterKeys, key) }
			if slices.ContainsFunc(keys, matches) && filter.Allows(e.Topic, e.Namespace) {
				passed = append(passed, e)
			}
		}
	}
	return passed, nil
}

// touched are the things whose views a change may have altered.
type touched struct {
	before, after model.State
	latest        Plugins

	pools       map[string]bool
	nodes       map[model.NodeID]bool
	jobs        map[model.JobKey]bool
	evals       map[model.EvalID]bool
	deployments map[model.DeploymentID]bool
	allocs      map[model.AllocID]bool
	volumes     map[model.VolumeKey]bool
	handles     map[model.Handle]bool
	// plugins is set if any may have changed, since they are computed together.
	plugins bool
}

func touch(change model.Transition) *touched {
	t := &touched{
		before: change.Before, after: change.After,
		pools: map[string]bool{}, nodes: map[model.NodeID]bool{}, jobs: map[model.JobKey]bool{}, evals: map[model.EvalID]bool{},
		deployments: map[model.DeploymentID]bool{}, allocs: map[model.AllocID]bool{}, volumes: map[model.VolumeKey]bool{}, handles: map[model.Handle]bool{},
	}
	for _, s := range []model.State{t.before, t.after} {
		for _, path := range change.Paths {
			t.record(s, s.At(path))
		}
		for id := range maps.Keys(t.allocs) {
			t.alloc(s, s.Alloc(id))
		}
		for h := range t.handles {
			for v := range s.HandleVolumes(h) {
				t.volumes[v.Key] = true
			}
		}
	}
	return t
}

func (t *touched) record(s model.State, record model.Record) {
	switch r := record.(type) {
	case *model.NodePool:
		t.pools[r.Name] = true
	case *model.Node:
		t.nodes[r.ID], t.plugins = true, t.plugins || len(r.Plugins) > 0
	case *model.NodeOrder:
		t.nodes[r.Node] = true
	case *model.Absence:
		t.nodes[r.Node], t.plugins = true, true
		for a := range s.NodeAllocs(r.Node) {
			t.allocs[a.ID] = true
		}
	case *model.Job:
		t.jobs[r.Key], t.plugins = true, t.plugins || len(s.Spec(r.Key, r.Version).Plugins()) > 0
	case *model.Evaluation:
		t.evals[r.ID] = true
		for _, wait := range nomadcompat.NewEvalView(s, r).Waits {
			t.volumes[model.VolumeKey{Namespace: r.Job.Namespace, ID: wait.Volume}] = true
		}
	case *model.Deployment:
		t.deployments[r.ID] = true
	case *model.Alloc:
		t.allocs[r.ID] = true
	case *model.AllocStatus:
		t.allocs[r.ID] = true
	default:
		t.storage(record)
	}
}

func (t *touched) storage(record model.Record) {
	switch r := record.(type) {
	case *model.Volume:
		t.volumes[r.Key] = true
	case *model.Attachment:
		t.handles[r.Handle], t.nodes[r.Node] = true, true
		for _, id := range slices.Concat(r.Users, r.Former) {
			t.allocs[id] = true
		}
	case *model.Snapshot:
		for _, m := range r.Members {
			t.handles[model.Handle{Plugin: r.Key.Plugin, External: m.Source}] = true
		}
	case *model.Guard:
		t.handles[r.Handle] = true
	case *model.Ailment:
		t.handles[r.Handle] = true
	case *model.Strangers:
		t.handles[r.Handle] = true
	}
}

func (t *touched) alloc(s model.State, a *model.Alloc) {
	if a == nil {
		return
	}
	for _, claim := range a.Claims {
		t.handles[claim.Handle] = true
	}
	t.plugins = t.plugins || len(s.AllocGroup(a).Plugins()) > 0
}
