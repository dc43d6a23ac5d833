package rig

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/test/sandbox"
	"github.com/berth-project/berth/test/strict"
)

// ClusterTools are what a test with a cluster passes to [sandbox.Enter].
var ClusterTools = []string{"ip", "nsenter", "mount"}

// Shape describes a cluster. What is left out has a default.
type Shape struct {
	// Servers and Nodes are three each by default, named s1, s2, … and n1, n2, …
	Servers, Nodes int
	// Grace is the silence until a node is down. Zero leaves it to Berth.
	Grace time.Duration
	// InServer and InClient are further lines for those blocks.
	InServer, InClient string
}

// Cluster is machines on one network, inside the test's sandbox. A sandbox has room for one.
//
// Its Agent has no process. It stands for one server, and for another once that one is
// stopped or cut off.
type Cluster struct {
	*Agent
	Servers, Nodes []*Machine

	token   string // the path of every machine's copy
	current atomic.Pointer[Machine]
}

// StartCluster returns once all servers have joined and all nodes are ready.
func StartCluster(t *testing.T, shape Shape) *Cluster {
	t.Helper()
	layBridge(t)
	c := &Cluster{token: filepath.Join(sandbox.Dir(t), "join-token")}
	client, err := api.NewClient(&api.Config{Address: Address, HttpClient: &http.Client{Transport: failover{c}}})
	require.NoError(t, err)
	c.Agent = &Agent{T: t, API: client, clustered: true, address: func() string { return c.server().address() }}

	var addresses []string
	for i := range cmp.Or(shape.Servers, 3) {
		addresses = append(addresses, fmt.Sprintf("%q", ipOf(testNumber+1+i)+":4647"))
	}
	servers := strings.Join(addresses, ", ")
	if shape.Grace != 0 {
		shape.InServer += fmt.Sprintf("\nheartbeat_grace = %q", shape.Grace)
	}
	for i := range addresses {
		var join string
		if i > 0 {
			join = fmt.Sprintf("join_token_file = %q\nserver_join { retry_join = [%s] }", c.token, servers)
		}
		c.Servers = append(c.Servers, c.newMachine(fmt.Sprint("s", i+1), fmt.Sprintf("server {\nenabled = true\n%s\n%s\n}\n", join, shape.InServer)))
	}
	for i := range cmp.Or(shape.Nodes, 3) {
		c.Nodes = append(c.Nodes, c.newMachine(fmt.Sprint("n", i+1), fmt.Sprintf(
			"client {\nenabled = true\ncpu_total_compute = 100000\njoin_token_file = %q\nservers = [%s]\n%s\n}\n%s",
			c.token, servers, shape.InClient, allowAll)))
	}

	founder := c.Servers[0]
	c.current.Store(founder)
	founder.Boot()
	token, err := os.ReadFile(filepath.Join(founder.DataDir, "server", "join-token"))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(c.token, token, 0o600))
	c.Boot(c.Machines()[1:]...)
	c.UntilNodes(api.NodeStatusReady, c.Nodes...)
	return c
}

func (c *Cluster) newMachine(name, config string) *Machine {
	t, count := c.T, len(c.Machines())
	t.Helper()
	require.Less(t, count, mostMachines)
	m := &Machine{Name: name, number: testNumber + 1 + count, machineID: File(t, "machine-id", fmt.Sprintf("%x\n", randomBytes()))}
	m.IP = ipOf(m.number)
	address := "http://" + m.IP + ":4646"
	m.Agent = New(t, "-insecure", "-config", File(t, "agent.hcl", fmt.Sprintf("name = %q\nbind_addr = %q\n%s", name, m.IP, config)))
	m.address, m.spawn, m.clustered = func() string { return address }, m.enter, true
	var err error
	m.API, err = api.NewClient(&api.Config{Address: address, HttpClient: &http.Client{Transport: direct}})
	require.NoError(t, err)
	return m
}

// direct uses no proxy, and keeps no connection that a loss of power could leave dead.
var direct = &http.Transport{DisableKeepAlives: true}

// failover sends each request to the cluster's current server.
type failover struct{ cluster *Cluster }

func (f failover) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.URL.Host, req.Host = f.cluster.server().IP+":4646", ""
	return direct.RoundTrip(req)
}

func (m *Machine) answers() bool { return m.running.Load() && !m.isolated.Load() }

// server keeps to one for as long as it answers, so that a test reads its own writes.
func (c *Cluster) server() *Machine {
	if i := slices.IndexFunc(c.Servers, (*Machine).answers); i >= 0 && !c.current.Load().answers() {
		c.current.Store(c.Servers[i])
	}
	return c.current.Load()
}

// Machines lists the servers and then the nodes.
func (c *Cluster) Machines() []*Machine { return slices.Concat(c.Servers, c.Nodes) }

// Boot boots machines that may need each other to become ready.
func (c *Cluster) Boot(machines ...*Machine) {
	c.T.Helper()
	for _, m := range machines {
		m.PowerOn()
	}
	c.StartAgents(machines...)
}

// StartAgents starts agents that may need each other to become ready.
func (c *Cluster) StartAgents(machines ...*Machine) {
	c.T.Helper()
	for _, m := range machines {
		m.Launch()
	}
	for _, m := range machines {
		m.Ready()
	}
}

// Leader returns the leader, once there is one that is neither stopped nor cut off.
func (c *Cluster) Leader() *Machine {
	c.T.Helper()
	var i int
	Eventually(c.T, "a server leads", func() bool {
		addr, _ := netip.ParseAddrPort(Get[string](c.Agent, "/v1/status/leader"))
		i = slices.IndexFunc(c.Servers, func(m *Machine) bool { return m.IP == addr.Addr().String() && m.answers() })
		return i >= 0
	})
	return c.Servers[i]
}

// NodeOf returns the machine that the allocation is placed on.
func (c *Cluster) NodeOf(alloc Alloc) *Machine {
	c.T.Helper()
	i := slices.IndexFunc(c.Nodes, func(m *Machine) bool { return m.Name == alloc.NodeName })
	require.NotEqual(c.T, -1, i, "there is no node %q", alloc.NodeName)
	return c.Nodes[i]
}

// Others lists the nodes but one.
func (c *Cluster) Others(node *Machine) []*Machine {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(m *Machine) bool { return m == node })
}

// UntilNodes returns once all of the nodes have the status.
func (c *Cluster) UntilNodes(status string, nodes ...*Machine) {
	c.T.Helper()
	Until(c.Agent, "/v1/nodes", func(listed []api.NodeListStub) bool {
		return !slices.ContainsFunc(nodes, func(m *Machine) bool {
			return !slices.ContainsFunc(listed, func(n api.NodeListStub) bool { return n.Name == m.Name && n.Status == status })
		})
	})
}

// NewPlugin returns a back end that all nodes share, and that no task serves yet.
func (c *Cluster) NewPlugin(settings strict.Settings) *Plugin {
	c.T.Helper()
	p := c.Agent.NewPlugin(settings)
	p.hosts = nil
	for _, m := range c.Nodes {
		p.hosts = append(p.hosts, m.Agent)
	}
	return p
}

// Plugin runs the strict plugin as a monolith on every node, and returns once all are
// healthy. Each node's ID is "csi-" and its name. The fencing may be empty.
func (c *Cluster) Plugin(settings strict.Settings, fencing model.Fencing) *Plugin {
	c.T.Helper()
	p := c.NewPlugin(settings)
	p.Fencing = fencing
	c.Submit(p.Job(model.Exec, strict.Monolith))
	c.UntilHealthy("strict")
	return p
}

// UntilHealthy returns once the plugin is healthy on every node.
func (c *Cluster) UntilHealthy(plugin string) {
	c.T.Helper()
	Until(c.Agent, "/v1/plugin/csi/"+plugin, func(p nomadcompat.PluginView) bool { return p.NodesHealthy == len(c.Nodes) })
}

// Moved returns the allocation that runs in the place of an earlier one, on whatever node.
func (c *Cluster) Moved(from Alloc) Alloc {
	c.T.Helper()
	return c.UntilLatest(from.JobID, func(alloc Alloc) bool {
		return alloc.ID != from.ID && alloc.DesiredStatus == api.AllocDesiredStatusRun && alloc.ClientStatus == api.AllocClientStatusRunning
	})
}
