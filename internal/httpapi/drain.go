package httpapi

import (
	"net/http"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// orderedNode returns the node of the URL, which any in the body must agree with.
func orderedNode(r *http.Request, inBody string, unknown []string) (model.NodeID, error) {
	id := r.PathValue("id")
	if inBody != "" && inBody != id {
		return "", problem.New(problem.Invalid, "the body names node %q, and the URL %q", inBody, id)
	}
	// The reply has no place for a warning.
	if len(unknown) > 0 {
		return "", problem.New(problem.Invalid, "%s", unknown[0])
	}
	return model.NodeID(id), nil
}

func (h *handler) drainNode(r *http.Request) (*api.NodeDrainUpdateResponse, error) {
	body, unknown, err := decode[api.NodeUpdateDrainRequest](r)
	if err != nil {
		return nil, err
	}
	id, err := orderedNode(r, body.NodeID, unknown)
	if err != nil {
		return nil, err
	}
	if len(body.Meta) > 0 {
		return nil, problem.New(problem.Invalid, "a drain's Meta is not supported yet")
	}
	var drain *model.Drain
	if spec := body.DrainSpec; spec != nil {
		drain = &model.Drain{Started: time.Now(), KeepSystem: spec.IgnoreSystemJobs}
		// Zero is no deadline, and one that is negative has passed already.
		if spec.Deadline != 0 {
			drain.Deadline = drain.Started.Add(spec.Deadline)
		}
	}
	order, err := h.server.DrainNode(r.Context(), id, drain, body.MarkEligible)
	return &api.NodeDrainUpdateResponse{NodeModifyIndex: uint64(order.ModifyIndex)}, err
}

func (h *handler) setEligibility(r *http.Request) (*api.NodeEligibilityUpdateResponse, error) {
	body, unknown, err := decode[api.NodeUpdateEligibilityRequest](r)
	if err != nil {
		return nil, err
	}
	id, err := orderedNode(r, body.NodeID, unknown)
	if err != nil {
		return nil, err
	}
	if body.Eligibility != api.NodeSchedulingEligible && body.Eligibility != api.NodeSchedulingIneligible {
		return nil, problem.New(problem.Invalid, "Eligibility must be %q or %q", api.NodeSchedulingEligible, api.NodeSchedulingIneligible)
	}
	order, err := h.server.SetEligible(r.Context(), id, body.Eligibility == api.NodeSchedulingEligible)
	return &api.NodeEligibilityUpdateResponse{NodeModifyIndex: uint64(order.ModifyIndex)}, err
}
