package node

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/journal"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// allocRunner takes one allocation from its assignment to its release.
type allocRunner struct {
	node     *Node
	alloc    *model.Alloc
	jobName  string
	jobType  model.JobType
	group    *model.Group
	tasks    []*taskRunner
	services *advertiser
	// transfer is nil unless the allocation is an export or an import.
	transfer *transferRunner

	// stopping ends, with the reason as its cause, when the tasks must end for good.
	stopping     context.Context
	cancel       context.CancelCauseFunc
	prepared     chan struct{} // closed once the directories exist
	ended        chan struct{} // closed once no process runs or will
	released     chan struct{} // closed once nothing is published either
	dismissed    chan struct{} // closed once the servers need to hear no more
	closeDismiss sync.Once

	// hurried cuts the tasks' kill timeouts short, since their replacements are waiting.
	hurried    atomic.Bool
	trouble    atomic.Pointer[problem.Problem]
	connecting sync.Mutex
	// saving keeps the journal's writes in the order of the records that they hold.
	saving  sync.Mutex
	mu      sync.Mutex
	records map[string]journal.Task
	turns
}

func (n *Node) newRunner(record journal.Alloc) *allocRunner {
	r := &allocRunner{
		node: n, alloc: &record.Alloc, jobName: record.JobName, jobType: record.JobType, group: &record.Group, records: record.Tasks,
		prepared: make(chan struct{}), ended: make(chan struct{}), released: make(chan struct{}), dismissed: make(chan struct{}),
	}
	r.stopping, r.cancel = context.WithCancelCause(context.Background())
	r.moved = make(chan struct{})
	r.delay.Store(int64(r.group.ShutdownDelay))
	if r.records == nil {
		r.records = map[string]journal.Task{}
		received := model.TaskEvent{Type: model.EventReceived, At: time.Now(), Message: "Task received by the node"}
		for _, task := range r.group.Tasks {
			r.records[task.Name] = journal.Task{Status: model.TaskStatus{State: model.TaskPending, Events: []model.TaskEvent{received}}}
		}
	}
	for i := range r.group.Tasks {
		r.tasks = append(r.tasks, newTaskRunner(r, &r.group.Tasks[i]))
	}
	if r.group.Transfer != "" {
		r.transfer = &transferRunner{allocRunner: r}
	}
	r.services = newAdvertiser(r, record.Offers)
	r.resume(record.Boot)
	n.volumes.Add(r.alloc)
	return r
}

func (r *allocRunner) task(name string) *taskRunner {
	for _, task := range r.tasks {
		if task.spec.Name == name {
			return task
		}
	}
	return nil
}

// stop ends the tasks for good. The first reason counts.
func (r *allocRunner) stop(reason string) {
	r.cancel(errors.New(reason))
	r.reconsider()
}

func (r *allocRunner) dismiss() { r.closeDismiss.Do(func() { close(r.dismissed) }) }

// run returns when the allocation is over, or at any point when ctx ends. Each step
// can be repeated by the next agent.
func (r *allocRunner) run(ctx context.Context) {
	n := r.node
	if r.save(ctx) != nil || r.persist(ctx, "make an allocation's directories", r.makeDirs) != nil {
		return
	}
	close(r.prepared)
	if r.inherit(ctx) != nil {
		return
	}
	stopAdvertising := r.services.start(ctx)
	var tasks sync.WaitGroup
	for _, task := range r.tasks {
		tasks.Go(func() { task.run(ctx) })
	}
	if r.transfer != nil {
		r.transfer.run(ctx)
	}
	tasks.Wait()
	stopAdvertising()
	if ctx.Err() != nil || r.awaitPrevious(ctx) != nil {
		return
	}
	// The network goes before a replacement wants its ports. If it will not, that holds
	// up no volume, and the journal keeps the allocation until it has.
	cleanUp := func() error { return r.cleanUp(ctx) }
	leftOver := cleanUp()
	close(r.ended)
	if n.volumes.Release(ctx, r.alloc) != nil {
		return
	}
	close(r.released)
	n.changed()
	if leftOver != nil && n.persist(ctx, "clean up after an allocation", cleanUp) != nil {
		return
	}
	select {
	case <-r.dismissed:
	case <-ctx.Done():
		return
	}
	_ = n.persist(ctx, "forget an allocation", func() error { return n.journal.DeleteAlloc(r.alloc.ID) }) // The next agent does it.
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.allocs, r.alloc.ID)
}

// awaitPrevious waits for the tasks of the allocation that this one replaces, which
// may hold its ports or its plugin's sockets. That one in turn waits for its own.
func (r *allocRunner) awaitPrevious(ctx context.Context) error {
	select {
	case <-r.node.assigned:
	case <-ctx.Done():
		return ctx.Err()
	}
	previous := r.node.runner(r.alloc.Previous)
	if previous == nil || previous.stopping.Err() == nil {
		return nil
	}
	select {
	case <-previous.ended:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// essential reports whether unmounts may depend on one of the group's tasks.
func (r *allocRunner) essential() bool {
	needed := r.node.needed.Load()
	return slices.ContainsFunc(r.tasks, func(t *taskRunner) bool {
		return t.spec.Plugin != nil && (t.record().Proven || needed == nil || slices.Contains(*needed, t.spec.Plugin.ID))
	})
}

// persist is [Node.persist], and shows each failure as a wait of the allocation.
func (r *allocRunner) persist(ctx context.Context, what string, try func() error) error {
	return r.node.persist(ctx, what, func() error {
		err := try()
		r.troubled(what, err)
		return err
	})
}

// troubled shows the failure as a wait of the allocation. Without an error it ends that wait.
func (r *allocRunner) troubled(what string, err error) {
	var why *problem.Problem
	if err != nil {
		why = problem.New(problem.NodeFault, "cannot %s: %v", what, err).At("", r.node.config.Name, "")
	}
	if !problem.Equal(r.trouble.Swap(why), why) {
		r.node.changed()
	}
}

// source is where the group's volume of that name is on the host, or "" for a host
// volume that the node does not have.
func (r *allocRunner) source(name string) (path model.HostPath, readOnly bool) {
	if claim := r.alloc.Claim(name); claim != nil {
		return r.node.config.Dir.Target(claim.Handle, r.alloc.ID), claim.ReadOnly
	}
	for _, request := range r.group.HostVolumes {
		if request.Name == name {
			offered := r.node.self.HostVolumes[request.SourceFor(r.alloc.Index)]
			return offered.Path, offered.ReadOnly || request.ReadOnly
		}
	}
	return "", true
}

// writers names, for each volume that a task may write to, the user that a new one
// goes to: the first such task's that is not root, with the main tasks ahead of the others.
func (r *allocRunner) writers(ctx context.Context) map[string]driver.User {
	writers, undecided := map[string]driver.User{}, map[string]bool{}
	byHook := func(a, b *taskRunner) int { return cmp.Compare(a.spec.Hook, b.spec.Hook) }
	for _, task := range slices.SortedStableFunc(slices.Values(r.tasks), byHook) {
		for _, m := range task.spec.Mounts {
			if claim := r.alloc.Claim(m.Volume); claim == nil || claim.ReadOnly || m.ReadOnly || writers[m.Volume].UID != 0 {
				continue
			}
			user, err := task.foresee(ctx)
			writers[m.Volume], undecided[m.Volume] = user, undecided[m.Volume] || err != nil
		}
	}
	// A task that cannot be prepared yet may turn out to be the one.
	maps.DeleteFunc(writers, func(volume string, user driver.User) bool { return undecided[volume] && user.UID == 0 })
	return writers
}

// save writes the allocation to the journal, and fails only when ctx ends.
func (r *allocRunner) save(ctx context.Context) error {
	return r.persist(ctx, "record an allocation", r.trySave)
}

func (r *allocRunner) trySave() error {
	r.saving.Lock()
	defer r.saving.Unlock()
	return r.node.journal.PutAlloc(r.record())
}

func (r *allocRunner) record() journal.Alloc {
	r.mu.Lock()
	record := journal.Alloc{Alloc: *r.alloc, JobName: r.jobName, JobType: r.jobType, Group: *r.group, Tasks: maps.Clone(r.records)}
	r.mu.Unlock()
	record.Offers, record.Boot = r.services.set.Offers(), r.node.self.Home.Boot
	return record
}

func (r *allocRunner) status() model.AllocStatus {
	// Released is read first: all that is read after it is at least as new.
	status := model.AllocStatus{ID: r.alloc.ID, Released: closed(r.released), Tasks: map[string]model.TaskStatus{}}
	status.Services = r.services.status()
	status.Waits = slices.Concat(r.node.volumes.Waits(r.alloc), r.templateWaits())
	if why := r.trouble.Load(); why != nil {
		status.Waits = append(status.Waits, *why)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, record := range r.records {
		if record.Status.State == model.TaskPending {
			record.Status.NextStart = problem.Moment(record.NextStart)
		}
		status.Tasks[name] = record.Status
	}
	if status.Phase = r.view().Phase(); r.transfer != nil {
		status.Phase = r.transfer.phase()
	}
	return status
}
