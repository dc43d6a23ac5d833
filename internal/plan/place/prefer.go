package place

import (
	"cmp"
	"iter"
	"slices"

	"github.com/berth-project/berth/internal/model"
)

// candidates lists the nodes from the best to the worst, whether or not the allocation fits.
// Staying with its attached volumes and leaving a node where it failed come before the job's
// own preferences, and those before the load.
func (j *jobPlan) candidates(group *model.Group, a *model.Alloc, only model.NodeID) iter.Seq[*model.Node] {
	if only != "" {
		return slices.Values([]*model.Node{j.draft.Node(only)})
	}
	first, last := j.bias(group, a)
	return func(yield func(*model.Node) bool) {
		if first != nil && !yield(first) {
			return
		}
		for _, m := range j.byLiking(group, a) {
			if !same(m.node, first) && !same(m.node, last) && !yield(m.node) {
				return
			}
		}
		if last != nil {
			yield(last)
		}
	}
}

func same(n, other *model.Node) bool { return other != nil && n.ID == other.ID }

// bias puts the node of the previous allocation first or last, or leaves it in its place.
func (j *jobPlan) bias(group *model.Group, a *model.Alloc) (first, last *model.Node) {
	switch previous := j.draft.Alloc(a.Previous); {
	case previous == nil:
	case group.Sticky:
		first = j.draft.Node(previous.Node)
	case len(a.Reschedules) > 0:
		last = j.draft.Node(previous.Node)
	case len(a.Claims) > 0 && !previous.Stop:
		first = j.draft.Node(previous.Node)
	}
	return first, last
}

func (j *jobPlan) byLiking(group *model.Group, a *model.Alloc) []*member {
	ranked := j.fleet.byLoad(j.draft.State)
	if len(group.Affinities) == 0 && len(group.Spreads) == 0 {
		return ranked
	}
	liking := make(map[*member]float64, len(ranked))
	for _, affinity := range group.Affinities {
		for _, m := range ranked {
			if satisfies(m.node, affinity.Constraint) {
				liking[m] += float64(affinity.Weight)
			}
		}
	}
	for _, spread := range group.Spreads {
		placed := j.spreadSoFar(spread, a)
		for _, m := range ranked {
			liking[m] += float64(spread.Weight) * shortfall(spread, m.node, placed, group.Count)
		}
	}
	return slices.SortedStableFunc(slices.Values(ranked), func(x, y *member) int { return cmp.Compare(liking[y], liking[x]) })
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
