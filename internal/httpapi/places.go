package httpapi

import (
	"encoding/json"
	"net/http"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
)

// The order of each kind in its listings.

func jobPlace(j *nomadcompat.JobStubView) string         { return byName(j.ID, j.Namespace) }
func volumePlace(v *model.Volume) string                 { return byName(v.Key.ID, v.Key.Namespace) }
func allocStubPlace(a *nomadcompat.AllocStubView) string { return byAge(a.CreateIndex, a.ID) }
func allocPlace(a *nomadcompat.AllocView) string         { return byAge(a.CreateIndex, a.ID) }
func evalPlace(e *nomadcompat.EvalView) string           { return byAge(e.CreateIndex, e.ID) }
func nodePlace(n *api.NodeListStub) string               { return n.ID }
func poolPlace(p *api.NodePool) string                   { return p.Name }
func pluginPlace(p *api.CSIPluginListStub) string        { return p.ID }

// jobListing lets a filter see each job's whole document, as Nomad's clients expect.
func jobListing() listing[*nomadcompat.JobStubView] {
	return listing[*nomadcompat.JobStubView]{entries: listJobs, place: jobPlace, whole: filteredJob}
}

// filteredJob keeps a caller who may only list a job from spelling out its document by filters.
func filteredJob(s model.State, r *http.Request, stub *nomadcompat.JobStubView) json.RawMessage {
	document := currentSpec(s, stub).Document
	if (sight{grantOf(r)}).jobsOf(stub.Namespace) {
		return document
	}
	var kind struct{ Periodic, ParameterizedJob json.RawMessage }
	_ = json.Unmarshal(document, &kind) // What does not decode shows nothing.
	document, _ = json.Marshal(kind)
	return document
}

func currentSpec(s model.State, stub *nomadcompat.JobStubView) *model.JobSpec {
	job := s.Job(model.JobKey{Namespace: stub.Namespace, ID: stub.ID})
	return s.Spec(job.Key, job.Version)
}
