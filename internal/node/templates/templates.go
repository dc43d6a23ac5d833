// Package templates renders a task's templates into its directories.
//
// It runs as root, in directories that tasks can write to, on text that a job's author
// wrote. So it writes only through an [os.Root], lets a template read nothing but the
// task's variables, and quotes nothing that was rendered, which may be a secret.
package templates

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"strings"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat/templating"
)

// Dirs are the directories on the host that a template may be written in.
type Dirs struct {
	// Task is the task's own, which holds local, secrets and tmp.
	Task model.HostPath
	// Shared is the one that the allocation's tasks share.
	Shared model.HostPath
}

// Rendered is the result of a task's templates.
type Rendered struct {
	// Variables are those of the templates with Env set. A later one wins.
	Variables map[string]string
	templates []model.Template
	contents  [][]byte
}

// Render executes the templates, whose destinations hold no references any more. Each
// sees env alone.
func Render(ctx context.Context, all []model.Template, env map[string]string) (*Rendered, error) {
	r := &Rendered{Variables: map[string]string{}, templates: all}
	for _, template := range all {
		var variables map[string]string
		content, err := executeApart(ctx, template, env)
		if err == nil && template.Env {
			variables, err = parseVariables(content)
		}
		if err != nil {
			return nil, fmt.Errorf("template %q: %w", template.Destination, err)
		}
		maps.Copy(r.Variables, variables)
		r.contents = append(r.contents, content)
	}
	return r, nil
}

// Write puts the files in place. They and new directories belong to user, unless a
// template names its file's owner.
func (r *Rendered) Write(dirs Dirs, user driver.User) error {
	for i, template := range r.templates {
		dir, name, err := dirs.locate(template.Destination)
		if err == nil {
			err = newFile(template, r.contents[i], user).write(dir, name, user)
		}
		if err != nil {
			return fmt.Errorf("template %q: %w", template.Destination, err)
		}
	}
	return nil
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
		return "", "", errors.New("the destination names no file in the task's directories")
	case place.Shared:
		return d.Shared, place.Path, nil
	default:
		return d.Task, place.Path, nil
	}
}
