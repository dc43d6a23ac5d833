package templates

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// A template may read mostNeeds things, and follow one to the next mostRounds times.
const (
	mostNeeds  = 1024
	mostRounds = 32
)

// progress is how far a template's rendering has come.
type progress struct {
	// executed is set once the template has run. needs and lacks are from its last run,
	// and basis names the answers that it had for them.
	executed bool
	needs    []need
	lacks    *need
	basis    string
	rounds   int

	// held is the basis that waits for the data to be quiet, until due.
	held           string
	heldSince, due time.Time
}

// Follow yields the templates' results once they have all the data that there is, and
// again whenever that may have changed. It builds on last, which may be nil. It ends
// with ctx, or when nothing can change any more, and leaves nothing running.
func (t Task) Follow(ctx context.Context, last *Rendered) iter.Seq[*Rendered] {
	return func(yield func(*Rendered) bool) {
		results, data := t.resume(last), newFeeds(t.watch)
		defer data.close()
		for ctx.Err() == nil {
			wanted := map[need]bool{}
			for _, r := range results {
				for _, n := range r.needs {
					wanted[n] = true
				}
			}
			readings := data.keep(ctx, wanted)
			ran, settled, wake := false, true, (<-chan time.Time)(nil)
			var due []time.Time
			for i := range results {
				r := &results[i]
				ran = t.advance(ctx, r, readings) || ran
				settled = settled && r.heard(readings)
				if !r.due.IsZero() {
					due = append(due, r.due)
				}
			}
			if ran {
				continue
			}
			if settled && (!yield(t.collect(results, readings)) || len(wanted) == 0) {
				return
			}
			if due != nil {
				wake = time.After(time.Until(slices.MinFunc(due, time.Time.Compare)))
			}
			select {
			case <-data.changed:
			case <-wake:
			case <-ctx.Done():
			}
		}
	}
}

func (t Task) resume(last *Rendered) []Result {
	results := make([]Result, len(t.Templates))
	for i, template := range t.Templates {
		results[i].Template = template
		if last != nil {
			results[i] = last.Results[i]
			results[i].held, results[i].due = "", time.Time{}
		}
		if t.Afresh {
			results[i].Template, results[i].progress, results[i].Stamp.Input = template, progress{}, ""
		} else if r := &results[i]; r.Ready && template.Change.Once {
			r.progress = progress{executed: true}
		}
	}
	return results
}

// heard reports whether every need has an answer, or a reason why not.
func (p *progress) heard(readings map[need]reading) bool {
	return !slices.ContainsFunc(p.needs, func(n need) bool { return readings[n] == reading{} })
}

// basisOf names the answers that the facts hold for the needs.
func basisOf(needs []need, facts []fact) string {
	var versions []string
	for _, f := range facts {
		if slices.Contains(needs, f.Need) {
			versions = append(versions, f.Need.String()+f.Answer.Version)
		}
	}
	slices.Sort(versions)
	return strings.Join(versions, ",")
}

// advance runs the template if its data has changed, and reports whether it did.
func (t Task) advance(ctx context.Context, r *Result, readings map[need]reading) bool {
	if !r.heard(readings) {
		return false
	}
	var facts []fact
	for _, n := range r.needs {
		if found := readings[n].answer; found != nil {
			facts = append(facts, fact{n, found})
		}
	}
	basis := basisOf(r.needs, facts)
	if r.executed && basis != r.basis && t.Running && r.holdBack(basis, time.Now()) {
		return false
	}
	r.held, r.due = "", time.Time{}
	if r.executed && basis == r.basis {
		r.rounds = 0
		return false
	}
	r.executed, r.rounds = true, r.rounds+1
	if r.Err = t.run(ctx, r, facts); r.Err != nil {
		r.Err = fmt.Errorf("template %q: %w", r.Template.Destination, r.Err)
	}
	r.basis = basisOf(r.needs, facts)
	return true
}

// holdBack reports whether the template's wait block keeps a change back for now.
func (r *Result) holdBack(basis string, now time.Time) bool {
	change := r.Template.Change
	if change.Quiet == 0 || !r.Ready || r.lacks != nil {
		return false
	}
	if r.due.IsZero() {
		r.heldSince = now
	}
	if r.due.IsZero() || basis != r.held {
		r.held, r.due = basis, now.Add(min(change.Quiet, change.Patience-now.Sub(r.heldSince)))
	}
	return now.Before(r.due)
}

// run executes the template once. Unless that gives a whole result, the last one stays.
func (t Task) run(ctx context.Context, r *Result, facts []fact) (err error) {
	r.lacks = nil
	if r.Template.Source != "" && r.Template.Text == "" {
		if r.Template.Text, err = t.Dirs.readSource(r.Template.Source); err != nil {
			return err
		}
	}
	out, err := executeApart(ctx, order{Template: r.Template, Env: t.Env, Namespace: t.Namespace, HasConsul: t.Consul != nil, Facts: facts})
	switch {
	case err != nil:
		return err
	case len(out.Needs) > mostNeeds || out.Lacks != nil && r.rounds > mostRounds && !slices.Equal(out.Needs, r.needs):
		return fmt.Errorf("it reads more than %d things, or more than %d of which each names the next", mostNeeds, mostRounds)
	}
	r.needs, r.lacks = out.Needs, out.Lacks
	switch {
	case out.Lacks != nil:
		return nil
	case out.Failure != "":
		return harmlessError(out.Failure)
	case !r.Ready || out.Input != r.Stamp.Input:
		err = r.take(out.Content, model.TemplateStamp{Input: out.Input, Output: digest(string(out.Content))})
	}
	if err == nil && r.Template.Change.Once {
		r.needs = nil
	}
	return err
}

func (t Task) collect(results []Result, readings map[need]reading) *Rendered {
	results = slices.Clone(results)
	for i := range results {
		r := &results[i]
		if r.Wait = nil; r.lacks == nil {
			continue
		}
		why := readings[*r.lacks].trouble
		if r.Absent = why == nil; r.Absent {
			why = t.absence(*r.lacks)
		}
		r.Wait = problem.New(why.Code, "template %q waits for %v: %s", r.Template.Destination, *r.lacks, why.Message).Fix("%s", why.WayOut)
	}
	return newRendered(results)
}
