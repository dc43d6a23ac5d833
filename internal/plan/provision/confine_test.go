package provision_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/provision"
)

// tenants is a cluster with a controller that creates and clones.
func tenants(enforced bool) *model.Draft {
	return model.NewDraft(model.NewState(&model.Access{Enforced: enforced}, &model.Node{ID: "n", Plugins: []model.PluginInstance{{
		ID: "p", Type: model.MonolithPlugin, Info: model.PluginInfo{HasController: true, Creates: true, Clones: true},
	}}}))
}

func tenant(namespace string, spec model.VolumeSpec) provision.Request {
	spec.Plugin = "p"
	return provision.Request{Key: model.VolumeKey{Namespace: namespace, ID: spec.Name}, Spec: spec, Register: spec.External != "", Work: namespace}
}

// answer ends the request's work with that storage, and reports whether the volume has got it.
func answer(draft *model.Draft, r provision.Request, external model.ExternalID) bool {
	v := draft.Volume(r.Key)
	provision.Succeed(draft, model.Call{Step: v.Work.Step, Volume: v}, model.Reply{Storage: &model.Storage{External: external}}, time.Time{})
	return draft.Volume(r.Key).Storage != nil
}

func TestStorageGoesToOneNamespaceWhoeverIsFirst(t *testing.T) {
	create, register := tenant("a", model.VolumeSpec{Name: "data"}), tenant("b", model.VolumeSpec{Name: "alias", External: "x"})
	for _, enforced := range []bool{true, false} {
		for _, order := range [][2]provision.Request{{create, register}, {register, create}} {
			draft := tenants(enforced)
			require.Nil(t, provision.Apply(draft, order[0]))
			require.Nil(t, provision.Apply(draft, order[1]))
			require.True(t, answer(draft, order[0], "x"))
			require.Equal(t, !enforced, answer(draft, order[1], "x"))
		}
	}
}

func TestACopyCannotBeRegisteredBeforeItsOwnerHasIt(t *testing.T) {
	origin, clone := tenant("a", model.VolumeSpec{Name: "data"}), tenant("a", model.VolumeSpec{Name: "copy", Source: model.Source{Clone: "data"}})
	register := tenant("b", model.VolumeSpec{Name: "alias", External: "y"})
	for _, enforced := range []bool{true, false} {
		draft := tenants(enforced)
		require.Nil(t, provision.Apply(draft, origin))
		require.True(t, answer(draft, origin, "x"))
		require.Nil(t, provision.Apply(draft, register))
		require.Nil(t, provision.Apply(draft, clone))
		require.Equal(t, !enforced, answer(draft, register, "y"))
		require.True(t, answer(draft, clone, "y"))
	}
}

func TestTwoCreatesThatDoNotSeeEachOtherConflict(t *testing.T) {
	for _, enforced := range []bool{true, false} {
		var written []string
		for _, namespace := range []string{"a", "b"} {
			draft := tenants(enforced)
			require.Nil(t, provision.Apply(draft, tenant(namespace, model.VolumeSpec{Name: "data"})))
			for _, change := range draft.Changes() {
				written = append(written, change.Path)
			}
		}
		require.Equal(t, enforced, len(written) > len(slices.Compact(slices.Sorted(slices.Values(written)))))
	}
}
