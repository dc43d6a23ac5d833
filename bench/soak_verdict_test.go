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

const (
	// warmUp is how long it takes to fill what is bounded but large: etcd's revisions and its log in memory.
	warmUp = 5 * time.Minute
	// Counts have their level after firstRounds, in which each fault has had a turn.
	firstRounds = 9
	// fewest is how many values it takes to compare.
	fewest = 5
)

// gauge is something that must level off.
type gauge struct {
	name string
	// slack is how far it may rise, and share is that as a part of its level.
	slack, share float64
	// A slow one is judged only on the steady machines, and if the run's first quarter covers the warm-up.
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
	// A node has no etcd, whose memory swings widely, so it gets no share.
	nodeHeapGoal = gauge{name: heapGoal.name, slack: 0.5, slow: true}
	nodeMemory   = gauge{name: anonymous.name, slack: 1, slow: true}
	etcdFile     = gauge{name: "etcd-MiB", share: 0.15, slow: true}
	etcdInUse    = gauge{name: "in-use-MiB", share: 0.1, slow: true}
	journalFile  = gauge{name: "journal-MiB", share: 1, slow: true} // It grows by doubling.
	traceFile    = gauge{name: "trace-MiB", ceiling: 8.5}
	allRecords   = gauge{name: "all", slack: 5}
	// An attach without an answer is doubted for an hour, whatever the configuration. So these are not among all.
	doubts = gauge{name: "doubt", ceiling: math.Inf(1)}

	columns = []gauge{
		goroutines, descriptors, processes, mounts, loops, files, metricSeries, heapGoal, anonymous, nodeHeapGoal, nodeMemory,
		etcdFile, etcdInUse, journalFile, traceFile, allRecords,
	}
)

// series is a gauge of one machine, or of the records.
type series struct {
	of string
	gauge
}

func (s series) steady() bool { return s.of == "s1" || s.of == "n1" }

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

func (taken checkups) sorted(s series) (values []float64) {
	for _, one := range taken {
		values = append(values, one.values[s])
	}
	slices.Sort(values)
	return values
}

func middle(sorted []float64) float64 { return sorted[len(sorted)/2] }

// growing lists the series that have not levelled off.
func (taken checkups) growing() (found []string) {
	if len(taken) < firstRounds+2*fewest {
		return []string{"the run is too short to tell"}
	}
	for _, s := range taken.all() {
		var rising bool
		switch {
		case s.ceiling > 0:
			rising = slices.Max(taken.sorted(s)) > s.ceiling
		case s.slow:
			rising = s.steady() && taken[len(taken)-1].at >= 4*warmUp && taken.sizeRises(s)
		default:
			rising = taken.countRises(s, false) || taken.countRises(s, true)
		}
		if rising {
			found = append(found, s.name+" of "+s.of)
		}
	}
	return found
}

// countRises compares the halves of the run, and a leader only with a leader. A leak lifts both the
// least value and the median, which what lingers after a fault does not.
func (taken checkups) countRises(s series, leading bool) bool {
	alike := func(part checkups) []float64 {
		return slices.DeleteFunc(slices.Clone(part), func(c checkup) bool { return leading != (c.leader == s.of) }).sorted(s)
	}
	half := (len(taken) + firstRounds) / 2
	early, late := alike(taken[firstRounds:half]), alike(taken[half:])
	return min(len(early), len(late)) >= fewest && late[0] > early[0]+s.slack && middle(late) > middle(early)+s.slack
}

// sizeRises allows for a saw-tooth: it compares the last quarter's median with the second quarter's highest.
func (taken checkups) sizeRises(s series) bool {
	quarter := len(taken) / 4
	return middle(taken[len(taken)-quarter:].sorted(s)) > slices.Max(taken[quarter:2*quarter].sorted(s))*(1+s.share)+s.slack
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
		"5 MiB in a run":     {nodeMemory, func(round int) int { return 16 + round/12 }, true},
		"a node's heap":      {nodeHeapGoal, func(round int) int { return 11 + round/40 }, true},
		"a node's saw-tooth": {nodeHeapGoal, func(round int) int { return 20 + round%22/11 }, false},
		"a leak under noise": {goroutines, func(round int) int { return 100 + round/4 + round%3*20 }, true},
		"one in five rounds": {descriptors, func(round int) int { return 40 + min(round, leadsFrom)/5 }, true},
		"past its ceiling":   {traceFile, func(round int) int { return round / 5 }, true},
		"below its ceiling":  {traceFile, func(round int) int { return round / 10 }, false},
		"a saw-tooth":        {etcdInUse, func(round int) int { return 10 + round%12 }, false},
		"what lingers":       {goroutines, func(round int) int { return 100 + round%3*round }, false},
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
