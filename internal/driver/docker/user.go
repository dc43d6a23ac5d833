package docker

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"
	"github.com/moby/sys/user"

	"github.com/berth-project/berth/internal/driver"
)

// mostAccountBytes is how much of an image's /etc/passwd or /etc/group is read.
const mostAccountBytes = 10 << 20

// users remembers who is who in an image, which never changes. The zero value is empty.
type users struct {
	mu    sync.Mutex
	known map[userInImage]driver.User
}

type userInImage struct{ imageID, name string }

// resolve returns the user that the engine will arrive at for the task.
func (u *users) resolve(ctx context.Context, api *api, task *driver.Task, image image) (driver.User, error) {
	key := userInImage{imageID: image.id, name: cmp.Or(task.User, image.user, "0:0")}
	if found, ok := numeric(key.name); ok {
		return found, nil
	}
	u.mu.Lock()
	found, ok := u.known[key]
	u.mu.Unlock()
	if ok {
		return found, nil
	}
	found, err := placeOf(task).lookUp(ctx, api, key)
	if err != nil {
		return found, fmt.Errorf("look up user %q in image %s: %w", key.name, task.Config.Container.Image, err)
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.known == nil {
		u.known = map[userInImage]driver.User{}
	}
	u.known[key] = found
	return found, nil
}

// numeric reads a name that leaves nothing to the image's files.
func numeric(name string) (driver.User, bool) {
	owner, group, _ := strings.Cut(name, ":")
	uid, uidErr := strconv.ParseUint(owner, 10, 31)
	gid, gidErr := strconv.ParseUint(group, 10, 31)
	return driver.User{UID: int(uid), GID: int(gid)}, uidErr == nil && gidErr == nil
}

// probeSlot holds a container that is never started: the engine shows an image's files no other way.
func (p place) probeSlot() slot { return p.slot + "-probe" }

func (p place) lookUp(ctx context.Context, api *api, who userInImage) (found driver.User, err error) {
	if err := p.write(probeFile, []byte(who.imageID)); err != nil {
		return found, err
	}
	id, err := p.probeSlot().createInert(ctx, api, who.imageID)
	defer func() {
		ctx, cancel := detached(ctx)
		defer cancel()
		err = errors.Join(err, p.removeProbe(ctx, api, record{Image: who.imageID, ID: id}))
	}()
	if err != nil {
		return found, err
	}
	passwd, err := api.readFile(ctx, id, "/etc/passwd")
	if err != nil {
		return found, err
	}
	var group []byte
	if strings.Contains(who.name, ":") {
		if group, err = api.readFile(ctx, id, "/etc/group"); err != nil {
			return found, err
		}
	}
	account, err := user.GetExecUser(who.name, nil, bytes.NewReader(passwd), bytes.NewReader(group))
	if err != nil {
		return found, err
	}
	return driver.User{UID: account.Uid, GID: account.Gid}, nil
}

func (p place) removeProbe(ctx context.Context, api *api, probe record) error {
	if err := (place{dir: p.dir, slot: p.probeSlot()}).discard(ctx, api, probe); err != nil {
		return err
	}
	return p.remove(probeFile)
}

// clearProbe removes the probe of an agent that died. If the engine is away, that is
// left to the task's next look-up, which takes the same slot.
func (d *Driver) clearProbe(ctx context.Context, at place) {
	imageID, err := os.ReadFile(at.path(probeFile))
	if err != nil {
		return
	}
	if api, err := d.engine.connect(ctx); err == nil {
		_ = at.removeProbe(ctx, api, record{Image: string(imageID)})
	}
}

// readFile returns nothing for a file that a container lacks.
func (a *api) readFile(ctx context.Context, id, path string) ([]byte, error) {
	reply, err := a.CopyFromContainer(ctx, id, client.CopyFromContainerOptions{SourcePath: path})
	if err == nil && reply.Stat.LinkTarget != "" {
		// The engine has resolved the whole chain, within the container.
		_ = reply.Content.Close()
		reply, err = a.CopyFromContainer(ctx, id, client.CopyFromContainerOptions{SourcePath: reply.Stat.LinkTarget})
	}
	if errdefs.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	defer reply.Content.Close()
	archive := tar.NewReader(reply.Content)
	if _, err := archive.Next(); err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	return io.ReadAll(io.LimitReader(archive, mostAccountBytes))
}
