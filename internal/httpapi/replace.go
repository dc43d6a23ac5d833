package httpapi

import (
	"net/http"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
)

func (h *handler) stopAlloc(r *http.Request) (*api.AllocStopResponse, error) {
	eval, err := h.server.StopAlloc(r.Context(), model.AllocID(r.PathValue("id")))
	return &api.AllocStopResponse{EvalID: string(eval)}, err
}
