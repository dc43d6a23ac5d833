package node

import (
	"context"
	"fmt"

	"github.com/berth-project/berth/internal/node/services"
)

func (n *Node) openConsul() (err error) {
	if n.self.Consul = n.config.Consul != nil; n.self.Consul {
		n.consul, err = services.NewMirror(*n.config.Consul, n.self.ID, n.listedInConsul, n.noticeConsul)
	}
	return err
}

func (n *Node) mirrorToConsul(ctx context.Context) {
	if n.consul != nil {
		n.consul.Run(ctx, func(err error) { n.config.Log.Warn("cannot keep Consul in step; trying again", "error", err) })
	}
}

func (n *Node) listedInConsul() (listed []services.Listed) {
	for _, r := range n.runners() {
		for _, offer := range r.services.offers() {
			if offer.Service.Consul {
				listed = append(listed, services.Listed{Alloc: r.alloc.ID, Offer: offer})
			}
		}
	}
	return listed
}

func (n *Node) noticeConsul(l services.Listed, err error) {
	message := fmt.Sprintf("Service %q is up to date in Consul again", l.Service.Name)
	if err != nil {
		message = fmt.Sprintf("Cannot tell Consul of service %q, and will keep trying: %v", l.Service.Name, err)
	}
	if r := n.runner(l.Alloc); r != nil {
		r.services.notice(l.Service.Owner, message)
	}
}
