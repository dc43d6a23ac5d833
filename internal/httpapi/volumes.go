package httpapi

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/httpapi/admit"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/plan/access"
	"github.com/berth-project/berth/internal/plan/provision"
	"github.com/berth-project/berth/internal/problem"
)

func volumeKey(r *http.Request) model.VolumeKey {
	return model.VolumeKey{Namespace: namespace(r), ID: r.PathValue("id")}
}

// asksForCSI is false for host volumes, of which there are none. The nomad CLI asks for those first.
func asksForCSI(r *http.Request) (bool, error) {
	switch r.URL.Query().Get("type") {
	case "csi", "":
		return true, nil
	case "host":
		return false, nil
	default:
		return false, problem.New(problem.Invalid, `the parameter "type" must be csi or host`)
	}
}

func (h *handler) volumeListing() listing[*model.Volume] {
	return listing[*model.Volume]{entries: listVolumes, place: volumePlace, encode: shownAs(func(s model.State, v *model.Volume) *nomadcompat.VolumeStubView {
		return nomadcompat.NewVolumeStubView(nomadcompat.NewVolumeView(s, v, h.server.Plugins()[v.Spec.Plugin]))
	})}
}

func listVolumes(s model.State, r *http.Request) (volumes []*model.Volume, _ error) {
	if csi, err := asksForCSI(r); !csi {
		return nil, err
	}
	wanted := selectionOf(r, access.ListVolumes)
	plugin, node := model.PluginID(r.URL.Query().Get("plugin_id")), model.NodeID(r.URL.Query().Get("node_id"))
	for v := range s.Volumes() {
		switch {
		case !v.Exists() || !wanted.has(v.Key.Namespace, v.Key.ID):
		case plugin != "" && v.Spec.Plugin != plugin:
		case node != "" && s.Attachment(v.Handle(), node) == nil:
		default:
			volumes = append(volumes, v)
		}
	}
	return volumes, nil
}

// getVolume has the usage measured anew, unless the query is a blocking one, which only follows the state.
func (h *handler) getVolume(s model.State, r *http.Request) (*nomadcompat.VolumeView, error) {
	v := s.Volume(volumeKey(r))
	if v == nil || !v.Exists() {
		return nil, notFound("volume", r.PathValue("id"))
	}
	view := h.showVolume(s, r, v)
	if index, _ := numberParameter(r, "index"); index == 0 && v.Storage != nil {
		view.Usage = cmp.Or(h.server.Sample(r.Context(), v.Handle()), view.Usage)
	}
	return view, nil
}

func (h *handler) showVolume(s model.State, r *http.Request, v *model.Volume) *nomadcompat.VolumeView {
	view := nomadcompat.NewVolumeView(s, v, h.server.Plugins()[v.Spec.Plugin])
	view.Allocations = sight{grantOf(r)}.allocs(view.Allocations, v.Key.Namespace)
	return view
}

func (h *handler) createVolume(r *http.Request) (*nomadcompat.VolumesAppliedView, error) {
	return h.applyVolume(r, false)
}

func (h *handler) registerVolume(r *http.Request) (*nomadcompat.VolumesAppliedView, error) {
	return h.applyVolume(r, true)
}

func (h *handler) applyVolume(r *http.Request, register bool) (*nomadcompat.VolumesAppliedView, error) {
	body, warnings, err := decode[api.CSIVolumeRegisterRequest](r)
	if err != nil {
		return nil, err
	}
	submitted, err := soleVolume(r, body)
	if err != nil {
		return nil, err
	}
	key, spec, findings := nomadcompat.ToVolume(submitted, register)
	if err := findings.Err(); err != nil {
		return nil, err
	}
	if err := grantOf(r).Check(access.VolumeNeeds(key.Namespace, spec)...); err != nil {
		return nil, err
	}
	if err := admit.Charge(r.Context(), spec.Plugin); err != nil {
		return nil, err
	}
	v, notices, err := h.server.ApplyVolume(r.Context(), provision.Request{Key: key, Spec: spec, Register: register, Unconfined: grantOf(r).All})
	if problem.Is(err, problem.Denied) {
		return nil, problem.From(err).At("", "", "") // Clients look for a denial's first words.
	} else if err != nil {
		return nil, err
	}
	return &nomadcompat.VolumesAppliedView{
		Volumes:  []*nomadcompat.VolumeView{h.showVolume(h.server.State(), r, v)},
		Warnings: lines(warnings, findings.Warnings(), notices),
	}, nil
}

// soleVolume returns the request's volume, in the namespace that it is meant for.
func soleVolume(r *http.Request, body *api.CSIVolumeRegisterRequest) (v *api.CSIVolume, err error) {
	if len(body.Volumes) != 1 || body.Volumes[0] == nil {
		return nil, problem.New(problem.Invalid, `the request needs exactly one volume; send {"Volumes": [{…}]}`)
	}
	v = body.Volumes[0]
	if id := r.PathValue("id"); v.ID != id {
		return nil, problem.New(problem.Invalid, "the URL names the volume %q, but the body names %q", id, v.ID)
	}
	if v.MountOptions != nil && slices.Contains(v.MountOptions.MountFlags, model.Redacted) {
		return nil, problem.New(problem.Invalid, "the mount flags are %s, as a reply shows them; send the real ones", model.Redacted)
	}
	v.Namespace, err = allowedTarget(r, cmp.Or(v.Namespace, body.Namespace), access.Over(access.Namespace, access.WriteVolume))
	return v, err
}

// deregisterVolume accepts force, which Terraform always sends, and checks all the same (G7).
func (h *handler) deregisterVolume(r *http.Request) (done, error) {
	return done{}, h.server.DeregisterVolume(r.Context(), volumeKey(r))
}

func (h *handler) deleteVolume(r *http.Request) (done, error) {
	secrets, err := requestSecrets(r)
	if err != nil {
		return done{}, err
	}
	if err := h.chargeFor(r, volumeKey(r)); err != nil {
		return done{}, err
	}
	return done{}, h.server.DeleteVolume(r.Context(), volumeKey(r), secrets)
}

func (h *handler) acceptVolume(r *http.Request) (done, error) {
	return done{}, h.server.AcceptVolume(r.Context(), volumeKey(r))
}

func (h *handler) detachVolume(r *http.Request) (done, error) {
	node := model.NodeID(r.URL.Query().Get("node"))
	if node == "" {
		return done{}, problem.New(problem.Invalid, `the parameter "node" must give a node's whole ID`)
	}
	if err := h.chargeFor(r, volumeKey(r)); err != nil {
		return done{}, err
	}
	return done{}, h.server.DetachVolume(r.Context(), volumeKey(r), node)
}

func (h *handler) traceVolume(r *http.Request) (*model.Trace, error) {
	if err := oneNamespace(namespace(r), "a trace"); err != nil {
		return nil, err
	}
	return h.server.Trace(r.Context(), volumeKey(r))
}
