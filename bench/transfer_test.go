//go:build bench

package bench

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
	"github.com/berth-project/berth/test/strict"
)

const (
	transferRounds = 5
	// tar keeps all that a transfer keeps.
	tar = "tar --format=posix --numeric-owner --sparse --xattrs --xattrs-include='*' "
)

// mix makes an archive of so many units, each a file of 128 MiB and 5000 files of up to 16 KiB.
func mix(t *testing.T, units int) string {
	dir, random := sandbox.Dir(t), rand.NewChaCha8([32]byte{})
	write := func(size int, name string) {
		path, data := filepath.Join(dir, "files", name), make([]byte, size)
		_, _ = random.Read(data) // It never fails.
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, data, 0o644))
	}
	for unit := range units {
		write(128<<20, fmt.Sprint("large", unit))
		for i := range 5000 {
			write(int(random.Uint64()%(16<<10)), fmt.Sprintf("small%d/%d/%d", unit, i/100, i))
		}
	}
	run(t, nil, "cd "+dir+"; "+tar+"-C files -cf mix.tar .")
	return filepath.Join(dir, "mix.tar")
}

// cost is what one command took. Its CPU time includes that of the agents.
type cost struct{ wall, cpu time.Duration }

// run starts from a disk that has nothing left to write.
func run(t *testing.T, env []string, script string, agents ...int) cost {
	syscall.Sync()
	warm(t)
	cmd := exec.Command("sh", "-ec", script)
	cmd.Env = env
	before, began := cpuTime(t, agents), time.Now()
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return cost{time.Since(began), cpuTime(t, agents) - before + cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()}
}

// warm touches as much memory as a command's page cache will take, and frees it. A virtual
// machine pays dearly for a page's first use, and that would fall on whichever command came first.
func warm(t *testing.T) {
	pages, err := syscall.Mmap(-1, 0, 1<<30, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON|syscall.MAP_POPULATE)
	require.NoError(t, err)
	require.NoError(t, syscall.Munmap(pages))
}

func cpuTime(t *testing.T, pids []int) (sum time.Duration) {
	const tick, userField = 10 * time.Millisecond, 11
	for _, pid := range pids {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		require.NoError(t, err)
		_, rest, _ := strings.Cut(string(stat), ") ")
		for _, field := range strings.Fields(rest)[userField : userField+2] {
			ticks, err := strconv.Atoi(field)
			require.NoError(t, err)
			sum += time.Duration(ticks) * tick
		}
	}
	return sum
}

// reportSpeed compares each side's best round, since what else differs between rounds is the disk's and the host's doing.
func reportSpeed(what string, ours, theirs []cost, aim string) {
	byWall := func(x, y cost) int { return cmp.Compare(x.wall, y.wall) }
	a, b := slices.MinFunc(ours, byWall), slices.MinFunc(theirs, byWall)
	fmt.Printf("FIGURE %-52s %3d%% of tar's speed: %d ms (CPU %d ms) against %d ms (CPU %d ms)  %s\n",
		what, 100*b.wall/a.wall, a.wall.Milliseconds(), a.cpu.Milliseconds(), b.wall.Milliseconds(), b.cpu.Milliseconds(), aim)
}

// compareWithTar has both sides work on the same filesystem, of which a volume of the strict
// plugin is a directory, and sync what they write. Berth's time includes mounting and unmounting.
func compareWithTar(t *testing.T, a *rig.Agent, where, aim string, agents ...int) {
	archive, berth := mix(t, 4), rig.Binary("berth")
	var imports, unpacks, exports, packs []cost
	// No tree is deleted between rounds, since ext4 is slow to reuse inodes that were just freed.
	for round := range transferRounds {
		id, dir, out := fmt.Sprint("data", round), sandbox.Dir(t), filepath.Join(sandbox.Dir(t), "out.tar")
		a.Create(rig.Volume{ID: id})
		sides := []func(){func() {
			unpacks = append(unpacks, run(t, nil, fmt.Sprintf("%s -C %s -xpf %s; sync -f %[2]s", tar, dir, archive)))
			packs = append(packs, run(t, nil, fmt.Sprintf("%s -C %s -cf %s .; sync %[3]s", tar, dir, out)))
		}, func() {
			imports = append(imports, run(t, a.Environ(), fmt.Sprintf("%s volume import %s %s", berth, id, archive), agents...))
			exports = append(exports, run(t, a.Environ(), fmt.Sprintf("%s volume export %s %s", berth, id, out), agents...))
		}}
		for turn := range sides {
			sides[(round+turn)%2]()
			require.NoError(t, os.Remove(out))
		}
	}
	reportSpeed("export 670 MiB in 20,000 files, "+where, exports, packs, aim)
	reportSpeed("import 670 MiB in 20,000 files, "+where, imports, unpacks, aim)
}

func TestTransferSpeed(t *testing.T) {
	if !sandbox.Enter(t, "tar") {
		return
	}
	a := rig.Start(t)
	a.Plugin(strict.Settings{})
	compareWithTar(t, a, "one agent", "(aim: 80%)", a.PID())
}

func TestTransferSpeedOfARemoteNode(t *testing.T) {
	if !sandbox.Enter(t, slices.Concat(rig.ClusterTools, []string{"tar"})...) {
		return
	}
	c := rig.StartCluster(t, rig.Shape{Servers: 1, Nodes: 1})
	c.Plugin(strict.Settings{}, "")
	compareWithTar(t, c.Agent, "remote node", "", c.Servers[0].PID(), c.Nodes[0].PID())
}

// peakMiB is the most memory that the process has had resident, or zero once it has ended.
func peakMiB(pid int) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	var kib float64
	if _, rest, found := strings.Cut(string(status), "VmHWM:"); found {
		_, _ = fmt.Sscan(rest, &kib) // The kernel writes a number.
	}
	return kib / 1024
}

// commandPeak samples, since a child's rusage starts from the peak of its parent.
func commandPeak(t *testing.T, a *rig.Agent, args ...string) (mib float64) {
	cmd := exec.Command(rig.Binary("berth"), args...)
	cmd.Env = a.Environ()
	require.NoError(t, cmd.Start())
	for now := peakMiB(cmd.Process.Pid); now > 0; now = peakMiB(cmd.Process.Pid) {
		mib = now
		time.Sleep(5 * time.Millisecond)
	}
	require.NoError(t, cmd.Wait())
	return mib
}

func TestTransferMemory(t *testing.T) {
	if !sandbox.Enter(t, "tar") {
		return
	}
	a := rig.Start(t)
	a.Plugin(strict.Settings{})
	for _, units := range []int{1, 10} {
		archive, id := mix(t, units), fmt.Sprint("data", units)
		a.Create(rig.Volume{ID: id})
		for _, direction := range []string{"import", "export"} {
			require.NoError(t, os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", a.PID()), []byte("5"), 0)) // It resets the peak.
			command := commandPeak(t, a, "volume", direction, id, archive)
			what := fmt.Sprintf("peak memory, %s %d MiB in %d files", direction, units*167, units*5001)
			fmt.Printf("FIGURE %-52s agent %.0f MiB, command %.0f MiB  (aim: constant)\n", what, peakMiB(a.PID()), command)
		}
	}
}
