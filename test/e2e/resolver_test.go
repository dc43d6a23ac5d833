package e2e

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/test/engines"
	"github.com/berth-project/berth/test/rig"
)

func TestAGroupsDNSBlockIsItsTasksResolver(t *testing.T) {
	if !enter(t, slices.Concat(engines.Tools, engines.ContainerdTools)...) {
		return
	}
	rig.Engines(t, []model.DriverName{model.Docker, model.Containerd})
	a := rig.Start(t)
	job := rig.Job{Script: "cat /etc/resolv.conf", InGroup: rig.NoRetries + `
network {
  dns {
    servers  = ["127.0.0.9", "${attr.unique.network.ip-address}"]
    searches = ["one.test", "two.test"]
    options  = ["ndots:2"]
  }
}`}
	for _, job.Driver = range []model.DriverName{model.Exec, model.Docker, model.Containerd} {
		job.ID = string(job.Driver)
		require.Regexp(t, `^nameserver 127.0.0.9\nnameserver [\d.]+\nsearch one.test two.test\noptions ndots:2\n`, a.Output(job))
	}
}
