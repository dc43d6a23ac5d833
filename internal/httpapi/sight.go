package httpapi

import (
	"slices"

	"github.com/hashicorp/nomad/api"
	"github.com/hashicorp/nomad/api/contexts"
	dto "github.com/prometheus/client_model/go"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/nomadcompat/events"
	"github.com/berth-project/berth/internal/plan/access"
	"github.com/berth-project/berth/internal/plan/explain"
	"github.com/berth-project/berth/internal/problem"
)

// sight is what a grant shows of the replies that mix kinds or namespaces. A kind that it
// does not know is shown only to a management token.
type sight struct{ access.Grant }

func (v sight) jobsOf(namespace string) bool { return v.Allows(access.In(namespace, access.ReadJob)) }

func (v sight) kind(kind explain.Kind, namespace string) bool {
	switch kind {
	case explain.OfJob, explain.OfAlloc:
		return v.jobsOf(namespace)
	case explain.OfVolume:
		return v.Allows(access.In(namespace, access.ReadVolume))
	case explain.OfPlugin:
		return v.Allows(access.Over(access.Plugin, access.Read))
	case explain.OfNode:
		return v.Allows(access.Over(access.Node, access.Read))
	default:
		return v.All
	}
}

func (v sight) findable(kind contexts.Context, f findable) bool {
	switch kind {
	case contexts.Jobs:
		return v.Allows(access.In(f.namespace, access.ListJobs))
	case contexts.Allocs, contexts.Evals, contexts.Deployments:
		return v.jobsOf(f.namespace)
	case contexts.Volumes:
		return v.Allows(access.In(f.namespace, access.ListVolumes))
	case contexts.Variables:
		return v.Allows(access.OnVariable(model.VariableKey{Namespace: f.namespace, Path: f.id}, access.List))
	case contexts.Nodes:
		return v.kind(explain.OfNode, "")
	case contexts.NodePools:
		return v.Allows(poolNeed(f.id, access.Read))
	case contexts.Plugins:
		return v.Allows(access.Over(access.Plugin, access.List))
	case contexts.Namespaces:
		return v.Knows(f.id)
	default:
		return v.All
	}
}

func (v sight) event(e events.Event) bool {
	switch e.Topic {
	case api.TopicJob, api.TopicEvaluation, api.TopicDeployment, api.TopicAllocation, api.TopicService:
		return v.jobsOf(e.Namespace)
	case events.TopicVolume:
		return v.kind(explain.OfVolume, e.Namespace)
	case events.TopicPlugin:
		return v.kind(explain.OfPlugin, "")
	case api.TopicNode:
		return v.kind(explain.OfNode, "")
	case api.TopicNodePool:
		return v.Allows(poolNeed(e.Key, access.Read))
	default:
		return v.All
	}
}

func (v sight) events(change model.Transition, all []events.Event) []events.Event {
	all = slices.DeleteFunc(all, func(e events.Event) bool { return !v.event(e) })
	for _, e := range all {
		if n := e.Payload.Node; n != nil {
			v.node(change.Before, v.node(change.After, n))
		}
	}
	return all
}

// node still says that something waits on the node, but not what.
func (v sight) node(s model.State, view *nomadcompat.NodeView) *nomadcompat.NodeView {
	for at := range s.NodeAttachments(model.NodeID(view.ID)) {
		for i, wait := range view.Waits {
			if wait.Volume != "" && wait.Volume == at.Volume.ID && !v.kind(explain.OfVolume, at.Volume.Namespace) {
				view.Waits[i] = *problem.New(wait.Code, "a volume that the token may not read waits").At("", wait.Node, wait.Step).Dated(wait.Since)
			}
		}
	}
	return view
}

// allocs keeps those of the namespace, which may be empty, and any others whose jobs are in sight.
func (v sight) allocs(all []*nomadcompat.AllocStubView, own string) []*nomadcompat.AllocStubView {
	return slices.DeleteFunc(all, func(a *nomadcompat.AllocStubView) bool { return a.Namespace != own && !v.jobsOf(a.Namespace) })
}

// storage reports whether a volume that the caller may list names it.
func (v sight) storage(s model.State, h model.Handle) bool {
	return v.All || slices.ContainsFunc(slices.Collect(s.HandleVolumes(h)), func(named *model.Volume) bool {
		return v.Allows(access.In(named.Key.Namespace, access.ListVolumes))
	})
}

func (v sight) metrics(families []*dto.MetricFamily) []*dto.MetricFamily {
	if v.All {
		return families
	}
	return slices.DeleteFunc(families, func(family *dto.MetricFamily) bool {
		family.Metric = slices.DeleteFunc(family.Metric, func(m *dto.Metric) bool { return !v.series(labelsOf(m)) })
		return len(family.Metric) == 0
	})
}

// series goes by the label that says most about what is measured. A series without any is the agent's own.
func (v sight) series(labels map[string]string) bool {
	has := func(name string) bool { _, ok := labels[name]; return ok }
	switch namespace := labels["namespace"]; {
	case has("namespace") && has("kind"):
		return v.kind(explain.Kind(labels["kind"]), namespace)
	case has("volume"):
		return v.kind(explain.OfVolume, namespace)
	case has("namespace"):
		return v.jobsOf(namespace)
	case has("plugin"):
		return v.kind(explain.OfPlugin, "")
	default:
		return !has("node") || v.kind(explain.OfNode, "")
	}
}
