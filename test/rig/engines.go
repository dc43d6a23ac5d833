package rig

import (
	"slices"
	"testing"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/test/engines"
)

// Engines starts those that the drivers need, and returns nil if they need none. Each
// gets the images, and a default one that can also run the host's programs.
func Engines(t *testing.T, drivers []model.DriverName, images ...engines.Image) *engines.Engines {
	t.Helper()
	images = append(images, engines.Image{Programs: map[string]string{"/host-true": "/bin/true"}})
	var running *engines.Engines
	switch {
	case slices.Contains(drivers, model.Docker):
		running = engines.Start(t)
		running.LoadDocker(images...)
	case slices.Contains(drivers, model.Containerd):
		running = engines.StartContainerd(t)
	}
	if slices.Contains(drivers, model.Containerd) {
		running.LoadContainerd(images...)
	}
	return running
}
