package sim

import (
	"slices"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/attach"
	"github.com/berth-project/berth/internal/plan/place"
)

// reviewEvery says after how many of a loop's rounds one is reviewed. To review all would be slow,
// and a change that a planner has missed stays missed for many rounds.
const reviewEvery = 8

// spareID is for drafts that are never stored. It draws nothing, so a review changes no history.
func spareID() string { return "spare" }

// checkPlacer holds a round that has found nothing to do against a planner that looks at everything.
func (l *leader) checkPlacer(in place.Input, draft *model.Draft, wake time.Time) {
	if in.Now.Before(l.latest) {
		return // The clock was set back. A deadline that has passed need not come again.
	}
	l.latest = in.Now
	if !draft.Empty() || wake.Equal(in.Now) || l.schedule.rounds%reviewEvery != 0 {
		return
	}
	in.NewID = spareID
	missed, due := l.placer.Afresh().Plan(in)
	l.checkNothingMissed("placement", missed)
	if !model.Earliest(wake, due).Equal(wake) {
		l.fail(nothingSticks, "placement rests until %v, but has work at %v", wake, due)
	}
}

// checkAttacher is [leader.checkPlacer] for attachments.
func (l *leader) checkAttacher(draft *model.Draft) {
	if !draft.Empty() || l.control.rounds%reviewEvery != 0 {
		return
	}
	missed := model.NewDraft(l.state)
	l.decide.attach(new(attach.Planner), missed, spareID)
	l.checkNothingMissed("attachment", missed)
}

func (l *leader) checkNothingMissed(planner string, missed *model.Draft) {
	changes := missed.Changes()
	if i := slices.IndexFunc(changes, func(c model.Change) bool { return c.Write }); i >= 0 {
		l.fail(nothingSticks, "%s rests, but a look at everything would write %s", planner, changes[i].Path)
	}
}
