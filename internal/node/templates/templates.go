// Package templates renders a task's templates into its directories.
//
// It runs as root, in directories that tasks can write to, on text that a job's author
// wrote. So it writes only through an [os.Root], lets a template read nothing but the
// task's variables, and quotes nothing that was rendered, which may be a secret.
package templates

import (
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

// Render writes the templates, whose destinations hold no references any more, and
// returns the variables of those with Env set; a later one wins. Every template
// sees env alone. Files and new directories belong to user, unless a template names
// its file's owner.
func Render(all []model.Template, dirs Dirs, env map[string]string, user driver.User) (added map[string]string, err error) {
	added = map[string]string{}
	for _, template := range all {
		variables, err := render(template, dirs, env, user)
		if err != nil {
			return nil, fmt.Errorf("template %q: %w", template.Destination, err)
		}
		maps.Copy(added, variables)
	}
	return added, nil
}

func render(template model.Template, dirs Dirs, env map[string]string, user driver.User) (variables map[string]string, err error) {
	dir, name, err := dirs.locate(template.Destination)
	if err != nil {
		return nil, err
	}
	content, err := execute(template, env)
	if err != nil {
		return nil, err
	}
	if template.Env {
		if variables, err = parseVariables(content); err != nil {
			return nil, err
		}
	}
	return variables, newFile(template, content, user).write(dir, name, user)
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
