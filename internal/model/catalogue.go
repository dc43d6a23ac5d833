package model

import (
	"cmp"
	"slices"
)

// Registration is an entry of the built-in catalogue. None is stored: each follows from
// what a node says of an allocation.
type Registration struct {
	ServiceStatus
	Alloc      AllocID
	Job        JobKey
	Node       NodeID
	NodeName   string
	Datacenter string
}

// Key is unique in the cluster.
func (r *Registration) Key() string { return ServiceKey(r.Alloc, r.ID) }

// ServiceKeyPrefix begins every [ServiceKey].
const ServiceKeyPrefix = "_berth-"

// ServiceKey names one allocation's instance of a service or a check.
func ServiceKey(alloc AllocID, id string) string { return ServiceKeyPrefix + string(alloc) + "-" + id }

// Health is that of the service's worst check, where a pending one counts as critical.
func (s *ServiceStatus) Health() CheckHealth {
	worst := CheckPassing
	for _, check := range s.Checks {
		switch check.Health {
		case CheckPassing:
		case CheckWarning:
			worst = CheckWarning
		default:
			return CheckCritical
		}
	}
	return worst
}

const allServices = "services"

func serviceIndex(name string) string { return "named-services/" + join(name) }

func (s *AllocStatus) indexes() []string {
	var indexes []string
	for _, service := range s.Services {
		if !service.InConsul {
			indexes = append(indexes, allServices, serviceIndex(service.Name))
		}
	}
	return indexes
}

// Services returns the registrations of that name, healthy or not, in the order of
// their allocations. An empty namespace or name stands for all.
func (s State) Services(namespace, name string) []Registration {
	index := allServices
	if name != "" {
		index = serviceIndex(name)
	}
	var found []Registration
	for status := range list[*AllocStatus](s, index) {
		for _, r := range s.AllocServices(status.ID) {
			if (namespace == "" || r.Job.Namespace == namespace) && (name == "" || r.Name == name) {
				found = append(found, r)
			}
		}
	}
	return found
}

// AllocServices returns an allocation's registrations. They go as soon as it is told to
// stop, and so before its node can have acted on that.
func (s State) AllocServices(id AllocID) []Registration {
	a := s.Alloc(id)
	if a == nil || a.Stop || s.Down(a.Node) {
		return nil
	}
	node := s.Node(a.Node)
	var found []Registration
	for _, service := range s.Status(id).Services {
		if node != nil && !service.InConsul {
			found = append(found, Registration{
				ServiceStatus: service, Alloc: id, Job: a.Job, Node: node.ID, NodeName: node.Name, Datacenter: node.Datacenter,
			})
		}
	}
	return found
}

// Choose picks some of the registrations by rendezvous hashing: one key keeps its
// choice, as far as can be, while others come and go.
func Choose(all []Registration, count int, key string) []Registration {
	ranked := slices.SortedFunc(slices.Values(all), func(a, b Registration) int {
		return cmp.Compare(Digest(key, a.Key()), Digest(key, b.Key()))
	})
	return ranked[:min(count, len(ranked))]
}

// ChecksPass reports whether every check of the group that counts for a deployment
// passes. Those of a task that has done its work and ended do not count.
func (s *AllocStatus) ChecksPass(group *Group) bool {
	for _, service := range group.Services {
		if owner := s.Tasks[service.Owner]; owner.State == TaskDead && !owner.Failed {
			continue
		}
		for _, check := range service.Checks {
			health := s.checkHealth(check.ID)
			if health != CheckPassing && check.OnUpdate != IgnoreCheck && (check.OnUpdate != IgnoreWarnings || health != CheckWarning) {
				return false
			}
		}
	}
	return true
}

func (s *AllocStatus) checkHealth(id string) CheckHealth {
	for _, service := range s.Services {
		if i := slices.IndexFunc(service.Checks, func(c CheckStatus) bool { return c.ID == id }); i >= 0 {
			return service.Checks[i].Health
		}
	}
	return CheckPending
}
