//go:build bench

package bench

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/opencontainers/cgroups"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/test/engines"
	"github.com/berth-project/berth/test/sandbox"
)

// samplesVar names the file to which each trial adds what it has measured.
const samplesVar = "BERTH_BENCH_SAMPLES"

// side is who does the work.
type side string

const (
	berthSide side = "berth"
	nomadSide side = "nomad"
	floorSide side = "floor"
)

// part is the work that yields some rows of the table.
type part struct {
	driver model.DriverName
	name   string
	trials int
	rows   []row
	agent  func(*agent, noter)
	floor  func(*floor, noter)
}

type sample struct {
	Driver model.DriverName
	Row    string
	Side   side
	Value  float64
}

// noter records a value in its row's unit.
type noter func(row, float64)

func (note noter) time(r row, took time.Duration) { note(r, took.Seconds()*1000) }

// compare gives each trial a sandbox to itself, so that no side meets the other's processes,
// mounts or containers. The sides take turns, in an order that reverses each time.
func compare(t *testing.T, parts []part) {
	sides := []side{berthSide, floorSide}
	if _, err := exec.LookPath("nomad"); err == nil {
		sides = append(sides, nomadSide)
	}
	// A sandbox comes through here too, on the way to its one trial.
	if os.Getenv(samplesVar) == "" {
		t.Setenv(samplesVar, filepath.Join(t.TempDir(), "samples"))
		t.Setenv("BERTH_TEST_SHOW", "")
		defer func() { printTable(parts, readSamples(t)) }()
	}
	for _, p := range parts {
		t.Run(string(p.driver)+"/"+p.name, func(t *testing.T) {
			for trial := range p.trials {
				for _, s := range sides {
					t.Run(fmt.Sprint(s, trial+1), func(t *testing.T) { p.try(t, s) })
				}
				slices.Reverse(sides)
			}
		})
	}
}

func (p part) try(t *testing.T, s side) {
	tools := []string{"runc", "ldd"}
	if p.driver == model.Docker {
		tools = engines.Tools
	}
	if !sandbox.Enter(t, tools...) {
		return
	}
	narrowCgroups(t)
	var docker *engines.Engines
	if p.driver == model.Docker {
		docker = engines.Start(t, "--bridge=none")
		docker.Load(engines.Image{})
	}
	syscall.Sync() // What the last trial left to write is not this one's to wait for.
	file, err := os.OpenFile(os.Getenv(samplesVar), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	require.NoError(t, err)
	defer file.Close()
	var samples bytes.Buffer
	var note noter = func(r row, value float64) {
		require.NoError(t, json.NewEncoder(&samples).Encode(sample{p.driver, r.name, s, value}))
	}
	if s == floorSide {
		p.floor(startFloor(t, docker), note)
	} else {
		a := startAgent(t, s, p.driver)
		note.time(pluginHealthy, a.untilHealthy)
		p.agent(a, note)
	}
	// Only a trial that has passed its checks gets here.
	_, err = samples.WriteTo(file)
	require.NoError(t, err)
}

func readSamples(t *testing.T) (samples []sample) {
	text, _ := os.ReadFile(os.Getenv(samplesVar)) // There is none if every trial was skipped.
	for line := range bytes.Lines(text) {
		var s sample
		require.NoError(t, json.Unmarshal(line, &s))
		samples = append(samples, s)
	}
	return samples
}

// narrowCgroups makes the sandbox's cgroup the top of each v1 hierarchy, as in a container.
// Nomad makes its own at the top, where they would outlast the trial.
func narrowCgroups(t *testing.T) {
	if cgroups.IsCgroup2UnifiedMode() {
		return
	}
	own, err := cgroups.ParseCgroupFile("/proc/self/cgroup")
	require.NoError(t, err)
	mounts, err := cgroups.GetCgroupMounts(false)
	require.NoError(t, err)
	for _, m := range mounts {
		place, known := own[m.Subsystems[0]]
		if !known {
			place = own[cgroups.CgroupNamePrefix+m.Subsystems[0]]
		}
		dir := filepath.Join(m.Mountpoint, strings.TrimPrefix(place, m.Root))
		tree, err := unix.OpenTree(unix.AT_FDCWD, dir, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
		require.NoError(t, err)
		require.NoError(t, unix.Unmount(m.Mountpoint, unix.MNT_DETACH))
		require.NoError(t, unix.MoveMount(tree, "", unix.AT_FDCWD, m.Mountpoint, unix.MOVE_MOUNT_F_EMPTY_PATH))
		require.NoError(t, unix.Close(tree))
	}
}
