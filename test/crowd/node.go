package crowd

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/wire"
)

// These are as on a real node.
const (
	beatPause    = time.Second
	beatPatience = 3 * time.Second
	relinkPause  = 250 * time.Millisecond
)

// Node is one of the crowd.
type Node struct {
	// Node is nil: nothing asks for logs, commands or files.
	wire.Node
	ID   model.NodeID
	Name string

	crowd    *Crowd
	powerOff context.CancelFunc
	assigned chan struct{}

	mu               sync.Mutex
	assignment       wire.Assignment
	off              bool
	running, plugins int
}

func newNode(c *Crowd, name string, id model.NodeID) *Node {
	return &Node{ID: id, Name: name, crowd: c, assigned: make(chan struct{}, 1)}
}

// PowerOff ends the node without a goodbye.
func (n *Node) PowerOff() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.off = true
	n.powerOff()
}

// Assign implements [wire.Node].
func (n *Node) Assign(assignment wire.Assignment) {
	n.mu.Lock()
	n.assignment = assignment
	n.mu.Unlock()
	select {
	case n.assigned <- struct{}{}:
	default:
	}
}

// Sample implements [wire.Node].
func (n *Node) Sample(context.Context, model.Handle) (*model.Sample, error) {
	return &model.Sample{At: time.Now()}, nil
}

func (n *Node) describe(plugins []model.PluginInstance) *model.Node {
	return &model.Node{
		ID: n.ID, Name: n.Name, Datacenter: "dc1", Address: "127.0.0.1", Cores: 16, Plugins: plugins,
		Home:       model.Home{Machine: n.Name, Boot: n.Name, Dir: n.Name, Start: 1},
		Capacity:   model.Resources{CPUMHz: 48_000, MemoryMiB: 64 << 10},
		Drivers:    map[model.DriverName]model.DriverInfo{model.Exec: {Healthy: true}},
		Attributes: map[string]string{"kernel.name": "linux", "cpu.arch": "amd64", "unique.hostname": n.Name, "driver.exec": "1"},
	}
}

func (n *Node) stayLinked(on context.Context, server wire.Server) {
	told := told{phases: map[model.AllocID]model.Phase{}, released: map[model.AttachmentID]bool{}}
	for on.Err() == nil {
		alive, cut := context.WithCancel(on)
		if link, err := server.Link(alive, wire.Hello{Report: wire.Report{Node: n.describe(told.plugins)}}, n); err == nil {
			var running sync.WaitGroup
			running.Go(func() { defer cut(); _ = link.Wait() })
			running.Go(func() { defer cut(); keepBeating(alive, link) })
			if err := n.keepReporting(alive, link, &told); err != nil && on.Err() == nil {
				n.crowd.T.Logf("node %s lost its link: %v", n.Name, errors.Join(err, context.Cause(alive)))
				n.crowd.breaks.Add(1)
			}
			cut()
			running.Wait()
		}
		cut()
		pause(on, relinkPause)
	}
}

func keepBeating(alive context.Context, link wire.Link) {
	for ; alive.Err() == nil; pause(alive, beatPause) {
		ctx, cancel := context.WithTimeout(alive, beatPatience)
		_, err := link.Beat(ctx)
		if cancel(); err != nil {
			return
		}
	}
}

func (n *Node) keepReporting(alive context.Context, link wire.Link, told *told) error {
	for {
		n.mu.Lock()
		assignment := n.assignment
		n.mu.Unlock()
		news, plugins := n.news(assignment, told)
		if !slices.EqualFunc(plugins, told.plugins, func(a, b model.PluginInstance) bool { return a.Alloc == b.Alloc }) {
			news.Node = n.describe(plugins)
		}
		if news.Node != nil || news.Allocs != nil || news.Attachments != nil {
			if err := link.Report(alive, news); err != nil {
				return err
			}
			told.note(news, plugins)
			n.mu.Lock()
			n.running, n.plugins = told.running()-len(plugins), len(plugins)
			n.mu.Unlock()
		}
		select {
		case <-n.assigned:
		case <-alive.Done():
			return alive.Err()
		}
	}
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
