package httpapi

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"
	"github.com/hashicorp/nomad/api/contexts"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/problem"
)

const (
	leastFuzzyText   = 2
	mostFuzzyMatches = 100
)

// fuzzy gathers the names that hold a text, in any case.
type fuzzy struct {
	text    string
	matches map[contexts.Context][]api.FuzzyMatch
}

func (f fuzzy) position(name string) int { return strings.Index(strings.ToLower(name), f.text) }

func (f fuzzy) try(kind contexts.Context, name string, scope ...string) {
	if f.position(name) >= 0 {
		f.matches[kind] = append(f.matches[kind], api.FuzzyMatch{ID: name, Scope: scope})
	}
}

func (h *handler) searchFuzzily(r *http.Request) (*api.FuzzySearchResponse, error) {
	body, _, err := decode[api.FuzzySearchRequest](r)
	if err != nil {
		return nil, err
	}
	if len(body.Text) < leastFuzzyText {
		return nil, problem.New(problem.Invalid, "a fuzzy search needs a Text of at least %d characters", leastFuzzyText)
	}
	kinds, err := searched(body.Context)
	if err != nil {
		return nil, err
	}
	s, f := h.server.State(), fuzzy{text: strings.ToLower(body.Text), matches: map[contexts.Context][]api.FuzzyMatch{}}
	found := &api.FuzzySearchResponse{Matches: f.matches, Truncations: map[contexts.Context]bool{}}
	for _, kind := range kinds {
		found.Truncations[kind] = false
		for _, thing := range visible(s, r, kind) {
			f.tryThing(kind, thing)
			if kind == contexts.Jobs && (sight{grantOf(r)}).jobsOf(thing.namespace) {
				if err := f.tryParts(s, s.Job(model.JobKey{Namespace: thing.namespace, ID: thing.id})); err != nil {
					return nil, err
				}
			}
		}
	}
	for kind, matches := range f.matches {
		slices.SortStableFunc(matches, func(a, b api.FuzzyMatch) int {
			return cmp.Or(cmp.Compare(f.position(a.ID), f.position(b.ID)), cmp.Compare(len(a.ID), len(b.ID)), cmp.Compare(a.ID, b.ID))
		})
		f.matches[kind], found.Truncations[kind] = matches[:min(len(matches), mostFuzzyMatches)], len(matches) > mostFuzzyMatches
	}
	return found, nil
}

func (f fuzzy) tryThing(kind contexts.Context, thing findable) {
	switch {
	case thing.name == "":
		if f.position(thing.id) == 0 {
			f.try(kind, thing.id)
		}
	case thing.namespace != "":
		f.try(kind, thing.name, thing.namespace, thing.id)
	case kind == contexts.Nodes:
		f.try(kind, thing.name, thing.id)
	default:
		f.try(kind, thing.name)
	}
}

// tryParts looks at a job's groups, tasks, services, images and commands.
func (f fuzzy) tryParts(s model.State, job *model.Job) error {
	document, err := nomadcompat.Document(s.Spec(job.Key, job.Version))
	if err != nil {
		return err
	}
	for _, group := range document.TaskGroups {
		f.try(contexts.Groups, *group.Name, job.Key.Namespace, job.Key.ID)
		inGroup := []string{job.Key.Namespace, job.Key.ID, *group.Name}
		for _, service := range group.Services {
			f.try(contexts.Services, service.Name, inGroup...)
		}
		for _, task := range group.Tasks {
			f.try(contexts.Tasks, task.Name, inGroup...)
			inTask := append(slices.Clone(inGroup), task.Name)
			for _, service := range task.Services {
				f.try(contexts.Services, service.Name, inTask...)
			}
			image, _ := task.Config["image"].(string)
			command, _ := task.Config["command"].(string)
			f.try(contexts.Images, image, inTask...)
			f.try(contexts.Commands, command, inTask...)
		}
	}
	return nil
}
