package httpapi

import (
	"net/http"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
)

func (h *handler) listNodes(s model.State, r *http.Request) ([]*api.NodeListStub, error) {
	prefix, nodes := selectionOf(r).prefix, []*api.NodeListStub{}
	for n := range s.Nodes() {
		if strings.HasPrefix(string(n.ID), prefix) {
			nodes = append(nodes, nomadcompat.NewNodeStubView(n, s.Order(n.ID), h.server.Connected(n.ID)))
		}
	}
	return nodes, nil
}

func findNode(s model.State, r *http.Request) (*model.Node, error) {
	n := s.Node(model.NodeID(r.PathValue("id")))
	if n == nil {
		return nil, notFound("node", r.PathValue("id"))
	}
	return n, nil
}

func (h *handler) getNode(s model.State, r *http.Request) (*api.Node, error) {
	n, err := findNode(s, r)
	if err != nil {
		return nil, err
	}
	return nomadcompat.NewNodeView(n, s.Order(n.ID), h.server.Connected(n.ID)), nil
}

func listNodeAllocs(s model.State, r *http.Request) ([]*nomadcompat.AllocView, error) {
	n, err := findNode(s, r)
	if err != nil {
		return nil, err
	}
	allocs := []*nomadcompat.AllocView{}
	for a := range s.NodeAllocs(n.ID) {
		view, err := nomadcompat.NewAllocView(s, a)
		if err != nil {
			return nil, err
		}
		allocs = append(allocs, view)
	}
	return allocs, nil
}
