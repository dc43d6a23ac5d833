package templating

import (
	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
)

// Region is the only one that a template may name.
const Region = api.GlobalRegion

// Variable is a variable as the library that renders takes it.
func Variable(v *model.Variable) *api.Variable {
	return &api.Variable{
		Namespace: v.Key.Namespace, Path: v.Key.Path, Items: api.VariableItems(v.Items),
		CreateIndex: uint64(v.CreateIndex), ModifyIndex: uint64(v.ModifyIndex), CreateTime: v.Created.UnixNano(), ModifyTime: v.Modified.UnixNano(),
	}
}
