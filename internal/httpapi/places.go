package httpapi

import (
	"encoding/json"
	"net/http"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
)

// The order of each kind in its listings.

func volumePlace(v *model.Volume) string                 { return byName(v.Key.ID, v.Key.Namespace) }
func allocStubPlace(a *nomadcompat.AllocStubView) string { return byAge(a.CreateIndex, a.ID) }
func allocPlace(a *nomadcompat.AllocView) string         { return byAge(a.CreateIndex, a.ID) }
func evalPlace(e *nomadcompat.EvalView) string           { return byAge(e.CreateIndex, e.ID) }
func poolPlace(p *api.NodePool) string                   { return p.Name }
func pluginPlace(p *api.CSIPluginListStub) string        { return p.ID }

// jobListing lets a filter see each job's whole document, as Nomad's clients expect.
func jobListing(entries func(model.State, *http.Request) ([]*model.Job, error)) listing[*model.Job] {
	return listing[*model.Job]{
		entries: entries, whole: filteredJob, encode: shownAs(nomadcompat.NewJobStubView),
		place: func(job *model.Job) string { return byName(job.Key.ID, job.Key.Namespace) },
	}
}

func nodeListing(entries func(model.State, *http.Request) ([]*model.Node, error)) listing[*model.Node] {
	return listing[*model.Node]{entries: entries, encode: shownAs(nomadcompat.NewNodeStubView), place: func(n *model.Node) string { return string(n.ID) }}
}

func allocListing() listing[*model.Alloc] {
	return listing[*model.Alloc]{
		entries: listAllocs, encode: shownAs(nomadcompat.NewAllocStubView),
		place: func(a *model.Alloc) string { return byAge(uint64(a.CreateIndex), string(a.ID)) },
	}
}

// filteredJob keeps a caller who may only list a job from spelling out its document by filters.
func filteredJob(s model.State, r *http.Request, job *model.Job) json.RawMessage {
	document := s.Spec(job.Key, job.Version).Document
	if (sight{grantOf(r)}).jobsOf(job.Key.Namespace) {
		return document
	}
	var kind struct{ Periodic, ParameterizedJob json.RawMessage }
	_ = json.Unmarshal(document, &kind) // What does not decode shows nothing.
	document, _ = json.Marshal(kind)
	return document
}
