package httpapi

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/problem"
)

func listServices(s model.State, r *http.Request) ([]*api.ServiceRegistrationListStub, error) {
	wanted := selectionOf(r)
	return nomadcompat.NewServiceListView(slices.DeleteFunc(s.Services("", ""), func(found model.Registration) bool {
		return !wanted.has(found.Job.Namespace, found.Name)
	})), nil
}

func serviceStubPlace(stub *api.ServiceRegistrationListStub) string { return stub.Namespace }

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
	found := s.Services(within, r.PathValue("name"))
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

func deleteService(*http.Request) (struct{}, error) {
	return struct{}{}, problem.New(problem.Invalid,
		"a registration cannot be deleted: it lasts exactly as long as its task runs; stop the allocation, or take the service out of its job")
}

func listJobServices(s model.State, r *http.Request) ([]*nomadcompat.RegistrationView, error) {
	key := jobKey(r)
	if job := s.Job(key); job == nil || job.Purged {
		return nil, notFound("job", key.ID)
	}
	var found []model.Registration
	for a := range s.JobAllocs(key) {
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
