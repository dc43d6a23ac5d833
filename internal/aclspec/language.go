package aclspec

import (
	"regexp"
	"slices"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/access"
)

type rights = []model.Right

// grammar is what the block of one scope may hold.
type grammar struct {
	// label is nil for a scope whose things have no names.
	label *regexp.Regexp
	// dispositions are the values of "policy", apart from "deny".
	dispositions map[string]rights
	// capabilities are those of the dispositions, and these.
	capabilities rights
}

func (g grammar) known() rights {
	all := append(rights{access.Deny}, g.capabilities...)
	for _, given := range g.dispositions {
		all = append(all, given...)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// implied are the rights that come with another.
var implied = map[model.Scope]map[model.Right]model.Right{
	access.Variable:   {access.Read: access.List},
	access.HostVolume: {access.MountReadWrite: access.MountReadOnly},
}

// language is Nomad's, with the rights that Berth adds. What is spelt out here as text is about
// features that Berth lacks. It is accepted, so that a policy can move over as it is, and allows nothing.
func language() map[model.Scope]grammar {
	read := rights{access.ListJobs, access.ParseJob, access.ReadJob, access.ListVolumes, access.ReadVolume, access.ReadJobScaling}
	write := slices.Concat(read, rights{
		access.SubmitJob, access.DispatchJob, access.ScaleJob, access.ReadLogs, access.ReadFS, access.AllocExec, access.AllocLifecycle,
		access.WriteVolume, access.MountVolume,
	})
	plain := map[string]rights{"read": {access.Read}, "write": {access.Read, access.Write}}
	name := regexp.MustCompile(`^[\w*-]{1,128}$`)
	return map[model.Scope]grammar{
		access.Namespace: {
			label:        name,
			dispositions: map[string]rights{"read": read, "write": write, "scale": {access.ReadJobScaling, access.ScaleJob}},
			capabilities: rights{
				access.AllocNodeExec, access.RegisterPlugin, access.RunPrivileged, access.MountHost,
				"list-scaling-policies", "read-scaling-policy", "submit-recommendation", "sentinel-override",
				"host-volume-create", "host-volume-register", "host-volume-read", "host-volume-write", "host-volume-delete",
			},
		},
		access.Variable: {
			label:        regexp.MustCompile(`^[\w*~-][\w*~/-]{0,127}$`),
			capabilities: rights{access.List, access.Read, access.Write, access.Destroy},
		},
		access.HostVolume: {
			label:        regexp.MustCompile(`^[\w*.\[\]-]{1,128}$`),
			dispositions: map[string]rights{"read": {access.MountReadOnly}, "write": {access.MountReadWrite}},
		},
		access.NodePool: {label: name, dispositions: map[string]rights{"read": {access.Read}, "write": {access.Read, access.Write, access.Delete}}},
		access.Node:     {dispositions: plain, capabilities: rights{access.Fence}},
		access.Agent:    {dispositions: plain},
		access.Operator: {
			dispositions: map[string]rights{"read": {access.Read, access.ReadKeyring}, "write": {access.Read, access.ReadKeyring, access.Write, access.RotateKey}},
			capabilities: rights{access.SaveSnapshot, "license-read", "keyring-delete"},
		},
		access.Plugin: {dispositions: map[string]rights{"list": {access.List}, "read": {access.List, access.Read}, "write": {access.List, access.Read}}},
		"quota":       {dispositions: plain},
	}
}
