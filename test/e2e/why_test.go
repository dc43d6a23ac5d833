package e2e

import (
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

// A fault is a way in which CSI volumes go wrong. It is forced on the volume "v", which exists.
type fault struct {
	settings strict.Settings
	spec     string
	force    func(a *rig.Agent, p *rig.Plugin)
}

var user = rig.Job{ID: "db", Volume: "v"}

// faults are the kinds that need one node. Two writers take a cluster, in TestWhyNamesASilentNode.
var faults = map[string]fault{
	"phantom mount":       {force: phantomMount},
	"destroyed contents":  {settings: strict.Settings{Filesystems: true}, force: destroyedContents},
	"wrong volume":        {force: wrongVolume},
	"dead mount":          {settings: strict.Settings{Filesystems: true}, force: deadMount},
	"stuck claim":         {force: stuckClaim},
	"bad ordering":        {force: badOrdering},
	"altered request":     {settings: strict.Settings{SameCapability: true}, force: alteredRequest},
	"different paths":     {force: differentPaths},
	"damaged record":      {spec: `secrets { key = "old" }`, force: damagedRecord},
	"false plugin health": {force: falseHealth},
	"blocked placement":   {settings: strict.Settings{MaxVolumes: 1}, force: blockedPlacement},
	"misleading report":   {force: misleadingReport},
}

func TestWhyNamesEachKindOfFault(t *testing.T) {
	for name, f := range faults {
		t.Run(name, func(t *testing.T) {
			if !enter(t, "mkfs.ext4", "losetup", "unshare") {
				return
			}
			a := rig.Start(t)
			p := a.Plugin(f.settings)
			a.Create(rig.Volume{ID: "v", More: f.spec})
			recovers(a, explain.OfVolume, "v")
			f.force(a, p)
			recovers(a, explain.OfJob, "db")
			recovers(a, explain.OfAlloc, a.Running("db").ID)
			recovers(a, explain.OfVolume, "v")
			recovers(a, explain.OfPlugin, "strict")
			require.NotEmpty(t, a.Mounts())
		})
	}
}

func phantomMount(a *rig.Agent, p *rig.Plugin) {
	lie := p.Fault(strict.Fault{RPC: strict.Publish, Lie: strict.Pretend})
	a.Submit(user)
	want := diagnosis{model.StepVerify, problem.PhantomMount, "sees no mount", "privileged"}
	root := heldUp(a, explain.OfJob, "db", want)
	heldUp(a, explain.OfVolume, "v", want)
	heldUp(a, explain.OfAlloc, a.Allocs("db")[0].ID, want)
	require.True(a.T, root.Retry.After(root.Since))
	require.Contains(a.T, paste(a, root.Look[0]), "NodePublishVolume")
	paste(a, root.Look[1])
	require.Regexp(a.T, `alloc +\w{8} db.main\[0\] +\d+s +phantom-mount`, a.Refused("", "why"))
	require.NoError(a.T, lie.Clear())
}

func destroyedContents(a *rig.Agent, p *rig.Plugin) {
	a.Output(rig.Job{ID: "first", Volume: "v", Script: "touch /data/old"})
	require.NoError(a.T, p.Reformat(strict.VolumeID("v"), "ext4"))
	a.Submit(user)
	paste(a, heldUp(a, explain.OfJob, "db", diagnosis{model.StepVerify, problem.FilesystemChanged, "reformatted", "berth volume accept v"}).Command)
}

// wrongVolume has two names for one storage.
func wrongVolume(a *rig.Agent, _ *rig.Plugin) {
	a.Register(rig.Volume{ID: "twin", More: `external_id = "` + strict.VolumeID("v") + `"`})
	a.Run(rig.Job{ID: "it's", Volume: "twin"})
	a.Submit(user)
	paste(a, heldUp(a, explain.OfJob, "db", diagnosis{model.StepPlace, problem.VolumeInUse, `through volume "twin"`, "berth job stop"}).Command)
}

// deadMount keeps the repair from ending, so that it can be looked at.
func deadMount(a *rig.Agent, p *rig.Plugin) {
	a.Run(user)
	hold := p.Fault(strict.Fault{RPC: strict.Unpublish, Hold: true})
	shutDownVolume(a.T, a)
	heldUp(a, explain.OfVolume, "v", diagnosis{model.StepVerify, problem.VolumeUnhealthy, "its mount is dead", "restart by themselves"})
	require.NoError(a.T, hold.Clear())
}

func stuckClaim(a *rig.Agent, p *rig.Plugin) {
	a.Run(rig.Job{ID: "old", Volume: "v"})
	p.Fault(strict.Fault{RPC: strict.Detach, When: strict.After, Code: codes.NotFound, Message: "no such attachment"})
	a.Berth("job", "stop", "-detach", "old")
	want := diagnosis{model.StepDetach, problem.PluginNotFound, "no such attachment", "berth volume detach v alpha"}
	heldUp(a, explain.OfJob, "old", want)
	a.Submit(user)
	want.step = explain.StepGuard
	paste(a, heldUp(a, explain.OfJob, "db", want).Command)
	recovers(a, explain.OfJob, "old")
}

// badOrdering has a user come while its plugin is stopped, and then a call that does not end.
func badOrdering(a *rig.Agent, p *rig.Plugin) {
	a.Berth("job", "stop", "monolith")
	a.Submit(user)
	want := diagnosis{model.StepPlace, problem.PluginMissing, `job "monolith", which runs plugin "strict", is stopped`, "berth job revert monolith"}
	heldUp(a, explain.OfPlugin, "strict", want)
	hold := p.Fault(strict.Fault{RPC: strict.Stage, Hold: true})
	paste(a, heldUp(a, explain.OfJob, "db", want).Command)
	heldUp(a, explain.OfJob, "db", diagnosis{model.StepStage, problem.StepRunning, `waiting for plugin "strict"`, "plugin's log"})
	require.NoError(a.T, hold.Clear())
}

// alteredRequest is also the founding case of Ember, which takes only what a volume was created with.
func alteredRequest(a *rig.Agent, _ *rig.Plugin) {
	a.Submit(rig.Job{ID: "db", Volume: "v", InVolume: "mount_options {\nfs_type = \"btrfs\"\n}"})
	heldUp(a, explain.OfJob, "db", diagnosis{model.StepAttach, problem.PluginRefused, "capability", "Take them out of the job"})
	a.Submit(user)
}

// differentPaths is also the founding case of NFS, whose mounts stayed inside the plugin's container.
func differentPaths(a *rig.Agent, p *rig.Plugin) {
	honest := p.Job(model.RawExec, strict.Monolith)
	hidden := honest
	hidden.Script = strings.Replace(honest.Script, "exec ", "exec unshare --mount ", 1)
	a.Submit(hidden)
	want := diagnosis{explain.StepPropagation, problem.PluginIsolated, "would not reach the host", "private mount namespace"}
	heldUp(a, explain.OfPlugin, "strict", want)
	a.Submit(user)
	want.step = model.StepPlace
	heldUp(a, explain.OfJob, "db", want)
	a.Submit(honest)
}

func damagedRecord(a *rig.Agent, p *rig.Plugin) {
	require.NoError(a.T, p.Configure(strict.Settings{Secrets: map[string]string{"key": "rotated-secret"}}))
	a.Submit(user)
	root := heldUp(a, explain.OfJob, "db", diagnosis{model.StepAttach, problem.PluginRefused, "Unauthenticated", "Correct the volume's spec"})
	require.Zero(a.T, root.Retry, "a refused request is not repeated")
	a.Create(rig.Volume{ID: "v", More: `secrets { key = "rotated-secret" }`})
}

func falseHealth(a *rig.Agent, p *rig.Plugin) {
	dead := p.Fault(strict.DeadBackEnd())
	a.Submit(user)
	first := heldUp(a, explain.OfJob, "db", diagnosis{model.StepAttach, problem.PluginFailed, strict.DeadBackEnd().Message, "back end"})
	heldUp(a, explain.OfPlugin, "strict", diagnosis{explain.StepCalls, problem.PluginDegraded, strict.DeadBackEnd().Message, "back end"})
	later := rig.Until(a, whyRoute(explain.OfJob, "db"), func(answer explain.Answer) bool { return answer.Paths[0].Root().Retry.After(first.Retry) })
	require.Equal(a.T, first.Since, later.Paths[0].Root().Since, "a retry does not make the wait young again")
	require.NoError(a.T, dead.Clear())
}

func blockedPlacement(a *rig.Agent, _ *rig.Plugin) {
	a.Create(rig.Volume{ID: "other"})
	a.Run(rig.Job{ID: "other", Volume: "other"})
	a.Submit(user)
	heldUp(a, explain.OfJob, "db", diagnosis{model.StepPlace, problem.NodeFull, "only 1 of its volumes", "Stop a job"})
	a.Berth("job", "stop", "other")
}

// misleadingReport is a plugin that says OK to an unmount that it has not made.
func misleadingReport(a *rig.Agent, p *rig.Plugin) {
	a.Run(user)
	lie := p.Fault(strict.Fault{RPC: strict.Unstage, Lie: strict.Pretend})
	a.Berth("job", "stop", "-detach", "-purge", "db")
	heldUp(a, explain.OfJob, "db", diagnosis{model.StepUnstage, problem.StillMounted, "the host still sees a mount", "Find what holds"})
	require.NoError(a.T, lie.Clear())
	a.Submit(user)
}

func TestWhyNamesASilentNode(t *testing.T) {
	if !enter(t, rig.ClusterTools...) {
		return
	}
	c := rig.StartCluster(t, rig.Shape{Servers: 1, Nodes: 2, Grace: grace})
	c.Plugin(strict.Settings{}, "")
	c.Create(rig.Volume{ID: "v"})
	first := c.Run(user)
	node := c.NodeOf(first)
	node.PowerOff()
	root := heldUp(c.Agent, explain.OfJob, "db", diagnosis{explain.StepGuard, problem.Unfenced, "nothing shows that it has stopped", "berth node fence " + node.Name})
	require.Contains(t, root.If, "machine is off")
	paste(c.Agent, root.Command)
	c.Moved(first)
	recovers(c.Agent, explain.OfJob, "db")
}

func TestWhyNamesTheFoundingCases(t *testing.T) {
	t.Run("a disk that was never mounted", func(t *testing.T) {
		if !enter(t, "mkfs.ext4", "losetup") {
			return
		}
		a, p := imitation{settings: formatting(strict.Cinder())}.start(t)
		a.Create(rig.Volume{ID: "v"})
		lie := p.Fault(strict.Fault{RPC: strict.Stage, Lie: strict.Pretend})
		a.Submit(user)
		heldUp(a, explain.OfJob, "db", diagnosis{model.StepVerify, problem.PhantomMount, "bind of the staging directory", "mounts at the path"})
		require.NoError(t, lie.Clear())
		recovers(a, explain.OfJob, "db")
	})
	t.Run("a topology that is not wanted", func(t *testing.T) {
		if !enter(t) {
			return
		}
		a, p := asCernVMFS.start(t)
		p.Fault(strict.Fault{RPC: strict.Create, Times: 1, Code: codes.InvalidArgument, Message: "volume accessibility requirements are not supported"})
		a.Refused(asCernVMFS.volume("v").String(), "volume", "create", "-")
		heldUp(a, explain.OfVolume, "v", diagnosis{model.StepCreate, problem.PluginRefused, "accessibility requirements", "create it again"})
		a.Create(asCernVMFS.volume("v"))
		recovers(a, explain.OfVolume, "v")
	})
	t.Run("two views of one path", func(t *testing.T) {
		if !enter(t) {
			return
		}
		a := rig.Start(t)
		p := a.NewPlugin(strict.BeeGFS())
		a.Run(imitation{equip: beeGFSJob("${NOMAD_TASK_DIR}/controller", "rprivate")}.job(p))
		a.Refused(asBeeGFS.volume("v").String(), "volume", "create", "-")
		heldUp(a, explain.OfVolume, "v", diagnosis{model.StepCreate, problem.PluginFailed, "Failed to load map file", "${BERTH_PLUGIN_DIR}"})
		a.Run(asBeeGFS.job(p))
		recovers(a, explain.OfVolume, "v")
	})
}

func TestWhyNamesWhatIsWrongWithATask(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	a.Submit(rig.Job{ID: "crashes", InGroup: "restart {\ndelay = \"10m\"\n}", Script: "echo no licence >&2; exit 3"})
	root := heldUp(a, explain.OfJob, "crashes", diagnosis{explain.StepStart, problem.TaskFailed, "Exit Code: 3", "Its log"})
	require.Greater(t, root.Retry.Sub(root.Since).Minutes(), 9.0)
	require.Equal(t, "no licence\n", paste(a, root.Look[0]))

	a.Submit(rig.Job{ID: "picky", InJob: "constraint {\nattribute = \"${attr.kernel.name}\"\nvalue = \"plan9\"\n}"})
	heldUp(a, explain.OfJob, "picky", diagnosis{model.StepPlace, problem.NoNode, "plan9", "Change the job"})

	a.Berth("namespace", "apply", "team")
	canary := rig.Job{ID: "web", InJob: `namespace = "team"`, InGroup: "update {\ncanary = 1\nmin_healthy_time = \"10ms\"\n}"}
	a.Pipe(canary.String(), "job", "run", "-")
	canary.Script = "exec sleep 1000"
	a.Submit(canary)
	held := diagnosis{step: explain.StepDeploy, code: problem.DeploymentHeld, words: "promoted"}
	paste(a, rig.Until(a, "/v1/job/web/why?namespace=team", held.fits).Paths[0].Root().Command)
	rig.Until(a, "/v1/job/web/why?namespace=team", func(answer explain.Answer) bool { return answer.Well })

	require.Contains(t, a.Refused("", "why", "cra"), `Job "crashes" is held up`)
	for input, refusal := range map[string]string{"absent": "no job or alloc or volume or plugin has", "jobs crashes": `did you mean "job"?`} {
		result := a.Command("", append([]string{"why"}, strings.Fields(input)...)...)
		require.Equal(t, 1, result.Code)
		require.Contains(t, result.Output, refusal)
	}
}

func TestOtherPeoplesTextCannotSteerATerminal(t *testing.T) {
	if !enter(t) {
		return
	}
	const steering = "\x1b[2J\u009b31m\a"
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{})
	a.Create(rig.Volume{ID: "v"})
	p.Fault(strict.Fault{RPC: strict.Stage, Code: codes.Internal, Message: "before" + steering + "after"})
	p.Fault(strict.Fault{RPC: strict.Create, Code: codes.InvalidArgument, Message: "before" + steering + "after"})
	a.Submit(user)
	alloc, _ := a.Waiting("db", problem.PluginFailed)
	require.Contains(t, p.Made(strict.Stage)[0].Message, steering)

	shown := []string{a.Refused(rig.Volume{ID: "w"}.String(), "volume", "create", "-")}
	for _, line := range []string{"why", "why db", "why -json db", "job status db", "alloc status " + alloc.ID, "volume status -json v", "volume trace v", "node status alpha"} {
		shown = append(shown, a.Command("", strings.Fields(line)...).Output)
	}
	for _, output := range shown {
		require.Contains(t, output, "before")
		require.False(t, strings.ContainsAny(output, "\x1b\u009b\a"), "%q", output)
	}
}
