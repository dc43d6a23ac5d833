package server

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat/templating"
	"github.com/berth-project/berth/internal/plan/access"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/wire"
)

// Lookup implements [wire.Link].
func (l *link) Lookup(ctx context.Context, query wire.Query) (wire.Found, error) {
	if query.Subject == wire.Bearer {
		return l.office.bearer(model.TokenDigest(query.Name))
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(l.alive, func() { cancel(context.Cause(l.alive)) })()
	var found wire.Found
	var failure error
	if _, err := l.office.store.Follow(ctx, func(state model.State) bool {
		found, failure = l.answer(state, query)
		return failure != nil || found.Version != query.Seen
	}); err != nil {
		return wire.Found{}, context.Cause(ctx)
	}
	return found, failure
}

func (l *link) answer(state model.State, query wire.Query) (wire.Found, error) {
	a := state.Alloc(query.Alloc)
	if a == nil || a.Node != l.id || state.Status(a.ID).Released {
		return wire.Found{}, problem.New(problem.NotFound, "the node does not run allocation %s", query.Alloc.Short())
	}
	if !asks(state.AllocGroup(a), query) {
		return wire.Found{}, problem.New(problem.Untrusted, "no template of allocation %s asks for it", a.ID.Short())
	}
	found := find(state, a.Job.Namespace, query)
	if l.office.Enforces(state) {
		if why := withhold(&found, access.OfTask(state, a, query.Task), query); why != nil {
			return wire.Found{}, why
		}
	}
	encoded, err := json.Marshal(found)
	found.Version = fmt.Sprintf("%x", sha256.Sum256(encoded))
	return found, err
}

// bearer answers for the HTTP port of an agent that has no server.
func (s *Server) bearer(digest model.TokenDigest) (wire.Found, error) {
	grant, why := s.Grant(s.State(), digest)
	if why != nil {
		return wire.Found{}, why
	}
	return wire.Found{Grant: &grant}, nil
}

// withhold takes out of a list the variables that the task may not see. It refuses a single one
// even if that does not exist.
func withhold(found *wire.Found, task access.Workload, query wire.Query) *problem.Problem {
	if query.Subject == wire.OneVariable && !task.May(access.Read, query.Name) {
		return access.Denial("it is not one of the task's own, and no policy that is bound to the task lets it read it").
			Fix("Move it to nomad/jobs/%s, or bind a policy with `berth acl policy apply -job %[1]s`.", task.Job)
	}
	found.Variables = slices.DeleteFunc(found.Variables, func(v wire.Variable) bool { return !task.May(access.List, v.Key.Path) })
	return nil
}

// asks reports whether one of the group's templates can make the query.
func asks(group *model.Group, query wire.Query) bool {
	return slices.ContainsFunc(group.Tasks, func(task model.Task) bool {
		return slices.ContainsFunc(task.Templates, func(template model.Template) bool {
			switch query.Subject {
			case wire.OneVariable:
				return templating.MayRead(template, query.Name)
			case wire.VariableList:
				return templating.MayCall(template, "nomadVarList", "nomadVarListSafe")
			default:
				return templating.MayCall(template, "nomadService", "nomadServices", "service", "services")
			}
		})
	})
}

func find(state model.State, namespace string, query wire.Query) (found wire.Found) {
	add := func(v *model.Variable, items model.Secrets) {
		found.Variables = append(found.Variables, wire.Variable{
			Key: v.Key, Items: items, CreateIndex: v.CreateIndex, ModifyIndex: v.ModifyIndex, Created: v.Created.UTC(), Modified: v.Modified.UTC(),
		})
	}
	switch query.Subject {
	case wire.OneVariable:
		if v := state.Variable(model.VariableKey{Namespace: namespace, Path: query.Name}); v != nil {
			add(v, v.Items)
		}
	case wire.VariableList:
		for v := range state.VariablesUnder(namespace, query.Name) {
			add(v, nil)
		}
	case wire.Services:
		for _, r := range state.Services(namespace, query.Name) {
			found.Services = append(found.Services, wire.Service{
				ID: r.Key(), Name: r.Name, Address: r.Address, Port: r.Port, Tags: r.Tags, Meta: r.Meta, Health: r.Health(),
				Job: r.Job.ID, Alloc: r.Alloc, Node: r.Node, NodeName: r.NodeName, NodeAddress: state.Node(r.Node).Address, Datacenter: r.Datacenter,
			})
		}
	default:
	}
	return found
}

// noticeNoKeys names the templates that read Consul's keys when no node has a Consul.
func noticeNoKeys(state model.State, spec *model.JobSpec) (notices []string) {
	for _, group := range spec.Groups {
		for _, task := range group.Tasks {
			for _, template := range task.Templates {
				if template.Source == "" && templating.MayCall(template, templating.ConsulOnly()...) {
					notices = append(notices, fmt.Sprintf("template %q of task %q reads Consul's keys, and no node's agent has a consul block; "+
						"the task waits until its node has one", template.Destination, task.Name))
				}
			}
		}
	}
	if notices != nil && slices.ContainsFunc(slices.Collect(state.Nodes()), func(n *model.Node) bool { return n.Consul }) {
		return nil
	}
	return notices
}
