package httpapi

import (
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/plan/access"
	"github.com/berth-project/berth/internal/problem"
)

// serviceIndex takes the filter and the token of /service/:name too, since `nomad service info` sends
// them to both. A filter that does not suit the registrations is one about the entries that sum them up.
func (h *handler) serviceIndex(w http.ResponseWriter, r *http.Request) error {
	query := r.URL.Query()
	sieve, err := newFilter(query.Get("filter"))
	if err != nil {
		return err
	}
	if sieve != nil {
		if _, unsuited := listServices(h.server.State(), r, sieve); unsuited != nil {
			sieve = nil
		} else {
			query.Del("filter")
			r = r.Clone(r.Context())
			r.URL.RawQuery = query.Encode()
		}
	}
	return list(h, func(s model.State, r *http.Request) ([]*api.ServiceRegistrationListStub, error) {
		return listServices(s, r, sieve)
	}, serviceStubPlace)(w, r)
}

// serviceStubPlace comes after the place of any registration.
func serviceStubPlace(stub *api.ServiceRegistrationListStub) string { return "~" + stub.Namespace }

// listServices sums up the registrations that pass the filter.
func listServices(s model.State, r *http.Request, sieve *filter) ([]*api.ServiceRegistrationListStub, error) {
	wanted := selectionOf(r, access.ReadJob)
	var passed []model.Registration
	for _, found := range s.Services("", "") {
		match := wanted.has(found.Job.Namespace, found.Name)
		if match && sieve != nil {
			encoded, err := json.Marshal(nomadcompat.NewRegistrationView(s, found))
			if err == nil {
				match, err = sieve.matches(encoded, nil)
			}
			if err != nil {
				return nil, err
			}
		}
		if match {
			passed = append(passed, found)
		}
	}
	return nomadcompat.NewServiceListView(passed), nil
}

func registrationPlace(view *nomadcompat.RegistrationView) string { return view.ID }

func registrationViews(s model.State, found []model.Registration) (views []*nomadcompat.RegistrationView) {
	for _, registration := range found {
		views = append(views, nomadcompat.NewRegistrationView(s, registration))
	}
	return views
}

// getService answers an unknown name with an empty list, on which a client can block.
func getService(s model.State, r *http.Request) ([]*nomadcompat.RegistrationView, error) {
	within := namespace(r)
	if within == everyNamespace {
		within = ""
	}
	wanted := selectionOf(r, access.ReadJob)
	found := slices.DeleteFunc(s.Services(within, r.PathValue("name")), func(one model.Registration) bool { return !wanted.spans(one.Job.Namespace) })
	if choose := r.URL.Query().Get("choose"); choose != "" {
		number, key, _ := strings.Cut(choose, "|")
		count, err := strconv.Atoi(number)
		if err != nil || count < 0 || key == "" {
			return nil, problem.New(problem.Invalid, `the parameter "choose" must be a number and a key, as in 2|abc`)
		}
		found = model.Choose(found, count, key)
	}
	return registrationViews(s, found), nil
}

func deleteService(*http.Request) (done, error) {
	return done{}, problem.New(problem.Invalid,
		"a registration cannot be deleted: it lasts exactly as long as its task runs; stop the allocation, or take the service out of its job")
}

func listJobServices(s model.State, r *http.Request) ([]*nomadcompat.RegistrationView, error) {
	job, err := findJob(s, r)
	if err != nil {
		return nil, err
	}
	var found []model.Registration
	for a := range s.JobAllocs(job.Key) {
		found = append(found, s.AllocServices(a.ID)...)
	}
	return registrationViews(s, found), nil
}

func listAllocServices(s model.State, r *http.Request) ([]*nomadcompat.RegistrationView, error) {
	a, err := findAlloc(s, r)
	if err != nil {
		return nil, err
	}
	return registrationViews(s, s.AllocServices(a.ID)), nil
}

func listAllocChecks(s model.State, r *http.Request) (map[string]nomadcompat.CheckView, error) {
	a, err := findAlloc(s, r)
	if err != nil {
		return nil, err
	}
	return nomadcompat.NewChecksView(s, a), nil
}
