package jobspec

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/problem/userfile"
)

// finish does for a decoded block what its tags cannot say: it applies the sugar,
// and sets the few defaults that Nomad sets while parsing. The blocks within it are
// already finished.
func (d *decoder) finish(target reflect.Value, at userfile.Path) {
	switch v := target.Addr().Interface().(type) {
	case *api.Job:
		v.Name = cmp.Or(v.Name, new(*v.ID))
		for _, group := range v.TaskGroups {
			d.passOn(d.sugar[v].(*inherited), group, at)
		}
	case *api.TaskGroup:
		d.passOn(d.sugar[v].(*inherited), v, at)
		d.reserveForGroup(v, at)
		if v.Scaling != nil {
			v.Scaling.Type = cmp.Or(v.Scaling.Type, api.ScalingPolicyTypeHorizontal)
		}
	case *api.Task:
		d.reserveForTask(v, at)
		finishTask(v)
	case *api.Constraint:
		d.expandComparison(d.sugar[v].(*comparison), &v.LTarget, &v.Operand, &v.RTarget, at)
	case *api.Affinity:
		d.expandComparison(d.sugar[v].(*comparison), &v.LTarget, &v.Operand, &v.RTarget, at)
	case *api.NetworkResource:
		sortPorts(v)
	case *api.PeriodicConfig:
		if v.Spec != nil || v.Specs != nil {
			v.SpecType = new(api.PeriodicSpecCron)
		}
	case *api.Template:
		v.ChangeMode = cmp.Or(v.ChangeMode, new("restart"))
		v.Perms = cmp.Or(v.Perms, new("0644"))
		v.Splay = cmp.Or(v.Splay, new(5*time.Second))
		v.ErrMissingKey = cmp.Or(v.ErrMissingKey, new(false))
	case *api.Vault:
		v.Env = cmp.Or(v.Env, new(true))
		v.DisableFile = cmp.Or(v.DisableFile, new(false))
		v.ChangeMode = cmp.Or(v.ChangeMode, new("restart"))
	}
}

func finishTask(task *api.Task) {
	isDefault := func(identity *api.WorkloadIdentity) bool { return identity.Name == "" || identity.Name == "default" }
	if i := slices.IndexFunc(task.Identities, isDefault); i >= 0 {
		task.Identity = task.Identities[i]
		task.Identities = slices.Delete(task.Identities, i, i+1)
	}
	for _, policy := range task.ScalingPolicies {
		policy.Type = "vertical_" + policy.Type
	}
}

// sortPorts moves the ports with a static number to the reserved ones.
func sortPorts(network *api.NetworkResource) {
	ports := network.DynamicPorts
	network.DynamicPorts = nil
	for _, port := range ports {
		if port.Value > 0 {
			network.ReservedPorts = append(network.ReservedPorts, port)
		} else {
			network.DynamicPorts = append(network.DynamicPorts, port)
		}
	}
}
