package httpapi

import (
	"net/http"
	"net/netip"
	"strconv"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
)

// agentSelf is [api.AgentSelf] with the part of the configuration that clients read.
type agentSelf struct {
	Config agentConfig                  `json:"config"`
	Member *api.AgentMember             `json:"member"`
	Stats  map[string]map[string]string `json:"stats"`
}

type agentConfig struct {
	NodeName   string
	Region     string
	Datacenter string
	Version    struct{ Version string }
	ACL        struct{ Enabled bool }
	// UI keeps the nomad CLI from printing links to pages that do not exist.
	UI struct{ Enabled, ShowCLIHints bool }
}

func (h *handler) member() *api.AgentMember {
	addr, _ := netip.ParseAddrPort(h.agent.Addr)
	return &api.AgentMember{
		Name: h.agent.Name + "." + api.GlobalRegion, Addr: addr.Addr().String(), Port: addr.Port(), Status: "alive",
		Tags: map[string]string{
			"role": "berth", "region": api.GlobalRegion, "dc": h.agent.Datacenter,
			"build": h.agent.Version, "port": strconv.Itoa(int(addr.Port())),
		},
	}
}

func (h *handler) getSelf(model.State, *http.Request) (*agentSelf, error) {
	self := &agentSelf{
		Config: agentConfig{NodeName: h.agent.Name, Region: api.GlobalRegion, Datacenter: h.agent.Datacenter},
		Member: h.member(),
		Stats:  map[string]map[string]string{"nomad": {"server": "true", "leader": "true", "leader_addr": h.agent.Addr}},
	}
	self.Config.Version.Version = h.agent.Version
	if h.agent.NodeID != "" {
		self.Stats["client"] = map[string]string{"node_id": string(h.agent.NodeID)}
	}
	return self, nil
}

// getLeader names this agent, which is the only server.
func (h *handler) getLeader(model.State, *http.Request) (string, error) { return h.agent.Addr, nil }

func (h *handler) listMembers(model.State, *http.Request) (*api.ServerMembers, error) {
	return &api.ServerMembers{
		ServerName: h.agent.Name, ServerRegion: api.GlobalRegion, ServerDC: h.agent.Datacenter,
		Members: []*api.AgentMember{h.member()},
	}, nil
}

// getHealth answers 200 only once a job submitted now could be placed on the agent's node.
func (h *handler) getHealth(w http.ResponseWriter, _ *http.Request) error {
	ok := &api.AgentHealth{Ok: true, Message: "ok"}
	health, status := api.AgentHealthResponse{Server: ok}, http.StatusOK
	switch id := h.agent.NodeID; {
	case id == "":
	case h.server.State().Node(id) != nil && h.server.State().Absence(id) == nil:
		health.Client = ok
	default:
		health.Client, status = &api.AgentHealth{Message: "the node has not reached the server"}, http.StatusInternalServerError
	}
	return reply(w, status, health)
}
