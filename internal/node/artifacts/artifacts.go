// Package artifacts downloads files for tasks. A download is checked and unpacked where no
// task can reach it, and only then copied into the task's directories.
package artifacts

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/hashicorp/go-getter/v2"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat/templating"
)

// Site is where one task's artifacts go.
type Site struct {
	Task, Shared model.HostPath
	// Scratch is out of every task's reach. Fetch makes and removes it.
	Scratch model.HostPath
	Limits  model.ArtifactLimits
	// Command is the task's. A file of that name is made executable.
	Command string
}

// Fetch puts the artifact in place. Its references are resolved. No error holds a credential.
func (s Site) Fetch(ctx context.Context, a model.Artifact) (Placed, error) {
	placed, err := s.fetch(ctx, a)
	if err != nil {
		return placed, errors.New(model.Scrub(Redact(err.Error()), a.Headers, nil))
	}
	return placed, nil
}

// Redact removes the user, the password and the query of each URL in the text.
func Redact(text string) string {
	return regexp.MustCompile(`(://)[^\s"]*@|\?[^\s"]+`).ReplaceAllString(text, "$1")
}

func (s Site) fetch(ctx context.Context, a model.Artifact) (placed Placed, err error) {
	source, err := model.ParseArtifactSource(a.Source)
	if err != nil {
		return placed, err
	}
	place, err := s.locate(a)
	if err != nil {
		return placed, err
	}
	if len(a.Options) > 0 {
		query := source.URL.Query()
		for name, value := range a.Options {
			query.Set(name, value)
		}
		source.URL.RawQuery = query.Encode()
	}
	scratch := string(s.Scratch)
	if err := errors.Join(os.RemoveAll(scratch), os.Mkdir(scratch, 0o700)); err != nil {
		return placed, err
	}
	defer os.RemoveAll(scratch)
	get, limit, setting := s.download, s.Limits.HTTPTimeout, "http_read_timeout"
	if source.Git {
		get, limit, setting = s.clone, s.Limits.GitTimeout, "git_timeout"
	}
	got, err := within(ctx, limit, setting, func(ctx context.Context) (string, error) { return get(ctx, a, source.URL) })
	if err == nil && source.Subdir != "" {
		got, err = subdir(got, source.Subdir)
	}
	if err != nil {
		return placed, err
	}
	return s.install(ctx, got, place, a.Mode)
}

func within(ctx context.Context, limit time.Duration, setting string, get func(context.Context) (string, error)) (string, error) {
	if limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, limit, fmt.Errorf("it took longer than %s, the node's %s", limit, setting))
		defer cancel()
	}
	got, err := get(ctx)
	if ctx.Err() != nil {
		return "", context.Cause(ctx)
	}
	return got, err
}

// subdir finds a part of the tree, and follows no link to it.
func subdir(tree, pattern string) (string, error) {
	tree, err := filepath.EvalSymlinks(tree)
	if err != nil {
		return "", err
	}
	if !filepath.IsLocal(pattern) {
		return "", fmt.Errorf("the subdirectory %q leads out of the source", pattern)
	}
	found, err := getter.SubdirGlob(tree, pattern)
	if err != nil {
		return "", err
	}
	if resolved, err := filepath.EvalSymlinks(found); err != nil || resolved != found {
		return "", fmt.Errorf("the subdirectory %q is behind a link", pattern)
	}
	return found, nil
}

// locate returns the file that the destination names, or else the directory.
func (s Site) locate(a model.Artifact) (templating.Place, error) {
	name := a.Destination
	if a.Mode != model.ArtifactFile {
		name = path.Join(name, "file")
	}
	if rest, ok := strings.CutPrefix(name, string(s.Shared)+"/"); ok {
		name = "alloc/" + rest
	} else if rest, ok := strings.CutPrefix(name, string(s.Task)+"/"); ok {
		name = "./" + rest
	}
	place, ok := templating.Locate(name)
	if !ok {
		return place, errors.New("its destination is not in the task's directories")
	}
	if a.Mode != model.ArtifactFile {
		place.Path = path.Dir(place.Path)
	}
	return place, nil
}

// Volatile reports whether the artifact goes into the secrets directory, which a reboot empties.
func (s Site) Volatile(a model.Artifact) bool {
	place, err := s.locate(a)
	return err == nil && !place.Shared && strings.HasPrefix(place.Path+"/", "secrets/")
}
