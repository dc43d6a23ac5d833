package tenancy

import (
	"cmp"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// ApplyPool makes the pool, or replaces its description and meta.
func ApplyPool(draft *model.Draft, p model.NodePool) *problem.Problem {
	why := cmp.Or(model.CheckName("node pool", p.Name), builtIn(p.Name))
	if why == nil {
		draft.Put(&p)
	}
	return why
}

// DeletePool removes a pool that has no node, and no job that is to run.
func DeletePool(draft *model.Draft, name string) *problem.Problem {
	p := draft.NodePool(name)
	if p == nil {
		return problem.New(problem.NotFound, "node pool %q not found", name)
	}
	if why := builtIn(name); why != nil {
		return why
	}
	for n := range draft.Nodes() {
		if n.Pool == name {
			return problem.New(problem.Conflict, "node pool %q has node %s", name, n.Name).Fix("Change the node's client.node_pool, or purge it.")
		}
	}
	for job := range draft.Jobs() {
		if !job.Stopped && draft.Spec(job.Key, job.Version).Pool == name {
			return problem.New(problem.Conflict, "node pool %q has job %q of namespace %q", name, job.Key.ID, job.Key.Namespace).Fix("Stop the job first.")
		}
	}
	draft.Delete(p)
	return nil
}

func builtIn(pool string) *problem.Problem {
	if pool == model.DefaultPool || pool == model.AllPools {
		return problem.New(problem.Invalid, "node pool %q is built in, and cannot be changed", pool)
	}
	return nil
}
