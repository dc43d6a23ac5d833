package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/berth-project/berth/internal/plan/explain"
	"github.com/berth-project/berth/internal/problem"
)

var marks = map[explain.StepState]string{explain.Done: "ok", explain.Skipped: "-", explain.Waiting: "HELD"}

func (c *client) printAnswers(answers []*explain.Answer) {
	var shown []string
	for i, a := range answers {
		if i > 0 {
			c.say("")
		}
		name := fmt.Sprintf("%s%s %q", strings.ToUpper(string(a.Kind[:1])), a.Kind[1:], a.ID)
		if a.Namespace != "" {
			name = c.listedID(a.Namespace, name)
		}
		if a.Well {
			c.say("%s is well: %s.", name, oneLine(a.Summary))
		} else {
			c.say("%s is held up.", name)
		}
		alike := 0
		for j, p := range a.Paths {
			// Many allocations are often held up by one thing, and one of them tells it all.
			key := fmt.Sprint(p.Notices)
			if root := p.Root(); root != nil {
				key = fmt.Sprint(a.Namespace, root.Code, root.Message, root.PluginSaid, root.Command)
			}
			dull := p.Root() == nil && len(p.Notices) == 0 && (!a.Well || j > 0)
			switch {
			case c.cmd.Bool("verbose") || !dull && !slices.Contains(shown, key):
				shown = append(shown, key)
				c.printPath(p, time.Now())
			case p.Root() != nil:
				alike++
			}
		}
		if alike > 0 {
			c.say("\n%s held up by the same; -verbose shows each.", english.Plural(alike, "more path is", "more paths are"))
		}
		if a.More > 0 && !a.Well {
			c.say("%d more are left out; `berth why` lists all that is held up.", a.More)
		}
	}
}

// printPath stops at the step that holds the path up.
func (p printer) printPath(path explain.Path, now time.Time) {
	title := path.Title
	if path.Volume != "" && path.Job != "" {
		title += fmt.Sprintf(", volume %q", path.Volume)
	}
	p.say("\n%s", oneLine(title))
	for _, step := range path.Steps {
		p.say("%s", strings.TrimRight(fmt.Sprintf("  %-4s  %-11s  %s", marks[step.State], step.Name, oneLine(step.Detail)), " "))
		if step.State == explain.Waiting {
			break
		}
	}
	if root := path.Root(); root != nil {
		p.say("")
		p.printCauses(path.Causes, now)
	}
	for _, notice := range path.Notices {
		p.labelled("Notice", notice)
	}
}

func (p printer) printCauses(causes []explain.Cause, now time.Time) {
	for i, cause := range causes {
		label, bare := "Because", cause.Problem
		if i == 0 {
			label = "Cause"
		}
		bare.PluginSaid = ""
		p.labelled(label, bare.Summary()+" ["+string(cause.Code)+"]")
		p.labelled("Plugin said", cause.PluginSaid)
	}
	root := causes[len(causes)-1]
	if !root.Since.IsZero() {
		p.labelled("Since", fmt.Sprintf("%s (%s)", moment(root.Since), lasted(root.Since, now)))
	}
	p.labelled("Next try", nextTry(root.Problem, now))
	p.labelled("Way out", root.WayOut)
	if root.If != "" {
		root.Command += "    # if " + root.If
	}
	p.labelled("Run", root.Command)
	for _, look := range root.Look {
		p.labelled("See", look)
	}
}

// labelled prints nothing for an empty text.
func (p printer) labelled(label, text string) {
	if text != "" {
		p.say("  %-12s %s", label+":", oneLine(text))
	}
}

func lasted(since, now time.Time) string {
	if since.IsZero() {
		return ""
	}
	return max(now.Sub(since), 0).Round(time.Second).String()
}

func nextTry(why problem.Problem, now time.Time) string {
	switch left := why.Retry.Sub(now); {
	case why.Code == problem.PluginRefused:
		return "when the volume's spec, the job or the plugin changes"
	case why.Retry.IsZero():
		return ""
	case left < time.Second/2:
		return "now"
	default:
		return "in " + left.Round(time.Second).String()
	}
}

func (c *client) printTroubles(all []explain.Trouble) {
	if len(all) == 0 {
		c.say("All is well.")
		return
	}
	var rows []row
	for _, t := range all {
		name := t.Name
		if t.Kind == explain.OfAlloc {
			name = c.id(t.ID) + " " + name
		}
		if t.Namespace != "" {
			name = c.listedID(t.Namespace, name)
		}
		rows = append(rows, row{string(t.Kind), name, lasted(t.Problem.Since, time.Now()), string(t.Problem.Code), t.Problem.Summary()})
	}
	c.table(row{"Kind", "ID", "For", "Code", "Problem"}, rows)
	c.say("")
	if slices.ContainsFunc(all, func(t explain.Trouble) bool { return t.Kind != explain.OfNode }) {
		c.say("`berth why ID` tells more.")
	}
	if slices.ContainsFunc(all, func(t explain.Trouble) bool { return t.Kind == explain.OfNode }) {
		c.say("`berth node status ID` tells more of a node.")
	}
}
