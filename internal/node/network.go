package node

import (
	"context"
	"errors"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/node/network"
)

// network is where the group's tasks live on the network.
func (r *allocRunner) network() driver.Network {
	n := driver.Network{ID: string(r.alloc.ID), Address: r.node.self.Address, Ports: r.alloc.Ports}
	if r.group.Network.Bridge {
		n.Namespace = r.node.config.Dir.Namespace(r.alloc.ID)
	}
	if name := r.group.Network.Hostname; name != "" {
		n.Hostname = r.tasks[0].expand(name, r.tasks[0].environmentWith(nil))
	}
	return n
}

// namespaceMaker returns the driver that must make the group's namespace, or nil.
func (r *allocRunner) namespaceMaker() driver.NamespaceMaker {
	for _, task := range r.tasks {
		if maker, ok := task.driver.(driver.NamespaceMaker); ok {
			return maker
		}
	}
	return nil
}

func (r *allocRunner) behindBridge() network.Group {
	n := r.network()
	return network.Group{ID: n.ID, Namespace: n.Namespace, Address: n.Address, Ports: n.Ports}
}

// connect comes before every start, since a reboot or an engine's restart takes the
// namespace away.
func (r *allocRunner) connect(ctx context.Context) (err error) {
	if !r.group.Network.Bridge {
		return nil
	}
	r.connecting.Lock()
	defer r.connecting.Unlock()
	var given model.HostPath
	if maker := r.namespaceMaker(); maker != nil {
		if given, err = maker.MakeNamespace(ctx, r.network()); err != nil {
			return err
		}
	}
	return r.node.bridge.Up(ctx, r.behindBridge(), given)
}

func (r *allocRunner) disconnect(ctx context.Context) error {
	if !r.group.Network.Bridge {
		return nil
	}
	err := r.node.bridge.Down(ctx, r.behindBridge())
	if maker := r.namespaceMaker(); maker != nil {
		err = errors.Join(err, maker.RemoveNamespace(ctx, string(r.alloc.ID)))
	}
	return err
}
