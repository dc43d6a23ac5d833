package node

import (
	"context"
	"maps"
	"time"

	"github.com/berth-project/berth/internal/model"
)

// abilityCheck is how often the node looks whether its drivers work.
const abilityCheck = 2 * time.Second

// abilities is what the node can do just now. An engine may come and go at any time.
type abilities struct {
	drivers  map[model.DriverName]model.DriverInfo
	noBridge string
}

func (n *Node) checkAbilities(ctx context.Context) {
	now := &abilities{drivers: map[model.DriverName]model.DriverInfo{}, noBridge: n.bridge.Lacks()}
	for name, d := range n.config.Drivers {
		now.drivers[name] = d.Info(ctx)
	}
	before := n.abilities.Load()
	if before == nil || ctx.Err() == nil && (before.noBridge != now.noBridge || !maps.Equal(before.drivers, now.drivers)) {
		n.abilities.Store(now)
		n.changed()
	}
}

func (n *Node) watchAbilities(ctx context.Context) {
	for {
		select {
		case <-time.After(abilityCheck):
			n.checkAbilities(ctx)
		case <-ctx.Done():
			return
		}
	}
}

// describe is what the node tells the servers about itself.
func (n *Node) describe() model.Node {
	self, can := n.self, n.abilities.Load()
	self.Drivers, self.NoBridge, self.Plugins = can.drivers, can.noBridge, n.plugins.Instances()
	self.Attributes = maps.Clone(self.Attributes)
	for name, info := range can.drivers {
		if info.Healthy {
			self.Attributes["driver."+string(name)] = "1"
		}
		if info.Privileged {
			self.Attributes["driver."+string(name)+".privileged.enabled"] = "true"
		}
		if info.Volumes {
			self.Attributes["driver."+string(name)+".volumes.enabled"] = "true"
		}
	}
	return self
}
