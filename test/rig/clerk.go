package rig

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/nomad/api"
)

// clerkPace is the time between two writes through one server.
const clerkPace = 500 * time.Millisecond

// Clerk keeps writing through every server's API, and remembers which writes were acknowledged.
type Clerk struct {
	cluster *Cluster
	stop    func()

	mu    sync.Mutex
	acked []string
	// latest is when the newest acknowledged write through each server began.
	latest map[*Machine]time.Time
}

// StartClerk starts a clerk, which works until Check or the end of the test.
func (c *Cluster) StartClerk() *Clerk {
	ctx, cancel := context.WithCancel(c.T.Context())
	var writers sync.WaitGroup
	k := &Clerk{cluster: c, latest: map[*Machine]time.Time{}, stop: func() { cancel(); writers.Wait() }}
	c.T.Cleanup(k.stop)
	for _, server := range c.Servers {
		writers.Go(func() { k.work(ctx, server) })
	}
	return k
}

func (k *Clerk) work(ctx context.Context, server *Machine) {
	for i := 0; ; i++ {
		id, began := fmt.Sprint("clerk-", server.Name, "-", i), time.Now()
		if server.Write(ctx, id) == nil {
			k.mu.Lock()
			k.acked, k.latest[server] = append(k.acked, id), began
			k.mu.Unlock()
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(clerkPace):
		}
	}
}

// Write makes one attempt to store a job that runs nothing.
func (a *Agent) Write(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(ctx, attemptTime)
	defer cancel()
	job := &api.Job{ID: &id, TaskGroups: []*api.TaskGroup{
		api.NewTaskGroup("main", 0).AddTask(api.NewTask("main", "exec").SetConfig("command", "/bin/true")),
	}}
	_, _, err := a.API.Jobs().Register(job, (&api.WriteOptions{}).WithContext(ctx))
	return err
}

// Writes returns once each server that runs and is not cut off has acknowledged a new write.
func (k *Clerk) Writes() {
	k.cluster.T.Helper()
	now := time.Now()
	Eventually(k.cluster.T, "every server takes a write", func() bool {
		k.mu.Lock()
		defer k.mu.Unlock()
		return !slices.ContainsFunc(k.cluster.Servers, func(m *Machine) bool { return m.answers() && k.latest[m].Before(now) })
	})
}

// Check stops the clerk, and requires that every server takes writes and has all that were acknowledged.
func (k *Clerk) Check() {
	k.cluster.T.Helper()
	k.Writes()
	k.stop()
	for _, server := range k.cluster.Servers {
		Until(server.Agent, "/v1/jobs?prefix=clerk-", func(jobs []struct{ ID string }) bool {
			kept := map[string]bool{}
			for _, job := range jobs {
				kept[job.ID] = true
			}
			return !slices.ContainsFunc(k.acked, func(id string) bool { return !kept[id] })
		})
	}
}
