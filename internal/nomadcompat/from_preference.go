package nomadcompat

import (
	"cmp"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
)

const maxWeight = 100

// addPreferences gives the group the affinities and spreads of a job, a group or a task.
func (g groupIn) addPreferences(group *model.Group, owner field, affinities []*api.Affinity, spreads []*api.Spread) {
	for i, a := range affinities {
		at := owner.child("affinity").index(i)
		if g.isSystem() {
			at.warn("affinity has no effect in a system job, which runs on every node")
		}
		operator := meaningOf(at.child("operator"), cmp.Or(a.Operand, "="), operators)
		if operator == model.OpDistinctHosts {
			at.child("operator").refuse("distinct_hosts is a constraint; to prefer distinct hosts, spread over ${node.unique.id}")
		} else if operator != "" {
			affinity := model.Affinity{Constraint: model.Constraint{Left: a.LTarget, Operator: operator, Right: a.RTarget}}
			checkComparison(at, affinity.Constraint)
			affinity.Weight = at.child("weight").between(int(orZero(a.Weight)), -maxWeight, maxWeight)
			group.Affinities = append(group.Affinities, affinity)
		}
	}
	for i, s := range spreads {
		at := owner.child("spread").index(i)
		if g.isSystem() {
			at.warn("spread has no effect in a system job, which runs on every node")
		}
		group.Spreads = append(group.Spreads, toSpread(at, s))
	}
}

func toSpread(at field, s *api.Spread) model.Spread {
	spread := model.Spread{Attribute: s.Attribute, Weight: at.child("weight").between(int(orZero(s.Weight)), 1, maxWeight)}
	if !isReference(s.Attribute) {
		at.child("attribute").refuse(`spread needs an attribute of the node, like "${node.datacenter}"`)
	}
	total := 0
	for _, target := range s.SpreadTarget {
		if _, repeated := spread.Percents[target.Value]; repeated {
			at.child("target").key(target.Value).refuse("there is already a target %q; merge the two", target.Value)
		}
		if spread.Percents == nil {
			spread.Percents = map[string]int{}
		}
		spread.Percents[target.Value] = int(target.Percent)
		total += int(target.Percent)
	}
	if total > 100 {
		at.refuse("the targets add up to %d percent, which is more than 100", total)
	}
	return spread
}
