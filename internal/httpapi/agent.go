package httpapi

import (
	"net"
	"net/http"
	"strconv"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/store"
)

// regionSuffix follows a server's name wherever Nomad's API has one.
const regionSuffix = "." + api.GlobalRegion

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

func memberView(m store.Member) *api.AgentMember {
	host, port, _ := net.SplitHostPort(m.Addr)
	number, _ := strconv.ParseUint(port, 10, 16)
	status := "alive"
	if !m.Alive {
		status = "failed"
	}
	return &api.AgentMember{
		Name: m.Name + regionSuffix, Addr: host, Port: uint16(number), Status: status,
		Tags: map[string]string{
			"role": "berth", "region": api.GlobalRegion, "dc": m.Datacenter, "build": m.Version,
			"id": m.Name, "rpc_addr": host, "port": port, "http_addr": m.HTTPAddr,
			"leader": strconv.FormatBool(m.Leader), "voter": strconv.FormatBool(m.Voter),
		},
	}
}

func (h *handler) getSelf(s model.State, _ *http.Request) (*agentSelf, error) {
	own := h.server.Self()
	leader, _ := h.server.Leader()
	leading := leader.Name == own.Name
	self := &agentSelf{
		Config: agentConfig{NodeName: h.agent.Name, Region: api.GlobalRegion, Datacenter: h.agent.Datacenter},
		Member: memberView(store.Member{Self: own, Alive: true, Voter: true, Leader: leading}),
		Stats:  map[string]map[string]string{"nomad": {"server": "true", "leader": strconv.FormatBool(leading), "leader_addr": leader.Addr}},
	}
	self.Config.Version.Version, self.Config.ACL.Enabled = h.agent.Version, h.server.Enforces(s)
	if h.agent.NodeID != "" {
		self.Stats["client"] = map[string]string{"node_id": string(h.agent.NodeID)}
	}
	return self, nil
}

// getLeader gives the leader's rpc address, which is empty while there is none.
func (h *handler) getLeader(model.State, *http.Request) (string, error) {
	leader, _ := h.server.Leader()
	return leader.Addr, nil
}

func (h *handler) listMembers(_ model.State, r *http.Request) (*api.ServerMembers, error) {
	members, err := h.server.Members(r.Context())
	list := &api.ServerMembers{ServerName: h.agent.Name, ServerRegion: api.GlobalRegion, ServerDC: h.agent.Datacenter}
	for _, m := range members {
		list.Members = append(list.Members, memberView(m))
	}
	return list, err
}
