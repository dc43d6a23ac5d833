package nomadcompat_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/test/seeded"
)

var (
	anyWord  = rapid.StringMatching(`[a-z][a-z0-9]{0,8}`)
	anyPairs = rapid.MapOfN(anyWord, seeded.Name().Filter(func(s string) bool { return !strings.Contains(s, "\x00") }), 0, 3)
	anyFlags = rapid.SliceOfN(rapid.StringMatching(`password=hush[a-z]{6}`), 0, 2)
)

func maybe[T any](t *rapid.T, label string, g *rapid.Generator[T]) *T {
	return rapid.Ptr(g, true).Draw(t, label)
}

func pick[T any](t *rapid.T, label string, choices ...T) T {
	return rapid.SampledFrom(choices).Draw(t, label)
}

func drawTask(t *rapid.T, name string) *api.Task {
	task := plainTask(name).SetConfig("args", rapid.SliceOfN(rapid.StringMatching(`[^\x00]{0,6}`), 0, 3).Draw(t, "args"))
	task.Meta = anyPairs.Draw(t, "meta")
	task.Resources = &api.Resources{CPU: maybe(t, "cpu", rapid.IntRange(1, 1<<30)), MemoryMB: maybe(t, "memory", rapid.IntRange(10, 1<<30))}
	task.KillTimeout = new(time.Duration(rapid.Int64Min(0).Draw(t, "kill timeout")))
	task.RestartPolicy = pick(t, "restart", nil, &api.RestartPolicy{Attempts: new(0)}, &api.RestartPolicy{Mode: new("delay")})
	task.VolumeMounts = []*api.VolumeMount{{Volume: new("v"), Destination: new("/v"), ReadOnly: maybe(t, "read only", rapid.Bool())}}
	task.Templates = pick(t, "templates", nil, []*api.Template{templateOf(`{{ env "A" }}`)})
	return task
}

func drawJob(t *rapid.T) *api.Job {
	job := &api.Job{
		ID: new(anyWord.Draw(t, "ID")), Type: pick(t, "type", nil, new("service"), new("batch")),
		Priority: maybe(t, "priority", rapid.IntRange(1, 100)), Meta: anyPairs.Draw(t, "meta"),
		Datacenters: rapid.SliceOfN(anyWord, 0, 2).Draw(t, "datacenters"),
		Constraints: pick(t, "constraints", nil, []*api.Constraint{{Operand: "distinct_hosts"}}),
	}
	for _, name := range rapid.SliceOfNDistinct(anyWord, 1, 3, rapid.ID).Draw(t, "groups") {
		group := &api.TaskGroup{Name: &name, Count: maybe(t, "count", rapid.IntRange(0, 50_000)), Meta: anyPairs.Draw(t, "meta")}
		group.Volumes = map[string]*api.VolumeRequest{"v": {
			Type: "csi", Source: anyWord.Draw(t, "source"), AccessMode: "multi-node-multi-writer", AttachmentMode: "file-system",
			ReadOnly: rapid.Bool().Draw(t, "read only"), MountOptions: &api.CSIMountOptions{MountFlags: anyFlags.Draw(t, "flags")},
		}}
		group.Networks = pick(t, "network", nil, []*api.NetworkResource{{Mode: "bridge", DynamicPorts: []api.Port{{Label: "p", To: 80}}}})
		for i := range rapid.IntRange(1, 3).Draw(t, "tasks") {
			group.AddTask(drawTask(t, fmt.Sprint("t", i)))
		}
		job.AddTaskGroup(group)
	}
	return job
}

func encoded[T any](t *rapid.T, value T) string {
	text, err := json.Marshal(value)
	require.NoError(t, err)
	return string(text)
}

// carried is a value after it has been stored or sent.
func carried[To, From any](t *rapid.T, value From) (to To) {
	require.NoError(t, json.Unmarshal([]byte(encoded(t, value)), &to))
	return to
}

func TestAJobSaysWhatWasSubmitted(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		job := drawJob(t)
		before := encoded(t, job)
		spec, findings := nomadcompat.ToJob(job)
		require.NoError(t, findings.Err())
		require.Equal(t, before, encoded(t, job), "the argument is unchanged")
		job.Canonicalize()
		for i, written := range job.TaskGroups {
			group, volume := spec.Groups[i], written.Volumes["v"]
			require.Equal(t, []any{*written.Name, *written.Count, volume.Source}, []any{group.Name, group.Count, group.Volumes[0].Source})
			require.ElementsMatch(t, volume.MountOptions.MountFlags, []string(group.Volumes[0].Options.Flags))
			for j, task := range written.Tasks {
				got := group.Tasks[j]
				require.Equal(t, []any{*task.Resources.CPU, *task.Resources.MemoryMB, *task.KillTimeout}, []any{got.Resources.CPUMHz, got.Resources.MemoryMiB, got.KillTimeout})
				require.Equal(t, volume.ReadOnly || *task.VolumeMounts[0].ReadOnly, got.Mounts[0].ReadOnly)
				require.Equal(t, fmt.Sprintf("%q", task.Config["args"]), fmt.Sprintf("%q", got.Config.Args))
				for key, value := range task.Meta {
					require.Equal(t, value, got.Meta[key])
				}
			}
		}
	})
}

func TestAJobThatIsReadBackIsTheSameJob(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		spec, findings := nomadcompat.ToJob(drawJob(t))
		require.NoError(t, findings.Err())
		job, stored := &model.Job{Key: spec.Key}, carried[*model.JobSpec](t, spec)
		view, err := nomadcompat.NewJobView(model.NewState(job, stored), job, stored)
		require.NoError(t, err)
		again, findings := nomadcompat.ToJob(carried[*api.Job](t, view))
		require.NoError(t, findings.Err())
		require.Equal(t, spec, again)
	})
}

func drawVolume(t *rapid.T) *api.CSIVolume {
	v := &api.CSIVolume{
		ID: anyWord.Draw(t, "ID"), Name: pick(t, "name", "", "a name"), PluginID: anyWord.Draw(t, "plugin"),
		RequestedCapacityMin: rapid.Int64Range(0, 1<<60).Draw(t, "least"), RequestedCapacityMax: pick[int64](t, "most", 0, 1<<60, 1<<63-1),
		SnapshotID: pick(t, "snapshot", "", "s"), Parameters: anyPairs.Draw(t, "parameters"),
		Secrets:      rapid.MapOfN(anyWord, rapid.StringMatching(`hush[a-z]{6}`), 0, 2).Draw(t, "secrets"),
		MountOptions: &api.CSIMountOptions{FSType: pick(t, "type", "", "xfs"), MountFlags: anyFlags.Draw(t, "flags")},
		RequestedTopologies: pick(t, "topology", nil, &api.CSITopologyRequest{Required: inSegment("zone", "a")},
			&api.CSITopologyRequest{Required: inSegment("zone", "a"), Preferred: inSegment("zone", "a")}),
	}
	setting := pick(t, "setting", [2]string{"a", ""}, [2]string{"berth/protect", "true"}, [2]string{"berth/owner", "1:2"}, [2]string{"berth/mutable/iops", "3"})
	v.Parameters[setting[0]] = setting[1]
	for _, mode := range rapid.SliceOfN(rapid.SampledFrom(model.AccessModes), 1, 3).Draw(t, "modes") {
		v.RequestedCapabilities = append(v.RequestedCapabilities, &api.CSIVolumeCapability{AccessMode: api.CSIVolumeAccessMode(mode), AttachmentMode: "file-system"})
	}
	return v
}

func TestAVolumeThatIsReadBackLacksOnlyItsSecrets(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		written, register := drawVolume(t), rapid.Bool().Draw(t, "register")
		if register {
			written.ExternalID, written.Context = pick(t, "external ID", "", "pool/a b"), anyPairs.Draw(t, "context")
		}
		key, spec, findings := nomadcompat.ToVolume(written, register)
		require.NoError(t, findings.Err())
		view := viewVolume(viewNewWorld().state(), carried[*model.Volume](t, &model.Volume{Key: key, Spec: spec}))
		require.NotRegexp(t, "hush[a-z]{6}", encoded(t, view))

		shown := carried[*api.CSIVolume](t, view)
		require.Equal(t, written.Parameters, shown.Parameters)
		require.Equal(t, written.RequestedCapabilities, shown.RequestedCapabilities)
		require.Equal(t, written.RequestedTopologies, shown.RequestedTopologies)
		if shown.Secrets = written.Secrets; shown.MountOptions != nil {
			shown.MountOptions.MountFlags = written.MountOptions.MountFlags
		}
		keyAgain, again, findings := nomadcompat.ToVolume(shown, register)
		require.NoError(t, findings.Err())
		require.Equal(t, key, keyAgain)
		require.Equal(t, spec, again)
	})
}
