package httpapi

import (
	"net/http"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/aclspec"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/access"
	"github.com/berth-project/berth/internal/problem"
)

func (h *handler) aclRoutes() map[string]methods {
	all := map[string]methods{
		"/v1/acl/bootstrap":   {onPut: {anyone, global(h, h.bootstrap)}},
		"/v1/acl/policies":    {onGet: {anyToken, list(h, listPolicies, policyPlace)}},
		"/v1/acl/policy/self": {onGet: {anyToken, list(h, listOwnPolicies, policyPlace)}},
		"/v1/acl/policy/{id}": {
			onGet: {ownPolicy, read(h, getPolicy)}, onPut: {management, global(h, h.applyPolicy)}, onDelete: {management, global(h, h.deletePolicy)},
		},
		"/v1/acl/tokens":     {onGet: {management, list(h, listTokens, tokenPlace)}},
		"/v1/acl/token":      {onPut: {management, global(h, h.applyToken)}},
		"/v1/acl/token/self": {onGet: {anyToken, read(h, getOwnToken)}},
		"/v1/acl/token/{id}": {
			onGet: {ownToken, read(h, getToken)}, onPut: {management, global(h, h.applyToken)}, onDelete: {management, global(h, h.deleteToken)},
		},
	}
	for _, route := range all {
		for method, op := range route {
			route[method] = operation{op.need, h.whileEnforced(op.serve)}
		}
	}
	return all
}

// whileEnforced keeps anyone from planting a token that would count once ACLs are on.
func (h *handler) whileEnforced(serve endpoint) endpoint {
	return func(w http.ResponseWriter, r *http.Request) error {
		if _, t := withTicket(r); !t.enforced {
			return problem.New(problem.Invalid, "ACL support disabled").Fix("Start the servers with `acl { enabled = true }`.")
		}
		w.Header().Set("Cache-Control", "no-store")
		return serve(w, r)
	}
}

func holds(g access.Grant, policy string) bool {
	return g.Token != nil && slices.Contains(g.Token.Policies, policy)
}

func ownPolicy(_ model.State, g access.Grant, r *http.Request) error {
	if !holds(g, r.PathValue("id")) {
		return g.Lacks("a management token, or one that has the policy")
	}
	return nil
}

func policyPlace(p *api.ACLPolicyListStub) string { return p.Name }

func showBinding(b *model.Binding) *api.JobACL {
	if b == nil {
		return nil
	}
	return &api.JobACL{Namespace: b.Namespace, JobID: b.Job, Group: b.Group, Task: b.Task}
}

func listPolicies(s model.State, r *http.Request) (all []*api.ACLPolicyListStub, _ error) {
	for p := range s.Policies() {
		if g := grantOf(r); strings.HasPrefix(p.Name, prefixOf(r)) && (g.All || holds(g, p.Name)) {
			all = append(all, &api.ACLPolicyListStub{
				Name: p.Name, Description: p.Description, JobACL: showBinding(p.Binding), CreateIndex: uint64(p.CreateIndex), ModifyIndex: uint64(p.ModifyIndex),
			})
		}
	}
	return all, nil
}

func listOwnPolicies(s model.State, r *http.Request) ([]*api.ACLPolicyListStub, error) {
	all, err := listPolicies(s, r)
	return slices.DeleteFunc(all, func(p *api.ACLPolicyListStub) bool { return !holds(grantOf(r), p.Name) }), err
}

func getPolicy(s model.State, r *http.Request) (*api.ACLPolicy, error) {
	p := s.Policy(r.PathValue("id"))
	if p == nil {
		return nil, notFound("ACL policy", r.PathValue("id"))
	}
	return &api.ACLPolicy{
		Name: p.Name, Description: p.Description, Rules: p.Source, JobACL: showBinding(p.Binding),
		CreateIndex: uint64(p.CreateIndex), ModifyIndex: uint64(p.ModifyIndex),
	}, nil
}

func (h *handler) applyPolicy(r *http.Request) (done, error) {
	body, err := decodeExactly[api.ACLPolicy](r)
	if err != nil {
		return done{}, err
	}
	if err := checkNamed(r, body.Name, nil, nil); err != nil {
		return done{}, err
	}
	p := model.Policy{Name: body.Name, Description: body.Description, Source: body.Rules}
	if p.Rules, err = aclspec.Parse("Rules", []byte(body.Rules)); err != nil {
		return done{}, err
	}
	if b := body.JobACL; isSet(b) {
		p.Binding = &model.Binding{Namespace: b.Namespace, Job: b.JobID, Group: b.Group, Task: b.Task}
	}
	return done{}, h.server.ApplyPolicy(r.Context(), p)
}

func (h *handler) deletePolicy(r *http.Request) (done, error) {
	return done{}, h.server.DeletePolicy(r.Context(), r.PathValue("id"))
}
