package doctor

import (
	"context"
	"strings"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/driver/containerd"
	"github.com/berth-project/berth/internal/driver/docker"
	"github.com/berth-project/berth/internal/node/network"
	"github.com/berth-project/berth/internal/plugin/local"
)

// engines asks the drivers, as the node does. An engine that is away only limits what is placed.
func (e *exam) engines(ctx context.Context) {
	for _, engine := range []struct {
		name     string
		disabled bool
		driver   driver.Driver
	}{
		{"docker", e.Docker.Disabled, docker.New(e.Docker)},
		{"containerd-driver", e.Containerd.Disabled, containerd.New(e.Containerd)},
	} {
		if engine.disabled {
			e.ok("%s is turned off", engine.name)
			continue
		}
		switch info := engine.driver.Info(ctx); {
		case info.Healthy:
			e.ok("%s reaches its engine", engine.name)
		case !e.root && !strings.Contains(info.Reason, "no such file"):
			e.note(Unchecked, asRoot, "%s", info.Reason)
		default:
			e.note(Warning, "If no job needs it, set `enabled = false` in the agent's plugin \""+engine.name+"\" block.", "%s", info.Reason)
		}
	}
}

func (e *exam) network() {
	const remedy = "Install what is missing, if jobs use `network { mode = \"bridge\" }`."
	switch bridge, err := network.NewBridge(network.Config{Path: e.Client.CNIPath}, e.layout().CNI()); {
	case err != nil:
		e.note(Unchecked, "Check the bridge's settings in the client block.", "%v", err)
	case bridge.Lacks() != "":
		e.note(Warning, remedy, "%s", bridge.Lacks())
	default:
		e.ok("the CNI plugins and iptables are there, for bridge mode")
	}
}

func (e *exam) mkfs() {
	for _, f := range local.Formatters() {
		switch {
		case f.Path == "":
			e.note(Warning, "Install the package "+f.Package+".", "there is no mkfs.%s, so the plugin local cannot make %[1]s volumes", f.FSType)
		case !hasFilesystem(f.FSType):
			e.note(Warning, "Install the kernel's modules, or use another fs_type.", "%s is there, but the kernel cannot mount %s", f.Path, f.FSType)
		default:
			e.ok("%s", f.Path)
		}
	}
}
