package engines_test

import (
	"testing"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/test/engines"
	"github.com/berth-project/berth/test/sandbox"
)

func TestDockerRunsAHostProgramAfterACrash(t *testing.T) {
	if !sandbox.Enter(t, engines.Tools...) {
		return
	}
	running := engines.Start(t)
	running.Load(engines.Image{Programs: map[string]string{"/host-sh": "/bin/sh"}, Cmd: []string{"/host-sh", "-c", "exit 7"}})
	running.Docker.Freeze()()
	running.Docker.Kill()
	running.Docker.Start()

	made, err := running.Client.ContainerCreate(t.Context(), client.ContainerCreateOptions{Config: &container.Config{Image: engines.Busybox}})
	require.NoError(t, err)
	_, err = running.Client.ContainerStart(t.Context(), made.ID, client.ContainerStartOptions{})
	require.NoError(t, err)
	wait := running.Client.ContainerWait(t.Context(), made.ID, client.ContainerWaitOptions{})
	select {
	case exit := <-wait.Result:
		require.EqualValues(t, 7, exit.StatusCode)
	case err := <-wait.Error:
		t.Fatal(err)
	}
}

func TestContainerdLoadsAndPulls(t *testing.T) {
	if !sandbox.Enter(t, engines.ContainerdTools...) {
		return
	}
	running := engines.StartContainerd(t)
	running.Load(engines.Image{})
	running.Containerd.Restart()
	require.Contains(t, running.Ctr("images", "list", "--quiet"), engines.Busybox)

	registry := engines.StartRegistry(t, engines.Login{Username: "ann", Password: "sesame"})
	running.Ctr("images", "pull", "--plain-http", "--user", "ann:sesame", registry.Push(engines.Image{Name: "app:1"}))
	require.Equal(t, 1, registry.Pulls())
}
