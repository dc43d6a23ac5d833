package httpapi

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/problem"
)

func listNodes(s model.State, r *http.Request) (nodes []*model.Node, _ error) {
	prefix := prefixOf(r)
	for n := range s.Nodes() {
		if strings.HasPrefix(string(n.ID), prefix) {
			nodes = append(nodes, n)
		}
	}
	return nodes, nil
}

func getNode(s model.State, r *http.Request) (*nomadcompat.NodeView, error) {
	n, err := findNode(s, r)
	if err != nil {
		return nil, err
	}
	return sight{grantOf(r)}.node(s, nomadcompat.NewNodeView(s, n)), nil
}

func listNodeAllocs(s model.State, r *http.Request) ([]*nomadcompat.AllocView, error) {
	n, err := findNode(s, r)
	if err != nil {
		return nil, err
	}
	allocs, sees := []*nomadcompat.AllocView{}, sight{grantOf(r)}
	for a := range s.NodeAllocs(n.ID) {
		if !sees.jobsOf(a.Job.Namespace) {
			continue
		}
		view, err := nomadcompat.NewAllocView(s, a)
		if err != nil {
			return nil, err
		}
		allocs = append(allocs, view)
	}
	return allocs, nil
}

func (h *handler) fenceNode(r *http.Request) (done, error) {
	return done{}, h.server.FenceNode(r.Context(), model.NodeID(r.PathValue("id")))
}

func (h *handler) purgeNode(r *http.Request) (*api.NodePurgeResponse, error) {
	err := h.server.PurgeNode(r.Context(), model.NodeID(r.PathValue("id")))
	return &api.NodePurgeResponse{NodeModifyIndex: uint64(h.server.State().Index)}, err
}

func (h *handler) getMachineLoad(r *http.Request) (*api.HostStats, error) {
	id := cmp.Or(model.NodeID(r.URL.Query().Get("node_id")), h.agent.NodeID)
	record := h.server.State().Node(id)
	switch {
	case id == "":
		return nil, problem.New(problem.Invalid, `this agent has no node; name one with the parameter "node_id"`)
	case record == nil:
		return nil, notFound("node", string(id))
	}
	node, err := h.server.Operable(id)
	if err != nil {
		return nil, err
	}
	load, err := node.MachineLoad(r.Context())
	if err != nil {
		return nil, err
	}
	return nomadcompat.NewMachineLoadView(load, record), nil
}
