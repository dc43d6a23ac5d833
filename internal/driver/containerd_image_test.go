package driver_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/test/engines"
)

func (r *rig) container() *model.ContainerConfig { return r.task.Config.Container }

func (r *rig) useImage(image engines.Image) {
	r.engines.Load(image)
	r.container().Image = image.Name
}

func TestContainerdKeepsWhatAnImageSaysUnlessOverridden(t *testing.T) {
	under(t, model.Containerd, func(r *rig) {
		r.useImage(engines.Image{
			Name: "localhost/app:1", Entrypoint: []string{"/show", "entry"}, Cmd: []string{"cmd"}, Env: []string{"A=image", "B=image"},
			WorkDir: "/etc", Files: map[string]string{"/show": "#!/bin/sh\necho $* $A $B $PATH $(pwd)\n"},
		})
		const rest = " image image /usr/local/bin:/usr/bin:/bin /etc\n"
		require.Equal(r, "entry cmd"+rest, r.finish(r.start()))
		r.command("", "arg")
		require.Equal(r, "entry arg"+rest, r.finish(r.start()))
		r.command("command", "arg")
		require.Equal(r, "entry command arg"+rest, r.finish(r.start()))

		r.command("")
		r.container().Entrypoint = []string{"/show", "other"}
		r.task.Env, r.task.Config.WorkDir = map[string]string{"B": "task", "PATH": "/bin"}, "/local"
		require.Equal(r, "other image task /bin /local\n", r.finish(r.start()))

		*r.container() = model.ContainerConfig{Image: engines.Busybox}
		require.ErrorContains(r, r.refusal(), "`command`")
	})
}

func TestContainerdFollowsAnImagesUser(t *testing.T) {
	under(t, model.Containerd, func(r *rig) {
		r.useImage(engines.Image{Name: "localhost/app:1", User: "app"})
		for _, c := range []struct {
			user string
			want driver.User
			sees string
		}{
			{"", driver.User{UID: 1500, GID: 1600}, "1500 1600 1700 /home/app\n"},
			{"root", driver.User{}, "0 0 /root\n"},
			{"app:staff", driver.User{UID: 1500, GID: 1700}, "1500 1700 /home/app\n"},
			{"4321", driver.User{UID: 4321}, "4321 0 /\n"},
		} {
			r.task.User = c.user
			user, err := r.driver.Prepare(r.ctx, r.task)
			require.NoError(r, err)
			require.Equal(r, c.want, user)
			require.Equal(r, c.sees, r.output("echo $(id -u) $(id -G) $HOME > /dev/stdout"))
		}
		r.requireNothingLeft()
	})
}

func TestContainerdPullsNoImageThatIsPresent(t *testing.T) {
	under(t, model.Containerd, func(r *rig) {
		registry := engines.StartRegistry(r.T, engines.Login{})
		name := registry.Push(engines.Image{Name: "app:1", Files: map[string]string{"/origin": "registry"}})
		r.engines.Ctr("images", "import", "--no-unpack", engines.Image{Name: name, Files: map[string]string{"/origin": "import"}}.Archive(r.T))
		r.engines.Ctr("images", "tag", name, "short:latest", "docker.io/library/long:1")
		for _, r.container().Image = range []string{name, "short", "docker.io/library/short:latest", "long:1"} {
			require.Equal(r, "import", r.output("cat /origin"))
		}
		require.Zero(r, registry.Pulls())

		r.engines.Ctr("images", "remove", name)
		r.container().Image = name
		require.Equal(r, "registry", r.output("cat /origin"))
		require.Equal(r, 1, registry.Pulls())
		r.requireNothingLeft()
	})
}

func TestContainerdPullsOnceForAllTasksAndShowsProgress(t *testing.T) {
	under(t, model.Containerd, func(r *rig) {
		registry := engines.StartRegistry(r.T, engines.Login{Username: "ann", Password: "sesame"})
		r.container().Image = registry.Push(engines.Image{Name: "app:1", User: "app"})
		r.container().Auth = &model.RegistryAuth{Username: "ann", Password: "sesame"}
		messages := make(chan string, 100)
		r.task.Progress = func(message string) { messages <- message }

		release := registry.Hold()
		var tasks sync.WaitGroup
		for range 3 {
			tasks.Go(func() {
				user, err := r.driver.Prepare(r.ctx, r.task)
				assert.NoError(r, err)
				assert.Equal(r, 1500, user.UID)
			})
		}
		require.Equal(r, "Pulling image "+r.container().Image, <-messages)
		require.Regexp(r, `app:1: \d.*B of \d.*B$`, <-messages)
		release()
		tasks.Wait()
		require.Equal(r, 1, registry.Pulls())
		r.requireNothingLeft()
	})
}

func TestContainerdExplainsAFailedPull(t *testing.T) {
	under(t, model.Containerd, func(r *rig) {
		registry := engines.StartRegistry(r.T, engines.Login{Username: "ann", Password: "sesame"})
		name := registry.Push(engines.Image{Name: "app:1", User: "app"})
		right := &model.RegistryAuth{Username: "ann", Password: "sesame"}
		release := registry.Hold()
		for _, c := range []struct {
			config         model.ContainerConfig
			cause, setting string
		}{
			{model.ContainerConfig{Image: name}, "authorization failed", "`auth`"},
			{model.ContainerConfig{Image: name, Auth: &model.RegistryAuth{Username: "ann", Password: "sesame2"}}, "401", "`auth`"},
			{model.ContainerConfig{Image: name + "0", Auth: right}, "not found", "`image`"},
			{model.ContainerConfig{Image: "localhost/absent:1"}, "refused", "images import"},
			{model.ContainerConfig{Image: "Not A Name"}, "invalid reference", "`image`"},
			{model.ContainerConfig{Image: name, Auth: right, PullTimeout: 200 * time.Millisecond}, "200ms", "`image_pull_timeout`"},
		} {
			*r.container() = c.config
			err := r.refusal()
			for _, part := range []string{c.config.Image, c.cause, c.setting} {
				require.ErrorContains(r, err, part)
			}
			require.NotContains(r, err.Error(), "sesame")
		}

		*r.container() = model.ContainerConfig{Image: name, Auth: right}
		ctx, cancel := context.WithCancel(r.ctx)
		r.task.Progress = func(string) { cancel() }
		_, err := r.driver.Prepare(ctx, r.task)
		require.ErrorIs(r, err, context.Canceled)
		r.requireNothingLeft()
		release()
		require.Equal(r, "app\n", r.output("id -un"))
	})
}
