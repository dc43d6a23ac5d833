package crowd

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// callTime is how long the plugin takes over each call.
const callTime = 2 * time.Millisecond

// backEnd knows which node has each volume, and fails the test if a second is to get one (G2).
type backEnd struct {
	t        *testing.T
	mu       sync.Mutex
	attached map[model.ExternalID]string
}

func (b *backEnd) count() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.attached)
}

func (b *backEnd) holder(id model.ExternalID) string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.attached[id]
}

// Controller implements [wire.Node].
func (n *Node) Controller(_ context.Context, call model.Call) (reply model.Reply, _ error) {
	time.Sleep(callTime)
	b := &n.crowd.backEnd
	b.mu.Lock()
	defer b.mu.Unlock()
	id := call.Handle().External
	switch holder := b.attached[id]; {
	case call.Step == model.StepCreate:
		reply.Storage = &model.Storage{External: model.ExternalID("disk-" + call.Volume.Work.Spec.Name), Bytes: 1 << 30, Made: true, NeedsAttach: true}
	case call.Step == model.StepAttach:
		if holder != "" && holder != call.Attachment.CSINode {
			b.t.Errorf("%s is attached to %s while %s has it", id, call.Attachment.CSINode, holder)
		}
		b.attached[id], reply.PublishContext = call.Attachment.CSINode, map[string]string{"device": "/dev/disk/by-id/" + string(id)}
	case call.Step == model.StepDetach:
		if holder == call.Attachment.CSINode {
			delete(b.attached, id)
		}
	case call.Step != model.StepDelete:
		return reply, problem.New(problem.PluginUnsupported, "the crowd's plugin cannot %s", call.Step)
	case holder != "":
		b.t.Errorf("%s is deleted while %s has it", id, holder)
	}
	return reply, nil
}

func (n *Node) instance(a *model.Alloc, task model.PluginTask) model.PluginInstance {
	return model.PluginInstance{
		ID: task.ID, Type: task.Type, Alloc: a.ID, Task: "main", Fencing: task.Fencing, Since: a.Created,
		Info: model.PluginInfo{Name: "crowd.test", Version: "1", HasController: true, Creates: true, Attaches: true, Stages: true, CSINode: n.Name},
	}
}
