package httpapi

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"
	"github.com/hashicorp/nomad/api/contexts"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/problem"
)

// mostMatches is how many IDs of a kind a prefix search returns.
const mostMatches = 20

// findable is something that a search can find. It has no namespace if it belongs to
// the whole cluster, and no name if a fuzzy search goes by the prefix of its ID.
type findable struct{ namespace, id, name string }

// findables lists what a search can find of one kind.
func findables(s model.State, kind contexts.Context) (all []findable) {
	add := func(namespace, id, name string) { all = append(all, findable{namespace, id, name}) }
	switch kind {
	case contexts.Jobs:
		for job := range s.Jobs() {
			if !job.Purged {
				add(job.Key.Namespace, job.Key.ID, s.Spec(job.Key, job.Version).Name)
			}
		}
	case contexts.Allocs:
		for a := range s.Allocs() {
			add(a.Job.Namespace, string(a.ID), a.Name())
		}
	case contexts.Evals:
		for eval := range s.Evals() {
			add(eval.Job.Namespace, string(eval.ID), "")
		}
	case contexts.Deployments:
		for d := range s.Deployments() {
			add(d.Job.Namespace, string(d.ID), "")
		}
	case contexts.Volumes:
		for v := range s.Volumes() {
			if v.Exists() {
				add(v.Key.Namespace, v.Key.ID, "")
			}
		}
	case contexts.Variables:
		for v := range s.Variables() {
			add(v.Key.Namespace, v.Key.Path, v.Key.Path)
		}
	case contexts.Nodes:
		for n := range s.Nodes() {
			add("", string(n.ID), n.Name)
		}
	case contexts.NodePools:
		for p := range s.NodePools() {
			add("", p.Name, p.Name)
		}
	case contexts.Plugins:
		for id := range maps.Keys(nomadcompat.NewPluginsView(s)) {
			add("", string(id), string(id))
		}
	case contexts.Namespaces:
		for _, n := range s.Namespaces() {
			add("", n.Name, n.Name)
		}
	default:
	}
	return all
}

// searched are the kinds that a search for one, or for all, covers.
func searched(kind contexts.Context) ([]contexts.Context, error) {
	all := []contexts.Context{
		contexts.Allocs, contexts.Deployments, contexts.Evals, contexts.Jobs, contexts.Namespaces, contexts.NodePools,
		contexts.Nodes, contexts.Plugins, contexts.ScalingPolicies, contexts.Variables, contexts.Volumes,
	}
	switch {
	case kind == contexts.All:
		return all, nil
	case slices.Contains(all, kind) || kind == contexts.HostVolumes:
		return []contexts.Context{kind}, nil
	default:
		return nil, problem.New(problem.Invalid, "the search's Context must be %q or one of %q", contexts.All, all)
	}
}

// visible lists the things of a kind that the request asks for and may see, in the order of their IDs.
func visible(s model.State, r *http.Request, kind contexts.Context) []findable {
	wanted, sees := namespace(r), sight{grantOf(r)}
	things := slices.DeleteFunc(findables(s, kind), func(f findable) bool {
		return f.namespace != "" && !covers(wanted, f.namespace) || !sees.findable(kind, f)
	})
	slices.SortStableFunc(things, func(a, b findable) int { return cmp.Compare(a.id, b.id) })
	return things
}

func (h *handler) search(r *http.Request) (*api.SearchResponse, error) {
	body, _, err := decode[api.SearchRequest](r)
	if err != nil {
		return nil, err
	}
	kinds, err := searched(body.Context)
	s := h.server.State()
	found := &api.SearchResponse{Matches: map[contexts.Context][]string{}, Truncations: map[contexts.Context]bool{}}
	for _, kind := range kinds {
		var ids []string
		for _, f := range visible(s, r, kind) {
			if strings.HasPrefix(f.id, body.Prefix) {
				ids = append(ids, f.id)
			}
		}
		found.Matches[kind], found.Truncations[kind] = ids[:min(len(ids), mostMatches)], len(ids) > mostMatches
	}
	return found, err
}
