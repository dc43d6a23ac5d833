package httpapi

import (
	"iter"
	"net/http"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/plan/access"
)

func allocStubs(s model.State, allocs iter.Seq[*model.Alloc], wanted func(*model.Alloc) bool) []*nomadcompat.AllocStubView {
	stubs := []*nomadcompat.AllocStubView{}
	for a := range allocs {
		if wanted(a) {
			stubs = append(stubs, nomadcompat.NewAllocStubView(s, a))
		}
	}
	return stubs
}

// listAllocs includes those of purged jobs, which may still hold volumes.
func listAllocs(s model.State, r *http.Request) (allocs []*model.Alloc, _ error) {
	wanted, job := selectionOf(r, access.ReadJob), r.URL.Query().Get("job")
	for a := range s.Allocs() {
		if wanted.has(a.Job.Namespace, string(a.ID)) && (job == "" || job == a.Job.ID) {
			allocs = append(allocs, a)
		}
	}
	return allocs, nil
}

func getAlloc(s model.State, r *http.Request) (*nomadcompat.AllocView, error) {
	a, err := findAlloc(s, r)
	if err != nil {
		return nil, err
	}
	return nomadcompat.NewAllocView(s, a)
}

func (h *handler) getAllocLoad(r *http.Request) (*api.AllocResourceUsage, error) {
	s := h.server.State()
	a, err := findAlloc(s, r)
	if err != nil {
		return nil, err
	}
	loads, err := h.server.Load(r.Context(), a)
	if err != nil {
		return nil, err
	}
	return nomadcompat.NewLoadView(loads, s.Node(a.Node)), nil
}
