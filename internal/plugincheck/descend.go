package plugincheck

import (
	"os"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/mount"
	"github.com/berth-project/berth/internal/plan/check"
	"github.com/berth-project/berth/internal/problem"
)

const (
	// mostFailures end the retries of an undo that the plugin answers.
	mostFailures = 5
	// silencePatience ends those of one that it does not, or that waits for an earlier call.
	silencePatience = 30 * time.Second
)

// descend undoes each step only after the one above it is undone (G5), so it never
// deletes what may still be mounted.
func (t *trial) descend() {
	if t.published && !t.unmount(model.StepUnpublish, t.target) || t.staged && !t.unmount(model.StepUnstage, t.staging) {
		t.Tell(check.Event(model.CheckLeft, "", "storage %q may still be mounted beneath %s. Unmount it, then detach and delete it at the back end.",
			t.volume.Storage.External, t.dir))
		return
	}
	t.removeDirs()
	if t.attached && !t.undo(model.StepDetach, t.detach) {
		t.Tell(check.Event(model.CheckLeft, "", "storage %q may still be attached to node %q. Detach and delete it at the back end.",
			t.volume.Storage.External, t.nodeInfo.CSINode))
		return
	}
	if t.creating {
		// Only repeating the create tells the ID of what it may have made.
		t.Tell(model.CheckEvent{Kind: model.CheckWaiting, Step: model.StepDelete})
		if why := persist(func() *problem.Problem { return t.keep(t.ask(model.StepCreate)) }); why != nil && t.creating {
			t.Tell(check.Event(model.CheckLeft, "", "the create may have had an effect. If the back end has a volume named %q, delete it.", t.Spec.Name))
		}
	}
	for i, storage := range t.made {
		switch {
		// A second volume of a spec that may point at data may be that data under another ID.
		case t.spared && (i == 0 || t.Spec.Protect):
			t.Tell(check.Spared(storage.External))
		case t.Spec.Protect && !t.seen:
			t.Tell(check.Unproven(t.Spec, storage.External))
		default:
			t.delete(storage)
		}
	}
}

func (t *trial) detach() *problem.Problem {
	_, why := t.ask(model.StepDetach)
	return why
}

func (t *trial) delete(storage *model.Storage) {
	t.volume.Storage = storage
	call := func() *problem.Problem {
		_, why := t.ask(model.StepDelete)
		return why
	}
	why, failed := t.retry(model.StepDelete, call)
	if why != nil {
		t.Tell(check.Event(model.CheckLeft, "", "storage %q may still exist. Delete it at the back end.", storage.External))
		return
	}
	t.Tell(check.Undone(model.StepDelete, failed))
	if t.failed {
		return
	}
	// Both must succeed for a volume that is gone (CSI, DeleteVolume and ControllerUnpublishVolume).
	if t.repeated(model.StepDelete, call()); t.attached {
		t.repeated(model.StepDetach, t.detach())
	}
}

// unmount believes the kernel, whether the plugin answers OK or refuses.
func (t *trial) unmount(step model.Step, path model.HostPath) (undone bool) {
	dir := t.dirFor(step)
	return t.undo(step, func() *problem.Problem {
		why := t.peel(step, path)
		if why != nil && !check.Refuses(why) {
			return why
		}
		switch left, err := mount.Beneath(dir); {
		case err != nil:
			return problem.New(problem.NodeFault, "%v", err)
		case left != "":
			still := problem.New(problem.StillMounted, "the host still sees a mount at %s", left)
			if why != nil {
				still.PluginSaid = why.PluginSaid
			}
			return still
		}
		return why
	})
}

// peel calls once for each layer of mounts that a call takes off. Such a call may fail, since
// it cannot remove the target.
func (t *trial) peel(step model.Step, path model.HostPath) *problem.Problem {
	for {
		before, _ := mount.Layers(path) // The caller reads the table too, and heeds an error.
		why := t.askNode(step)
		if after, _ := mount.Layers(path); after == 0 || after >= before {
			return why
		}
	}
}

// undo reports whether the clean-up may go on. It may after a refusal, which would never change.
func (t *trial) undo(step model.Step, call func() *problem.Problem) bool {
	why, failed := t.retry(step, call)
	if why != nil && !check.Refuses(why) {
		return false
	}
	t.Tell(check.Undone(step, failed))
	if t.failed {
		return true
	}
	if _, err := os.Lstat(string(t.target)); step == model.StepUnpublish && err == nil {
		t.Tell(check.Met(step, check.TargetLeft, "the target is still there"))
	}
	if _, err := os.Lstat(string(t.staging)); step == model.StepUnstage && os.IsNotExist(err) {
		t.Tell(check.Met(step, check.StagingRemoved, "the plugin removes the staging directory, which is not its own"))
	}
	t.repeated(step, call())
	return true
}

// retry tells of the first failure, which fails the check, and returns the last.
func (t *trial) retry(step model.Step, call func() *problem.Problem) (last *problem.Problem, failed bool) {
	t.Tell(model.CheckEvent{Kind: model.CheckWaiting, Step: step})
	last = persist(func() *problem.Problem {
		why := call()
		if why != nil && !failed {
			failed = true
			t.Tell(check.Failure(step, why))
		}
		return why
	})
	return last, failed
}

func persist(call func() *problem.Problem) *problem.Problem {
	var attempt model.Attempt
	for began := time.Now(); ; {
		why := call()
		if why == nil || check.Refuses(why) {
			return why
		}
		attempt = attempt.Fail("", why, time.Now())
		_, retry := attempt.Due("", attempt.At)
		if retry.Sub(began) > silencePatience || why.Code != problem.PluginUnanswered && attempt.Failures >= mostFailures {
			return why
		}
		time.Sleep(time.Until(retry))
	}
}

// removeDirs comes only after the unmounts. Removing a directory would end a mount that
// only the plugin sees, and RemoveTree enters none that the host does (G7).
func (t *trial) removeDirs() {
	if err := mount.RemoveTree(t.dir); err != nil {
		t.Tell(check.Event(model.CheckLeft, "", "the directory %s stays: %v", t.dir, err))
	}
}
