package nomadcompat_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"

	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/problem"
)

// assertOnlyFinding checks for one finding, whose text holds want. In want, G, T and V
// before a dot or a colon stand for the paths of the accepted job's group, task and volume.
func assertOnlyFinding(t *testing.T, findings nomadcompat.Findings, refusal bool, want string) {
	t.Helper()
	paths := map[byte]string{'G': `group["g"]`, 'T': `group["g"].task["t"]`, 'V': `group["g"].volume["data"]`}
	if path, ok := paths[want[0]]; ok {
		want = path + want[1:]
	}
	if assert.Len(t, findings, 1, want) {
		assert.Contains(t, findings[0].String(), want)
		assert.Equal(t, refusal, problem.Is(findings.Err(), problem.Invalid), want)
		assert.Equal(t, refusal, findings.Warnings() == nil, want)
	}
}

func assertJobFindings(t *testing.T, refusal bool, changes map[string]func(jobParts)) {
	t.Helper()
	for want, change := range changes {
		_, findings := convertChanged(change)
		assertOnlyFinding(t, findings, refusal, want)
	}
}

func TestJobAndGroupRefusals(t *testing.T) {
	compare := func(operator, value string) func(jobParts) {
		return func(p jobParts) { p.job.Constraints[0].Operand, p.job.Constraints[0].RTarget = operator, value }
	}
	assertJobFindings(t, true, map[string]func(jobParts){
		`id: the job's ID is required`:                        func(p jobParts) { p.job.ID = nil },
		`type: unknown type "servce"; did you mean "service"`: func(p jobParts) { p.job.Type = new("servce") },
		`periodic: periodic is only for jobs that finish`:     func(p jobParts) { p.job.Periodic = &api.PeriodicConfig{Spec: new("@daily")} },
		`the job has no group`:                                func(p jobParts) { p.job.TaskGroups = nil },
		`group: group holds a null entry`:                     func(p jobParts) { p.job.TaskGroups[0] = nil },
		`G: there is already a group "g"`:                     func(p jobParts) { p.job.TaskGroups = append(p.job.TaskGroups, p.group) },
		`G: group "g" has no task`:                            func(p jobParts) { p.group.Tasks = nil },
		`G.count: count must be from 0 to`:                    func(p jobParts) { p.group.Count = new(-1) },
		`G.count: count must not exceed 1 in a system job`: func(p jobParts) {
			p.job.Type, p.group.Count, p.group.Volumes, p.task.VolumeMounts = new("system"), new(2), nil, nil
		},
		`G.restart.delay: delay must not be negative`:  func(p jobParts) { p.group.RestartPolicy = &api.RestartPolicy{Delay: new(-time.Second)} },
		`T.restart.mode: unknown mode "never"`:         func(p jobParts) { p.task.RestartPolicy = &api.RestartPolicy{Mode: new("never")} },
		`G.reschedule.max_delay: max_delay (1h0m0s)`:   func(p jobParts) { p.group.ReschedulePolicy = &api.ReschedulePolicy{Delay: new(2 * time.Hour)} },
		`reschedule.interval: attempts are counted`:    func(p jobParts) { p.job.Reschedule = &api.ReschedulePolicy{Unlimited: new(false), Attempts: new(1)} },
		`constraint[0].value: error parsing regexp`:    compare("regexp", "("),
		`constraint[0].value: "new" is not a version`:  compare("version", "new"),
		`constraint[0].value: is_set takes no value`:   compare("is_set", "x"),
		`constraint[0].value: the constraint needs a`:  compare("=", ""),
		`operator "regex"; did you mean "regexp"?`:     compare("regex", "x"),
		`constraint[0].value: the value of distinct_p`: compare("distinct_property", "0"),
	})
}

func TestTaskRefusals(t *testing.T) {
	option := func(name string, value any) func(jobParts) { return func(p jobParts) { p.task.Config[name] = value } }
	meta := func(key string) func(jobParts) { return func(p jobParts) { p.task.Meta = map[string]string{key: "x"} } }
	assertJobFindings(t, true, map[string]func(jobParts){
		`a task's name "../x" must not hold a slash`:      func(p jobParts) { p.task.Name = "../x" },
		`a task's name must not be ".."`:                  func(p jobParts) { p.task.Name = ".." },
		`a task must not be named "alloc"`:                func(p jobParts) { p.task.Name = "alloc" },
		`T: there is already a task "t"`:                  func(p jobParts) { p.task.CSIPluginConfig, p.group.Tasks = nil, append(p.group.Tasks, p.task) },
		`T.driver: driver "podman" is not supported yet`:  func(p jobParts) { p.task.Driver, p.task.Config["image"] = "podman", "x" },
		`"raw-exec"; did you mean "raw_exec"?`:            func(p jobParts) { p.task.Driver = "raw-exec" },
		`T.config.privileged: the raw_exec driver has no`: func(p jobParts) { p.task.Driver, p.task.VolumeMounts = "raw_exec", nil },
		`T.kill_signal: unknown kill_signal "SIGTREM"`:    func(p jobParts) { p.task.KillSignal = "SIGTREM" },
		`T.user: user "a:b:c" is malformed`:               func(p jobParts) { p.task.User = "a:b:c" },
		`T.env["A=B"]: "A=B" cannot be the name`:          func(p jobParts) { p.task.Env = map[string]string{"A=B": ""} },
		`T.resources.memory: memory must be from 10`:      func(p jobParts) { p.task.Resources = &api.Resources{MemoryMB: new(-1)} },

		`T.config.arg: the exec driver has no option "arg"; did you mean "args"?`: option("arg", nil),
		`T.config.command: command is required`:                                   option("command", ""),
		`T.config.args: args must be a list`:                                      option("args", "-v"),
		`T.config.args[0]: args must not hold a NUL`:                              option("args", []string{"\x00"}),
		`T.config.work_dir: work_dir "x" must be an absolute path`:                option("work_dir", "x"),
		`"sys_admn" in cap_add; did you mean "CAP_SYS_ADMIN"?`:                    option("cap_add", []string{"sys_admn"}),
		`T.config.mount[0].source: a bind mount needs a source`:                   option("mount", map[string]any{"type": "bind", "target": "/x"}),
		`T.config.mount[0].type: only the docker driver has mounts of type`:       option("mount", map[string]any{"type": "volume", "target": "/x"}),
		`no option "read_only"; did you mean "readonly"?`:                         option("mount", map[string]any{"type": "tmpfs", "target": "/x", "read_only": true}),

		`T.meta["berth.plugin.fencing"]: fencing must be "detach" or "none"`: meta("berth.plugin.fencing"),
		`sub_path "a/../../b" must be a relative path`:                       func(p jobParts) { p.task.Meta = map[string]string{"berth.mount./data.sub_path": "a/../../b"} },
		`did you mean "berth.plugin.fencing"?`:                               meta("berth.plugin.fence"),
	})
}

func TestPluginRefusals(t *testing.T) {
	longest := "/" + strings.Repeat("d", 107-len("//csi.sock"))
	second := func(kind api.CSIPluginType) func(jobParts) {
		return func(p jobParts) {
			other := *p.task
			other.Name, other.CSIPluginConfig = "other", &api.TaskCSIPluginConfig{ID: "p", Type: kind}
			p.group.Tasks = append(p.group.Tasks, &other)
		}
	}
	assertJobFindings(t, true, map[string]func(jobParts){
		`T.csi_plugin.id: plugin ID "../p" must start`:  func(p jobParts) { p.task.CSIPluginConfig.ID = "../p" },
		`T.csi_plugin.type: type is required`:           func(p jobParts) { p.task.CSIPluginConfig.Type = "" },
		`T.csi_plugin.mount_dir: mount_dir is too long`: func(p jobParts) { p.task.CSIPluginConfig.MountDir = longest + "d" },
		`task "t" already serves plugin "p"`:            second("monolith"),
	})
	_, findings := convertChanged(func(p jobParts) { p.task.CSIPluginConfig.MountDir = longest; second("controller")(p) })
	assert.Empty(t, findings)
}

func TestGroupVolumeRefusals(t *testing.T) {
	create := func(pairs ...string) func(jobParts) {
		return func(p jobParts) {
			p.group.Meta = map[string]string{"berth.volume.data.create.plugin_id": "p"}
			for pair := range slices.Chunk(pairs, 2) {
				p.group.Meta["berth.volume.data.create."+pair[0]] = pair[1]
			}
		}
	}
	twice := func(access string) func(jobParts) {
		return func(p jobParts) {
			p.group.Count, p.volume.AccessMode, p.group.Volumes["spare"].PerAlloc = new(2), access, true
		}
	}
	assertJobFindings(t, true, map[string]func(jobParts){
		`V.type: unknown type "cis"; did you mean "csi"?`:            func(p jobParts) { p.volume.Type = "cis" },
		`V.source: source is required`:                               func(p jobParts) { p.volume.Source = "" },
		`V.access_mode: access_mode is required`:                     func(p jobParts) { p.volume.AccessMode = "" },
		`V.read_only: access_mode "multi-node-reader-only"`:          func(p jobParts) { p.volume.AccessMode = "multi-node-reader-only" },
		`V.access_mode: with access_mode "single-node-writer"`:       twice("single-node-writer"),
		`V.access_mode: with access_mode "multi-node-single-writer"`: twice("multi-node-single-writer"),
		`V.per_alloc: per_alloc cannot be used in a system job`:      func(p jobParts) { p.volume.PerAlloc, p.job.Type = true, new("system") },
		`use "file-system", which is how a disk gets formatted and mounted`: func(p jobParts) {
			p.volume.AttachmentMode, p.volume.MountOptions = "block-device", &api.CSIMountOptions{FSType: "ext4"}
		},
		`volumes "data" and "spare" have the same source`:      func(p jobParts) { p.volume.Source = "wal" },
		`"spare" have the same source; declare it once`:        func(p jobParts) { p.volume.PerAlloc, p.group.Volumes["spare"].Source = true, "pg[0]" },
		`T.volume_mount[0]: a raw_exec task cannot have`:       func(p jobParts) { p.task.Driver = "raw_exec"; delete(p.task.Config, "privileged") },
		`the group has no volume "dat"; did you mean "data"?`:  func(p jobParts) { p.task.VolumeMounts[0].Volume = new("dat") },
		`destination "../x" must not hold ".."`:                func(p jobParts) { p.task.VolumeMounts[0].Destination = new("../x") },
		`destination "/" is already the task's root`:           func(p jobParts) { p.task.VolumeMounts[0].Destination = new("/") },
		`destination "/csi" is already the plugin's mount_dir`: func(p jobParts) { p.task.VolumeMounts[0].Destination = new("/csi") },
		`T.volume_mount[1].destination: destination "data/" is already`: func(p jobParts) {
			p.task.VolumeMounts = append(p.task.VolumeMounts, &api.VolumeMount{Volume: new("spare"), Destination: new("data/")})
		},
		`create has no key "capacity"`:            create("capacity", "1GiB"),
		`capacity_min is not a size`:              create("capacity_min", "1,5GB"),
		`create.plugin_id: plugin_id is required`: create("plugin_id", ""),
		`create takes no topology_request`:        create("topology_request.required.topology.segments.zone", "a"),
		`takes neither protect nor snapshots`:     create("ephemeral", "true", "protect", "true"),
		`G.volume: a group may have at most 16 volumes, not 17`: func(p jobParts) {
			for i := range 15 {
				p.group.Volumes[fmt.Sprint(i)] = &api.VolumeRequest{}
			}
		},
	})
	_, findings := convertChanged(func(p jobParts) { twice("multi-node-single-writer")(p); p.volume.ReadOnly = true })
	assert.Empty(t, findings, "any number of allocations may read")
	_, findings = convertChanged(func(p jobParts) { p.volume.PerAlloc, p.job.Update = true, &api.UpdateStrategy{Canary: new(1)} })
	assert.ErrorContains(t, findings.Err(), "per_alloc cannot be used with canaries")
}

func TestJobWarnings(t *testing.T) {
	assertJobFindings(t, false, map[string]func(jobParts){
		`priority: priority has no effect yet`:          func(p jobParts) { p.job.Priority = new(80) },
		`ui: ui has no effect yet`:                      func(p jobParts) { p.job.UI = &api.JobUIConfig{Description: "x"} },
		`region: region has no effect yet`:              func(p jobParts) { p.job.Region = new("home") },
		`T.resources.cores: cores counts as cpu = 4000`: func(p jobParts) { p.task.Resources = &api.Resources{Cores: new(2)} },
		`set failover = "lease" on the volume`:          func(p jobParts) { p.group.Disconnect = &api.DisconnectStrategy{StopOnClientAfter: new(time.Minute)} },
		`G.migrate: migrate has no effect in a batch job`: func(p jobParts) {
			p.job.Type, p.group.Migrate = new("batch"), &api.MigrateStrategy{MaxParallel: new(2)}
		},
		`G.ephemeral_disk.migrate: migrate acts as sticky`: func(p jobParts) { p.group.EphemeralDisk = &api.EphemeralDisk{Migrate: new(true)} },
		`update.auto_promote: auto_promote has no effect`: func(p jobParts) {
			other := *p.group
			other.Name = new("other")
			p.job.Update, p.job.TaskGroups = &api.UpdateStrategy{AutoPromote: new(true)}, append(p.job.TaskGroups, &other)
		},
		`reschedule has no effect in a system job`: func(p jobParts) {
			p.job.Type, p.job.Reschedule = new("system"), &api.ReschedulePolicy{Attempts: new(1)}
		},
		`attribute "kernel" is plain text`:           func(p jobParts) { p.job.Constraints[0].LTarget = "kernel" },
		`stage_publish_base_dir is not needed`:       func(p jobParts) { p.task.CSIPluginConfig.StagePublishBaseDir = "/local/csi" },
		`T.csi_plugin: a node plugin usually cannot`: func(p jobParts) { p.task.Config["privileged"] = false },
		`T.config.mount[0]: the host will not see`: func(p jobParts) {
			p.task.Config["mount"] = map[string]any{"type": "bind", "source": "/", "target": "/host"}
		},
		`mode 755 is decimal, which is 01363; if you `: func(p jobParts) {
			p.task.Config["mount"] = map[string]any{"type": "tmpfs", "target": "/x", "tmpfs_options": map[string]int{"mode": 755}}
		},
	})
}
