//go:build bench

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/berth-project/berth/internal/model"
)

// row is one figure, of which less is better.
type row struct {
	name string
	unit unit
	aim  aim
}

type unit struct {
	symbol   string
	decimals int
}

var (
	milliseconds = unit{" ms", 0}
	mebibytes    = unit{" MiB", 1}
	percent      = unit{"%", 1}
)

// aim has zero for what it does not ask.
type aim struct {
	// times is the least for Nomad's figure over Berth's, and ofFloor the most for Berth's over the floor.
	times, ofFloor float64
	under          float64
}

// values are one side's samples of one row, in ascending order.
type values []float64

func valuesOf(samples []sample, driver model.DriverName, r row, s side) (v values) {
	for _, sample := range samples {
		if sample.Driver == driver && sample.Row == r.name && sample.Side == s {
			v = append(v, sample.Value)
		}
	}
	slices.Sort(v)
	return v
}

func (v values) median() float64 { return (v[(len(v)-1)/2] + v[len(v)/2]) / 2 }

func (v values) in(u unit) string {
	switch len(v) {
	case 0:
		return ""
	case 1:
		return fmt.Sprintf("%.*f%s (n=1)", u.decimals, v[0], u.symbol)
	default:
		return fmt.Sprintf("%.*f%s (%.[1]*[4]f to %.[1]*[5]f, n=%d)", u.decimals, v.median(), u.symbol, v[0], v[len(v)-1], len(v))
	}
}

func (v values) over(other values) string {
	if len(v) == 0 || len(other) == 0 || other.median() <= 0 {
		return ""
	}
	return fmt.Sprintf("%.1f×", v.median()/other.median())
}

// verdict names each part of the aim, and says whether it is met where there are figures to tell.
func (r row) verdict(berth, nomad, floor values) string {
	var parts []string
	judge := func(text string, against values, met func(ours, theirs float64) bool) {
		switch {
		case len(berth) == 0 || len(against) == 0:
		case met(berth.median(), against.median()):
			text += ": met"
		default:
			text += ": MISSED"
		}
		parts = append(parts, text)
	}
	if a := r.aim.times; a != 0 {
		judge(fmt.Sprintf("%g× Nomad", a), nomad, func(ours, theirs float64) bool { return ours*a <= theirs })
	}
	if a := r.aim.ofFloor; a != 0 {
		judge(fmt.Sprintf("within %g× of the floor", a), floor, func(ours, theirs float64) bool { return ours <= theirs*a })
	}
	if a := r.aim.under; a != 0 {
		judge(fmt.Sprintf("under %g%s", a, r.unit.symbol), values{a}, func(ours, limit float64) bool { return ours < limit })
	}
	return strings.Join(parts, "; ")
}

func printTable(parts []part, samples []sample) {
	fmt.Printf("FIGURE Medians, with the range and the number of samples. Peer: %s. Floor: %s.\n", versionOf("nomad"), versionOf("runc"))
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	defer table.Flush()
	fmt.Fprintln(table, "FIGURE Work\tBerth\tNomad\tNomad/Berth\tFloor\tBerth/floor\tAim")
	for _, p := range parts {
		for _, r := range p.rows {
			of := func(s side) values { return valuesOf(samples, p.driver, r, s) }
			berth, nomad, floor := of(berthSide), of(nomadSide), of(floorSide)
			if len(berth)+len(nomad)+len(floor) > 0 {
				fmt.Fprintf(table, "FIGURE %s: %s\t%s\t%s\t%s\t%s\t%s\t%s\n", p.driver, r.name,
					berth.in(r.unit), nomad.in(r.unit), nomad.over(berth), floor.in(r.unit), berth.over(floor), r.verdict(berth, nomad, floor))
			}
		}
	}
}

func versionOf(program string) string {
	cmd := exec.Command(program, "--version")
	cmd.Env = nomadEnviron()
	said, err := cmd.Output()
	if err != nil {
		return "no " + program + " on PATH"
	}
	first, _, _ := strings.Cut(string(said), "\n")
	return first
}
