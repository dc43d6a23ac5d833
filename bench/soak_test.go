//go:build bench

package bench

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
	"github.com/berth-project/berth/test/strict"
)

var soakTime = flag.Duration("soak", 20*time.Minute, "how long TestSoak runs")

const (
	// soakVar takes the flag into the sandbox.
	soakVar = "BERTH_TEST_SOAK"
	// A round lasts at least roundTime, so that a fast machine does the same work as a slow one.
	roundTime = 20 * time.Second
	// What has ended is collected after keptFor, in place of hours.
	keptFor   = 5 * time.Second
	soakGrace = 5 * time.Second
)

// soak is a cluster under churn and faults. Its first server and first node are never
// restarted in a round, since a restart would hide a leak.
type soak struct {
	*rig.Cluster
	steadyServer, steadyNode *rig.Machine
	plugin                   *rig.Plugin
	scribe                   *rig.Scribe
	// anchor is one allocation on the steady node, in which streams are opened and abandoned.
	anchor rig.Alloc
	// These count the streams that did open, and the requests that had to be made again.
	logs, execs, events, retries atomic.Int64
}

// TestSoak fails unless all that the agents hold levels off. Each round has one fault in the midst
// of the same churn, takes away what it has made, and ends with a sample.
func TestSoak(t *testing.T) {
	if os.Getenv(soakVar) == "" {
		t.Setenv(soakVar, soakTime.String())
	}
	if !sandbox.Enter(t, append([]string{"mkfs.ext4"}, rig.ClusterTools...)...) {
		return
	}
	length, err := time.ParseDuration(os.Getenv(soakVar))
	require.NoError(t, err)
	s := startSoak(t)
	var taken checkups
	defer func() { taken.print(os.Stdout) }()

	faults, began := s.faults(), time.Now()
	for round := 0; time.Since(began) < length; round++ {
		over := time.After(roundTime)
		var work sync.WaitGroup
		for _, story := range s.stories() {
			work.Go(func() { story(round) })
		}
		// The offset makes a fault meet another step of the churn each time.
		time.Sleep(time.Duration(round%7) * 150 * time.Millisecond)
		faults[round%len(faults)](round / len(faults))
		work.Wait()
		require.False(t, t.Failed(), "round %d failed", round)
		s.recover()
		s.abandonStreams(round)
		<-over
		taken = append(taken, s.sample(time.Since(began)))
	}
	s.finish(len(taken))
	require.Empty(t, taken.growing(), "these have not levelled off")
}

func startSoak(t *testing.T) *soak {
	c := rig.StartCluster(t, rig.Shape{Grace: soakGrace, InServer: fmt.Sprintf(
		"eval_gc_threshold = %q\nbatch_eval_gc_threshold = %[1]q\njob_gc_threshold = %[1]q", keptFor)})
	s := &soak{Cluster: c, steadyServer: c.Servers[0], steadyNode: c.Nodes[0]}
	s.plugin = c.Plugin(strict.Settings{Fences: true, List: true, Snapshots: true, Stats: true, NodeHealth: true}, model.FencingDetach)
	c.Berth("job", "run", "-var", "berth="+rig.Binary("berth"), "../examples/plugins/local.nomad.hcl")
	c.UntilHealthy("local")
	s.scribe = s.plugin.Scribe(rig.Volume{ID: "scribe"})
	// Its moves would change what the steady node holds.
	s.scribe.Job.InJob = fmt.Sprintf("constraint {\nattribute = \"${node.unique.name}\"\noperator = \"!=\"\nvalue = %q\n}", s.steadyNode.Name)
	c.Run(s.scribe.Job)
	s.startResidents()
	s.fillTrace()
	return s
}

// recover returns once the round's fault has left no trace, and no record is lost.
func (s *soak) recover() {
	s.UntilNodes(api.NodeStatusReady, s.Nodes...)
	s.UntilHealthy("strict")
	s.UntilHealthy("local")
	s.scribe.Writes(s.Running(s.scribe.Job.ID))
	_, err := s.scribe.Check()
	require.NoError(s.T, err)
}

// finish stops every user of a volume, after which nothing may be left of one.
func (s *soak) finish(rounds int) {
	for _, job := range []string{s.scribe.Job.ID, "anchor", "stuck", "web"} {
		s.Berth("job", "stop", "-detach", job)
		s.Settled(job)
	}
	writers, err := s.scribe.Check()
	require.NoError(s.T, err)
	s.plugin.Clean()
	for _, node := range s.Nodes {
		rig.Eventually(s.T, node.Name+" has no loop device", func() bool { return loopDevices(node) == 0 })
	}
	streams := []int64{s.logs.Load(), s.execs.Load(), s.events.Load()}
	require.Positive(s.T, slices.Min(streams), "some kind of stream never opened")
	fmt.Printf("%d rounds; %d writers in turn lost no record; %v streams of logs, exec and events were abandoned; %d requests were repeated\n",
		rounds, len(writers), streams, s.retries.Load())
}
