package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/provision"
	"github.com/berth-project/berth/internal/problem"
)

const (
	pluginJob                   = "plugin"
	taskName                    = "task"
	driverName model.DriverName = "exec"
)

// There are few names, so that users get in each other's way.
var (
	jobIDs    = []string{"db", "web", "etl"}
	volumeIDs = []string{"v1", "v2", "v3"}
	diskNames = []string{"red", "green", "blue"}
)

// wishes are what users have allowed to be lost.
type wishes struct {
	// deletes holds the name of the disk or snapshot for each accepted delete that has not been given up, by work.
	deletes map[string]string
	// forgotten is when a volume was last deregistered, by the name of its disk, or a snapshot forgotten.
	forgotten map[string]time.Duration
	// unwatched is when a volume was last deregistered in the middle of its delete.
	unwatched map[model.Handle]time.Duration
}

func newWishes() wishes {
	return wishes{deletes: map[string]string{}, forgotten: map[string]time.Duration{}, unwatched: map[model.Handle]time.Duration{}}
}

// forgotten is when Berth was last made to forget the disk or snapshot of that name.
func (w *world) forgotten(name string) time.Duration {
	return max(w.wishes.forgotten[name], w.restoredAt)
}

func jobKey(id string) model.JobKey { return model.JobKey{Namespace: model.DefaultNamespace, ID: id} }

func volumeKey(id string) model.VolumeKey {
	return model.VolumeKey{Namespace: model.DefaultNamespace, ID: id}
}

// ask stores a user's request as the API does, and calls accepted if it was.
func (w *world) ask(what string, decide func(*model.Draft) *problem.Problem, accepted func()) {
	w.logf("user", "asks to %s", what)
	w.store.update("user", anyTerm, &w.store.state, func(draft *model.Draft) bool {
		why := decide(draft)
		if why != nil {
			w.logf("user", "may not %s: %s", what, why.Message)
		}
		return why == nil
	}, func(stored bool) {
		if stored && accepted != nil {
			accepted()
		}
	})
}

// askOfVolumes is ask for the requests that a recovery refuses.
func (w *world) askOfVolumes(what string, decide func(*model.Draft) *problem.Problem, accepted func()) {
	w.ask(what, func(draft *model.Draft) *problem.Problem {
		if why := draft.Recovering(); why != nil {
			return why
		}
		return decide(draft)
	}, accepted)
}

func (w *world) createVolume() {
	w.applyVolume("create", provision.Request{Spec: model.VolumeSpec{Name: pick(w.rand, diskNames)}})
}

// registerVolume picks any disk there has been: most have a volume already, and some are deleted.
func (w *world) registerVolume() {
	if len(w.backend.disks) == 0 {
		return
	}
	d := pick(w.rand, w.backend.disks)
	if ephemeral(d.name) {
		return
	}
	d.shared = true
	spec := model.VolumeSpec{Name: d.name, Protect: w.wholeLife() && w.chance(0.2), External: d.handle.External, SkipValidation: w.chance(0.3)}
	w.applyVolume("register", provision.Request{Spec: spec, Register: true})
}

func (w *world) applyVolume(verb string, r provision.Request) {
	r.Key, r.Work, r.Now, r.Spec.Plugin = volumeKey(pick(w.rand, volumeIDs)), w.newID(), w.leader.clock.read(), pluginID
	r.Spec.Lease, r.Spec.Uses = w.chance(w.mix.leases), allUses()
	what := fmt.Sprintf("%s %s as %s", verb, r.Spec.Name, r.Key.ID)
	w.askOfVolumes(what, func(draft *model.Draft) *problem.Problem { return provision.Apply(draft, r) }, nil)
}

func (w *world) deleteVolume() {
	work := w.newID()
	w.removeVolume("delete", func(draft *model.Draft, v *model.Volume) *problem.Problem {
		return w.decide.delete(draft, v, nil, work)
	}, func(v *model.Volume) { w.wishes.deletes[work] = v.Spec.Name })
}

func (w *world) deregisterVolume() {
	w.removeVolume("deregister", provision.Deregister, func(v *model.Volume) {
		w.wishes.forgotten[v.Spec.Name] = w.now
		if v.Deleting() {
			w.wishes.unwatched[v.Handle()] = w.now
		}
	})
}

func (w *world) removeVolume(verb string, decide func(*model.Draft, *model.Volume) *problem.Problem, accepted func(*model.Volume)) {
	key := volumeKey(w.someVolume())
	var v *model.Volume
	w.askOfVolumes(verb+" "+key.ID, func(draft *model.Draft) *problem.Problem {
		if v = draft.Volume(key); v == nil || !v.Exists() {
			return problem.New(problem.NotFound, "there is no such volume")
		}
		return decide(draft, v)
	}, func() { accepted(v) })
}

// submitJob runs a job or updates it. An update often keeps the volumes, and then the
// task may be the same too.
func (w *world) submitJob() {
	key := jobKey(pick(w.rand, jobIDs))
	group := w.newGroup(1+w.rand.IntN(3), nil)
	if job := w.store.state.Job(key); job != nil && w.chance(0.5) {
		group.Volumes = w.store.state.Spec(key, job.Version).Groups[0].Volumes
	} else {
		for _, i := range w.rand.Perm(len(volumeIDs))[:1+w.rand.IntN(4)/3] {
			group.Volumes = append(group.Volumes, model.VolumeRequest{
				Name: volumeIDs[i], Source: volumeIDs[i], ReadOnly: w.chance(0.25),
				Use: model.Use{Access: pick(w.rand, model.AccessModes), Attachment: model.FileSystem},
			})
		}
	}
	w.submit(key, model.Service, group)
}

// settleIn makes the volumes and mostly runs a database on one, so that faults meet a writer.
func (w *world) settleIn() {
	for range volumeIDs {
		w.createVolume()
	}
	w.pass(time.Second)
	if v := slices.Collect(w.store.state.Volumes()); len(v) > 0 && w.chance(0.8) {
		group := w.newGroup(1, nil)
		use := model.Use{Access: model.SingleNodeWriter, Attachment: model.FileSystem}
		group.Volumes = []model.VolumeRequest{{Name: v[0].Key.ID, Source: v[0].Key.ID, Use: use}}
		w.submit(jobKey("steady"), model.Service, group)
		w.pass(time.Second)
	}
}

// race removes volumes just as a job is placed, which chance alone seldom arranges.
func (w *world) race() {
	w.submitJob()
	for _, remove := range []func(){w.deleteVolume, pick(w.rand, []func(){w.deleteVolume, w.deregisterVolume, w.stopJob})} {
		w.after(w.upTo(10*time.Millisecond), remove)
	}
}

func (w *world) submitPlugin() {
	w.submit(jobKey(pluginJob), model.System, w.newGroup(1, &model.PluginTask{ID: pluginID, Type: model.MonolithPlugin}))
}

func (w *world) newGroup(count int, plugin *model.PluginTask) model.Group {
	return model.Group{
		Name: "main", Count: count,
		Reschedule: model.ReschedulePolicy{Unlimited: true, Delay: time.Second, MaxDelay: 30 * time.Second, Growth: model.Exponential},
		Tasks:      []model.Task{{Name: taskName, Driver: driverName, Plugin: plugin, Resources: model.Resources{MemoryMiB: 1 + w.rand.IntN(3)}}},
	}
}

func (w *world) submit(key model.JobKey, kind model.JobType, group model.Group) {
	what := fmt.Sprintf("run %d of %s", group.Count, key.ID)
	for _, request := range group.Volumes {
		what += fmt.Sprintf(", with %s as %s", request.Source, useOf(request))
	}
	w.ask(what, func(draft *model.Draft) *problem.Problem {
		job := &model.Job{Key: key}
		if current := draft.Job(key); current != nil {
			job.Version = current.Version + 1
		}
		draft.Put(&model.JobSpec{Key: key, Version: job.Version, Type: kind, Datacenters: []string{"*"}, Groups: []model.Group{group}})
		w.evaluate(draft, job)
		return nil
	}, nil)
}

func (w *world) stopJob() { w.stop(jobKey(pick(w.rand, jobIDs)), w.chance(0.5)) }

// stopPlugin stops the plugin's job, and runs it again a little later.
func (w *world) stopPlugin() {
	w.stop(jobKey(pluginJob), w.chance(0.5))
	w.after(w.pause(), w.submitPlugin)
}

// drainNode drains a node, and opens it again later, whether or not that has finished.
func (w *world) drainNode() {
	node := pick(w.rand, w.machines).id
	drain := &model.Drain{Started: w.leader.clock.read(), KeepSystem: w.chance(0.25)}
	if w.chance(0.5) {
		drain.Deadline = drain.Started.Add(w.pause())
	}
	w.order("drain", model.NodeOrder{Node: node, Ineligible: true, Drain: drain})
	w.after(w.pause(), func() { w.order("reopen", model.NodeOrder{Node: node}) })
}

func (w *world) order(verb string, order model.NodeOrder) {
	w.onNode(verb, order.Node, func(draft *model.Draft, _ *model.Node) *problem.Problem {
		draft.Put(new(order))
		return nil
	})
}

// purgeAll purges the plugin along with its users. It must stay until they are undone.
func (w *world) purgeAll() {
	for job := range w.store.state.Jobs() {
		w.stop(job.Key, true)
	}
}

func (w *world) stop(key model.JobKey, purge bool) {
	w.ask(fmt.Sprintf("stop %s, purge=%t", key.ID, purge), func(draft *model.Draft) *problem.Problem {
		current := draft.Job(key)
		if current == nil || current.Purged {
			return problem.New(problem.NotFound, "there is no such job")
		}
		w.evaluate(draft, &model.Job{Key: key, Version: current.Version, Stopped: true, Purged: purge})
		return nil
	}, nil)
}

func (w *world) evaluate(draft *model.Draft, job *model.Job) {
	job.Eval = model.EvalID(w.newID())
	draft.Put(job)
	draft.Put(&model.Evaluation{ID: job.Eval, Job: job.Key, Stop: job.Stopped, Created: w.leader.clock.read()})
}
