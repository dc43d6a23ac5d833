package place

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
)

func (w *world) submitTransfer(id string) model.JobKey {
	key := model.JobKey{ID: id}
	w.State = w.State.With(&model.Job{Key: key}).With(&model.JobSpec{
		Key: key, Submitted: w.Now, Type: model.Batch, Datacenters: []string{"*"},
		Groups: []model.Group{{Name: "export", Count: 1, Transfer: model.Export}},
	})
	return key
}

func TestATransferThatFindsNoPlaceGoes(t *testing.T) {
	w := newWorld(t)
	key := w.submitTransfer("t")
	due := w.plan()
	require.Equal(t, w.Now.Add(TransferPatience), due)
	require.NotNil(t, w.State.Job(key))
	w.Now = due
	w.plan()
	require.Nil(t, w.State.Job(key))
}

func TestFilesAreNotReplacedBeneathAJob(t *testing.T) {
	w := newWorld(t, "a")
	w.submit("db", model.Service, group(1, 10))
	v := &model.Volume{Key: model.VolumeKey{ID: "v"}, Storage: &model.Storage{External: "disk"}}
	require.Nil(t, Unreplaceable(w.State.With(v), v.Key))
	alias := &model.Volume{Key: model.VolumeKey{ID: "alias"}, Storage: v.Storage, Spec: model.VolumeSpec{Protect: true}}
	require.ErrorContains(t, Unreplaceable(w.State.With(v).With(alias), v.Key), "protected")

	user := *w.live("db")[0]
	shared := model.Use{Access: model.MultiNodeMultiWriter, Attachment: model.FileSystem}
	user.Claims = []model.Claim{{Volume: v.Key, Handle: v.Handle(), Capability: v.Spec.Capability(shared, model.MountOptions{})}}
	require.ErrorContains(t, Unreplaceable(w.State.With(v).With(&user), v.Key), "berth job stop db")
}

func TestATransferIsPurgedAndNeverReplaced(t *testing.T) {
	for name, end := range map[string]func(model.State, *model.Alloc) model.State{
		"its node ends it": func(s model.State, a *model.Alloc) model.State {
			return s.With(&model.AllocStatus{ID: a.ID, Phase: model.Complete, Released: true})
		},
		"its node is down": func(s model.State, a *model.Alloc) model.State {
			return s.With(&model.Absence{Node: a.Node, Down: true})
		},
	} {
		w := newWorld(t, "a", "b")
		key := w.submitTransfer("t")
		w.plan()
		w.Now = w.Now.Add(24 * time.Hour)
		w.plan()
		require.Len(t, w.live("t"), 1, name)
		w.State = end(w.State, w.live("t")[0])
		w.plan()
		require.Nil(t, w.State.Job(key), name)
		require.Empty(t, w.live("t"), name)
	}
}
