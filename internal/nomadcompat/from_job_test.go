package nomadcompat_test

import (
	"encoding/json"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
)

// acceptedJob draws no finding, and has one of each block that cannot be empty.
func acceptedJob() *api.Job {
	on := func(value string) []*api.Constraint { return []*api.Constraint{{LTarget: "${meta.x}", RTarget: value}} }
	volume := func(source string) *api.VolumeRequest {
		return &api.VolumeRequest{Type: "csi", Source: source, AccessMode: "single-node-writer", AttachmentMode: "file-system"}
	}
	return &api.Job{ID: new("db"), Constraints: on("job"), TaskGroups: []*api.TaskGroup{{
		Name:        new("g"),
		Constraints: on("group"),
		Volumes:     map[string]*api.VolumeRequest{"data": volume("pg"), "spare": volume("wal")},
		Tasks: []*api.Task{{
			Name: "t", Driver: "exec", Constraints: on("task"),
			Config:          map[string]any{"command": "/bin/db", "privileged": true},
			VolumeMounts:    []*api.VolumeMount{{Volume: new("data"), Destination: new("/data")}},
			CSIPluginConfig: &api.TaskCSIPluginConfig{ID: "p", Type: "node"},
		}},
	}}}
}

// jobParts gives short names to the parts of an accepted job, for a test to change.
type jobParts struct {
	job    *api.Job
	group  *api.TaskGroup
	task   *api.Task
	volume *api.VolumeRequest
}

func convertChanged(change func(jobParts)) (*model.JobSpec, nomadcompat.Findings) {
	job := acceptedJob()
	group := job.TaskGroups[0]
	change(jobParts{job, group, group.Tasks[0], group.Volumes["data"]})
	return nomadcompat.ToJob(job)
}

func TestToJobFillsDefaults(t *testing.T) {
	job := acceptedJob()
	spec, findings := nomadcompat.ToJob(job)
	require.Empty(t, findings)
	assert.Equal(t, acceptedJob(), job, "the argument is unchanged")

	use := model.Use{Access: model.SingleNodeWriter, Attachment: model.FileSystem}
	on := func(value string) model.Constraint {
		return model.Constraint{Left: "${meta.x}", Operator: model.OpEqual, Right: value}
	}
	spec.Document = nil
	assert.Equal(t, &model.JobSpec{
		Key: model.JobKey{Namespace: "default", ID: "db"}, Name: "db", Type: model.Service, Priority: 50, Datacenters: []string{"*"},
		Groups: []model.Group{{
			Name: "g", Count: 1,
			Constraints: []model.Constraint{on("job"), on("group"), on("task")},
			Volumes:     []model.VolumeRequest{{Name: "data", Source: "pg", Use: use}, {Name: "spare", Source: "wal", Use: use}},
			Update: model.UpdatePolicy{
				MaxParallel: 1, HealthCheck: model.ByChecks, MinHealthyTime: 10 * time.Second, HealthyDeadline: 5 * time.Minute, ProgressDeadline: 10 * time.Minute,
			},
			Reschedule: model.ReschedulePolicy{Unlimited: true, Delay: 30 * time.Second, MaxDelay: time.Hour, Growth: model.Exponential},
			Tasks: []model.Task{{
				Name: "t", Driver: model.Exec, KillTimeout: 5 * time.Second,
				Config:    model.TaskConfig{Command: "/bin/db", Privileged: true},
				Resources: model.Resources{CPUMHz: 100, MemoryMiB: 300},
				Restart:   model.RestartPolicy{Attempts: 2, Interval: 30 * time.Minute, Delay: 15 * time.Second, Fail: true},
				Logs:      model.LogPolicy{MaxFiles: 10, FileBytes: 10 << 20},
				Mounts:    []model.VolumeMount{{Volume: "data", Destination: "/data", Propagation: model.Private}},
				Plugin:    &model.PluginTask{ID: "p", Type: model.NodePlugin, MountDir: "/csi", HealthTimeout: 30 * time.Second},
			}},
		}},
	}, spec)
}

func TestToJobSpellsEachThingOneWay(t *testing.T) {
	spec, findings := convertChanged(func(p jobParts) {
		p.job.Meta, p.group.Meta, p.task.Meta = map[string]string{"a": "job", "b": "job"}, map[string]string{"b": "group", "c": "group"}, map[string]string{"c": "task"}
		p.job.Constraints = []*api.Constraint{{Operand: "distinct_hosts"}}
		p.group.Constraints = []*api.Constraint{{Operand: "distinct_hosts", RTarget: "true"}, {Operand: "distinct_hosts", RTarget: "false"}}
		p.task.Constraints[0].Operand = "set_contains_all"
		p.volume.ReadOnly, p.task.KillSignal = true, "hup"
		require.NoError(t, json.Unmarshal([]byte(`{
			"args": ["-p", 5432], "work_dir": "${NOMAD_TASK_DIR}", "pid_mode": "host", "ipc_mode": "private",
			"cap_add": ["sys_chroot", "CAP_SYS_ADMIN"], "cap_drop": ["all"],
			"mount": [
				{"type": "bind", "source": "/", "target": "/host", "readonly": true, "bind_options": [{"propagation": "rshared"}]},
				{"type": "tmpfs", "target": "/run", "tmpfs_options": {"size": 1000000, "mode": "0750"}}
			]}`), &p.task.Config))
	})
	require.Empty(t, findings)
	group, task := spec.Groups[0], spec.Groups[0].Tasks[0]
	assert.Equal(t, []model.Constraint{
		{Operator: model.OpDistinctInJob}, {Operator: model.OpDistinctHosts}, {Left: "${meta.x}", Operator: model.OpSetContains, Right: "task"},
	}, group.Constraints)
	assert.Equal(t, map[string]string{"a": "job", "b": "group", "c": "task"}, task.Meta)
	assert.Equal(t, "SIGHUP", task.KillSignal)
	assert.True(t, task.Mounts[0].ReadOnly)
	assert.Equal(t, model.TaskConfig{
		Command: "/bin/db", Args: []string{"-p", "5432"}, WorkDir: "${NOMAD_TASK_DIR}", Privileged: true, HostPID: true,
		CapAdd: []string{"CAP_SYS_CHROOT", "CAP_SYS_ADMIN"}, CapDrop: []string{"ALL"},
		Mounts: []model.ConfigMount{
			{Source: "/", Target: "/host", ReadOnly: true, Propagation: model.Bidirectional},
			{Tmpfs: true, Target: "/run", TmpfsBytes: 1000000, TmpfsMode: 0o750},
		},
	}, task.Config)
}

func TestEqualSubmissionsGiveEqualDocuments(t *testing.T) {
	for _, kind := range []string{"service", "batch", "system"} {
		first, _ := convertChanged(func(p jobParts) { p.job.Type = &kind })
		for name, change := range map[string]func(jobParts){
			"canonicalized by the client": func(p jobParts) { p.job.Canonicalize() },
			"empty instead of unset": func(p jobParts) {
				p.job.Meta, p.job.Datacenters, p.job.Region, p.task.Services = map[string]string{}, []string{}, new(""), []*api.Service{}
			},
			"read back from a server": func(p jobParts) {
				*p.job = api.Job{}
				require.NoError(t, json.Unmarshal(first.Document, p.job))
				p.job.Canonicalize()
				for _, name := range serverSetJobFields {
					setSample(reflect.ValueOf(p.job).Elem().FieldByName(strings.TrimPrefix(name, "Job.")), nil, true)
				}
			},
		} {
			again, findings := convertChanged(func(p jobParts) { p.job.Type = &kind; change(p) })
			assert.Empty(t, findings, "%s job, %s", kind, name)
			assert.Equal(t, first, again, "%s job, %s", kind, name)
		}
		other, _ := convertChanged(func(p jobParts) { p.job.Type, p.job.UI = &kind, &api.JobUIConfig{Description: "new"} })
		assert.NotEqual(t, first.Document, other.Document)
	}
}

func TestOnlyAWrittenMigrateBlockPacesADrain(t *testing.T) {
	two := &api.MigrateStrategy{MaxParallel: new(2)}
	for name, c := range map[string]struct {
		inJob, inFirstGroup *api.MigrateStrategy
		want                [2]int
	}{
		"none":                      {},
		"in the job":                {inJob: two, want: [2]int{2, 2}},
		"in one group":              {inFirstGroup: two, want: [2]int{2, 0}},
		"with the default's values": {inFirstGroup: api.DefaultMigrateStrategy(), want: [2]int{1, 0}},
	} {
		spec, findings := convertChanged(func(p jobParts) {
			p.job.Migrate, p.group.Migrate = c.inJob, c.inFirstGroup
			p.job.AddTaskGroup(api.NewTaskGroup("second", 1).AddTask(api.NewTask("t", "exec").SetConfig("command", "/bin/true")))
		})
		require.Empty(t, findings, name)
		assert.Equal(t, c.want, [2]int{spec.Groups[0].Migrate.MaxParallel, spec.Groups[1].Migrate.MaxParallel}, name)

		document, err := nomadcompat.Document(spec)
		require.NoError(t, err)
		again, _ := nomadcompat.ToJob(document)
		assert.Equal(t, spec, again, "%s, converted again", name)
	}
}

func TestToJobRefusesWhatIsNoJob(t *testing.T) {
	_, findings := nomadcompat.ToJob(nil)
	assert.EqualError(t, findings.Err(), "the request holds no job")
	_, findings = convertChanged(func(p jobParts) { p.task.Config["args"] = math.NaN() })
	assert.ErrorContains(t, findings.Err(), "cannot be written as JSON")
}

// FuzzToJob holds that no JSON makes ToJob panic, and that what it accepts, it accepts again.
func FuzzToJob(f *testing.F) {
	accepted, _ := nomadcompat.ToJob(acceptedJob())
	f.Add(string(accepted.Document))
	for _, task := range []string{
		`null`, `{}`, `{"VolumeMounts": [{}, null]}`, `{"VolumeMounts": [{}], "Templates": [{"ChangeScript": {}}], "Resources": {"Devices": [{}]}}`,
		`{"Services": [{"Checks": [{}], "Connect": {"SidecarTask": {}, "SidecarService": {"Proxy": {"Upstreams": [{}]}}, "Gateway": {"Proxy": {}, "Ingress": {"Listeners": [{"Services": [{}]}]}}}}]}`,
		`{"Driver": "exec", "Config": {"command": [], "args": [null, {}], "mount": [null, {"type": "tmpfs", "tmpfs_options": 1}]}}`,
	} {
		f.Add(`{"Multiregion": {"Regions": [{}]}, "Update": {}, "TaskGroups": [{"Volumes": {"v": {}}, "Scaling": {}, "Tasks": [` + task + `]}]}`)
	}
	f.Add(`{"Type": "other", "Reschedule": {}, "Migrate": {}, "TaskGroups": [{"Update": {}}]}`)
	f.Add(`{"Constraints": [null], "TaskGroups": [null, {"Volumes": {"v": null}}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		var job, stored api.Job
		if json.Unmarshal([]byte(text), &job) != nil {
			return
		}
		spec, findings := nomadcompat.ToJob(&job)
		require.NotNil(t, spec)
		if findings.Err() != nil {
			return
		}
		require.NoError(t, json.Unmarshal(spec.Document, &stored))
		again, findings := nomadcompat.ToJob(&stored)
		require.NoError(t, findings.Err())
		require.Equal(t, spec, again)
	})
}
