package nomadcompat

import (
	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
)

// NewPoolView shows the node pool.
func NewPoolView(p *model.NodePool) *api.NodePool {
	return &api.NodePool{
		Name: p.Name, Description: p.Description, Meta: p.Meta, CreateIndex: uint64(p.CreateIndex), ModifyIndex: uint64(p.ModifyIndex),
	}
}
