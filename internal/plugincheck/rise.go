package plugincheck

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/mount"
	"github.com/berth-project/berth/internal/plan/check"
	"github.com/berth-project/berth/internal/plan/provision"
	"github.com/berth-project/berth/internal/problem"
)

// Each step that succeeds is made twice, as it would be after a crash (CSI, Idempotency).

func (t *trial) create() *problem.Problem {
	if t.controllerInfo.ListsVolumes {
		listed, _ := t.ask(model.StepListVolumes) // A back end that is down fails the create too.
		for _, v := range listed.Volumes {
			t.known[v.External] = true
		}
	}
	if here := []model.Topology{t.nodeInfo.Topology}; len(here[0]) > 0 {
		t.volume.Work.Spec.Topology = &model.TopologyRequest{Required: here, Preferred: here}
	}
	if why := t.keep(t.ask(model.StepCreate)); why != nil {
		return why
	}
	t.volume.Storage = t.made[0]
	for _, event := range check.Created(t.Spec, t.volume.Storage) {
		t.Tell(event)
	}
	if t.repeated(model.StepCreate, t.keep(t.ask(model.StepCreate))); len(t.made) > 1 {
		t.Tell(check.Met(model.StepCreate, check.NotIdempotent, "a repeated create makes a second volume, %q", t.made[1].External))
	}
	if t.Provoke {
		if why := t.keep(t.controller.CreateCarelessly(t.calls, t.volume, t.controllerInfo)); why != nil {
			t.Tell(check.Met(model.StepCreate, check.RefusesEmpty, "empty accessibility_requirements get %s", why.PluginSaid))
		}
	}
	if places := t.volume.Storage.Topologies; len(places) > 0 && !t.nodeInfo.Topology.Within(places...) {
		return problem.New(problem.PluginFailed, "the volume is reachable from %v, and this node is in %v", places, t.nodeInfo.Topology)
	}
	return nil
}

// keep notes what a create has made, or may have.
func (t *trial) keep(reply model.Reply, why *problem.Problem) *problem.Problem {
	if why != nil {
		t.creating = t.creating || len(t.made) == 0 && (why.Code == problem.PluginUnanswered || why.Code == problem.PluginFailed)
		return why
	}
	id := reply.Storage.External
	if t.creating = false; t.known[id] {
		return provision.NotNew(id, "the plugin listed it before the check began")
	}
	if !slices.ContainsFunc(t.made, func(s *model.Storage) bool { return s.External == id }) {
		t.made = append(t.made, reply.Storage)
	}
	return nil
}

// validate cannot fail the check, since Berth validates only what it has not created.
func (t *trial) validate() *problem.Problem {
	missing, why := t.controller.Unconfirmed(t.calls, t.volume, t.controllerInfo)
	if why != nil {
		t.Tell(check.Met(model.StepValidate, check.DeniedValidation, "the plugin does not confirm the volume that it has just made: %s", why.PluginSaid))
	} else if t.passed(model.StepValidate); len(missing) > 0 {
		t.Tell(check.Met(model.StepValidate, check.PartialValidation, "the confirmation leaves out: %s", strings.Join(missing, ", ")))
	}
	return nil
}

func (t *trial) attach() *problem.Problem {
	use := check.Use(t.Spec)
	t.attachment = &model.Attachment{
		Handle: t.volume.Handle(), Capability: t.Spec.Capability(use, model.MountOptions{}), VolumeContext: t.volume.Storage.Context,
		CSINode: t.nodeInfo.CSINode, Secrets: t.Spec.Secrets, ReadOnly: t.controllerInfo.AttachesReadOnly && use.Access.ReaderOnly(),
	}
	if t.attached = t.controllerInfo.Attaches; !t.attached {
		t.Tell(check.Unneeded(model.StepAttach))
		return nil
	}
	return t.twice(model.StepAttach, func(step model.Step) *problem.Problem {
		reply, why := t.ask(step)
		if why == nil {
			t.attachment.PublishContext = reply.PublishContext
		}
		return why
	})
}

func (t *trial) twice(step model.Step, call func(model.Step) *problem.Problem) *problem.Problem {
	why := call(step)
	if why == nil {
		t.passed(step)
		t.repeated(step, call(step))
	}
	return why
}

func (t *trial) stage() *problem.Problem {
	if t.staged = t.nodeInfo.Stages; !t.staged {
		t.Tell(check.Unneeded(model.StepStage))
		return nil
	}
	t.staging = model.HostPath(filepath.Join(string(t.dir), "stage"))
	if why := t.mountTwice(model.StepStage, t.staging); why != nil {
		return why
	}
	if at, _ := mount.Beneath(t.staging); at != "" && at != t.staging {
		t.Tell(check.Met(model.StepStage, check.StagedBeneath, "the mount is on the entry %q of the staging directory", filepath.Base(string(at))))
	}
	return nil
}

func (t *trial) publish() *problem.Problem {
	t.published = true
	return t.mountTwice(model.StepPublish, t.target)
}

func (t *trial) mountTwice(step model.Step, path model.HostPath) *problem.Problem {
	var layers []int
	why := t.twice(step, func(step model.Step) *problem.Problem {
		why := t.askNode(step)
		count, _ := mount.Layers(path) // Without a mount table, verifying fails.
		layers = append(layers, count)
		return why
	})
	if why == nil && layers[0] > 0 && layers[1] > layers[0] {
		t.Tell(check.Met(step, check.StackedMounts, "a repeated %s mounts on top of the first", step))
	}
	return why
}

func (t *trial) verify() *problem.Problem {
	why := Verify(t.calls, t.target, t.attachment.Capability, t.Tell, t.dir)
	if why == nil {
		return nil
	}
	event := check.Failure(model.StepVerify, why)
	if t.hidden(t.target) || t.staging != "" && t.hidden(t.staging) {
		event.Quirk = check.PrivateMount
		event.Problem.Message += "; the plugin has a mount that only it sees"
		event.Problem.WayOut = "Give the plugin " + filepath.Dir(string(t.dir)) + " at that same path, with shared propagation (rshared) on both sides."
	}
	t.Tell(event)
	return nil
}

func (t *trial) hidden(path model.HostPath) bool {
	layers, _ := mount.Layers(path)
	return layers == 0 && mount.SeenBy(t.node.PeerPID(), path)
}

func (t *trial) exercise() *problem.Problem {
	Exercise(t.calls, t.target, t.volume.Storage.External, t.attachment.Capability.Use, t.Tell, func() { t.spared = true })
	return nil
}
