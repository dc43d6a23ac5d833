package place

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
)

func (w *world) changeNode(id model.NodeID, change func(*model.Node)) {
	node := *w.State.Node(id)
	change(&node)
	w.State = w.State.With(&node)
}

func TestDistinctPropertyLimitsTheAllocationsOfEachValue(t *testing.T) {
	w := newWorld(t, "a", "b", "c", "rackless")
	for id, rack := range map[model.NodeID]string{"a": "1", "b": "1", "c": "2"} {
		w.changeNode(id, func(n *model.Node) { n.Meta = map[string]string{"rack": rack} })
	}
	g := group(5, 10)
	g.Constraints = []model.Constraint{{Left: "${meta.rack}", Operator: model.OpDistinctProperty, Right: "2"}}
	w.submit("db", model.Service, g)
	racks := map[string]int{}
	for _, a := range w.live("db") {
		racks[w.State.Node(a.Node).Meta["rack"]]++
	}
	require.Equal(t, map[string]int{"1": 2, "2": 2}, racks)
	require.Contains(t, w.blocked("db")[0].Problem.Message, "distinct_property allows only 2")

	g.Count, g.Tasks = 4, group(0, 20).Tasks
	w.submit("db", model.Service, g)
	require.Empty(t, w.blocked("db"), "a replacement does not count what it replaces")
}

func TestAStaticPortIsTakenOnOneAddress(t *testing.T) {
	w := newWorld(t, "a")
	w.changeNode("a", func(n *model.Node) {
		n.Address, n.Meta = "10.0.0.1", map[string]string{"net": "lan"}
		n.HostNetworks = map[string]string{"lan": "10.1.0.1", "same": "10.0.0.1"}
	})
	place := func(id string, port model.Port) string {
		g := group(1, 10)
		port.Host = 80
		g.Network.Ports = []model.Port{port}
		if w.submit(id, model.Service, g); len(w.live(id)) == 0 {
			return w.blocked(id)[0].Problem.Message
		}
		return w.live(id)[0].Ports[0].Address
	}
	require.Empty(t, place("default", model.Port{}))
	require.Equal(t, "10.1.0.1", place("lan", model.Port{HostNetwork: "${meta.net}"}))
	require.Contains(t, place("again", model.Port{HostNetwork: "lan"}), "port 80 is taken")
	require.Contains(t, place("same", model.Port{HostNetwork: "same"}), "port 80 is taken")
	require.Equal(t, "10.1.0.1", place("shared", model.Port{HostNetwork: "lan", Shared: true}))
	require.Contains(t, place("wan", model.Port{HostNetwork: "wan"}), `no address in a host_network "wan"`)
}
