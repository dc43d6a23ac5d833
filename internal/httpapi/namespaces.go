package httpapi

import (
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

func showNamespace(n *model.Namespace) *api.Namespace {
	return &api.Namespace{
		Name: n.Name, Description: n.Description, Meta: n.Meta, CreateIndex: uint64(n.CreateIndex), ModifyIndex: uint64(n.ModifyIndex),
	}
}

func namespacePlace(n *api.Namespace) string { return n.Name }

func listNamespaces(s model.State, r *http.Request) (all []*api.Namespace, _ error) {
	for _, n := range s.Namespaces() {
		if strings.HasPrefix(n.Name, prefixOf(r)) && grantOf(r).Knows(n.Name) {
			all = append(all, showNamespace(n))
		}
	}
	return all, nil
}

func getNamespace(s model.State, r *http.Request) (*api.Namespace, error) {
	n := s.Namespace(r.PathValue("id"))
	if n == nil {
		return nil, notFound("namespace", r.PathValue("id"))
	}
	return showNamespace(n), nil
}

func (h *handler) applyNamespace(r *http.Request) (done, error) {
	body, unknown, err := decode[api.Namespace](r)
	if err != nil {
		return done{}, err
	}
	concerns(r, "", body.Name)
	if err := checkNamed(r, body.Name, unknown, map[string]bool{
		"quota":                 body.Quota != "",
		"capabilities":          isSet(body.Capabilities),
		"node_pool_config":      isSet(body.NodePoolConfiguration),
		"vault":                 isSet(body.VaultConfiguration),
		"consul":                isSet(body.ConsulConfiguration),
		"required_extra_claims": len(body.RequiredExtraClaims) > 0,
		"optional_extra_claims": len(body.OptionalExtraClaims) > 0,
	}); err != nil {
		return done{}, err
	}
	return done{}, h.server.ApplyNamespace(r.Context(), model.Namespace{Name: body.Name, Description: body.Description, Meta: body.Meta})
}

func (h *handler) deleteNamespace(r *http.Request) (done, error) {
	return done{}, h.server.DeleteNamespace(r.Context(), r.PathValue("id"))
}

func isSet[T any](block *T) bool { return block != nil && !reflect.ValueOf(*block).IsZero() }

// checkNamed refuses the settings of a namespace or a pool that would have no effect. The reply has no room for warnings.
func checkNamed(r *http.Request, name string, unknown []string, unbuilt map[string]bool) error {
	if inURL := r.PathValue("id"); inURL != "" && inURL != name {
		return problem.New(problem.Invalid, "the URL names %q, but the body names %q", inURL, name)
	}
	for setting, set := range unbuilt {
		if set {
			unknown = append(unknown, setting+" is not supported yet")
		}
	}
	if len(unknown) > 0 {
		slices.Sort(unknown)
		return problem.New(problem.Invalid, "%s", strings.Join(unknown, "; ")).Fix("Give only a name, a description and meta.")
	}
	return nil
}
