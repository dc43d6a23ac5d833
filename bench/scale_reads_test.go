//go:build bench

package bench

import (
	"context"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/berth-project/berth/test/crowd"
	"github.com/berth-project/berth/test/rig"
)

// readEvery is the pace of the reads. Each starts on time, however slow the earlier ones are.
const readEvery = 40 * time.Millisecond

// reading is users who look at a cluster while it works.
type reading struct {
	cancel  context.CancelFunc
	running sync.WaitGroup
	mu      sync.Mutex
	times   map[string][]time.Duration
}

func startReading(c *crowd.Crowd, work crowd.Work) *reading {
	node := func() string { return string(c.Nodes[rand.IntN(len(c.Nodes))].ID) }
	page := func(path string) func() string { return func() string { return path + "?per_page=100" } }
	plugin := c.Allocs("controller")[0]
	paths := map[string]func() string{
		"a volume":              func() string { return "/v1/volume/csi/" + work.Volume(rand.IntN(work.Allocs())) },
		"a node":                func() string { return "/v1/node/" + node() },
		"a node's allocations":  func() string { return "/v1/node/" + node() + "/allocations" },
		"a job":                 func() string { return "/v1/job/controller" },
		"an allocation":         func() string { return "/v1/allocation/" + plugin.ID },
		"the plugins":           func() string { return "/v1/plugins" },
		"a page of volumes":     page("/v1/volumes"),
		"a page of jobs":        page("/v1/jobs"),
		"a page of allocations": page("/v1/allocations"),
		"a page of nodes":       page("/v1/nodes"),
	}
	ctx, cancel := context.WithCancel(c.T.Context())
	r := &reading{cancel: cancel, times: map[string][]time.Duration{}}
	r.running.Go(func() {
		kinds, began := slices.Sorted(maps.Keys(paths)), time.Now()
		for i := 0; ctx.Err() == nil; i++ {
			time.Sleep(time.Until(began.Add(time.Duration(i) * readEvery)))
			kind := kinds[i%len(kinds)]
			r.running.Go(func() {
				asked := time.Now()
				assert.NoError(c.T, fetch(paths[kind]()))
				took := time.Since(asked)
				r.mu.Lock()
				defer r.mu.Unlock()
				r.times[kind] = append(r.times[kind], took)
			})
		}
	})
	return r
}

func (r *reading) stop(label string) {
	r.cancel()
	r.running.Wait()
	show := func(what string, times []time.Duration, aim string) {
		slices.Sort(times)
		fmt.Printf("FIGURE %s: read %-22s %4d times: median %3d ms, 99th percentile %3d ms  %s\n",
			label, what, len(times), median(times).Milliseconds(), times[len(times)*99/100].Milliseconds(), aim)
	}
	for _, kind := range slices.Sorted(maps.Keys(r.times)) {
		show(kind, r.times[kind], "")
	}
	show("any of these", slices.Concat(slices.Collect(maps.Values(r.times))...), "(aim: 100 ms)")
}

func fetch(path string) error {
	reply, err := http.Get(rig.Address + path) //nolint:noctx // The sandbox ends with the test.
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if _, err = io.Copy(io.Discard, reply.Body); err == nil && reply.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s", path, reply.Status)
	}
	return err
}
