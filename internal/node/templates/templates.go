// Package templates renders a task's templates into its directories, and follows the
// data that they read.
//
// It runs as root, in directories that tasks can write to, on text that a job's author
// wrote. So it reads and writes only through an [os.Root], hands a template nothing but
// the task's variables and the data that it asks for, and quotes nothing that was
// rendered, which may be a secret.
package templates

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"path"
	"strings"

	consul "github.com/hashicorp/consul/api"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat/templating"
	"github.com/berth-project/berth/internal/problem"
)

// Dirs are the directories on the host that a template may be read from and written in.
type Dirs struct {
	// Task is the task's own, which holds local, secrets and tmp.
	Task model.HostPath
	// Shared is the one that the allocation's tasks share.
	Shared model.HostPath
}

// Task is a task's templates, and all that they can reach.
type Task struct {
	// Templates have no references left in their sources and destinations.
	Templates []model.Template
	Env       map[string]string
	Dirs      Dirs
	Alloc     model.AllocID
	Name      string
	Namespace string
	Servers   Servers
	// Consul is nil on a node that has none.
	Consul *consul.Client

	// Running lets a template's wait block hold changes back.
	Running bool
	// Afresh reads each source and runs each template again, changed or not.
	Afresh bool
}

// Result is what has become of one template.
type Result struct {
	Template model.Template
	// Ready is set once there is a result. It stays when a later attempt waits or fails.
	Ready bool
	Stamp model.TemplateStamp
	// Wait and Err are from the latest attempt. Absent says that the wait is for data
	// that does not exist, as opposed to data that cannot be reached.
	Wait   *problem.Problem
	Absent bool
	Err    error

	content   []byte
	variables map[string]string
	progress
}

// Rendered is the results of a task's templates at one moment. It never changes.
type Rendered struct {
	Results []Result
	// Variables are those of the templates with Env set. A later one wins.
	Variables map[string]string
}

func newRendered(results []Result) *Rendered {
	r := &Rendered{Results: results, Variables: map[string]string{}}
	for _, result := range results {
		maps.Copy(r.Variables, result.variables)
	}
	return r
}

// Lacking says what keeps a task from starting: the waits and failures of the templates that have no result.
func (r *Rendered) Lacking() (waits []problem.Problem, _ error) {
	for _, result := range r.Results {
		switch {
		case result.Ready:
		case result.Err != nil:
			return nil, result.Err
		case result.Wait != nil:
			waits = append(waits, *result.Wait)
		}
	}
	return waits, nil
}

// Recall takes up the results that an earlier agent wrote, where the files still hold them.
func (t Task) Recall(stamps []model.TemplateStamp) *Rendered {
	results := make([]Result, len(t.Templates))
	for i, template := range t.Templates {
		results[i].Template = template
		if i >= len(stamps) {
			continue
		}
		if content, err := t.Dirs.read(template.Destination); err == nil && digest(string(content)) == stamps[i].Output {
			_ = results[i].take(content, model.TemplateStamp{Input: stamps[i].Input, Output: stamps[i].Output}) // It was taken once before.
		}
	}
	return newRendered(results)
}

func (r *Result) take(content []byte, stamp model.TemplateStamp) error {
	if r.Template.Env {
		variables, err := parseVariables(content)
		if err != nil {
			return err
		}
		r.variables = variables
	}
	r.content, r.Stamp, r.Ready = content, stamp, true
	return nil
}

// Write puts the file in place. It and new directories belong to user, unless the
// template names its file's owner.
func (r *Result) Write(dirs Dirs, user driver.User) error {
	dir, name, err := dirs.locate(r.Template.Destination)
	if err == nil {
		err = newFile(r.Template, r.content, user).write(dir, name, user)
	}
	if err != nil {
		return fmt.Errorf("template %q: %w", r.Template.Destination, err)
	}
	return nil
}

func digest(parts ...string) string {
	sum := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(sum, "%d:%s", len(part), part)
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}

// locate tries the host's paths first, since they may begin like those that an
// isolated task sees.
func (d Dirs) locate(destination string) (dir model.HostPath, name string, err error) {
	if rest, ok := strings.CutPrefix(destination, path.Clean(string(d.Shared))+"/"); ok {
		destination = "alloc/" + rest
	} else if rest, ok := strings.CutPrefix(destination, path.Clean(string(d.Task))+"/"); ok {
		destination = "./" + rest
	}
	switch place, ok := templating.Locate(destination); {
	case !ok:
		return "", "", errors.New("it names no file in the task's directories")
	case place.Shared:
		return d.Shared, place.Path, nil
	default:
		return d.Task, place.Path, nil
	}
}
