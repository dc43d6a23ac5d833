// Package node runs the allocations that the servers assign to one machine. Tasks
// and mounts outlive it: stopping a node leaves them, and the next one takes them up.
package node

import (
	"context"
	"log/slog"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/driver/tasklog"
	"github.com/berth-project/berth/internal/journal"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/mount"
	"github.com/berth-project/berth/internal/node/layout"
	"github.com/berth-project/berth/internal/node/lease"
	"github.com/berth-project/berth/internal/node/network"
	"github.com/berth-project/berth/internal/node/plugins"
	"github.com/berth-project/berth/internal/node/services"
	"github.com/berth-project/berth/internal/node/volumes"
	"github.com/berth-project/berth/internal/wire"
)

// After the journal or a driver has failed, the wait grows from troublePause.
const (
	troublePause = time.Second
	longestPause = 8 * time.Second
)

// Config describes a node.
type Config struct {
	Dir        layout.Root
	Name       string
	Datacenter string
	Class      string
	Pool       string
	Meta       map[string]string
	Version    string
	// Capacity overrides what is measured, where it is not zero.
	Capacity    model.Resources
	HostVolumes map[string]model.HostVolume
	// Interface is the one whose address allocations get. Empty follows the default route.
	Interface string
	// HostNetworks are those that a port may name instead.
	HostNetworks map[string]network.HostNetwork
	Bridge       network.Config
	Drivers      map[model.DriverName]driver.Driver
	Artifacts    model.ArtifactLimits
	// Consul is nil unless the agent was given one.
	Consul *model.Consul
	// ACL has the agent ask for tokens even before the servers have said that the cluster does.
	ACL bool
	Log *slog.Logger
}

// Node is one machine's agent.
type Node struct {
	config Config
	// self is what never changes about the node, and abilities is what may.
	self      model.Node
	abilities atomic.Pointer[abilities]
	bridge    *network.Bridge
	journal   *journal.Journal
	lease     *lease.Keeper
	plugins   *plugins.Set
	volumes   *volumes.Manager
	observer  *observer
	// consul is nil unless the agent was given one.
	consul *services.Mirror

	// inbox holds the latest assignment that has not been looked at.
	inbox chan delivery
	// assigned closes once the first assignment is in force. Until then nothing is
	// started or undone, since the journal may be out of date.
	assigned chan struct{}
	// needed are the plugins that attachments depend on, by the last assignment.
	needed atomic.Pointer[[]model.PluginID]
	// dirty is signalled when there may be something to report.
	dirty chan struct{}
	// unlinked is why there is no link, or nil.
	unlinked atomic.Pointer[error]
	uplink   uplink
	grants   grants

	mu     sync.Mutex
	allocs map[model.AllocID]*allocRunner
	// meetings bring each transfer's call to its allocation.
	meetings map[model.AllocID]chan *transferCall
}

// Open prepares the node's directory and reads what an earlier agent left.
func Open(ctx context.Context, config Config) (_ *Node, err error) {
	for _, dir := range []model.HostPath{config.Dir.Allocs(), config.Dir.Plugins()} {
		if err := os.MkdirAll(string(dir), passDir); err != nil {
			return nil, err
		}
	}
	n := &Node{
		config: config, allocs: map[model.AllocID]*allocRunner{}, meetings: map[model.AllocID]chan *transferCall{},
		inbox: make(chan delivery, 1), assigned: make(chan struct{}), dirty: make(chan struct{}, 1),
	}
	n.unlinked.Store(&errNotLinked)
	if n.journal, err = journal.Open(string(config.Dir.Journal()), layout.Traces()...); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			n.Close()
		}
	}()
	if err := mount.Share(config.Dir.Plugins()); err != nil {
		return nil, err
	}
	if n.self, err = measure(n.journal.NodeID(), config); err != nil {
		return nil, err
	}
	if n.self.Home, err = home(config.Dir, n.journal.Start()); err != nil {
		return nil, err
	}
	if n.lease, err = lease.Open(config.Dir.Lease(), config.Log); err != nil {
		return nil, err
	}
	if n.bridge, err = network.NewBridge(config.Bridge, config.Dir.CNI()); err != nil {
		return nil, err
	}
	if err := n.openConsul(); err != nil {
		return nil, err
	}
	n.checkAbilities(ctx)
	n.observer = newObserver(config)
	n.plugins = plugins.NewSet(func() { n.volumes.Reconsider(); n.changed() }, n.observer.witness)
	if n.volumes, err = volumes.Open(volumes.Config{
		NodeName: config.Name, Root: config.Dir, Journal: n.journal, Plugins: n.plugins, Log: config.Log, Changed: n.changed,
		Lease: n.lease,
	}); err != nil {
		return nil, err
	}
	records, err := n.journal.Allocs()
	if err != nil {
		return nil, err
	}
	for _, record := range records {
		runner := n.newRunner(record)
		for _, task := range runner.tasks {
			task.presumeRunning()
		}
		if runner.transfer != nil {
			runner.stop("Stopping, as its call ended with the last agent")
		}
		n.allocs[record.Alloc.ID] = runner
	}
	return n, nil
}

// ID is the node's identity, which its directory keeps.
func (n *Node) ID() model.NodeID { return n.self.ID }

// Ready closes once the node has joined the servers.
func (n *Node) Ready() <-chan struct{} { return n.assigned }

// Close lets go of the directory. Its shared mount goes only if nothing can be using it.
func (n *Node) Close() {
	if closed(n.assigned) && !slices.ContainsFunc(n.runners(), func(r *allocRunner) bool { return !closed(r.released) }) {
		if err := mount.Unshare(n.config.Dir.Plugins()); err != nil {
			n.config.Log.Debug("left the plugins' directory mounted", "error", err)
		}
	}
	if n.observer != nil {
		n.observer.trace.Close()
	}
	if n.lease != nil {
		n.lease.Close()
	}
	if err := n.journal.Close(); err != nil {
		n.config.Log.Error("cannot close the journal", "error", err)
	}
}

// Run works for the servers until ctx ends, and then tells them that the stop is clean.
// It fails only if they refuse this agent from the start.
func (n *Node) Run(ctx context.Context, server wire.Server) error {
	ctx, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer n.volumes.Wait()
	defer running.Wait()
	defer stop()
	for _, runner := range n.runners() {
		running.Go(func() { runner.run(ctx) })
	}
	unlinked := make(chan error, 1)
	running.Go(func() { unlinked <- n.stayLinked(ctx, server) })
	running.Go(func() { n.watchAbilities(ctx) })
	running.Go(func() { n.mirrorToConsul(ctx) })
	markAssigned := sync.OnceFunc(func() { close(n.assigned) })
	collector := newCollector(n.config.Dir, n.config.Log)
	running.Go(func() { collector.run(ctx) })
	for {
		select {
		case assignment := <-n.inbox:
			n.needed.Store(&assignment.Needed)
			n.grants.enforced.Store(assignment.Enforced)
			for _, runner := range n.reconcile(assignment.Assignment) {
				running.Go(func() { runner.run(ctx) })
			}
			n.volumes.Assign(ctx, assignment.Attachments)
			collector.keep(n.keepers(assignment.Assignment))
			markAssigned()
			assignment.over.markInForce()
		case err := <-unlinked:
			return err
		}
	}
}

// Controller implements [wire.Node].
func (n *Node) Controller(ctx context.Context, call model.Call) (model.Reply, error) {
	return n.plugins.Controller(ctx, call)
}

// Logs implements [wire.Node].
func (n *Node) Logs(ctx context.Context, request wire.LogRequest, emit func(wire.LogChunk) error) error {
	read := tasklog.Request{
		Dir: n.config.Dir.Logs(request.Alloc), Task: request.Task, Stderr: request.Stderr,
		Offset: request.Offset, FromEnd: request.FromEnd,
	}
	if runner := n.runner(request.Alloc); runner != nil && request.Follow {
		select {
		case <-runner.prepared:
			read.Follow = runner.task(request.Task).dead
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return tasklog.Read(ctx, read, func(file string, offset int64, data []byte) error {
		return emit(wire.LogChunk{File: file, Offset: offset, Data: data})
	})
}

// persist repeats something that must succeed before the node can go on, and fails
// only when ctx ends.
func (n *Node) persist(ctx context.Context, what string, try func() error) error {
	for pause := troublePause; ; pause = min(2*pause, longestPause) {
		err := try()
		if err == nil || ctx.Err() != nil {
			return ctx.Err()
		}
		n.config.Log.Error("cannot "+what+"; trying again", "error", err)
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
