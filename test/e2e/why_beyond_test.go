package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/explain"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/strict"
)

func TestWhyLooksBeyondOneVolume(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{Stats: true})
	for _, scenario := range []func(*rig.Agent, *rig.Plugin){
		secondVolume, fullVolume, pluginsWithoutATask, failingCheck, failedDeployment, sameIDInTwoNamespaces,
	} {
		scenario(a, p)
	}
}

func secondVolume(a *rig.Agent, p *rig.Plugin) {
	a.Create(rig.Volume{ID: "first"})
	a.Create(rig.Volume{ID: "second"})
	fault := p.Fault(strict.Fault{RPC: strict.Stage, VolumeID: strict.VolumeID("second"), Code: codes.Internal, Message: "no disk"})
	a.Submit(rig.Job{ID: "both", Volume: "first", InGroup: `volume "logs" {
		type = "csi"
		source = "second"
		access_mode = "single-node-writer"
		attachment_mode = "file-system"
	}`})
	heldUp(a, explain.OfJob, "both", diagnosis{model.StepStage, problem.PluginFailed, "no disk", "back end"})
	require.NoError(a.T, fault.Clear())
	recovers(a, explain.OfJob, "both")
}

// fullVolume has a task fail of it. A volume is sampled at the latest before it is unmounted.
func fullVolume(a *rig.Agent, _ *rig.Plugin) {
	a.Create(rig.Volume{ID: "small", More: "capacity_min = \"1MiB\"\ncapacity_max = \"1MiB\""})
	size := a.Volume("small").Capacity
	a.Submit(rig.Job{ID: "glutton", Volume: "small", InGroup: rig.NoRetries, Script: fmt.Sprintf("truncate -s %d /data/f; exit 1", size)})
	heldUp(a, explain.OfJob, "glutton", diagnosis{explain.StepStart, problem.VolumeFull, "no space left", "capacity_min"})
	a.Settled("glutton")
	require.Contains(a.T, a.Berth("why", "small"), "no space left")
}

func pluginsWithoutATask(a *rig.Agent, _ *rig.Plugin) {
	plugin := func(id string) string { return fmt.Sprintf("csi_plugin {\nid = %q\ntype = \"node\"\n}", id) }
	a.Submit(rig.Job{ID: "crashing", Type: "system", InTask: plugin("crashes"), InGroup: "restart {\ndelay = \"10m\"\n}", Script: "echo no licence >&2; exit 3"})
	root := heldUp(a, explain.OfPlugin, "crashes", diagnosis{explain.StepStart, problem.TaskFailed, "Exit Code: 3", "Its log"})
	require.Equal(a.T, "no licence\n", paste(a, root.Look[0]))

	a.Submit(rig.Job{ID: "picky", Type: "system", InTask: plugin("unplaced"), InJob: "constraint {\nattribute = \"${attr.kernel.name}\"\nvalue = \"plan9\"\n}"})
	heldUp(a, explain.OfPlugin, "unplaced", diagnosis{model.StepPlace, problem.NoNode, "plan9", "Change the job"})

	a.Pipe(strings.Replace(rig.Job{ID: "none", InTask: plugin("scaled")}.String(), "count = 1", "count = 0", 1), "job", "run", "-")
	heldUp(a, explain.OfPlugin, "scaled", diagnosis{model.StepPlace, problem.PluginMissing, "has no task that serves it", "count"})
}

func failingCheck(a *rig.Agent, _ *rig.Plugin) {
	a.Submit(rig.Job{ID: "deaf", InGroup: `network {
		port "http" {}
	}
	service {
		name = "deaf"
		provider = "nomad"
		port = "http"
		check {
			name = "listens"
			type = "tcp"
			interval = "1s"
			timeout = "1s"
		}
	}`})
	paste(a, heldUp(a, explain.OfJob, "deaf", diagnosis{explain.StepStart, problem.CheckFailing, `check "listens"`, "Correct the service"}).Look[0])
}

func failedDeployment(a *rig.Agent, _ *rig.Plugin) {
	job := rig.Job{ID: "web", InGroup: "update {\nmin_healthy_time = \"10ms\"\n}"}
	a.Pipe(job.String(), "job", "run", "-")
	job.InGroup = "update {\nhealth_check = \"manual\"\n}"
	job.Script = "exec sleep 1000"
	a.Submit(job)
	heldUp(a, explain.OfJob, "web", diagnosis{explain.StepDeploy, problem.DeploymentHeld, "waits to be told", "allocation-health"})
	deployment, _, err := a.API.Jobs().LatestDeployment("web", nil)
	require.NoError(a.T, err)
	_, _, err = a.API.Deployments().Fail(deployment.ID, nil)
	require.NoError(a.T, err)
	root := heldUp(a, explain.OfJob, "web", diagnosis{explain.StepDeploy, problem.DeploymentHeld, "has failed", "berth job revert web 0"})
	require.Contains(a.T, root.If, "data")
	paste(a, root.Command)
	recovers(a, explain.OfJob, "web")
}

// sameIDInTwoNamespaces has a job share its ID with a plugin that is well, too.
func sameIDInTwoNamespaces(a *rig.Agent, _ *rig.Plugin) {
	a.Berth("namespace", "apply", "team")
	a.Run(rig.Job{ID: "strict"})
	a.Submit(rig.Job{ID: "strict", InJob: "namespace = \"team\"\nconstraint {\nattribute = \"${attr.kernel.name}\"\nvalue = \"plan9\"\n}"})
	result := a.Command("", "why", "-namespace", "*", "strict")
	require.Equal(a.T, 2, result.Code, result.Output)
	for _, line := range []string{`Job "strict" (default) is well`, `Job "strict" (team) is held up`, `Plugin "strict" is well`} {
		require.Contains(a.T, result.Output, line)
	}
}
