package httpapi

import (
	"cmp"
	"net/http"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/wire"
)

// controlled names the tasks that were restarted or signalled.
type controlled struct{ Tasks []string }

func (h *handler) restartAlloc(r *http.Request) (*controlled, error) {
	body, err := decodeOptional[api.AllocationRestartRequest](r)
	if err != nil {
		return nil, err
	}
	if body.AllTasks && body.TaskName != "" {
		return nil, problem.New(problem.Invalid, "name one task or ask for all tasks, not both")
	}
	return h.control(r, wire.Control{Task: body.TaskName, AllTasks: body.AllTasks})
}

func (h *handler) signalAlloc(r *http.Request) (*controlled, error) {
	body, _, err := decode[api.AllocSignalRequest](r)
	if err != nil {
		return nil, err
	}
	return h.control(r, wire.Control{Task: body.Task, Signal: cmp.Or(body.Signal, "SIGKILL")})
}

func (h *handler) control(r *http.Request, request wire.Control) (*controlled, error) {
	a, err := findAlloc(h.server.State(), r)
	if err != nil {
		return nil, err
	}
	request.Alloc = a.ID
	tasks, err := h.server.Control(r.Context(), a.Node, request)
	return &controlled{Tasks: tasks}, err
}

func (h *handler) stopAlloc(r *http.Request) (*api.AllocStopResponse, error) {
	rushed, err := flagParameter(r, "no_shutdown_delay")
	if err != nil {
		return nil, err
	}
	eval, err := h.server.StopAlloc(r.Context(), model.AllocID(r.PathValue("id")), rushed)
	return &api.AllocStopResponse{EvalID: string(eval)}, err
}
