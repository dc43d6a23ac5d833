package rig

import (
	"strconv"
	"testing"
)

// BareMachines powers on machines as a [Cluster] has them, whose agents have no
// configuration and are not started.
func BareMachines(t *testing.T, names ...string) []*Machine {
	t.Helper()
	layBridge(t)
	c := &Cluster{Agent: &Agent{T: t}}
	for _, name := range names {
		m := c.newMachine(name, "")
		m.args = nil
		m.PowerOn()
		c.Nodes = append(c.Nodes, m)
	}
	return c.Nodes
}

// Login is a command that runs its arguments on the machine.
func (m *Machine) Login() []string {
	return []string{"nsenter", "--target", strconv.Itoa(m.host), "--mount", "--net", "--uts", "--pid"}
}
