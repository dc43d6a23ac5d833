package httpapi

import (
	"net/http"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
)

func (h *handler) stopAlloc(r *http.Request) (*api.AllocStopResponse, error) {
	rushed, err := flagParameter(r, "no_shutdown_delay")
	if err != nil {
		return nil, err
	}
	eval, err := h.server.StopAlloc(r.Context(), model.AllocID(r.PathValue("id")), rushed)
	return &api.AllocStopResponse{EvalID: string(eval)}, err
}
