package server

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/attach"
	"github.com/berth-project/berth/internal/plan/place"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/wire"
)

const (
	// waitsPause is how often a transfer that has not begun says why.
	waitsPause = time.Second
	// releasePatience is how long a finished transfer waits for its volume to be free again.
	releasePatience = 30 * time.Second
)

// Transfer is one export or import. No two of its functions run at the same time.
type Transfer struct {
	Volume    model.VolumeKey
	Direction model.Transfer
	// Replace lets an import delete the volume's files.
	Replace bool
	// Input and Emit are those of [wire.Node.Transfer].
	Input <-chan wire.Bytes
	Emit  func(wire.Bytes) error
	// Waiting is called now and then, until the first call of Emit.
	Waiting func([]problem.Problem)
}

// Transfer streams a volume's files, as an ordinary user of the volume: a batch job
// holds the claim. The job needs no word from here to go. Its node ends the allocation
// with the call, and the scheduler then purges it.
func (s *Server) Transfer(ctx context.Context, t Transfer) (summary model.TransferSummary, err error) {
	key := model.JobKey{Namespace: t.Volume.Namespace, ID: fmt.Sprintf("volume-%s-%.8s", t.Direction, uuid.NewString())}
	if err := s.submitTransfer(ctx, key, t); err != nil {
		return summary, err
	}
	summary, err = s.runTransfer(ctx, key, t)

	stopping, cancel := context.WithTimeout(context.WithoutCancel(ctx), releasePatience)
	defer cancel()
	_, _ = s.StopJob(stopping, key, true) // This only hastens it.
	// Whoever is told of the end can use the volume at once, unless its node is out of reach.
	if ctx.Err() != nil || problem.Is(err, problem.Unavailable) {
		return summary, err
	}
	state, late := s.Until(stopping, func(state model.State) bool { return state.Job(key) == nil })
	if late != nil && err == nil {
		notice := "The volume is not released yet"
		if waits := transferWaits(state, key); len(waits) > 0 {
			notice += fmt.Sprintf(": %.400s", waits[0].Error())
		}
		summary.Notices = append(summary.Notices, notice)
	}
	return summary, err
}

func (s *Server) submitTransfer(ctx context.Context, key model.JobKey, t Transfer) error {
	return s.submitTaskless(ctx, key, func(draft *model.Draft) (model.Group, *problem.Problem) {
		group, why := place.TransferGroup(draft.State, t.Volume, t.Direction)
		if why == nil && t.Replace && t.Direction == model.Import {
			why = place.Unreplaceable(draft.State, t.Volume)
		}
		return group, why
	})
}

// submitTaskless stores a batch job of one group that only holds a volume.
func (s *Server) submitTaskless(ctx context.Context, key model.JobKey, decide func(*model.Draft) (model.Group, *problem.Problem)) error {
	const priority = 50
	type named struct{ Name string }
	_, err := s.store.Update(ctx, func(draft *model.Draft) error {
		group, why := decide(draft)
		if why != nil {
			return why
		}
		document, err := json.Marshal(struct {
			ID, Name, Namespace, Type, NodePool string
			Datacenters                         []string
			TaskGroups                          []named
		}{key.ID, key.ID, key.Namespace, string(model.Batch), model.AllPools, []string{"*"}, []named{{group.Name}}})
		if err != nil {
			return fmt.Errorf("describe job %q: %w", key.ID, err)
		}
		draft.Put(&model.JobSpec{
			Key: key, Submitted: time.Now(), Name: key.ID, Type: model.Batch, Priority: priority,
			Datacenters: []string{"*"}, Pool: model.AllPools, Groups: []model.Group{group}, Document: document,
		})
		evaluate(draft, &model.Job{Key: key})
		return nil
	})
	return err
}

func (s *Server) runTransfer(ctx context.Context, key model.JobKey, t Transfer) (none model.TransferSummary, _ error) {
	begun := make(chan struct{})
	var teller sync.WaitGroup
	teller.Go(func() {
		for {
			select {
			case <-time.After(waitsPause):
				t.Waiting(transferWaits(s.State(), key))
			case <-begun:
				return
			}
		}
	})
	silence := sync.OnceFunc(func() { close(begun); teller.Wait() })
	defer silence()

	a, err := s.awaitPlace(ctx, key)
	if err != nil {
		return none, err
	}
	node, err := s.node(a.Node)
	if err != nil {
		return none, err
	}
	summary, err := node.Transfer(ctx, wire.TransferRequest{Alloc: a.ID, Replace: t.Replace}, t.Input, func(chunk wire.Bytes) error {
		silence()
		return t.Emit(chunk)
	})
	if problem.Is(err, problem.Unavailable) && problem.From(err).Node == "" {
		err = problem.From(err).At(t.Volume.ID, s.State().NodeName(a.Node), "").Fix("Run the command again once the node is back.")
	}
	return summary, err
}

// awaitPlace gives up at once if the volume has gone, or another user has taken it meanwhile.
func (s *Server) awaitPlace(ctx context.Context, key model.JobKey) (placed *model.Alloc, _ error) {
	why := problem.New(problem.Unavailable, "the transfer's job %q was stopped before it had a place", key.ID)
	_, err := s.Until(ctx, func(state model.State) bool {
		if job := state.Job(key); job == nil || job.Stopped {
			return true
		}
		for placed = range state.JobAllocs(key) {
			return true
		}
		if waits := transferWaits(state, key); len(waits) > 0 {
			why = &waits[0]
		}
		return why.Code == problem.VolumeInUse || why.Code == problem.VolumeMissing || why.Code == problem.VolumeMismatch
	})
	switch {
	case err != nil || placed != nil:
		return placed, err
	case why.Code == problem.NoNode:
		return nil, why.Fix("Run the command again once a node can mount the volume.")
	default:
		return nil, why
	}
}

func transferWaits(state model.State, key model.JobKey) (waits []problem.Problem) {
	for a := range state.JobAllocs(key) {
		return attach.Waits(state, a)
	}
	if state.Recovery() != nil {
		return []problem.Problem{*state.Recovering()}
	}
	for eval := range state.JobEvals(key) {
		for _, blocked := range eval.Blocked {
			waits = append(waits, blocked.Problem)
		}
	}
	return waits
}
