package node

import (
	"context"
	"errors"
	"reflect"
	"sync"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/wire"
)

// changed says that there may be something new to report.
func (n *Node) changed() {
	select {
	case n.dirty <- struct{}{}:
	default:
	}
}

func (n *Node) stayLinked(ctx context.Context, server wire.Server) {
	_ = n.persist(ctx, "reach the servers", func() error { return n.link(ctx, server) }) // It ends with ctx.
}

// link is one connection. It begins with a full report, so that the servers never
// act on what the node said before a restart.
func (n *Node) link(ctx context.Context, server wire.Server) error {
	var told reported
	if err := n.report(ctx, server, &told); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	served := make(chan error, 1)
	var serving sync.WaitGroup
	defer serving.Wait()
	defer cancel()
	serving.Go(func() { served <- server.Serve(ctx, n.ID(), n) })
	for {
		select {
		case <-n.dirty:
			if err := n.report(ctx, server, &told); err != nil {
				return err
			}
		case err := <-served:
			return errors.Join(errors.New("the link ended"), err)
		}
	}
}

// reported is what the servers have been told over one connection.
type reported struct {
	node        *model.Node
	allocs      map[model.AllocID]model.AllocStatus
	attachments map[model.AttachmentID]model.AttachmentReport
}

// report sends what differs from what was told.
func (n *Node) report(ctx context.Context, server wire.Server, told *reported) error {
	self := n.describe()
	now := reported{node: &self, allocs: map[model.AllocID]model.AllocStatus{}, attachments: map[model.AttachmentID]model.AttachmentReport{}}
	var news wire.Report
	if !reflect.DeepEqual(told.node, now.node) {
		news.Node = new(self)
	}
	for _, runner := range n.runners() {
		status := runner.status()
		now.allocs[status.ID] = status
		if !reflect.DeepEqual(told.allocs[status.ID], status) {
			status.Changed = time.Now()
			news.Allocs = append(news.Allocs, &status)
		}
	}
	for _, attachment := range n.volumes.Reports() {
		now.attachments[attachment.ID] = attachment
		silent := model.AttachmentReport{Handle: attachment.Handle, ID: attachment.ID}
		if before, ok := told.attachments[attachment.ID]; !reflect.DeepEqual(before, attachment) && (ok || attachment != silent) {
			news.Attachments = append(news.Attachments, attachment)
		}
	}
	*told = now
	if news.Node == nil && news.Allocs == nil && news.Attachments == nil {
		return nil
	}
	return server.Report(ctx, n.ID(), news)
}
