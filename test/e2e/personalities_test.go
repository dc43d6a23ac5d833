package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/strict"
)

// imitation is a personality of the strict plugin, with what its documentation tells a user to write.
type imitation struct {
	settings strict.Settings
	// equip adds to the plugin's job.
	equip func(*rig.Job)
	use   model.Use
	// spec is further lines for a volume spec.
	spec string
}

var (
	asCernVMFS = imitation{
		settings: strict.CernVMFS(), use: model.Use{Access: model.MultiNodeReader},
		spec: "mount_options {\nfs_type = \"cvmfs2\"\n}\nsecrets {}\n",
	}
	asBeeGFS = imitation{
		settings: strict.BeeGFS(), equip: beeGFSJob("${BERTH_PLUGIN_DIR}", "rshared"),
		spec: "parameters {\nsysMgmtdHost = \"mgmt.test\"\nvolDirBasePath = \"/berth\"\n}\n",
	}
	asJuiceFS = imitation{
		settings: strict.JuiceFS(), equip: func(job *rig.Job) { job.InTask += "\nenv {\nPOD_NAME = \"csi-node\"\n}" },
		spec: "secrets {\nname = \"shared\"\nmetaurl = \"sqlite3://shared.db\"\nstorage = \"file\"\nbucket = \"/buckets\"\n}\n",
	}
)

// beeGFSJob gives the plugin two rendered files, the host's root and a long mount_dir.
func beeGFSJob(dataDir, propagation string) func(*rig.Job) {
	return func(job *rig.Job) {
		job.Script += " -cs-data-dir " + dataDir +
			" -client-conf-template-path ${NOMAD_TASK_DIR}/client.conf -connauth-path ${NOMAD_SECRETS_DIR}/connauth"
		job.InConfig += fmt.Sprintf("mount {\ntype = \"bind\"\nsource = \"/\"\ntarget = \"/host\"\nbind_options {\npropagation = %q\n}\n}", propagation)
		job.InTask = `
csi_plugin {
  id        = "strict"
  type      = "monolith"
  mount_dir = "/opt/orchestrator/data/client/csi/monolith/beegfs-plugin0"
}
template {
  data        = "logClientID = {{ env \"node.unique.name\" }}"
  destination = "${NOMAD_TASK_DIR}/client.conf"
}
template {
  data        = "open sesame"
  destination = "${NOMAD_SECRETS_DIR}/connauth"
}`
	}
}

func (i imitation) job(p *rig.Plugin) rig.Job {
	job := p.Job(model.Exec, strict.Monolith)
	if i.equip != nil {
		i.equip(&job)
	}
	return job
}

// start returns an agent on which the plugin is healthy.
func (i imitation) start(t *testing.T) (*rig.Agent, *rig.Plugin) {
	a := rig.Start(t)
	p := a.NewPlugin(i.settings)
	a.Run(i.job(p))
	return a, p
}

func (i imitation) volume(id string) rig.Volume { return rig.Volume{ID: id, Use: i.use, More: i.spec} }

func formatting(s strict.Settings) strict.Settings {
	s.Filesystems = true
	return s
}

func TestAWholeLifeWithEachPersonality(t *testing.T) {
	const (
		write = `test $(id -u) != 0 && echo $VERSION >>/data/f && echo $(cat /data/f)`
		read  = `test $(id -u) != 0 && echo $(head -n $VERSION /data/software/f)`
		raw   = `test $(id -u) != 0 && printf "$VERSION " | dd of=/data bs=2 seek=$((VERSION-1)) && echo $(head -c $((2*VERSION)) /data)`
	)
	block, shared := model.Use{Attachment: model.BlockDevice}, model.Use{Access: model.MultiNodeMultiWriter}
	for name, c := range map[string]struct {
		imitation
		script string // prints the versions up to its own
	}{
		"rocketduck":   {imitation{settings: strict.Rocketduck(), use: shared, spec: "parameters {\nmode = \"777\"\n}"}, write},
		"cinder":       {imitation{settings: formatting(strict.Cinder())}, write},
		"cinder block": {imitation{settings: strict.Cinder(), use: block}, raw},
		"ember":        {imitation{settings: formatting(strict.Ember()), spec: "mount_options {\nmount_flags = [\"noatime\", \"nodev\"]\n}"}, write},
		"ember block":  {imitation{settings: strict.Ember(), use: block}, raw},
		"cvmfs":        {asCernVMFS, read},
		"beegfs":       {asBeeGFS, write},
		"juicefs":      {asJuiceFS, write},
		"noisy":        {imitation{settings: strict.Settings{Noisy: true}}, write},
	} {
		t.Run(name, func(t *testing.T) {
			if !enter(t, "mkfs.ext4") {
				return
			}
			a, p := c.start(t)
			if c.script == read {
				require.NoError(t, p.AddRepository(rig.Context(t), "software", fstest.MapFS{"f": {Data: []byte("1\n2\n3\n")}}))
			}
			runVersion := func(version int, want string) rig.Alloc {
				alloc := a.Run(rig.Job{ID: "user", Volume: "v", Use: c.use, ReadOnly: c.script == read,
					InTask: fmt.Sprintf("env {\nVERSION = %d\n}", version), Script: c.script + " || echo failed; exec sleep infinity"})
				require.Equal(t, want, a.Printed(alloc, "\n"))
				return alloc
			}
			a.Create(c.volume("v"))
			runVersion(1, "1\n")
			second := runVersion(2, "1 2\n")

			a.Kill()
			a.Start()
			require.Equal(t, second.TaskStates["main"].StartedAt, a.Running("user").TaskStates["main"].StartedAt)
			runVersion(3, "1 2 3\n")

			a.Berth("job", "stop", "user")
			a.Berth("volume", "delete", "v")
			p.Clean()
			left, err := p.Volumes()
			require.NoError(t, err)
			require.Empty(t, left)
		})
	}
}

// Create and mount failed because a host program did not find the plugin's files at the
// plugin's paths.
func TestTwoViewsOfOnePath(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	p := a.NewPlugin(strict.BeeGFS())
	runPlugin := func(dataDir, propagation string) string {
		return a.Pipe(imitation{equip: beeGFSJob(dataDir, propagation)}.job(p).String(), "job", "run", "-")
	}
	const notice = "the host will not see what the plugin mounts beneath /host"
	volume := asBeeGFS.volume("data[1]")
	volume.More += `capacity_min = "1MB"
capability {
  access_mode     = "multi-node-multi-writer"
  attachment_mode = "file-system"
}`

	require.Contains(t, runPlugin("${NOMAD_TASK_DIR}/controller", "rprivate"), notice)
	require.Contains(t, a.Refused(volume.String(), "volume", "create", "-"), "Failed to load map file")

	require.NotContains(t, runPlugin("${BERTH_PLUGIN_DIR}", "rshared"), notice)
	a.Create(volume)
	user := a.Run(rig.Job{ID: "user", Volume: "data[1]", Script: "echo kept >/data/f; cat /data/f; exec sleep infinity"})
	a.Printed(user, "kept\n")
	stage := p.Made(strict.Stage)[0].Request.(*csi.NodeStageVolumeRequest)
	require.Equal(t, "beegfs://mgmt.test/berth/data[1]", stage.GetVolumeId())
	require.FileExists(t, filepath.Join(p.Files(stage.GetVolumeId()), "f"))
	for file, rendered := range map[string]string{"beegfs-client.conf": "logClientID = alpha", "connAuthFile": "open sesame"} {
		text, err := os.ReadFile(filepath.Join(stage.GetStagingTargetPath(), file))
		require.NoError(t, err)
		require.Contains(t, string(text), rendered)
	}

	a.Berth("job", "stop", "user")
	a.Berth("volume", "delete", "data[1]")
	p.Clean()
}

// Create failed on an empty topology requirement, and repositories that were mounted
// after the task had started never appeared in it.
func TestAnEmptyMessageAndMountsThatComeLater(t *testing.T) {
	if !enter(t) {
		return
	}
	a, p := asCernVMFS.start(t)
	a.Create(asCernVMFS.volume("created"))
	a.Register(asCernVMFS.volume("registered"))
	require.Equal(t, "registered", a.Volume("registered").ExternalID)

	for _, id := range []string{"created", "registered"} {
		for mode, want := range map[model.Propagation]string{model.HostToTask: "arrived\n", model.Private: "absent\n"} {
			name := id + "-" + string(mode)
			alloc := a.Run(rig.Job{ID: name, Volume: id, Use: asCernVMFS.use, ReadOnly: true, InMount: fmt.Sprintf("propagation_mode = %q", mode),
				Script: "mkfifo /local/f; echo up; cat /local/f; cat /data/" + name + "/f || echo absent; echo done; exec sleep infinity"})
			a.Printed(alloc, "up\n")
			require.NoError(t, p.AddRepository(rig.Context(t), name, fstest.MapFS{"f": {Data: []byte("arrived\n")}}))
			letProceed(a, alloc)
			require.Equal(t, "up\n"+want+"done\n", a.Printed(alloc, "done\n"), name)
			a.Berth("job", "stop", name)
		}
	}
	p.Clean()
}

// letProceed ends a task's read of the named pipe /local/f.
func letProceed(a *rig.Agent, alloc rig.Alloc) {
	require.NoError(a.T, os.WriteFile(filepath.Join(a.DataDir, "client/alloc", alloc.ID, "main/local/f"), nil, 0))
}

func TestNoTaskRestartsOnTheMountOfADeadFUSEServer(t *testing.T) {
	if !enter(t) {
		return
	}
	a, p := asJuiceFS.start(t)
	a.Create(asJuiceFS.volume("v"))
	alloc := a.Run(rig.Job{ID: "db", Volume: "v", InGroup: "restart {\ndelay = \"10ms\"\n}",
		Script: "rm -f /local/f; mkfifo /local/f; echo run >>/data/runs; echo $(cat /data/runs); cat /local/f"})
	a.Printed(alloc, "run\n")

	published := target(t, a)
	require.NoError(t, p.Kill(rig.Context(t), p.Made(strict.Publish)[0].Process))
	require.Eventually(t, func() bool { return errors.Is(unix.Statfs(published, new(unix.Statfs_t)), unix.ENOTCONN) }, rig.Patience, tick)
	letProceed(a, alloc)

	// A start on the dead mount would print an empty line.
	require.Equal(t, "run\nrun run\n", a.Printed(alloc, "run run\n"))
	require.Equal(t, []strict.RPC{strict.Create, strict.Publish, strict.Unpublish, strict.Publish}, p.Sequence())
	a.Berth("job", "stop", "db")
	p.Clean()
}

func TestAVolumeThatThePluginHasForgottenCanBeRegistered(t *testing.T) {
	if !enter(t) {
		return
	}
	a, p := asJuiceFS.start(t)
	require.NoError(t, p.Seed(strict.Volume{ID: "old", Context: map[string]string{"subPath": "old"}}))
	require.NoError(t, os.WriteFile(filepath.Join(p.Files("old"), "f"), []byte("kept"), 0o644))
	volume := asJuiceFS.volume("old")
	volume.More += "context {\nsubPath = \"old\"\n}\n"
	require.Contains(t, a.Refused(volume.String(), "volume", "register", "-"), "not in the plugin's table")

	volume.More += "validate = false"
	a.Register(volume)
	require.Equal(t, "kept", a.Output(rig.Job{ID: "user", Volume: "old", Script: "cat /data/f"}))
	p.Clean()
}
