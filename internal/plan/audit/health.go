package audit

import (
	"maps"
	"slices"
	"time"

	"github.com/berth-project/berth/internal/model"
)

// HealthPause is how often controllers are asked about the volumes that are attached.
const HealthPause = 20 * time.Second

// Examinations are the calls that ask the plugin's controllers how its attached volumes are.
func Examinations(s model.State, plugin model.PluginID, linked map[model.NodeID]bool) []model.Call {
	patients, last := map[model.NodeID][]*model.Attachment{}, model.Handle{}
	for at := range s.Attachments() {
		if at.Handle.Plugin != plugin || at.Phase != model.Attached || at.Handle == last {
			continue
		}
		errand := at.Errand()
		errand.Linked, last = linked, at.Handle
		if node, controller, why := s.ControllerFor(errand); why == nil && controller.Info.Health != "" {
			patients[node.ID] = append(patients[node.ID], at)
		}
	}
	var calls []model.Call
	for _, node := range slices.Sorted(maps.Keys(patients)) {
		calls = append(calls, model.Call{Step: model.StepHealth, Plugin: plugin, Patients: patients[node], Node: node})
	}
	return calls
}

// Diagnose records what a controller has said of its volumes. Berth only shows that: whether
// a mount is dead is for its node to say.
func Diagnose(draft *model.Draft, plugin model.PluginID, ailments map[model.ExternalID]string) {
	for _, external := range slices.Sorted(maps.Keys(ailments)) {
		h, said := model.Handle{Plugin: plugin, External: external}, ailments[external]
		switch was := draft.Ailment(h); {
		case draft.Full():
			return
		case was.PluginSaid == said:
		case said == "":
			draft.Delete(was)
		default:
			draft.Put(&model.Ailment{Handle: h, PluginSaid: said})
		}
	}
}
