package docker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/distribution/reference"
	"github.com/moby/moby/api/types/jsonstream"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/driver"
)

// image is what the driver needs to know of one that the engine has.
type image struct {
	id string
	// user is the image's USER.
	user       string
	stopSignal string
}

// image returns the task's image, which it fetches if it is missing or to be refreshed.
func (d *Driver) image(ctx context.Context, api *api, task *driver.Task, refresh bool) (image, error) {
	options := task.Config.Container
	name, err := reference.ParseDockerRef(options.Image)
	if err != nil {
		return image{}, fmt.Errorf("`image` is %q: %w", options.Image, err)
	}
	if !refresh {
		if found, err := api.image(ctx, options.Image); !errdefs.IsNotFound(err) {
			return found, err
		}
	}
	if options.Load == "" {
		if err := d.pull(ctx, api, task, name); err != nil {
			return image{}, fmt.Errorf("pull image %s: %w", options.Image, err)
		}
		return api.image(ctx, options.Image)
	}
	if err := api.load(ctx, task); err != nil {
		return image{}, fmt.Errorf("load image %s from %s, which `load` names: %w", options.Image, options.Load, err)
	}
	found, err := api.image(ctx, options.Image)
	if errdefs.IsNotFound(err) {
		err = fmt.Errorf("the archive %s, which `load` names, does not hold image %s", options.Load, options.Image)
	}
	return found, err
}

func (a *api) image(ctx context.Context, name string) (image, error) {
	reply, err := a.ImageInspect(ctx, name)
	if err != nil {
		return image{}, fmt.Errorf("inspect image %s: %w", name, err)
	}
	found := image{id: reply.ID}
	if reply.Config != nil {
		found.user, found.stopSignal = reply.Config.User, reply.Config.StopSignal
	}
	return found, nil
}

// load follows no link out of the task's directory, and waits on no pipe in it.
func (a *api) load(ctx context.Context, task *driver.Task) error {
	dir, err := os.OpenRoot(string(task.Dir))
	if err != nil {
		return err
	}
	defer dir.Close()
	archive, err := dir.OpenFile(filepath.Join("local", task.Config.Container.Load), os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer archive.Close()
	if info, err := archive.Stat(); err != nil || !info.Mode().IsRegular() {
		return errors.Join(errors.New("not a regular file"), err)
	}
	reply, err := a.ImageLoad(ctx, archive)
	if err != nil {
		return err
	}
	return readReport(reply, func(jsonstream.Message) {})
}

// readReport reads and closes the engine's running report on an image, in which a
// failure is only one more message.
func readReport(report io.ReadCloser, note func(jsonstream.Message)) error {
	defer report.Close()
	for decoder := json.NewDecoder(report); ; {
		var message jsonstream.Message
		switch err := decoder.Decode(&message); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case message.Error != nil:
			return errors.New(strings.TrimSpace(message.Error.Message))
		}
		note(message)
	}
}
