package mounts

import (
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

const (
	// A streak counts after so many failures: on several volumes, or on one alone.
	wideStreak   = 3
	narrowStreak = 6
	// streakLife outlasts a call that times out together with the longest back-off.
	streakLife = 3 * time.Minute
	// wordsLife keeps a plugin whose every error reads differently from flooding the store.
	wordsLife = time.Minute
)

// Streak is the calls to one service of a plugin that have failed since the last success.
type Streak struct {
	failures   int
	first      model.Handle
	wide       bool
	last, said time.Time
	words      string
}

// Note adds a call's outcome. A refusal is about one request, and says nothing either way.
func (s *Streak) Note(h model.Handle, why *problem.Problem, now time.Time) {
	if why == nil || now.Sub(s.last) > streakLife {
		*s = Streak{}
	}
	if why == nil || why.Code != problem.PluginFailed && why.Code != problem.PluginUnanswered {
		return
	}
	if s.failures == 0 {
		s.first = h
	}
	if _, failing := s.Failing(now); !failing || now.Sub(s.said) > wordsLife {
		s.words, s.said = why.PluginSaid, now
	}
	s.failures, s.wide, s.last = s.failures+1, s.wide || h != s.first, now
}

// Failing reports whether the calls keep failing, and with what words (G8).
func (s *Streak) Failing(now time.Time) (pluginSaid string, failing bool) {
	return s.words, now.Sub(s.last) <= streakLife && (s.failures >= narrowStreak || s.wide && s.failures >= wideStreak)
}
