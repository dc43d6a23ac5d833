package httpapi

import (
	"cmp"
	"encoding/base64"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/httpapi/admit"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/plan/access"
	"github.com/berth-project/berth/internal/plan/snapshot"
	"github.com/berth-project/berth/internal/problem"
)

// The routes that take per_page and next_token.
const (
	volumeSnapshotRoute = "/v1/volumes/snapshot"
	externalRoute       = "/v1/volumes/external"
)

func (h *handler) createVolumeSnapshot(r *http.Request) (*nomadcompat.SnapshotsView, error) {
	body, warnings, err := decode[nomadcompat.SnapshotRequest](r)
	if err != nil {
		return nil, err
	}
	request, err := h.snapshotRequest(r, body)
	if err != nil {
		return nil, err
	}
	concerns(r, request.Namespace, strings.Join(request.Volumes, ","))
	if err := h.chargeFor(r, model.VolumeKey{Namespace: request.Namespace, ID: request.Volumes[0]}); err != nil {
		return nil, err
	}
	snap, existed, err := h.server.CreateSnapshot(r.Context(), request)
	if err != nil {
		return nil, err
	}
	if existed {
		warnings = append(warnings, "a snapshot of that name exists already, and no new one was cut")
	}
	return &nomadcompat.SnapshotsView{Snapshots: nomadcompat.NewSnapshotViews(h.server.State(), snap), Warnings: lines(warnings)}, nil
}

func (h *handler) snapshotRequest(r *http.Request, body *nomadcompat.SnapshotRequest) (request snapshot.Request, err error) {
	if n := len(body.Snapshots); n == 0 || n > 1 && !body.Group || slices.Contains(body.Snapshots, nil) {
		return request, problem.New(problem.Invalid, `send {"Snapshots": [{"SourceVolumeID": …}]}, with several entries only if "Group" is true`)
	}
	first := body.Snapshots[0]
	request = snapshot.Request{Group: body.Group, Name: first.Name, Parameters: first.Parameters, Secrets: model.Secrets(first.Secrets)}
	// The body repeats the header's secrets, and can hold a comma where the header cannot.
	if len(request.Secrets) == 0 {
		if request.Secrets, err = requestSecrets(r); err != nil {
			return request, err
		}
	}
	if request.Namespace, err = allowedTarget(r, body.Namespace, access.Over(access.Namespace, access.WriteVolume)); err != nil {
		return request, err
	}
	for _, entry := range body.Snapshots {
		v := h.server.State().Volume(model.VolumeKey{Namespace: request.Namespace, ID: entry.SourceVolumeID})
		switch {
		case v != nil && entry.PluginID != "" && model.PluginID(entry.PluginID) != v.Spec.Plugin:
			return request, problem.New(problem.Invalid, "volume %q is on plugin %q, not %q", v.Key.ID, v.Spec.Plugin, entry.PluginID)
		case cmp.Or(entry.Name, first.Name) != first.Name || len(entry.Parameters) > 0 && !maps.Equal(entry.Parameters, first.Parameters) ||
			len(entry.Secrets) > 0 && !maps.Equal(entry.Secrets, first.Secrets):
			return request, problem.New(problem.Invalid, "a group has one name and one set of parameters and secrets; give them in its first entry")
		}
		request.Volumes = append(request.Volumes, entry.SourceVolumeID)
	}
	return request, nil
}

func (h *handler) deleteVolumeSnapshot(r *http.Request) (_ done, err error) {
	query := r.URL.Query()
	deletion := snapshot.Deletion{Namespace: namespace(r), Plugin: model.PluginID(query.Get("plugin_id")), Reference: query.Get("snapshot_id")}
	if deletion.Plugin == "" || deletion.Reference == "" {
		return done{}, problem.New(problem.Invalid, `the parameters "plugin_id" and "snapshot_id" are required`)
	}
	if deletion.Secrets, err = requestSecrets(r); err != nil {
		return done{}, err
	}
	if deletion.Forget, err = flagParameter(r, "forget"); err != nil {
		return done{}, err
	}
	if known, _ := h.server.State().FindSnapshot(deletion.Plugin, deletion.Reference); !grantOf(r).All && (known == nil || known.Namespace != deletion.Namespace) {
		return done{}, access.Denial("namespace %q has no such snapshot, and any other needs a management token", deletion.Namespace)
	}
	if err := admit.Charge(r.Context(), deletion.Plugin); err != nil {
		return done{}, err
	}
	return done{}, h.server.DeleteSnapshot(r.Context(), deletion)
}

// listVolumeSnapshots shows Berth's records. Asked for all of one plugin, it adds what only that plugin knows,
// for a management token: nothing says whose those are.
func (h *handler) listVolumeSnapshots(s model.State, r *http.Request) (_ *nomadcompat.SnapshotsView, err error) {
	query, wanted := r.URL.Query(), selectionOf(r, access.ListVolumes)
	plugin, volume, name := model.PluginID(query.Get("plugin_id")), query.Get("volume_id"), query.Get("name")
	view, entries := &nomadcompat.SnapshotsView{}, map[string]*nomadcompat.SnapshotView{}
	var found []model.FoundSnapshot
	var absent []*problem.Problem
	if plugin != "" && volume == "" && name == "" && wanted.grant.All {
		secrets, err := requestSecrets(r)
		if err != nil {
			return nil, err
		}
		if err := admit.Charge(r.Context(), plugin); err != nil {
			return nil, err
		}
		if found, absent, err = h.server.PluginSnapshots(r.Context(), plugin, secrets); err != nil {
			return nil, err
		}
		s, view.Warnings = h.server.State(), incomplete(absent)
	}
	recorded := map[string]bool{}
	for snap := range s.Snapshots() {
		if cmp.Or(plugin, snap.Key.Plugin) != snap.Key.Plugin || cmp.Or(name, snap.Key.Name) != snap.Key.Name {
			continue
		}
		for _, m := range nomadcompat.NewSnapshotViews(s, snap) {
			if recorded[m.ID] = true; wanted.spans(m.Namespace) && cmp.Or(volume, m.SourceVolumeID) == m.SourceVolumeID {
				entries["a"+m.PluginID+"\x00"+snap.Key.Name+"\x00"+m.SourceVolumeID] = m
			}
		}
	}
	for _, f := range found {
		if !recorded[f.ID] {
			entries["b"+f.ID] = nomadcompat.NewForeignSnapshotView(s, plugin, f)
		}
	}
	if len(entries) == 0 && len(absent) > 0 && absent[0].Code == problem.PluginMissing {
		return nil, absent[0]
	}
	// Snapshots outlive their volume, so it is unknown only if there are none either.
	if v := s.Volume(model.VolumeKey{Namespace: wanted.namespace, ID: volume}); volume != "" && len(entries) == 0 &&
		wanted.namespace != everyNamespace && (v == nil || !v.Exists()) {
		return nil, notFound("volume", volume)
	}
	view.Snapshots, view.NextToken, err = page(r, entries)
	return view, err
}

func (h *handler) listExternalVolumes(s model.State, r *http.Request) (*nomadcompat.ExternalVolumesView, error) {
	plugin := model.PluginID(r.URL.Query().Get("plugin_id"))
	if plugin == "" {
		return nil, problem.New(problem.Invalid, `the parameter "plugin_id" is required`)
	}
	if err := admit.Charge(r.Context(), plugin); err != nil {
		return nil, err
	}
	found, absent, err := h.server.PluginVolumes(r.Context(), plugin)
	if err != nil {
		return nil, err
	}
	entries := map[string]*api.CSIVolumeExternalStub{}
	for _, f := range found {
		if (sight{grantOf(r)}).storage(s, model.Handle{Plugin: plugin, External: f.External}) {
			entries[string(f.External)] = nomadcompat.NewExternalVolumeView(f)
		}
	}
	view := &nomadcompat.ExternalVolumesView{Warnings: incomplete(absent)}
	view.Volumes, view.NextToken, err = page(r, entries)
	return view, err
}

func incomplete(absent []*problem.Problem) string {
	var warnings []string
	for _, why := range absent {
		warnings = append(warnings, "the plugin's own listing is incomplete: "+why.Summary())
	}
	return lines(slices.Compact(warnings))
}

// page returns the entries that the request asks for, in the order of their keys, and never nil.
// A token is the key of the next entry, so it stays good whatever comes or goes.
func page[T any](r *http.Request, entries map[string]T) (selected []T, next string, _ error) {
	size, err := numberParameter(r, "per_page")
	if err != nil {
		return nil, "", err
	}
	from, err := base64.RawURLEncoding.DecodeString(r.URL.Query().Get("next_token"))
	if err != nil {
		return nil, "", problem.New(problem.Invalid, `the parameter "next_token" must be the NextToken of an earlier page`)
	}
	keys := slices.Sorted(maps.Keys(entries))
	start, _ := slices.BinarySearch(keys, string(from))
	selected = []T{}
	for _, key := range keys[start:] {
		if size > 0 && int64(len(selected)) == size {
			return selected, base64.RawURLEncoding.EncodeToString([]byte(key)), nil
		}
		selected = append(selected, entries[key])
	}
	return selected, "", nil
}
