package sim

import (
	"slices"

	"github.com/berth-project/berth/internal/plan/explain"
)

// checkExplained asks why of all that there is. What is held up must be so at one step, and have a way out.
func (w *world) checkExplained() {
	s := w.store.state
	var answers []*explain.Answer
	for job := range s.Jobs() {
		answers = append(answers, explain.Job(s, job, explain.Everything))
	}
	for v := range s.Volumes() {
		answers = append(answers, explain.Volume(s, v.Key, explain.Everything))
	}
	for id := range s.PluginIDs() {
		answers = append(answers, explain.Plugin(s, id, explain.Everything))
	}
	for a := range s.Allocs() {
		answer := explain.Alloc(s, a, explain.Everything)
		if answers = append(answers, answer); answer.Well && !s.Live(a) && !s.Settled(a) {
			w.fail(explained, "%s still holds something, and is called well", a.ID)
		}
	}
	for _, answer := range answers {
		if answer != nil {
			w.checkPaths(answer)
		}
	}
	for trouble := range explain.Troubles(s) {
		if trouble.Problem.Message == "" {
			w.fail(explained, "%s %s has a trouble without words", trouble.Kind, trouble.ID)
		}
	}
}

func (w *world) checkPaths(answer *explain.Answer) {
	for _, path := range answer.Paths {
		held := slices.ContainsFunc(path.Steps, func(step explain.Step) bool { return step.State == explain.Waiting })
		switch root := path.Root(); {
		case held != (root != nil):
			w.fail(explained, "%s %s has the steps %v and the causes %v", answer.Kind, answer.ID, path.Steps, path.Causes)
		case held && root.WayOut == "":
			w.fail(explained, "%s %s has no way out of: %s", answer.Kind, answer.ID, root.Summary())
		}
	}
}
