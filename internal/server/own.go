package server

import (
	"slices"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/wire"
)

// credible is what a node says of itself, less the plugins that it was not given to run.
// As a controller, it would be sent any volume's secrets.
func credible(state model.State, claimed *model.Node) *model.Node {
	n := *claimed
	n.Plugins = slices.DeleteFunc(slices.Clone(n.Plugins), func(instance model.PluginInstance) bool {
		a := state.Alloc(instance.Alloc)
		return a == nil || a.Node != n.ID || !slices.ContainsFunc(state.AllocGroup(a).Plugins(), func(given model.PluginTask) bool {
			return given.ID == instance.ID && given.Type == instance.Type && given.Fencing == instance.Fencing
		})
	})
	return &n
}

// discreet withholds the secrets of volumes that the node has by its own word alone. An
// unmount needs none.
func discreet(all wire.Assignment) wire.Assignment {
	all.Attachments = slices.Clone(all.Attachments)
	for i := range all.Attachments {
		if at := *all.Attachments[i].Attachment; at.Stray {
			at.Secrets = nil
			all.Attachments[i].Attachment = &at
		}
	}
	return all
}
