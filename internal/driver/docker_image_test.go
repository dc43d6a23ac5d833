package driver_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/driver/docker"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/test/engines"
)

// edition is an image with a layer of its own, which prints its text.
func edition(name, text string) engines.Image {
	return engines.Image{Name: name, Cmd: []string{"cat", "/edition"}, Files: map[string]string{"/edition": text}}
}

func TestDockerFollowsTheImagesUser(t *testing.T) {
	underDocker(t, func(r dockerRig) {
		r.engines.Load(engines.Image{Name: "localhost/app:1", User: "app", Volumes: []string{"/anonymous"}})
		r.options().Image = "localhost/app:1"
		for name, want := range map[string]driver.User{
			"": {UID: 1500, GID: 1600}, "1500": {UID: 1500, GID: 1600}, "app:staff": {UID: 1500, GID: 1700}, "4321": {UID: 4321}, "root": {},
		} {
			r.task.User = name
			user, err := r.driver.Prepare(r.ctx, r.task)
			require.NoError(r, err)
			require.Equal(r, want, user)
			require.Equal(r, fmt.Sprintf("%d\n%d\n", want.UID, want.GID), r.output("id -u; id -g"))
		}

		r.task.User = ""
		r.engines.Load(engines.Image{Name: "localhost/app:1", User: "app", Files: map[string]string{"/etc/passwd": "app:x:7:8::/:\n"}})
		user, err := r.driver.Prepare(r.ctx, r.task)
		require.NoError(r, err)
		require.Equal(r, driver.User{UID: 7, GID: 8}, user, "the name now stands for another image")
		r.requireNothingLeft()
	})
}

func TestDockerPullsWhatIsMissingOrForced(t *testing.T) {
	underDocker(t, func(r dockerRig) {
		registry := engines.StartRegistry(r.T, engines.Login{})
		r.options().Image = registry.Push(edition("app:1", "first"))
		var progress []string
		r.task.Progress = func(message string) { progress = append(progress, message) }
		run := func() string {
			require.NoError(r, r.prepare())
			return r.finish(r.start())
		}
		require.Equal(r, "first", run())
		require.Contains(r, progress, "Pulling image "+r.options().Image)
		registry.Push(edition("app:1", "second"))
		require.Equal(r, "first", run())
		require.Equal(r, 1, registry.Pulls())
		r.options().ForcePull = true
		require.Equal(r, "second", run())
		require.Equal(r, 2, registry.Pulls())

		r.options().Image = registry.Host + "/absent:1"
		require.Regexp(r, "pull image .*/absent:1: .*`image`", r.refusal())
		r.options().Image = "localhost/Not An Image"
		require.ErrorContains(r, r.refusal(), "`image` is")
	})
}

func TestDockerSharesAPull(t *testing.T) {
	underDocker(t, func(r dockerRig) {
		registry := engines.StartRegistry(r.T, engines.Login{})
		image, release := registry.Push(edition("app:1", "first")), registry.Hold()
		join := func(ctx context.Context) <-chan error {
			other, joined, result := r.another(), make(chan string, 10), make(chan error, 1)
			other.ctx, other.options().Image = ctx, image
			other.task.Progress = func(message string) { joined <- message }
			go func() { result <- other.prepare() }()
			<-joined
			return result
		}
		impatient, giveUp := context.WithCancel(r.ctx)
		first, second, third := join(impatient), join(r.ctx), join(r.ctx)
		giveUp()
		require.ErrorIs(r, <-first, context.Canceled)
		r.options().Image, r.options().PullTimeout = image, time.Millisecond
		require.ErrorContains(r, r.prepare(), "image_pull_timeout")
		release()
		require.NoError(r, <-second)
		require.NoError(r, <-third)
		require.Equal(r, 1, registry.Pulls())
	})
}

func TestDockerLogsIn(t *testing.T) {
	underDocker(t, func(r dockerRig) {
		registry := engines.StartRegistry(r.T, engines.Login{Username: "ann", Password: "sesame"})
		r.options().Image, r.options().ForcePull = registry.Push(edition("app:1", "first")), true
		require.ErrorContains(r, r.prepare(), "`auth`")
		r.options().Auth = &model.RegistryAuth{Username: "ann", Password: "barley"}
		err := r.prepare()
		require.Regexp(r, "app:1: .*unauthorized.*`auth`", err)
		require.NotContains(r, err.Error(), "barley")
		r.options().Auth.Password = "sesame"
		require.NoError(r, r.prepare())

		logins := filepath.Join(r.dir(), "config.json")
		r.driver, r.options().Auth = docker.New(docker.Config{AuthConfig: logins}), nil
		r.write(logins, fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, registry.Host, base64.StdEncoding.EncodeToString([]byte("ann:sesame"))))
		require.NoError(r, r.prepare())

		r.write(logins, "{")
		r.options().Image = engines.StartRegistry(r.T, engines.Login{}).Push(edition("app:1", "first"))
		require.ErrorContains(r, r.prepare(), "auth_soft_fail")
		r.options().AuthSoftFail = true
		require.NoError(r, r.prepare())
	})
}

func TestDockerLoadsAnArchive(t *testing.T) {
	underDocker(t, func(r dockerRig) {
		archive := edition("localhost/app:1", "loaded").Archive(r.T)
		require.NoError(r, os.Symlink(archive, r.local("link.tar")))
		r.write(r.local("garbage.tar"), "not an archive")
		r.options().Image = "localhost/app:1"
		for _, r.options().Load = range []string{"absent.tar", "link.tar", "garbage.tar", "gate"} {
			require.ErrorContains(r, r.prepare(), r.options().Load+", which `load` names")
		}

		require.NoError(r, os.Link(archive, r.local("app.tar")))
		r.options().Load = "app.tar"
		require.NoError(r, r.prepare())
		require.Equal(r, "loaded", r.finish(r.start()))
		r.options().Image = "localhost/other:1"
		require.ErrorContains(r, r.prepare(), "does not hold image localhost/other:1")
	})
}
