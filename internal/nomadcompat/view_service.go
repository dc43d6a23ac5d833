package nomadcompat

import (
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
)

// RegistrationView is Nomad's registration, and what Berth knows besides.
type RegistrationView struct {
	api.ServiceRegistration
	Meta   map[string]string `json:",omitempty"`
	Health model.CheckHealth
}

// NewRegistrationView shows an entry of the catalogue.
func NewRegistrationView(s model.State, r model.Registration) *RegistrationView {
	return &RegistrationView{Meta: r.Meta, Health: r.Health(), ServiceRegistration: api.ServiceRegistration{
		ID: r.Key(), ServiceName: r.Name, Namespace: r.Job.Namespace, JobID: r.Job.ID, AllocID: string(r.Alloc),
		NodeID: string(r.Node), Datacenter: r.Datacenter, Tags: append([]string{}, r.Tags...), Address: r.Address, Port: r.Port,
		CreateIndex: uint64(s.Alloc(r.Alloc).CreateIndex), ModifyIndex: uint64(s.Status(r.Alloc).ModifyIndex),
	}}
}

// NewServiceListView gives each namespace its services by name, with the tags of all their instances.
func NewServiceListView(registrations []model.Registration) []*api.ServiceRegistrationListStub {
	tags := map[string]map[string][]string{}
	for _, r := range registrations {
		if tags[r.Job.Namespace] == nil {
			tags[r.Job.Namespace] = map[string][]string{}
		}
		tags[r.Job.Namespace][r.Name] = append(tags[r.Job.Namespace][r.Name], r.Tags...)
	}
	var stubs []*api.ServiceRegistrationListStub
	for _, namespace := range sortedKeys(tags) {
		stub := &api.ServiceRegistrationListStub{Namespace: namespace}
		for _, name := range sortedKeys(tags[namespace]) {
			all := append([]string{}, tags[namespace][name]...)
			slices.Sort(all)
			stub.Services = append(stub.Services, &api.ServiceRegistrationStub{ServiceName: name, Tags: slices.Compact(all)})
		}
		stubs = append(stubs, stub)
	}
	return stubs
}

// CheckView is Nomad's result of a check, which knows no warning, and the check's health.
type CheckView struct {
	api.AllocCheckStatus
	Health model.CheckHealth
}

// NewChecksView shows an allocation's checks by their IDs, those that go to Consul too.
func NewChecksView(s model.State, a *model.Alloc) map[string]CheckView {
	modes := map[string]string{}
	for _, service := range s.Spec(a.Job, a.JobVersion).Group(a.Group).Services {
		for _, check := range service.Checks {
			if modes[check.ID] = "healthiness"; check.OnUpdate == model.IgnoreCheck {
				modes[check.ID] = "readiness"
			}
		}
	}
	statuses := map[model.CheckHealth]string{
		model.CheckPassing: "success", model.CheckPending: "pending", model.CheckWarning: "failure", model.CheckCritical: "failure",
	}
	views := map[string]CheckView{}
	for _, service := range s.Status(a.ID).Services {
		for _, check := range service.Checks {
			id := model.Digest(string(a.ID), check.ID)
			views[id] = CheckView{Health: check.Health, AllocCheckStatus: api.AllocCheckStatus{
				ID: id, Check: check.Name, Group: a.Name(), Task: service.Owner, Service: service.Name, Mode: modes[check.ID],
				Status: statuses[check.Health], StatusCode: check.Code, Output: check.Output, Timestamp: check.Since.Unix(),
			}}
		}
	}
	return views
}
