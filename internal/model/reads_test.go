package model_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/berth-project/berth/internal/model"
)

func TestWhetherAPluginIsAttachedConcernsItsReadersOnlyWhenTheAnswerChanges(t *testing.T) {
	at := func(plugin model.PluginID, id model.ExternalID) *model.Attachment {
		return &model.Attachment{Handle: model.Handle{Plugin: plugin, External: id}, Node: "n"}
	}
	none := model.NewState()
	one := none.With(at("disk", "a"))
	two := one.With(at("disk", "b"))
	for what, c := range map[string]struct {
		before, after model.State
		concerns      bool
	}{
		"the first comes":     {none, one, true},
		"the last goes":       {one, none, true},
		"both go at once":     {two, none, true},
		"a second comes":      {one, two, false},
		"the first goes":      {two, two.Without(at("disk", "a").Path()), false},
		"one changes":         {one, one.With(at("disk", "a")), false},
		"another's first one": {none, none.With(at("nfs", "a")), false},
	} {
		reads := c.before.Trace(func(s model.State) { s.Attached("disk") })
		assert.Equal(t, c.concerns, reads.Meets(model.Diff(c.before, c.after).Touch()), what)
	}
}
