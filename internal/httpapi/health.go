package httpapi

import (
	"net/http"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/plan/access"
	"github.com/berth-project/berth/internal/problem"
)

const healthRoute, metricsRoute = "/v1/agent/health", "/v1/metrics"

// monitorRoutes are those that every agent answers for itself, with or without a server or a quorum.
func (h *handler) monitorRoutes() map[string]methods {
	return map[string]methods{
		healthRoute:  {onGet: {anyone, h.getHealth}},
		metricsRoute: {onGet: {over(access.Agent, access.Read), h.getMetrics}},
	}
}

// getHealth answers 200 only if a job submitted now could be stored, and placed on the agent's node.
func (h *handler) getHealth(w http.ResponseWriter, r *http.Request) error {
	status := http.StatusOK
	verdict := func(err error) *api.AgentHealth {
		if err == nil {
			return &api.AgentHealth{Ok: true, Message: "ok"}
		}
		status = http.StatusInternalServerError
		return &api.AgentHealth{Message: err.Error()}
	}
	asked := map[string]bool{}
	for _, role := range r.URL.Query()["type"] {
		if role != "server" && role != "client" {
			return problem.New(problem.Invalid, `the parameter "type" must be server or client`)
		}
		asked[role] = true
	}
	var health api.AgentHealthResponse
	if asked["server"] || len(asked) == 0 && h.server != nil {
		health.Server = verdict(h.serverHealth(r))
	}
	if asked["client"] || len(asked) == 0 && h.agent.NodeID != "" {
		health.Client = verdict(h.nodeHealth())
	}
	return reply(w, status, health)
}

func (h *handler) serverHealth(r *http.Request) error {
	if h.server == nil {
		return problem.New(problem.Invalid, "agent %s has no server", h.agent.Name)
	}
	return h.server.Health(r.Context())
}

func (h *handler) nodeHealth() error {
	if h.agent.NodeID == "" {
		return problem.New(problem.Invalid, "agent %s has no client", h.agent.Name)
	}
	if h.agent.Linked != nil {
		if err := h.agent.Linked(); err != nil {
			return err
		}
	}
	if h.server == nil {
		return nil
	}
	if s := h.server.State(); s.Node(h.agent.NodeID) == nil || s.Absence(h.agent.NodeID) != nil {
		return problem.New(problem.Unavailable, "the node has not reached the leader")
	}
	return nil
}
