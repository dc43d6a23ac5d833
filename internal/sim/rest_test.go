package sim

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/berth-project/berth/internal/model"
)

func TestAPlannerThatMissesAChangeIsFoundOut(t *testing.T) {
	for planner, unheard := range map[string]string{"placement": "job/", "attachment": "status/"} {
		decide := realDecisions()
		decide.touch = func(c model.Transition) model.Touch {
			c.Paths = slices.DeleteFunc(slices.Clone(c.Paths), func(path string) bool { return strings.HasPrefix(path, unheard) })
			return c.Touch()
		}
		assert.True(t, slices.ContainsFunc([]uint64{1, 2, 3, 4, 5, 6, 7, 8, 9, 10}, func(seed uint64) bool {
			failure := newWorld(seed, decide).run()
			return failure != nil && strings.HasPrefix(failure.message, planner+" rests")
		}), planner)
	}
}
