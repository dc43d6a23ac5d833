package httpapi

import (
	"net/http"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
)

func (h *handler) forceLaunch(r *http.Request) (*nomadcompat.LaunchedView, error) {
	child, err := h.server.ForceLaunch(r.Context(), jobKey(r))
	if err != nil {
		return nil, err
	}
	return &nomadcompat.LaunchedView{JobID: child.Key.ID, EvalID: string(child.Eval), EvalCreateIndex: uint64(h.server.State().Index)}, nil
}

func (h *handler) dispatchJob(r *http.Request) (*api.JobDispatchResponse, error) {
	body, _, err := decode[api.JobDispatchRequest](r)
	if err != nil {
		return nil, err
	}
	derive := func(parent *model.JobSpec, id string) (*model.JobSpec, error) {
		if err := grantOf(r).CheckJob(parent); err != nil {
			return nil, err
		}
		return nomadcompat.ToDispatched(parent, id, body)
	}
	child, err := h.server.Dispatch(r.Context(), jobKey(r), r.URL.Query().Get("idempotency_token"), derive)
	if err != nil {
		return nil, err
	}
	index := uint64(child.ModifyIndex)
	return &api.JobDispatchResponse{DispatchedJobID: child.Key.ID, EvalID: string(child.Eval), EvalCreateIndex: index, JobCreateIndex: index}, nil
}
