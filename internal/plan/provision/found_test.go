package provision_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/provision"
)

func TestADeleteWaitsForAUseThatTurnsUpAfterIt(t *testing.T) {
	spec := model.VolumeSpec{Plugin: "p"}
	v := &model.Volume{Spec: spec, Storage: &model.Storage{External: "disk"}, Work: &model.VolumeWork{Step: model.StepDelete, Spec: spec}}
	node := &model.Node{ID: "a", Plugins: []model.PluginInstance{{ID: "p", Type: model.MonolithPlugin}}}
	for phase, want := range map[model.AttachPhase]int{model.Releasing: 0, model.Stale: 1} {
		state := model.NewState(v, node, &model.Attachment{Handle: v.Handle(), Node: "a", Phase: phase, Stray: true})
		calls, _ := provision.Calls(state, model.NewCalls(), time.Time{})
		require.Len(t, calls, want, phase)
	}
}
