//go:build bench

package bench

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/store"
	"github.com/berth-project/berth/test/rig"
)

const mebibyte = 1 << 20

// sample measures every machine, and counts the records.
func (s *soak) sample(at time.Duration) checkup {
	taken := checkup{at: at, leader: s.Leader().Name, values: map[series]float64{}}
	for _, m := range s.Machines() {
		for what, value := range s.measure(m) {
			taken.values[series{m.Name, what}] = value
		}
	}
	s.persist("save a snapshot", func(w *api.WriteOptions) error {
		saved, err := s.API.Operator().Snapshot(new(api.QueryOptions).WithContext(w.Context()))
		if err != nil {
			return err
		}
		defer saved.Close()
		summary, err := store.Inspect(saved)
		for kind, count := range summary.Records {
			if kind == doubts.name {
				taken.values[series{"records", doubts}] = float64(count)
				continue
			}
			taken.values[series{"records", gauge{name: kind, slack: 2}}] = float64(count)
			taken.values[series{"records", allRecords}] += float64(count)
		}
		return err
	})
	return taken
}

func (s *soak) measure(m *rig.Machine) map[gauge]float64 {
	process, err := procfs.NewProc(m.PID())
	require.NoError(s.T, err)
	status, err := process.NewStatus()
	require.NoError(s.T, err)
	table, err := process.MountInfo()
	require.NoError(s.T, err)
	neighbours, err := filepath.Glob(fmt.Sprintf("/proc/%d/root/proc/[0-9]*", m.PID()))
	require.NoError(s.T, err)
	metrics := s.scrape(m)
	found := map[gauge]float64{
		goroutines: metrics["go_goroutines"], descriptors: metrics["process_open_fds"], metricSeries: float64(len(metrics)),
		mounts: float64(len(table)), processes: float64(len(neighbours)), files: countFiles(m.DataDir),
	}
	goal, resident := metrics["go_memstats_next_gc_bytes"]/mebibyte, float64(status.RssAnon)/mebibyte
	require.Positive(s.T, min(found[goroutines], found[descriptors], goal), "%s lacks a metric", m.Name)
	if size, isServer := metrics["etcd_mvcc_db_total_size_in_bytes"]; isServer {
		found[heapGoal], found[anonymous] = goal, resident
		found[etcdFile], found[etcdInUse] = size/mebibyte, metrics["etcd_mvcc_db_total_size_in_use_in_bytes"]/mebibyte
	} else {
		found[nodeHeapGoal], found[nodeMemory] = goal, resident
		found[loops], found[journalFile], found[traceFile] = loopDevices(m), s.sizeOf(m, "journal.db"), s.sizeOf(m, "trace.jsonl")
	}
	return found
}

// scrape returns the agent's metrics, by name and labels.
func (s *soak) scrape(m *rig.Machine) map[string]float64 {
	metrics := map[string]float64{}
	for line := range strings.Lines(s.text(m, "/v1/metrics?format=prometheus")) {
		if cut := strings.LastIndex(line, " "); line[0] != '#' {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[cut:]), 64)
			require.NoError(s.T, err)
			metrics[line[:cut]] = value
		}
	}
	return metrics
}

func (s *soak) text(m *rig.Machine, path string) string {
	body, err := m.API.Raw().Response(path, new(api.QueryOptions).WithContext(rig.Context(s.T)))
	require.NoError(s.T, err)
	defer body.Close()
	text, err := io.ReadAll(body)
	require.NoError(s.T, err)
	return string(text)
}

func (s *soak) sizeOf(node *rig.Machine, name string) float64 {
	info, err := os.Stat(filepath.Join(node.DataDir, "client", name))
	if os.IsNotExist(err) {
		return 0
	}
	require.NoError(s.T, err)
	return float64(info.Size()) / mebibyte
}

// countFiles sees none of the machine's mounts. What goes during the walk is not counted.
func countFiles(dir string) (count float64) {
	_ = filepath.WalkDir(dir, func(string, fs.DirEntry, error) error { count++; return nil })
	return count
}

// loopDevices counts those whose file is, or was, in the node's data directory.
func loopDevices(node *rig.Machine) (count float64) {
	devices, _ := filepath.Glob("/sys/block/loop*/loop/backing_file") // The pattern is well formed.
	for _, device := range devices {
		if backing, _ := os.ReadFile(device); strings.Contains(string(backing), node.DataDir) {
			count++
		}
	}
	return count
}
