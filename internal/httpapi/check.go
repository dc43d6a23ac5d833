package httpapi

import (
	"encoding/json"
	"net/http"
	"slices"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/plan/access"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/server"
)

const checkRoute = "/v1/plugin/csi/{id}/check"

// checkPlugin streams a line of JSON for each event. A check that fails is a reply like any other.
func (h *handler) checkPlugin(w http.ResponseWriter, r *http.Request) error {
	if err := oneNamespace(namespace(r), "a check"); err != nil {
		return err
	}
	body, warnings, err := decode[nomadcompat.CheckRequest](r)
	if err != nil {
		return err
	}
	spec, findings := nomadcompat.ToCheckSpec(body.Volume, r.PathValue("id"))
	if err := findings.Err(); err != nil {
		return err
	}
	if err := grantOf(r).Check(access.VolumeNeeds(namespace(r), spec)...); err != nil {
		return err
	}
	if body.NodeID == "" {
		return problem.New(problem.Invalid, "the field NodeID must name the node to check on")
	}
	send := func(event model.CheckEvent) {
		w.Header().Set("Content-Type", "application/x-ndjson")
		_, _ = json.NewEncoder(w).Encode(event), http.NewResponseController(w).Flush() // The context tells of a client that has gone.
	}
	if err := h.server.CheckPlugin(r.Context(), server.PluginCheck{Namespace: namespace(r), Node: model.NodeID(body.NodeID), Spec: spec, Tell: send}); err != nil {
		return err
	}
	for _, warning := range slices.Concat(warnings, findings.Warnings()) {
		send(model.CheckEvent{Kind: model.CheckNotice, Text: warning})
	}
	send(model.CheckEvent{Kind: model.CheckEnded})
	return nil
}
