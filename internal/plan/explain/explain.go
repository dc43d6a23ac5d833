// Package explain answers why a job, an allocation, a volume or a plugin is not as it should
// be (G10). It follows each wait to its root, and names what would end it. It does no I/O.
package explain

import (
	"cmp"
	"iter"
	"slices"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// mostPaths bounds an answer about a job or a plugin that has thousands of allocations.
const mostPaths = 20

// Kind is what an answer or a trouble is about.
type Kind string

// The kinds. A node has troubles, but no answer.
const (
	OfJob    Kind = "job"
	OfAlloc  Kind = "alloc"
	OfVolume Kind = "volume"
	OfPlugin Kind = "plugin"
	OfNode   Kind = "node"
)

// Answer says how one thing stands.
type Answer struct {
	Kind      Kind
	Namespace string `json:",omitempty"`
	ID        string
	// Well is false while anything is wrong, or has yet to happen.
	Well bool
	// Summary is the first root cause or, if all is well, what the thing is doing.
	Summary string
	// Paths begin with those that are held up. More counts those that were left out.
	Paths []Path
	More  int `json:",omitempty"`
}

// Path is one way from a back end to a task, or back.
type Path struct {
	Title  string
	Job    string         `json:",omitempty"`
	Alloc  model.AllocID  `json:",omitempty"`
	Node   string         `json:",omitempty"`
	NodeID model.NodeID   `json:",omitempty"`
	Volume string         `json:",omitempty"`
	Plugin model.PluginID `json:",omitempty"`
	Steps  []Step
	// Causes run from the symptom to the root, whose remedy is the one that matters.
	Causes []Cause `json:",omitempty"`
	// Notices hold nothing up, but may be why a task does not find what it expects.
	Notices []string `json:",omitempty"`
}

// Step is one point on a path.
type Step struct {
	Name   model.Step
	State  StepState
	Detail string `json:",omitempty"`
}

// The steps that are no call to a plugin.
const (
	StepGuard       model.Step = "guard"
	StepStart       model.Step = "start"
	StepStop        model.Step = "stop"
	StepDeploy      model.Step = "deploy"
	StepProbe       model.Step = "probe"
	StepPropagation model.Step = "propagation"
	StepCalls       model.Step = "calls"
)

// StepState is how far a step has come.
type StepState string

// The states of a step.
const (
	Done StepState = "done"
	// Skipped is a step that the plugin does not have.
	Skipped StepState = "skipped"
	// Waiting is the one step that holds its path up.
	Waiting StepState = "waiting"
	// Ahead is a step that is not known to be done.
	Ahead StepState = "ahead"
)

// Cause is a problem, with what to do about it.
type Cause struct {
	problem.Problem
	// Command is a shell command that ends it. If says when that is the right thing to do.
	Command string `json:",omitempty"`
	If      string `json:",omitempty"`
	// Look are commands that tell more.
	Look []string `json:",omitempty"`
}

// Root is the cause whose remedy matters, or nil if nothing holds the path up.
func (p *Path) Root() *Cause {
	if len(p.Causes) == 0 {
		return nil
	}
	return &p.Causes[len(p.Causes)-1]
}

func (p *Path) index(step model.Step) int {
	return slices.IndexFunc(p.Steps, func(s Step) bool { return s.Name == step })
}

// holdAt makes the step the one that waits, and all after it ones that lie ahead.
func (p *Path) holdAt(step model.Step, causes ...Cause) {
	i := p.index(step)
	p.Steps[i].State, p.Steps[i].Detail, p.Causes = Waiting, "", causes
	p.doubt(i+1, len(p.Steps))
}

// doubt takes back the claim that the steps in the range are done.
func (p *Path) doubt(from, to int) {
	for i := from; i < to; i++ {
		if p.Steps[i].State == Done {
			p.Steps[i].State, p.Steps[i].Detail = Ahead, ""
		}
	}
}

// answer collects the paths. The summary serves only if none of them is held up.
func answer(a Answer, paths iter.Seq[Path]) *Answer {
	var held, well []Path
	total := 0
	for p := range paths {
		total++
		if len(p.Causes) > 0 && len(held) < mostPaths {
			held = append(held, p)
		} else if len(p.Causes) == 0 && len(well) < mostPaths {
			well = append(well, p)
		}
	}
	slices.SortStableFunc(held, func(x, y Path) int { return cmp.Compare(vagueness(x), vagueness(y)) })
	a.Paths = append(append([]Path{}, held...), well[:min(len(well), mostPaths-len(held))]...)
	a.Well, a.More = len(held) == 0, total-len(a.Paths)
	if !a.Well {
		a.Summary = held[0].Root().Summary()
	}
	return &a
}

// vagueness ranks a path that is held up. What is merely under way says less than what is
// stuck, and a volume that waits for another says less than that other.
func vagueness(p Path) (rank int) {
	if p.Root().Code == problem.StepRunning {
		rank += 2
	}
	if about := p.Causes[0].Volume; about != "" && about != p.Volume && p.Steps[len(p.Steps)-1].State == Waiting {
		rank++
	}
	return rank
}
