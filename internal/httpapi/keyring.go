package httpapi

import (
	"net/http"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/store"
)

func (h *handler) listKeys(model.State, *http.Request) ([]*api.RootKeyMeta, error) {
	return viewKeys(h.server.KeyState()), nil
}

// viewKeys puts the newest first.
func viewKeys(state store.KeyState) []*api.RootKeyMeta {
	views := []*api.RootKeyMeta{}
	add := func(key store.KeyInfo, status api.RootKeyState) {
		views = append(views, &api.RootKeyMeta{
			KeyID: string(key.ID), Algorithm: api.EncryptionAlgorithmAES256GCM, State: status,
			CreateTime: key.Created.UnixNano(), CreateIndex: uint64(key.Index), ModifyIndex: uint64(key.Index),
		})
	}
	if state.Next.ID != "" {
		add(state.Next, api.RootKeyStatePrepublished)
	}
	for i, key := range slices.Backward(state.Keys) {
		switch age := len(state.Keys) - 1 - i; {
		case age == 0:
			add(key, api.RootKeyStateActive)
		case age == 1 && state.Rewriting:
			add(key, api.RootKeyStateRekeying)
		default:
			add(key, api.RootKeyStateInactive)
		}
	}
	return views
}

type rotation struct{ Key *api.RootKeyMeta }

// rotateKey takes "full" and has no use for it, since every rotation rewrites all records.
func (h *handler) rotateKey(r *http.Request) (rotation, error) {
	query := r.URL.Query()
	if algorithm := query.Get("algo"); algorithm != "" && algorithm != string(api.EncryptionAlgorithmAES256GCM) {
		return rotation{}, problem.New(problem.Invalid, `the parameter "algo" must be %s`, api.EncryptionAlgorithmAES256GCM)
	}
	if query.Has("publish_time") {
		return rotation{}, problem.New(problem.Invalid, `this route does not take the parameter "publish_time": a key is used as soon as every server has it`)
	}
	key, err := h.server.RotateKey(r.Context())
	return rotation{Key: viewKeys(store.KeyState{Keys: []store.KeyInfo{key}})[0]}, err
}
