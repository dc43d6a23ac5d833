//go:build bench

package bench

import (
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/strict"
)

// faultTime is how long a fault lasts that need not wait for the cluster to notice.
const faultTime = 3 * time.Second

// faults each return once they have been undone. They are told how often they have had their turn.
func (s *soak) faults() []func(turn int) {
	return []func(int){
		s.killNodeAgent, s.loseLeader, s.failCalls, s.cutOffWriter, s.crashPlugin,
		s.powerOffNode, s.powerOffServer, s.cutOffSteadyNode, s.cutOffLeader,
	}
}

// expendable picks any but the first, which is the steady one.
func expendable(machines []*rig.Machine, turn int) *rig.Machine {
	return machines[1+turn%(len(machines)-1)]
}

func (s *soak) killNodeAgent(turn int) {
	node := expendable(s.Nodes, turn)
	node.Kill()
	time.Sleep(faultTime)
	node.Start()
}

// loseLeader kills the leader. The steady server is only deposed.
func (s *soak) loseLeader(turn int) {
	for s.Leader() == s.steadyServer {
		s.cutOffLeader(turn)
	}
	leader := s.Leader()
	leader.Kill()
	s.Leader()
	leader.Start()
}

func (s *soak) cutOffLeader(int) {
	leader := s.Leader()
	leader.Partition()
	s.Leader()
	leader.Heal()
}

// cutOffWriter has the scribe's volume taken from a node on which it goes on writing.
func (s *soak) cutOffWriter(int) {
	writer := s.Running(s.scribe.Job.ID)
	node := s.NodeOf(writer)
	node.Partition()
	s.scribe.Writes(s.Moved(writer))
	node.Heal()
}

func (s *soak) cutOffSteadyNode(int) {
	s.steadyNode.Partition()
	s.UntilNodes(api.NodeStatusDown, s.steadyNode)
	s.steadyNode.Heal()
}

func (s *soak) powerOffNode(turn int) {
	node := expendable(s.Nodes, turn)
	node.PowerOff()
	s.UntilNodes(api.NodeStatusDown, node)
	node.Boot()
}

func (s *soak) powerOffServer(turn int) {
	server := expendable(s.Servers, turn)
	server.PowerOff()
	time.Sleep(faultTime)
	server.Boot()
}

// failCalls fails every call about a volume, in turn before and after its effect.
func (s *soak) failCalls(turn int) {
	fault := s.plugin.Fault(strict.Fault{Code: codes.Internal, When: []strict.Moment{strict.Before, strict.After}[turn%2]})
	time.Sleep(faultTime)
	require.NoError(s.T, fault.Clear())
}

// crashPlugin kills the plugin on every node, and with it the mounts that it serves.
func (s *soak) crashPlugin(int) {
	processes, err := s.plugin.Processes()
	require.NoError(s.T, err)
	require.Len(s.T, processes, len(s.Nodes))
	for _, process := range processes {
		require.NoError(s.T, s.plugin.Kill(rig.Context(s.T), process))
	}
}
