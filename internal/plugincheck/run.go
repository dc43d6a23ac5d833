package plugincheck

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/berth-project/berth/internal/csiclient"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/check"
	"github.com/berth-project/berth/internal/problem"
)

// callGrace is how long a call may go on after an interrupt. Its answer spares the clean-up a doubt.
const callGrace = 10 * time.Second

// Config describes a check without a cluster.
type Config struct {
	// Node and Controller are the plugin's sockets. They may be the same.
	Node, Controller model.HostPath
	// Dir has one path for the plugin and the host.
	Dir  model.HostPath
	Spec model.VolumeSpec
	// Provoke also sends what Berth never does.
	Provoke bool
	Tell    Teller
}

// trial is one run. It notes each step before the call, so that the clean-up covers one that is never answered.
type trial struct {
	Config
	// calls ends some time after an interrupt.
	calls                    context.Context
	node, controller         *csiclient.Client
	nodeInfo, controllerInfo model.PluginInfo
	// dir holds the staging directory and the target's parent.
	dir, staging, target model.HostPath
	volume               *model.Volume
	attachment           *model.Attachment
	// known is the storage that the plugin listed beforehand, and made is what the check has to delete.
	known map[model.ExternalID]bool
	made  []*model.Storage
	// creating is set while a create may have made storage whose ID is not known.
	creating, attached, staged, published bool
	// spared is set if the storage has turned out to hold data, and seen once the check has looked.
	spared, seen, failed bool
}

// Run takes a temporary volume through its whole life. It stops at the first failure, or
// when ctx ends, and then undoes all that it has begun. An error means that it has begun nothing.
func Run(ctx context.Context, config Config) (err error) {
	t := &trial{Config: config, known: map[model.ExternalID]bool{}}
	t.Spec = check.Spec(config.Spec)
	t.Spec.Name = check.Prefix + strings.ToLower(rand.Text()[:16])
	t.volume = &model.Volume{Spec: t.Spec, Work: &model.VolumeWork{Spec: t.Spec}}
	t.Tell = func(event model.CheckEvent) {
		t.failed = t.failed || event.Kind == model.CheckFailed
		t.seen = t.seen || check.Empty(event)
		config.Tell(event)
	}
	if t.node, err = csiclient.New(t.Node); err != nil {
		return err
	}
	defer t.node.Close()
	if t.controller, err = csiclient.New(t.Controller); err != nil {
		return err
	}
	defer t.controller.Close()
	if err := t.makeDir(); err != nil {
		return fmt.Errorf("cannot work in %s: %w", t.Dir, err)
	}
	t.rise(ctx)
	t.calls = context.WithoutCancel(ctx)
	t.descend()
	return nil
}

// makeDir resolves links, since the mount table has none.
func (t *trial) makeDir() error {
	parent, err := filepath.Abs(string(t.Dir))
	if err == nil {
		parent, err = filepath.EvalSymlinks(parent)
	}
	if err != nil {
		return err
	}
	dir := filepath.Join(parent, t.Spec.Name)
	t.dir, t.target = model.HostPath(dir), model.HostPath(filepath.Join(dir, "publish", "mount"))
	return os.Mkdir(dir, 0o700)
}

func (t *trial) rise(ctx context.Context) {
	calls, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(callGrace, cancel) })()
	t.calls = calls
	for _, s := range []struct {
		step model.Step
		take func() *problem.Problem
	}{
		{model.StepProbe, t.probe}, {model.StepCreate, t.create}, {model.StepValidate, t.validate}, {model.StepAttach, t.attach},
		{model.StepStage, t.stage}, {model.StepPublish, t.publish}, {model.StepVerify, t.verify}, {model.StepWrite, t.exercise},
	} {
		why := check.Interrupted()
		if ctx.Err() == nil {
			t.Tell(model.CheckEvent{Kind: model.CheckWaiting, Step: s.step})
			why = s.take()
		}
		if why != nil {
			t.Tell(check.Failure(s.step, why))
		}
		if t.failed {
			return
		}
	}
}

func (t *trial) probe() (why *problem.Problem) {
	if t.Node == t.Controller {
		t.nodeInfo, why = t.describe(t.node, t.Node, model.MonolithPlugin)
		t.controllerInfo = t.nodeInfo
	} else if t.nodeInfo, why = t.describe(t.node, t.Node, model.NodePlugin); why == nil {
		t.controllerInfo, why = t.describe(t.controller, t.Controller, model.ControllerPlugin)
	}
	switch {
	case why != nil:
		return why
	case t.nodeInfo.Name != t.controllerInfo.Name:
		return problem.New(problem.Invalid, "the node is plugin %q, and the controller is plugin %q", t.nodeInfo.Name, t.controllerInfo.Name)
	case !t.controllerInfo.HasController:
		return check.CannotCreate().Fix("If its controller has a socket of its own, name that with -controller-endpoint.")
	case !t.controllerInfo.Creates:
		return check.CannotCreate()
	case t.controllerInfo.Attaches && t.nodeInfo.CSINode == "":
		return problem.New(problem.PluginUnsupported, "the plugin attaches volumes, but gives this node no ID").Fix("Start it with a node ID.")
	}
	t.Tell(check.Probed(t.nodeInfo))
	if t.Node == t.Controller {
		Oddities(t.calls, t.node, model.MonolithPlugin, t.Tell)
		return nil
	}
	told := map[string]bool{}
	once := func(event model.CheckEvent) {
		if !told[event.Text] {
			told[event.Text] = true
			t.Tell(event)
		}
	}
	Oddities(t.calls, t.node, model.NodePlugin, once)
	Oddities(t.calls, t.controller, model.ControllerPlugin, once)
	return nil
}

func (t *trial) describe(client *csiclient.Client, socket model.HostPath, role model.PluginType) (info model.PluginInfo, _ *problem.Problem) {
	why := client.Probe(t.calls)
	if why == nil {
		info, why = client.Describe(t.calls, role)
	}
	switch {
	case why == nil:
		return info, nil
	case role == model.MonolithPlugin && strings.HasPrefix(why.PluginSaid, "Unimplemented"):
		return info, why.Fix("Name the node's socket with -endpoint, and the controller's with -controller-endpoint.")
	default:
		return info, why.Fix("Check that the plugin listens on %s, and read its log.", socket)
	}
}

// ask makes a call to the controller.
func (t *trial) ask(step model.Step) (model.Reply, *problem.Problem) {
	return t.controller.Controller(t.calls, model.Call{Step: step, Volume: t.volume, Attachment: t.attachment}, t.controllerInfo)
}

// askNode makes a call to the node, with the directory that the plugin expects to exist.
func (t *trial) askNode(step model.Step) *problem.Problem {
	if err := os.Mkdir(string(t.dirFor(step)), 0o750); err != nil && !os.IsExist(err) {
		return problem.New(problem.NodeFault, "%v", err)
	}
	return t.node.Node(t.calls, csiclient.NodeCall{
		Step: step, Attachment: t.attachment, Staging: t.staging, Target: t.target, ReadOnly: t.attachment.Capability.Access.ReaderOnly(),
	})
}

func (t *trial) dirFor(step model.Step) model.HostPath {
	if step == model.StepStage || step == model.StepUnstage {
		return t.staging
	}
	return model.HostPath(filepath.Dir(string(t.target)))
}

// repeated tells of a call that has succeeded once, and failed when it was made again.
func (t *trial) repeated(step model.Step, why *problem.Problem) {
	switch {
	case why == nil:
	case why.Code == problem.PluginNotFound && (step.Undoes() || step == model.StepDelete):
		t.Tell(check.Met(step, check.NotFoundOnUndo, "a repeated %s gets %s", step, why.PluginSaid))
	default:
		t.Tell(check.Met(step, check.NotIdempotent, "a repeated %s gets %s", step, cmp.Or(why.PluginSaid, why.Message)))
	}
}

func (t *trial) passed(step model.Step) {
	t.Tell(model.CheckEvent{Kind: model.CheckPassed, Step: step})
}
