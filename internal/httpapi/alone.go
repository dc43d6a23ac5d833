package httpapi

import (
	"log/slog"
	"net/http"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/access"
	"github.com/berth-project/berth/internal/problem"
)

// nodeSelf is the part of [api.AgentSelf] that an agent without a server can fill.
type nodeSelf struct {
	Config struct {
		NodeName, Region, Datacenter string
		Version                      struct{ Version string }
	} `json:"config"`
	Member api.AgentMember              `json:"member"`
	Stats  map[string]map[string]string `json:"stats"`
}

// Alone returns the API of an agent without a server, given the rpc addresses of those that it
// knows. It passes nothing on, since a node may write only what is its own.
func Alone(agent Agent, servers func() []string, log *slog.Logger) http.Handler {
	h := &handler{agent: agent, log: log}
	routes := h.monitorRoutes()
	routes["/v1/agent/self"] = methods{onGet: {over(access.Agent, access.Read), func(w http.ResponseWriter, _ *http.Request) error {
		self := nodeSelf{Stats: map[string]map[string]string{
			"client": {"node_id": string(agent.NodeID), "known_servers": strings.Join(servers(), ",")},
		}}
		self.Config.NodeName, self.Config.Region, self.Config.Datacenter = agent.Name, api.GlobalRegion, agent.Datacenter
		self.Config.Version.Version, self.Member.Name = agent.Version, agent.Name
		return reply(w, http.StatusOK, self)
	}}}
	return h.mux(routes, func(w http.ResponseWriter, _ *http.Request) {
		Refuse(w, problem.New(problem.Invalid, "agent %s has no server, and answers only /v1/agent/health, /v1/agent/self and /v1/metrics", agent.Name).
			Fix("Set BERTH_ADDR to the HTTP port of one of the servers, whose rpc ports are %s.", strings.Join(servers(), ", ")))
	})
}

// performAlone is perform for an agent without a server, which asks the leader about the token.
func (h *handler) performAlone(op operation, w http.ResponseWriter, r *http.Request, t *ticket, digest model.TokenDigest) error {
	if r.Pattern != healthRoute {
		g, why := h.agent.Grant(r.Context(), digest)
		if err := t.admit(op.need, model.State{}, g, why, r); err != nil {
			return err
		}
	}
	return op.serve(w, r)
}
