//go:build bench

package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/test/crowd"
	"github.com/berth-project/berth/test/rig"
)

const (
	// readEvery is the pace of the reads. Each starts on time, however slow the earlier ones are.
	readEvery = 40 * time.Millisecond
	// readerVar makes the test binary the reader, so that the crowd's goroutines do not stand in its way.
	readerVar = "BERTH_BENCH_READER"
)

// startReading plays users who look at the cluster while it works. Stopping prints how long they waited.
func startReading(c *crowd.Crowd, work crowd.Work) (stop func()) {
	paths := map[string][]string{
		"a job": {"/v1/job/controller"}, "an allocation": {"/v1/allocation/" + c.Allocs("controller")[0].ID}, "the plugins": {"/v1/plugins"},
	}
	for _, kind := range []string{"volumes", "jobs", "allocations", "nodes"} {
		paths["a page of "+kind] = []string{"/v1/" + kind + "?per_page=100"}
	}
	for _, n := range c.Nodes {
		paths["a node"] = append(paths["a node"], "/v1/node/"+string(n.ID))
		paths["a node's allocations"] = append(paths["a node's allocations"], "/v1/node/"+string(n.ID)+"/allocations")
		paths["a volume"] = append(paths["a volume"], "/v1/volume/csi/"+work.Volume(rand.IntN(work.Allocs())))
	}
	reader := exec.CommandContext(c.T.Context(), os.Args[0])
	reader.Env, reader.Stdout, reader.Stderr = append(os.Environ(), readerVar+"=1"), os.Stdout, os.Stderr
	input, err := reader.StdinPipe()
	require.NoError(c.T, err)
	require.NoError(c.T, reader.Start())
	require.NoError(c.T, json.NewEncoder(input).Encode(paths))
	return func() { require.NoError(c.T, errors.Join(input.Close(), reader.Wait())) }
}

// read takes paths by kind from its input, and reads each kind in turn until the input ends.
func read() error {
	var paths map[string][]string
	if err := json.NewDecoder(os.Stdin).Decode(&paths); err != nil {
		return err
	}
	reading, stop := context.WithCancel(context.Background())
	go func() { defer stop(); _, _ = io.Copy(io.Discard, os.Stdin) }()
	var (
		running sync.WaitGroup
		mu      sync.Mutex
		failure error
	)
	kinds, times, began := slices.Sorted(maps.Keys(paths)), map[string][]time.Duration{}, time.Now()
	for i := 0; reading.Err() == nil; i++ {
		kind, due := kinds[i%len(kinds)], began.Add(time.Duration(i)*readEvery)
		time.Sleep(time.Until(due))
		running.Go(func() {
			err := fetch(paths[kind][rand.IntN(len(paths[kind]))])
			took := time.Since(due)
			mu.Lock()
			defer mu.Unlock()
			times[kind], failure = append(times[kind], took), errors.Join(failure, err)
		})
	}
	running.Wait()
	for _, kind := range slices.Sorted(maps.Keys(times)) {
		showReads(kind, times[kind], "")
	}
	showReads("any of these", slices.Concat(slices.Collect(maps.Values(times))...), "(aim: 100 ms)")
	return failure
}

func showReads(what string, times []time.Duration, aim string) {
	slices.Sort(times)
	fmt.Printf("FIGURE meanwhile, read %-22s %4d times: median %3d ms, 99th percentile %3d ms  %s\n",
		what, len(times), median(times).Milliseconds(), times[len(times)*99/100].Milliseconds(), aim)
}

var keepsConnections = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}

func fetch(path string) error {
	reply, err := keepsConnections.Get(rig.Address + path) //nolint:noctx // The sandbox ends with the test.
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if _, err = io.Copy(io.Discard, reply.Body); err == nil && reply.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s", path, reply.Status)
	}
	return err
}
