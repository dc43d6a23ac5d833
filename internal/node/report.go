package node

import (
	"context"
	"reflect"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/wire"
)

// changed says that there may be something new to report.
func (n *Node) changed() {
	select {
	case n.dirty <- struct{}{}:
	default:
	}
}

// keepReporting tells the servers of each change, until that fails or ctx ends.
func (n *Node) keepReporting(ctx context.Context, link wire.Link, told *reported) error {
	for {
		if news := n.news(told); news.Node != nil || news.Allocs != nil || news.Attachments != nil {
			if err := link.Report(ctx, news); err != nil {
				return err
			}
		}
		select {
		case <-n.dirty:
		case <-ctx.Done():
			return nil
		}
	}
}

// reported is what the servers have been told over one connection.
type reported struct {
	node        *model.Node
	allocs      map[model.AllocID]model.AllocStatus
	attachments map[model.AttachmentID]model.AttachmentReport
}

// news returns what differs from what was told, and counts that as told.
func (n *Node) news(told *reported) wire.Report {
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
		attachment.Problem = problem.Lasting(attachment.Problem, told.attachments[attachment.ID].Problem, time.Now())
		now.attachments[attachment.ID] = attachment
		silent := model.AttachmentReport{Handle: attachment.Handle, ID: attachment.ID}
		if before, ok := told.attachments[attachment.ID]; !reflect.DeepEqual(before, attachment) && (ok || attachment != silent) {
			news.Attachments = append(news.Attachments, attachment)
		}
	}
	*told = now
	return news
}
