package server

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/attach"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/store"
	"github.com/berth-project/berth/internal/wire"
)

func checkReport(report wire.Report) error {
	if slices.Contains(report.Allocs, nil) {
		return problem.New(problem.Invalid, "the report has an empty status")
	}
	return nil
}

// storeReport changes only what is the node's own. The caller has the node's turn.
func (o *office) storeReport(ctx context.Context, id model.NodeID, report wire.Report) error {
	var edits []func(*model.Draft)
	if report.Node != nil {
		defer o.warnOfTwins(report.Node)
		edits = append(edits, func(draft *model.Draft) {
			if draft.Node(id) != nil {
				draft.Put(report.Node)
			}
		})
	}
	for _, status := range report.Allocs {
		edits = append(edits, func(draft *model.Draft) {
			a, known := draft.Alloc(status.ID), draft.Status(status.ID)
			if next := status.Following(known); a != nil && a.Node == id && !known.Released && !sameStatus(known, next) {
				draft.Put(next)
				draft.DependOn(a)
			}
		})
	}
	for _, heard := range report.Attachments {
		edits = append(edits, func(draft *model.Draft) { attach.Hear(draft, id, heard) })
	}
	for len(edits) > 0 {
		var done int
		if _, err := o.term.Update(ctx, func(draft *model.Draft) error {
			for done = 0; done < len(edits) && !draft.Full(); done++ {
				edits[done](draft)
			}
			return nil
		}); err != nil {
			return o.refusal(err)
		}
		edits = edits[done:]
	}
	return nil
}

// sameStatus spares the store from every node's whole report after each change of leader.
// It compares what would be stored, in which times have lost their zones and clocks.
func sameStatus(known, reported *model.AllocStatus) bool {
	again := *reported
	again.Changed = known.Changed
	a, errA := json.Marshal(known)
	b, errB := json.Marshal(again)
	return errA == nil && errB == nil && bytes.Equal(a, b)
}

func (o *office) warnOfTwins(n *model.Node) {
	state := o.State()
	for i := range n.Plugins {
		if why := state.Twin(n.ID, &n.Plugins[i]); why != nil {
			o.log.Warn("two nodes have one CSI node ID", "error", why.Error())
		}
	}
}

// refusal tells a node whose write came too late to look for the next leader.
func (o *office) refusal(err error) error {
	if errors.Is(err, store.ErrDeposed) {
		return o.deposed()
	}
	return err
}

func (o *office) deposed() error {
	return problem.New(problem.NotLeader, "server %s no longer leads", o.config.Name)
}
