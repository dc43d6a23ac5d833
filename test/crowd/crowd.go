// Package crowd plays many nodes in one process. Each has its own key and connection, and speaks
// the real protocol to a real server. None starts a task or mounts anything: it says that it has,
// as soon as its assignment allows. Their plugin is played in the same way.
package crowd

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/wire/rpc"
	"github.com/berth-project/berth/internal/wire/trust"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
)

// Plugin is the ID of the crowd's plugin. It attaches, and its detach fences.
const Plugin = "crowd"

// Crowd is a server and its nodes. The first node runs the controller.
type Crowd struct {
	*rig.Agent
	Nodes []*Node

	backEnd backEnd
	// breaks counts the links that ended while their node was on.
	breaks atomic.Int64
}

// Start returns once a new server has so many nodes, and their plugin is healthy on all.
func Start(t *testing.T, nodes int) *Crowd {
	t.Helper()
	c := &Crowd{Agent: rig.New(t, "-config", rig.File(t, "server.hcl", "server { enabled = true }")).Start()}
	c.backEnd = backEnd{t: t, attached: map[model.ExternalID]string{}}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	dir := sandbox.Dir(t)
	for i := range nodes {
		n := newNode(c, fmt.Sprint("n", i), model.NodeID(uuid.NewString()))
		credentials, err := trust.OpenCredentials(filepath.Join(dir, n.Name))
		require.NoError(t, err)
		dialer := rpc.NewDialer(rpc.DialerConfig{
			Node: n.ID, Credentials: credentials, Servers: []string{"127.0.0.1:4647"}, Log: slog.Default(),
			TokenFile: filepath.Join(c.DataDir, "server", "join-token"), LearntFile: filepath.Join(dir, n.Name, "servers"),
		})
		on, off := context.WithCancel(t.Context())
		n.powerOff, c.Nodes = off, append(c.Nodes, n)
		running.Go(func() { n.stayLinked(on, dialer) })
	}
	c.Submit(pluginJob("controller", "service", model.ControllerPlugin, "constraint {\nattribute = \"${node.unique.name}\"\nvalue = \"n0\"\n}"))
	c.Submit(pluginJob("nodes", "system", model.NodePlugin, ""))
	rig.Eventually(t, "the plugin runs on every node", func() bool { return c.count(func(n *Node) int { return n.plugins }) == nodes+1 })
	return c
}

func pluginJob(id, kind string, role model.PluginType, inJob string) rig.Job {
	return rig.Job{ID: id, Type: kind, InJob: inJob, InTask: fmt.Sprintf("csi_plugin {\nid = %q\ntype = %q\nfencing = \"detach\"\n}", Plugin, role)}
}

// Running counts the allocations, other than the plugin's, that nodes which are on have reported
// running. A report counts once the server has answered that it is stored.
func (c *Crowd) Running() int { return c.count(func(n *Node) int { return n.running }) }

// Attached counts the volumes that the back end has attached.
func (c *Crowd) Attached() int { return c.backEnd.count() }

// Breaks counts the links that have ended while their node was on.
func (c *Crowd) Breaks() int { return int(c.breaks.Load()) }

func (c *Crowd) count(what func(*Node) int) (sum int) {
	for _, n := range c.Nodes {
		n.mu.Lock()
		if !n.off {
			sum += what(n)
		}
		n.mu.Unlock()
	}
	return sum
}
