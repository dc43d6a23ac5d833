//go:build bench

package bench

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
	"github.com/berth-project/berth/test/strict"
)

// slowRounds is how often a time of many seconds is taken.
const slowRounds = 5

// startWriter returns three servers and three nodes with Berth's defaults, and a job that
// runs on a volume whose plugin fences.
func startWriter(t *testing.T) (*rig.Cluster, rig.Alloc) {
	c := rig.StartCluster(t, rig.Shape{})
	p := c.Plugin(strict.Settings{Fences: true}, model.FencingDetach)
	return c, c.Run(p.Scribe(rig.Volume{ID: "db"}).Job)
}

func TestNodeLost(t *testing.T) {
	if !sandbox.Enter(t, rig.ClusterTools...) {
		return
	}
	c, alloc := startWriter(t)
	var whole, afterDown []time.Duration
	for range slowRounds {
		node, lost := c.NodeOf(alloc), time.Now()
		node.PowerOff()
		c.UntilNodes(api.NodeStatusDown, node)
		down := time.Now()
		next := c.Moved(alloc)
		whole, afterDown = append(whole, time.Since(lost)), append(afterDown, time.Since(down))

		node.Boot()
		c.Output(rig.Job{ID: "back-" + alloc.ID, InJob: rig.OnlyOn(node), Script: "true"})
		c.UntilHealthy("strict")
		alloc = next
	}
	report("cluster: node lost to running elsewhere", whole, "(aim: 20 s)")
	report("cluster: of which after the node is called down", afterDown, "(aim: 2 s)")
}

func TestDrain(t *testing.T) {
	if !sandbox.Enter(t, rig.ClusterTools...) {
		return
	}
	c, alloc := startWriter(t)
	var times []time.Duration
	for range rounds {
		began := time.Now()
		_, err := c.API.Nodes().UpdateDrain(alloc.NodeID, &api.DrainSpec{Deadline: time.Hour}, false, nil)
		require.NoError(t, err)
		next := c.Moved(alloc)
		times = append(times, time.Since(began))

		rig.Until(c.Agent, "/v1/node/"+alloc.NodeID, func(n api.Node) bool { return n.DrainStrategy == nil })
		c.Berth("node", "eligibility", "-enable", alloc.NodeID)
		c.UntilHealthy("strict")
		alloc = next
	}
	report("cluster: drain to running elsewhere", times, "(aim: 500 ms)")
}

func TestLeaderLost(t *testing.T) {
	if !sandbox.Enter(t, rig.ClusterTools...) {
		return
	}
	c := rig.StartCluster(t, rig.Shape{})
	for _, way := range []struct {
		name       string
		lose, back func(*rig.Machine)
	}{
		{"killed", (*rig.Machine).Kill, func(m *rig.Machine) { m.Start() }},
		{"without power", (*rig.Machine).PowerOff, (*rig.Machine).Boot},
	} {
		var accepted, running []time.Duration
		for i := range slowRounds {
			leader, id := c.Leader(), fmt.Sprint("job-", len(way.name), "-", i)
			other := c.Servers[(slices.Index(c.Servers, leader)+1)%len(c.Servers)]
			lost := time.Now()
			way.lose(leader)
			accepted = append(accepted, firstWrite(t, other, id+"-write").Sub(lost))
			submit(t, other.Agent, rig.Job{ID: id})
			running = append(running, time.Since(lost))

			way.back(leader)
			firstWrite(t, leader, id+"-back")
		}
		report("cluster: leader "+way.name+" to writes accepted", accepted, "(aim: 3 s)")
		report("cluster: leader "+way.name+" to a new job running", running, "")
	}
}

// firstWrite begins a write every 50 ms, and returns when the first was acknowledged.
func firstWrite(t *testing.T, server *rig.Machine, id string) time.Time {
	var writers sync.WaitGroup
	defer writers.Wait()
	ctx, cancel := context.WithCancel(rig.Context(t))
	defer cancel()
	acked := make(chan time.Time)
	for {
		writers.Go(func() {
			if server.Write(ctx, id) != nil {
				return
			}
			select {
			case acked <- time.Now():
			case <-ctx.Done():
			}
		})
		select {
		case when := <-acked:
			return when
		case <-time.After(50 * time.Millisecond):
			require.NoError(t, ctx.Err(), "no write was accepted")
		}
	}
}
