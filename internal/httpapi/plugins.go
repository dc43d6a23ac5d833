package httpapi

import (
	"net/http"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
)

func (h *handler) listPlugins(s model.State, r *http.Request) ([]*api.CSIPluginListStub, error) {
	stubs := []*api.CSIPluginListStub{}
	if csi, err := asksForCSI(r); !csi {
		return stubs, err
	}
	for _, plugin := range h.server.Plugins() {
		if stub := nomadcompat.NewPluginStubView(plugin); strings.HasPrefix(stub.ID, prefixOf(r)) {
			stub.ModifyIndex, stubs = uint64(s.Index), append(stubs, stub)
		}
	}
	return stubs, nil
}

func (h *handler) getPlugin(s model.State, r *http.Request) (*nomadcompat.PluginView, error) {
	shared := h.server.Plugins()[model.PluginID(r.PathValue("id"))]
	if shared == nil {
		return nil, notFound("plugin", r.PathValue("id"))
	}
	plugin := *shared
	plugin.Allocations, plugin.ModifyIndex = sight{grantOf(r)}.allocs(slices.Clone(plugin.Allocations), ""), uint64(s.Index)
	return &plugin, nil
}
