package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/node/services"
)

// advertiser offers an allocation's services while their tasks run.
type advertiser struct {
	alloc *allocRunner
	set   *services.Set
	wake  chan struct{}
	// assigned is nil until the servers have spoken, and the journal's offers hold until then.
	assigned atomic.Pointer[serviceOrder]
	// withdrawn holds, by task, the start of a run that is being ended. The allocation's lock guards it.
	withdrawn map[string]time.Time
	// noticed are the notices that were given. Only sync touches it.
	noticed map[string]bool
}

// serviceOrder is what may change about an allocation's services while it runs.
type serviceOrder struct {
	specs  []model.ServiceSpec
	canary bool
}

func newAdvertiser(r *allocRunner, earlier []model.Offer) *advertiser {
	a := &advertiser{alloc: r, wake: make(chan struct{}, 1), withdrawn: map[string]time.Time{}, noticed: map[string]bool{}}
	a.set = services.NewSet(a, earlier)
	return a
}

func (a *advertiser) assign(specs []model.ServiceSpec, canary bool) {
	// Each assignment comes to every allocation, and many have no service.
	if before := a.assigned.Swap(&serviceOrder{specs: specs, canary: canary}); before == nil || len(before.specs)+len(specs) > 0 {
		a.reconsider()
	}
}

// reconsider says that a task has started or ended. It never blocks.
func (a *advertiser) reconsider() {
	select {
	case a.wake <- struct{}{}:
	default:
	}
}

// start keeps the offers up to date until ctx ends or stop is called, which waits for that.
func (a *advertiser) start(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		defer a.set.Wait()
		defer context.AfterFunc(a.alloc.stopping, a.reconsider)()
		for ctx.Err() == nil {
			a.sync(ctx)
			select {
			case <-a.wake:
			case <-ctx.Done():
			}
		}
	})
	return func() {
		cancel()
		running.Wait()
		a.announce()
	}
}

func (a *advertiser) sync(ctx context.Context) {
	offers := a.offers()
	if order := a.assigned.Load(); order != nil {
		held := offers
		offers = nil
		for _, spec := range order.specs {
			if offer, ok := a.offer(spec, order.canary, held); ok {
				offers = append(offers, offer)
			}
		}
	}
	a.set.Keep(ctx, offers)
}

// run returns the present run of a task, or of the group if the name is empty.
func (a *advertiser) run(owner string) (started time.Time, live bool) {
	r := a.alloc
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, task := range r.group.Tasks {
		status := r.records[task.Name].Status
		if (task.Name == owner || owner == "" && task.Hook == model.MainTask) && status.State == model.TaskRunning && !status.Started.Equal(a.withdrawn[task.Name]) {
			if live = true; status.Started.After(started) {
				started = status.Started
			}
		}
	}
	return started, live && r.stopping.Err() == nil
}

// offers leaves out what sync has yet to drop, so that no report is behind its tasks.
func (a *advertiser) offers() []model.Offer {
	return slices.DeleteFunc(a.set.Offers(), func(offer model.Offer) bool {
		started, live := a.run(offer.Service.Owner)
		return !live || offer.Service.Owner != "" && !started.Equal(offer.Run)
	})
}

func (a *advertiser) status() (all []model.ServiceStatus) {
	for _, offer := range a.offers() {
		s := offer.Service
		port, _ := strconv.Atoi(s.Port) // A service without a port has zero.
		all = append(all, model.ServiceStatus{
			ID: s.ID, Name: s.Name, Owner: s.Owner, InConsul: s.Consul && a.alloc.node.consul != nil,
			Address: s.Address, Port: port, Tags: s.Tags, Meta: s.Meta, Checks: offer.Checks,
		})
	}
	return all
}

// withdrawServices comes before the task is told to end. The group's go with its last task.
func (t *taskRunner) withdrawServices(ctx context.Context) {
	a, started := t.alloc.services, t.record().Status.Started
	t.alloc.mu.Lock()
	a.withdrawn[t.spec.Name] = started
	t.alloc.mu.Unlock()
	a.reconsider()
	a.announce()
	if order := a.assigned.Load(); t.node.consul != nil && order != nil &&
		slices.ContainsFunc(order.specs, func(s model.ServiceSpec) bool { return s.Consul }) {
		t.node.consul.Flush(ctx)
	}
}

func (a *advertiser) announce() {
	n := a.alloc.node
	if n.changed(); n.consul != nil {
		n.consul.Wake()
	}
}

// Changed implements [services.Host].
func (a *advertiser) Changed(ctx context.Context) {
	a.announce()
	_ = a.alloc.save(ctx) // It fails only when ctx ends.
}

// Started implements [services.Host].
func (a *advertiser) Started(task string) time.Time {
	if started, live := a.run(task); live {
		return started
	}
	return time.Time{}
}

// Restart implements [services.Host].
func (a *advertiser) Restart(task, reason string) {
	for _, t := range a.alloc.tasks {
		if task == "" || t.spec.Name == task {
			t.restart(reason, true)
		}
	}
}

// Exec implements [services.Host].
func (a *advertiser) Exec(ctx context.Context, task string, command []string, output io.Writer) (int, error) {
	t := a.alloc.task(task)
	process := t.watched.Load()
	if process == nil {
		return 0, fmt.Errorf("task %q is not running", task)
	}
	code, err := (*process).Exec(ctx, driver.Command{Args: each(command, t.expander(false)), Stdout: output, Stderr: output})
	if err != nil {
		return 0, errors.New(t.scrub(err.Error()))
	}
	return code, nil
}

// notice puts an event on the service's task, or on the first task for the group's.
func (a *advertiser) notice(owner, message string) {
	a.speaker(owner).update(nil, event(model.EventNotice, "%s", message))
}

func (a *advertiser) speaker(owner string) *taskRunner {
	if owner == "" {
		return a.alloc.tasks[0]
	}
	return a.alloc.task(owner)
}
