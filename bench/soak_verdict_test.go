//go:build bench

package bench

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/stretchr/testify/require"
)

// warmUp is how long it takes to fill what is bounded but large: etcd's revisions and its log in memory.
const warmUp = 5 * time.Minute

// gauge is something that must level off.
type gauge struct {
	name string
	// slack is how far it may rise, and share is that as a part of its level.
	slack, share float64
	// slow ones are judged only in a run whose first quarter covers the warm-up.
	slow bool
	// A gauge with a ceiling is allowed to grow up to that.
	ceiling float64
}

var (
	goroutines   = gauge{name: "goroutines", slack: 4}
	descriptors  = gauge{name: "descriptors", slack: 3}
	processes    = gauge{name: "processes", slack: 1}
	mounts       = gauge{name: "mounts", slack: 1}
	loops        = gauge{name: "loops"}
	files        = gauge{name: "files", slack: 8}
	metricSeries = gauge{name: "series", share: 0.1, slow: true}
	heapGoal     = gauge{name: "heap-goal-MiB", slack: 1, share: 0.1, slow: true}
	anonymous    = gauge{name: "memory-MiB", slack: 2, share: 0.1, slow: true}
	etcdFile     = gauge{name: "etcd-MiB", share: 0.15, slow: true}
	etcdInUse    = gauge{name: "in-use-MiB", share: 0.1, slow: true}
	journalFile  = gauge{name: "journal-MiB", share: 1, slow: true} // It grows by doubling.
	traceFile    = gauge{name: "trace-MiB", ceiling: 8.5}
	allRecords   = gauge{name: "all", slack: 5}
	// An attach without an answer is doubted for an hour, whatever the configuration. So these are not among all.
	doubts = gauge{name: "doubt", ceiling: math.Inf(1)}

	columns = []gauge{
		goroutines, descriptors, processes, mounts, loops, files, metricSeries, heapGoal, anonymous, etcdFile, etcdInUse, journalFile, traceFile, allRecords,
	}
)

// series is a gauge of one machine, or of the records.
type series struct {
	of string
	gauge
}

type checkup struct {
	at     time.Duration
	leader string
	values map[series]float64
}

type checkups []checkup

// all lists the series in the order of the table.
func (taken checkups) all() []series {
	seen := map[series]float64{}
	for _, s := range taken {
		maps.Copy(seen, s.values)
	}
	return slices.SortedFunc(maps.Keys(seen), func(a, b series) int {
		return cmp.Or(cmp.Compare(a.of, b.of), slices.Index(columns, a.gauge)-slices.Index(columns, b.gauge), cmp.Compare(a.name, b.name))
	})
}

// sorted returns the values from when the series' machine was leading, or else from when it was not.
func (taken checkups) sorted(s series, leading bool) (values []float64) {
	for _, one := range taken {
		if leading == (one.leader == s.of) {
			values = append(values, one.values[s])
		}
	}
	slices.Sort(values)
	return values
}

// growing lists the series whose median over the last quarter of the run lies above their highest
// value in the second, as that of a saw-tooth does not. A leader is compared only with a leader.
func (taken checkups) growing() (found []string) {
	const fewest = 3
	quarter := len(taken) / 4
	if quarter < fewest {
		return []string{"the run is too short to tell"}
	}
	warm := taken[len(taken)-1].at >= 4*warmUp
	for _, s := range taken.all() {
		for _, leading := range []bool{false, true} {
			early, late := taken[quarter:2*quarter].sorted(s, leading), taken[len(taken)-quarter:].sorted(s, leading)
			if min(len(early), len(late)) < fewest || s.slow && !warm {
				continue
			}
			if was, is := slices.Max(early), late[len(late)/2]; is > cmp.Or(s.ceiling, was*(1+s.share)+s.slack) {
				found = append(found, fmt.Sprintf("%s of %s: from at most %.4g to %.4g", s.name, s.of, was, is))
			}
		}
	}
	return found
}

// print writes a row for each series, with a column for every tenth of the run.
func (taken checkups) print(w io.Writer) {
	var shown checkups
	for i, s := range taken {
		if i == 0 || (i+1)*10/len(taken) > i*10/len(taken) {
			shown = append(shown, s)
		}
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprint(table, "\tminute\t")
	for _, s := range shown {
		fmt.Fprintf(table, "%.1f\t", s.at.Minutes())
	}
	fmt.Fprint(table, "\n\tleader\t")
	for _, s := range shown {
		fmt.Fprintf(table, "%s\t", s.leader)
	}
	for _, row := range taken.all() {
		fmt.Fprintf(table, "\n%s\t%s\t", row.of, row.name)
		for _, s := range shown {
			fmt.Fprintf(table, "%.4g\t", math.Round(s.values[row]*10)/10)
		}
	}
	fmt.Fprintln(table)
	table.Flush()
}

func TestSoakTellsALeakFromALevel(t *testing.T) {
	const leadsFrom = 52
	for name, c := range map[string]struct {
		gauge gauge
		value func(round int) int
		leaks bool
	}{
		"one in four rounds": {goroutines, func(round int) int { return 100 + round/4 }, true},
		"one in ten rounds":  {loops, func(round int) int { return round / 10 }, true},
		"no compaction":      {etcdInUse, func(round int) int { return 10 + round }, true},
		"past its ceiling":   {traceFile, func(round int) int { return round / 5 }, true},
		"below its ceiling":  {traceFile, func(round int) int { return round / 10 }, false},
		"a saw-tooth":        {etcdInUse, func(round int) int { return 10 + round%12 }, false},
		"a warm-up":          {heapGoal, func(round int) int { return 10 + min(round, 15) }, false},
		"a leader's share":   {goroutines, func(round int) int { return 100 + round/leadsFrom*40 }, false},
	} {
		var taken checkups
		for round := range 60 {
			taken = append(taken, checkup{
				at: time.Duration(round+1) * roundTime, leader: []string{"s2", "s1"}[round/leadsFrom],
				values: map[series]float64{{"s1", c.gauge}: float64(c.value(round))},
			})
		}
		require.Equal(t, c.leaks, len(taken.growing()) > 0, name)
	}
}
