package httpapi

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/access"
	"github.com/berth-project/berth/internal/plan/explain"
)

func (h *handler) whyRoutes() map[string]methods {
	return map[string]methods{
		"/v1/job/{id}/why":        {onGet: {in(access.ReadJob), read(h, explainJob)}},
		"/v1/allocation/{id}/why": {onGet: {onAlloc(access.ReadJob), read(h, explainAlloc)}},
		"/v1/volume/csi/{id}/why": {onGet: {in(access.ReadVolume), read(h, explainVolume)}},
		"/v1/plugin/csi/{id}/why": {onGet: {over(access.Plugin, access.Read), read(h, explainPlugin)}},
		"/v1/troubles":            {onGet: {anyRule, list(h, listTroubles, troublePlace)}},
	}
}

// explainJob answers for a purged job too, since that stays only while something holds it up.
func explainJob(s model.State, r *http.Request) (*explain.Answer, error) {
	job, err := orNotFound(s.Job(jobKey(r)), "job", r)
	if err != nil {
		return nil, err
	}
	return explain.Job(s, job, sight{grantOf(r)}.jobsOf), nil
}

func explainAlloc(s model.State, r *http.Request) (*explain.Answer, error) {
	a, err := findAlloc(s, r)
	if err != nil {
		return nil, err
	}
	return explain.Alloc(s, a, sight{grantOf(r)}.jobsOf), nil
}

func explainVolume(s model.State, r *http.Request) (*explain.Answer, error) {
	return orNotFound(explain.Volume(s, volumeKey(r), sight{grantOf(r)}.jobsOf), "volume", r)
}

func explainPlugin(s model.State, r *http.Request) (*explain.Answer, error) {
	return orNotFound(explain.Plugin(s, model.PluginID(r.PathValue("id")), sight{grantOf(r)}.jobsOf), "plugin", r)
}

func listTroubles(s model.State, r *http.Request) (all []explain.Trouble, _ error) {
	wanted, prefix, sees := namespace(r), prefixOf(r), sight{grantOf(r)}
	for t := range explain.Troubles(s) {
		// Nodes and plugins serve every namespace.
		if (t.Namespace == "" || covers(wanted, t.Namespace)) && strings.HasPrefix(t.ID, prefix) && sees.kind(t.Kind, t.Namespace) {
			all = append(all, t)
		}
	}
	return all, nil
}

// troublePlace puts first the kinds that others depend on.
func troublePlace(t explain.Trouble) string {
	rank := slices.Index([]explain.Kind{explain.OfNode, explain.OfPlugin, explain.OfVolume, explain.OfJob, explain.OfAlloc}, t.Kind)
	return fmt.Sprint(rank, byName(t.Name, t.Namespace), "\x00", t.ID, t.Problem.Code, t.Problem.Node, t.Problem.Volume, t.Problem.Message)
}
