package place

import (
	"cmp"
	"slices"

	"github.com/berth-project/berth/internal/model"
)

// best returns the node that the allocation should go to, of those where it can. Staying
// with its attached volumes and leaving a node where it failed come before the job's own
// preferences, and those before the load.
func (j *jobPlan) best(group *model.Group, a *model.Alloc, fit []*model.Node) *model.Node {
	liking := map[model.NodeID]float64{}
	for _, node := range fit {
		for _, affinity := range group.Affinities {
			if satisfies(node, affinity.Constraint) {
				liking[node.ID] += float64(affinity.Weight)
			}
		}
	}
	for _, spread := range group.Spreads {
		placed := j.spreadSoFar(spread, a)
		for _, node := range fit {
			liking[node.ID] += float64(spread.Weight) * shortfall(spread, node, placed, group.Count)
		}
	}
	return slices.MinFunc(fit, func(x, y *model.Node) int {
		return cmp.Or(cmp.Compare(j.aversion(group, a, x), j.aversion(group, a, y)), cmp.Compare(liking[y.ID], liking[x.ID]), cmp.Compare(j.load(x), j.load(y)))
	})
}

func (j *jobPlan) aversion(group *model.Group, a *model.Alloc, node *model.Node) int {
	previous := j.draft.Alloc(a.Previous)
	switch {
	case previous == nil || previous.Node != node.ID:
		return 0
	case group.Sticky:
		return -1
	case len(a.Reschedules) > 0:
		return 1
	case len(a.Claims) > 0 && !previous.Stop:
		return -1
	default:
		return 0
	}
}

func (j *jobPlan) load(node *model.Node) float64 {
	return float64(j.usage(node.ID).MemoryMiB) / float64(max(node.Capacity.MemoryMiB, 1))
}

// spreadSoFar counts the group's other allocations by their node's value of the attribute.
func (j *jobPlan) spreadSoFar(spread model.Spread, a *model.Alloc) map[string]int {
	placed := map[string]int{}
	for other := range j.draft.JobAllocs(a.Job) {
		if other.Group == a.Group && other.ID != a.Previous && j.draft.Live(other) {
			if value, ok := operand(j.draft.Node(other.Node), spread.Attribute); ok {
				placed[value]++
			}
		}
	}
	return placed
}

// shortfall is how far the node's value is below its share of the group, from -1 to 1.
// Values without a target share what the targets leave.
func shortfall(spread model.Spread, node *model.Node, placed map[string]int, count int) float64 {
	value, ok := operand(node, spread.Attribute)
	if !ok {
		return -1
	}
	percent, have := spread.Percents[value], placed[value]
	if _, targeted := spread.Percents[value]; !targeted && len(spread.Percents) > 0 {
		percent, have = 100, 0
		for _, taken := range spread.Percents {
			percent -= taken
		}
		for other, n := range placed {
			if _, targeted := spread.Percents[other]; !targeted {
				have += n
			}
		}
	}
	return float64(percent)/100 - float64(have)/float64(count)
}
