package daemon

import (
	"cmp"
	"context"
	"log/slog"
	"path/filepath"
	"runtime"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/driver/containerd"
	"github.com/berth-project/berth/internal/driver/docker"
	"github.com/berth-project/berth/internal/driver/exec"
	"github.com/berth-project/berth/internal/driver/rawexec"
	"github.com/berth-project/berth/internal/httpapi"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/node"
	"github.com/berth-project/berth/internal/node/layout"
	"github.com/berth-project/berth/internal/node/network"
	"github.com/berth-project/berth/internal/wire/rpc"
	"github.com/berth-project/berth/internal/wire/trust"
)

// openNode returns once the node has its first assignment.
func (a *agent) openNode(ctx context.Context) error {
	n, err := node.Open(ctx, nodeConfig(a.config, a.dir.path, a.log))
	if err != nil {
		return err
	}
	a.onStop(n.Close)
	if err := a.dir.notePlace(); err != nil {
		a.log.Warn("cannot note where the data directory is", "error", err)
	}
	credentials, err := trust.OpenCredentials(a.dir.nodeTrust())
	if err != nil {
		return err
	}
	dialer := rpc.NewDialer(rpc.DialerConfig{
		Node: n.ID(), Credentials: credentials, Home: a.port, Log: a.log,
		TokenFile: a.config.Client.Join.TokenFile, Servers: a.config.Client.Join.Servers, LearntFile: a.dir.learntServers(),
	})
	a.about.NodeID, a.about.Linked, a.about.Metrics = n.ID(), n.Linked, n.Metrics()
	a.about.Grant = n.Grant
	switch {
	case a.server == nil:
		a.gate.open(httpapi.Alone(a.about, dialer.Servers, a.log))
	case !a.config.Dev || a.server.State().Recovery() != nil:
		// The node may wait long, and the API is the way out. Only -dev has its plugin to submit first.
		a.gate.open(httpapi.New(a.server, a.about, a.log))
	}
	a.start(dialer.Rotate)
	a.start(func(ctx context.Context) {
		if err := n.Run(ctx, dialer); err != nil {
			a.fail(err)
		}
	})
	select {
	case <-n.Ready():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func nodeConfig(c Config, dataDir string, log *slog.Logger) node.Config {
	if c.Dev && c.Client.Interface == "" {
		c.Client.Interface = "lo"
	}
	c.Exec.Secret = c.secretPaths()
	c.Docker.CoreMHz = cmp.Or(c.Client.CPUMHz/runtime.NumCPU(), node.CoreMHz())
	return node.Config{
		Dir:          layout.Root(filepath.Join(dataDir, "client")),
		Name:         c.Name,
		Datacenter:   c.Datacenter,
		Class:        c.Client.Class,
		Pool:         c.Client.Pool,
		Meta:         c.Client.Meta,
		Version:      Version,
		Capacity:     model.Resources{CPUMHz: c.Client.CPUMHz, MemoryMiB: c.Client.MemoryMiB},
		HostVolumes:  c.Client.HostVolumes,
		Artifacts:    *cmp.Or(c.Client.Artifacts, new(model.DefaultArtifactLimits())),
		Consul:       c.Consul,
		ACL:          c.ACL.Enabled,
		Interface:    c.Client.Interface,
		HostNetworks: c.Client.HostNetworks,
		Bridge:       network.Config{Path: c.Client.CNIPath, Name: c.Client.BridgeName, Subnet: c.Client.BridgeSubnet},
		Drivers: map[model.DriverName]driver.Driver{
			model.Exec: exec.New(c.Exec), model.RawExec: rawexec.New(c.RawExec),
			model.Docker: docker.New(c.Docker), model.Containerd: containerd.New(c.Containerd),
		},
		Log: log,
	}
}
