package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/test/engines"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
)

func TestTemplatesAndTaskDirectories(t *testing.T) {
	if !enter(t, engines.Tools...) {
		return
	}
	rig.Engines(t, taskDrivers)
	a := rig.Start(t)
	for _, driver := range pluginDrivers {
		job := rig.Job{ID: string(driver), Driver: driver, InGroup: rig.NoRetries, InTask: `
user = "1234"
env {
  COLOUR = "green"
}
template {
  data        = "{{ env \"COLOUR\" | toUpper }} on {{ env \"node.unique.name\" }}\n"
  destination = "${NOMAD_TASK_DIR}/conf/app.txt"
}
template {
  data        = "TOKEN=t-{{ env \"NOMAD_TASK_NAME\" }}"
  destination = "secrets/app.env"
  perms       = "0400"
  env         = true
}`, Script: `cat $NOMAD_TASK_DIR/conf/app.txt $NOMAD_SECRETS_DIR/app.env; echo " $TOKEN ${TOKEN}"
stat -f -c %T $NOMAD_SECRETS_DIR; touch $NOMAD_ALLOC_DIR/data/f`}
		require.Equal(t, "GREEN on alpha\nTOKEN=t-main t-main t-main\ntmpfs\n", a.Output(job), driver)

		dir := filepath.Join(a.DataDir, "client/alloc", a.Allocs(job.ID)[0].ID)
		require.FileExists(t, dir+"/alloc/data/f")
		require.FileExists(t, dir+"/main/local/conf/app.txt")
		require.NoFileExists(t, dir+"/main/secrets/app.env")
	}
}

func TestATemplateCannotTakeTheAgentDown(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	job := func(text string) rig.Job {
		return rig.Job{ID: "greedy", InGroup: rig.NoRetries, InTask: fmt.Sprintf("template {\ndestination = \"local/f\"\ndata = %q\n}", text)}
	}
	require.Contains(t, a.Refused(job(`{{ sprig_env "HOME" }}`).String(), "job", "validate", "-"), "sprig_env")
	require.Contains(t, a.Refused(job(`{{ sprig_repeat 1000000000000 "x" }}`).String(), "job", "run", "-"), "needs more than 1024 MiB")
	a.Submit(job(`{{ range loop 1000000000000 }}{{ end }}`))
	a.UntilLatest("greedy", func(alloc rig.Alloc) bool { return alloc.ClientStatus == "pending" && alloc.TaskStates != nil })
	a.Berth("job", "stop", "greedy")
	a.Run(job(`{{ sprig_repeat 3 "x" }}`))
}

func hostVolumeJob(driver model.DriverName, source string, readOnly bool, mode model.Propagation, script string) rig.Job {
	return rig.Job{ID: string(driver), Driver: driver, Script: script,
		InGroup: fmt.Sprintf("volume \"h\" {\ntype = \"host\"\nsource = %q\nread_only = %t\n}", source, readOnly),
		InTask:  fmt.Sprintf("user = \"root\"\nvolume_mount {\nvolume = \"h\"\ndestination = \"/data\"\npropagation_mode = %q\n}", mode)}
}

func startWithHostVolume(t *testing.T, dir string) *rig.Agent {
	offer := fmt.Sprintf("client {\nhost_volume \"open\" { path = %q }\nhost_volume \"shut\" {\npath = %[1]q\nread_only = true\n}\n}", dir)
	return rig.New(t, "-config", rig.File(t, "agent.hcl", rig.Permissive), "-config", rig.File(t, "volumes.hcl", offer)).Start()
}

func TestHostVolumes(t *testing.T) {
	sandbox.Parallel(t)
	for _, driver := range taskDrivers {
		t.Run(string(driver), func(t *testing.T) {
			if !enter(t, engines.Tools...) {
				return
			}
			rig.Engines(t, []model.DriverName{driver})
			dir := sandbox.Dir(t)
			a := startWithHostVolume(t, dir)
			const write = "touch /data/f && echo wrote || echo refused"
			require.Equal(t, "refused\n", a.Output(hostVolumeJob(driver, "shut", true, model.Private, write)))
			require.Equal(t, "wrote\n", a.Output(hostVolumeJob(driver, "open", false, model.Private, write)))
			require.FileExists(t, dir+"/f")
			a.Submit(hostVolumeJob(driver, "absent", false, model.Private, write))
			require.Contains(t, a.Blocked(string(driver), problem.NoNode).Message, `host_volume "absent"`)

			for mode, saw := range map[model.Propagation]string{model.Private: "no", model.HostToTask: "yes"} {
				later := filepath.Join(dir, string(mode))
				require.NoError(t, os.Mkdir(later, 0o755))
				alloc := a.Run(hostVolumeJob(driver, "open", false, mode,
					"mkfifo /local/go; echo up; cat /local/go; test -e /data/"+string(mode)+"/mark && echo yes. || echo no.; exec sleep 1000"))
				a.Printed(alloc, "up\n")
				require.NoError(t, unix.Mount("none", later, "tmpfs", 0, ""))
				require.NoError(t, os.WriteFile(later+"/mark", nil, 0o600))
				require.NoError(t, os.WriteFile(filepath.Join(a.DataDir, "client/alloc", alloc.ID, "main/local/go"), nil, 0))
				require.Equal(t, "up\n"+saw+".", a.Printed(alloc, "."))
			}
		})
	}
}
