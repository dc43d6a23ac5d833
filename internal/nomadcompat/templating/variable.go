package templating

import (
	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
)

// Region is the only one that a template may name.
const Region = api.GlobalRegion

// Variable is a variable with its values, as the API shows it and the library that renders takes it.
func Variable(v *model.Variable) *api.Variable {
	view := &api.Variable{
		Namespace: v.Key.Namespace, Path: v.Key.Path, Items: api.VariableItems(v.Items),
		CreateIndex: uint64(v.CreateIndex), ModifyIndex: uint64(v.ModifyIndex),
	}
	if !v.Created.IsZero() {
		view.CreateTime, view.ModifyTime = v.Created.UnixNano(), v.Modified.UnixNano()
	}
	return view
}
