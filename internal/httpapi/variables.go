package httpapi

import (
	"net/http"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/plan/access"
	"github.com/berth-project/berth/internal/problem"
)

func variablePlace(v *api.VariableMetadata) string { return byName(v.Path, v.Namespace) }

func listVariables(s model.State, r *http.Request) ([]*api.VariableMetadata, error) {
	var found []*api.VariableMetadata
	wanted, prefix, g := namespace(r), prefixOf(r), grantOf(r)
	for v := range s.Variables() {
		if covers(wanted, v.Key.Namespace) && strings.HasPrefix(v.Key.Path, prefix) && g.Allows(access.OnVariable(v.Key, access.List)) {
			found = append(found, nomadcompat.ViewVariable(v).Metadata())
		}
	}
	return found, nil
}

func getVariable(s model.State, r *http.Request) (*api.Variable, error) {
	v := s.Variable(model.VariableKey{Namespace: namespace(r), Path: r.PathValue("path")})
	if v == nil {
		return nil, problem.New(problem.NotFound, "%v: %s", api.ErrVariablePathNotFound, r.PathValue("path"))
	}
	return nomadcompat.ViewVariable(v), nil
}

func (h *handler) putVariable(w http.ResponseWriter, r *http.Request) error {
	if query := r.URL.Query(); query.Has("lock-acquire") || query.Has("lock-release") || query.Has("lock-renew") {
		return nomadcompat.ErrVariableLock()
	}
	body, _, err := decode[api.Variable](r)
	if err != nil {
		return err
	}
	key, check, err := variableTarget(r, body.Namespace, access.Write)
	if err != nil {
		return err
	}
	if err := nomadcompat.CheckVariable(key.Path, body); err != nil {
		return err
	}
	v, err := h.server.PutVariable(r.Context(), key, model.Secrets(body.Items), check)
	if err != nil {
		return h.variableConflict(w, r, v, err)
	}
	h.setIndex(w, h.server.State().Index)
	return reply(w, http.StatusOK, nomadcompat.ViewVariable(v))
}

func (h *handler) purgeVariable(w http.ResponseWriter, r *http.Request) error {
	key, check, err := variableTarget(r, "", access.Destroy)
	if err != nil {
		return err
	}
	if v, err := h.server.PurgeVariable(r.Context(), key, check); err != nil {
		return h.variableConflict(w, r, v, err)
	}
	h.setIndex(w, h.server.State().Index)
	w.WriteHeader(http.StatusNoContent)
	return nil
}

// variableTarget is the variable that a request changes, and its check index if it has one.
func variableTarget(r *http.Request, namespaceInBody string, right model.Right) (key model.VariableKey, check *int64, err error) {
	key.Path = r.PathValue("path")
	if key.Namespace, err = allowedTarget(r, namespaceInBody, access.OnVariable(key, right)); err != nil {
		return key, nil, err
	}
	if err := oneNamespace(key.Namespace, "a change"); err != nil {
		return key, nil, err
	}
	if r.URL.Query().Get("cas") == "" {
		return key, nil, nil
	}
	index, err := numberParameter(r, "cas")
	return key, &index, err
}

// variableConflict answers a failed check with the variable that is in the way, which
// clients decode. It returns any other error.
func (h *handler) variableConflict(w http.ResponseWriter, r *http.Request, v *model.Variable, err error) error {
	if !problem.Is(err, problem.Conflict) {
		return err
	}
	h.setIndex(w, h.server.State().Index)
	w.Header().Set(problemHeader, string(problem.Conflict))
	view := nomadcompat.ViewVariable(v)
	if !grantOf(r).Allows(access.OnVariable(v.Key, access.Read)) {
		view.Items = nil
	}
	return reply(w, http.StatusConflict, view)
}
