package httpapi

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
)

func listPlugins(s model.State, r *http.Request) ([]*api.CSIPluginListStub, error) {
	stubs := []*api.CSIPluginListStub{}
	if csi, err := asksForCSI(r); !csi {
		return stubs, err
	}
	prefix, plugins := prefixOf(r), nomadcompat.NewPluginsView(s)
	for _, id := range slices.Sorted(maps.Keys(plugins)) {
		if strings.HasPrefix(string(id), prefix) {
			stubs = append(stubs, nomadcompat.NewPluginStubView(plugins[id]))
		}
	}
	return stubs, nil
}

func getPlugin(s model.State, r *http.Request) (*nomadcompat.PluginView, error) {
	plugin := nomadcompat.NewPluginsView(s)[model.PluginID(r.PathValue("id"))]
	if plugin == nil {
		return nil, notFound("plugin", r.PathValue("id"))
	}
	plugin.Allocations = sight{grantOf(r)}.allocs(plugin.Allocations, "")
	return plugin, nil
}
