package nomadcompat_test

import (
	"encoding/json"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/problem"
)

// viewWorld is a job whose one allocation runs on a volume.
type viewWorld struct {
	job        model.Job
	spec       model.JobSpec
	eval       model.Evaluation
	alloc      model.Alloc
	status     model.AllocStatus
	node       model.Node
	volume     model.Volume
	attachment model.Attachment
}

func viewNewWorld() *viewWorld {
	job, key := model.JobKey{Namespace: "default", ID: "db"}, model.VolumeKey{Namespace: "default", ID: "data"}
	use := model.Use{Access: model.SingleNodeWriter, Attachment: model.FileSystem}
	w := &viewWorld{
		job: model.Job{Key: job, Eval: "e1"},
		spec: model.JobSpec{
			Key: job, Name: "db", Type: model.Service,
			Document: []byte(`{"ID":"db","TaskGroups":[{"Name":"main","Tasks":[{"Name":"sql"}]}]}`),
			Groups:   []model.Group{{Name: "main", Count: 1, Tasks: []model.Task{{Name: "sql"}}}},
		},
		eval:   model.Evaluation{ID: "e1", Job: job, Done: true},
		status: model.AllocStatus{ID: "a1", Phase: model.Running},
		node: model.Node{ID: "n1", Name: "one", Plugins: []model.PluginInstance{
			{ID: "disk", Type: model.MonolithPlugin, Info: model.PluginInfo{Name: "disk.example", HasController: true}},
		}},
		volume: model.Volume{Key: key, Storage: &model.Storage{External: "x", Made: true}, Spec: model.VolumeSpec{
			Plugin: "disk", Uses: []model.Use{use}, Secrets: model.Secrets{"key": "hidden-secret"},
			Options: model.MountOptions{FSType: "ext4", Flags: model.MountFlags{"noatime", "pass=hidden-flag"}},
		}},
	}
	capability := w.volume.Spec.Capability(use, model.MountOptions{Flags: model.MountFlags{"user=hidden-job-flag"}})
	w.alloc = model.Alloc{ID: "a1", Job: job, Group: "main", Node: "n1", Claims: []model.Claim{
		{Name: "data", Volume: key, Handle: w.volume.Handle(), Capability: capability},
	}}
	w.attachment = model.Attachment{
		Handle: w.volume.Handle(), Node: "n1", Volume: key, Phase: model.Attached, Capability: capability,
		Secrets: w.volume.Spec.Secrets, Users: []model.AllocID{"a1"},
	}
	return w
}

func (w *viewWorld) state() model.State {
	return model.NewState(&w.job, &w.spec, &w.eval, &w.alloc, &w.status, &w.node, &w.volume, &w.attachment)
}

func viewVolume(s model.State, v *model.Volume) *nomadcompat.VolumeView {
	return nomadcompat.NewVolumeView(s, v, nomadcompat.NewPluginsView(s)[v.Spec.Plugin])
}

// viewAs decodes a view as a client of Nomad would.
func viewAs[Client, View any](t *testing.T, view View) (decoded Client, text string) {
	t.Helper()
	data, err := json.Marshal(view)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &decoded))
	return decoded, string(data)
}

func TestSecretsStayOutOfVolumeView(t *testing.T) {
	w := viewNewWorld()
	_, stored := viewAs[model.Volume](t, w.volume)
	require.Contains(t, stored, "hidden")

	view := viewVolume(w.state(), &w.volume)
	decoded, text := viewAs[api.CSIVolume](t, view)
	require.NotContains(t, text, "hidden")
	require.Equal(t, &api.CSIMountOptions{FSType: "ext4", MountFlags: []string{"[REDACTED]"}}, decoded.MountOptions)
	require.Equal(t, []string{"noatime", "pass=[REDACTED]"}, view.ShownMountFlags)
	require.Equal(t, []string{"user=[REDACTED]"}, view.Attachments[0].Capability.ShownMountFlags)
	require.True(t, decoded.Schedulable)
}

func TestUsersFollowTheStorageInVolumeView(t *testing.T) {
	w := viewNewWorld()
	alias := w.volume
	alias.Key.ID = "alias"
	decoded, _ := viewAs[api.CSIVolume](t, viewVolume(w.state().With(&alias), &alias))
	require.Equal(t, map[string]*api.Allocation{"a1": nil}, decoded.WriteAllocs)
	require.Equal(t, "a1", decoded.Allocations[0].ID)

	w.status.Phase, w.status.Released = model.Complete, true
	w.attachment.Phase, w.attachment.Users, w.attachment.Former = model.Detaching, nil, []model.AllocID{"a1"}
	detaching := viewVolume(w.state(), &w.volume)
	require.Len(t, detaching.WriteAllocs, 1)
	require.False(t, detaching.Allocations[0].Settled)

	detached := w.state().Without(w.attachment.Path())
	require.Empty(t, viewVolume(detached, &w.volume).WriteAllocs)
	require.True(t, nomadcompat.NewAllocStubView(detached, &w.alloc).Settled)
}

func TestEachWaitShowsOnceInVolumeView(t *testing.T) {
	w := viewNewWorld()
	require.Empty(t, viewVolume(w.state(), &w.volume).Waits)

	w.attachment.Problem = problem.New(problem.PluginFailed, "refused").At("data", "one", "stage")
	w.eval.Blocked = []model.Blocked{
		{Group: "main", Count: 1, Problem: *problem.New(problem.VolumeInUse, "taken").At("data", "", "place")},
		{Group: "main", Count: 1, Problem: *problem.New(problem.VolumeMissing, "none").At("other", "", "place")},
	}
	s := w.state().With(&model.Guard{Handle: w.volume.Handle(), Filesystem: "old", Found: new("new")})
	var codes []problem.Code
	for _, wait := range viewVolume(s, &w.volume).Waits {
		codes = append(codes, wait.Code)
	}
	require.Equal(t, []problem.Code{problem.PluginFailed, problem.FilesystemChanged, problem.VolumeInUse}, codes)
}

func TestNullAndEmptyTopologiesDifferInVolumeView(t *testing.T) {
	w := viewNewWorld()
	w.volume.Spec.Topology = &model.TopologyRequest{Required: []model.Topology{}}
	_, text := viewAs[api.CSIVolume](t, viewVolume(w.state(), &w.volume))
	require.Contains(t, text, `"RequestedTopologies":{"Required":[],"Preferred":null}`)
}

//nolint:staticcheck // The nomad CLI dereferences the deprecated resource fields.
func TestClientsFindNoNilInAllocView(t *testing.T) {
	w := viewNewWorld()
	view, err := nomadcompat.NewAllocView(w.state(), &w.alloc)
	require.NoError(t, err)
	a, text := viewAs[api.Allocation](t, view)
	require.NotContains(t, text, "hidden")
	require.NotNil(t, a.Metrics)
	require.NotNil(t, a.Resources.DiskMB)
	require.NotNil(t, a.TaskResources["sql"].CPU)
	require.NotNil(t, a.GetTaskGroup().ReschedulePolicy.Attempts)
	require.NotNil(t, a.Job.SubmitTime)
	require.NotNil(t, a.Job.Stable)
	require.Equal(t, "service", a.Stub().JobType)
}

func TestStatusInJobStubView(t *testing.T) {
	w := viewNewWorld()
	status := func(s model.State) string { return nomadcompat.NewJobStubView(s, &w.job).Status }
	require.Equal(t, "running", status(w.state()))
	require.Equal(t, "pending", status(w.state().Without(w.alloc.Path())))

	w.status.Phase = model.Failed
	require.Equal(t, "dead", status(w.state()))

	w.eval.Blocked = []model.Blocked{{Group: "main", Count: 2, Problem: *problem.New(problem.RescheduleDelay, "soon")}}
	require.Equal(t, "pending", status(w.state()))
	require.Equal(t, api.TaskGroupSummary{Queued: 2, Failed: 1}, nomadcompat.NewJobSummaryView(w.state(), &w.job).Summary["main"])
	require.Equal(t, 1, nomadcompat.NewEvalView(w.state(), &w.eval).FailedTGAllocs["main"].CoalescedFailures)
}

func TestCountsInPluginsView(t *testing.T) {
	w := viewNewWorld()
	w.spec.Type = model.System
	w.spec.Groups[0].Tasks[0].Plugin = &model.PluginTask{ID: "disk", Type: model.MonolithPlugin}
	counts := func(s model.State) [4]int {
		p := nomadcompat.NewPluginsView(s)["disk"]
		return [4]int{p.ControllersHealthy, p.ControllersExpected, p.NodesHealthy, p.NodesExpected}
	}
	require.Equal(t, [4]int{0, 1, 0, 1}, counts(model.NewState(&w.job, &w.spec)), "declared, and not yet placed")
	require.Equal(t, [4]int{1, 1, 1, 1}, counts(w.state()))

	sick := w.node.Plugins[0]
	sick.Problem = problem.New(problem.PluginUnhealthy, "no answer")
	w.node.Plugins = append(w.node.Plugins, sick)
	require.Equal(t, [4]int{1, 1, 1, 1}, counts(w.state()), "a replacement that is starting")

	w.node.Plugins = []model.PluginInstance{sick}
	require.Equal(t, [4]int{0, 1, 0, 1}, counts(w.state()))

	w.node.Plugins = []model.PluginInstance{{ID: "disk", Type: model.MonolithPlugin, Info: model.PluginInfo{Name: "nodes.only"}}}
	require.Equal(t, [4]int{0, 0, 1, 1}, counts(w.state()), "a monolith without a controller service")

	w.job.Stopped = true
	require.Empty(t, nomadcompat.NewPluginsView(model.NewState(&w.job, &w.spec)))
}

func TestViewsShowPortsAndHostVolumes(t *testing.T) {
	w := viewNewWorld()
	w.node.Address, w.node.HostVolumes = "10.0.0.5", map[string]model.HostVolume{"certs": {Path: "/etc/ssl", ReadOnly: true}}
	w.spec.Groups[0].Network = model.Network{Bridge: true, Ports: []model.Port{{Label: "admin"}, {Label: "web", Host: 80}}}
	w.alloc.Ports = []model.Port{{Label: "admin", Host: 20001, To: 9000}, {Label: "web", Host: 80, To: 80}}

	alloc, err := nomadcompat.NewAllocView(w.state(), &w.alloc)
	require.NoError(t, err)
	require.Equal(t, api.AllocatedSharedResources{
		Ports: []api.PortMapping{{Label: "admin", Value: 20001, To: 9000, HostIP: "10.0.0.5"}, {Label: "web", Value: 80, To: 80, HostIP: "10.0.0.5"}},
		Networks: []*api.NetworkResource{{
			Mode: "bridge", IP: "10.0.0.5",
			DynamicPorts:  []api.Port{{Label: "admin", Value: 20001, To: 9000, HostNetwork: "default"}},
			ReservedPorts: []api.Port{{Label: "web", Value: 80, To: 80, HostNetwork: "default"}},
		}},
	}, alloc.AllocatedResources.Shared)
	require.Equal(t, map[string]*api.HostVolumeInfo{"certs": {Path: "/etc/ssl", ReadOnly: true}}, nomadcompat.NewNodeView(model.NewState(), &w.node).HostVolumes)
	require.Equal(t, "10.0.0.5", nomadcompat.NewNodeStubView(model.NewState(), &w.node).Address)
}
