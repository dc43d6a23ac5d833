package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/seal"
)

const (
	// Whether a server runs, and which version, is no event, so an unfinished change is looked at again.
	unsettledEvery = 500 * time.Millisecond
	mendEvery      = 5 * time.Second
	rotatePatience = 30 * time.Second
)

// sealing says under which key records are written. It holds no key itself. A new key goes through
// these steps, each of which is one transaction, so that any server can go on after a crash:
//
//  1. A server puts the key on its disk, and names it as Next.
//  2. Each server fetches it to its own disk, and adds itself to the Holders.
//  3. Once all have, and all run a version that reads sealed records, it becomes the last of the Keys.
//     Every write compares this record, so none under an earlier key lands afterwards.
//  4. The leader rewrites the older records, and then ends Rewriting.
//  5. Each embedded member clears its files of the values from before Rewritten.
type sealing struct {
	Keys      []KeyInfo `json:",omitempty"`
	Next      KeyInfo   `json:",omitzero"`
	Holders   []string  `json:",omitempty"`
	Rewriting bool      `json:",omitempty"`
	// Rewritten is the revision by which the last rewriting was complete.
	Rewritten int64 `json:",omitempty"`

	revision int64
}

// KeyInfo describes a key.
type KeyInfo struct {
	ID      seal.ID
	Created time.Time
	// Index is that of the state when the key was made.
	Index int64
}

// active is empty while records are written in the plain format.
func (p sealing) active() seal.ID {
	if len(p.Keys) == 0 {
		return ""
	}
	return p.Keys[len(p.Keys)-1].ID
}

// KeyState says how far the cluster is with its keys.
type KeyState struct {
	// Keys are those that have been used, oldest first. The last one is in use.
	Keys []KeyInfo
	// Next is a key on its way to all servers, if it has an ID.
	Next KeyInfo
	// Rewriting is set while some records are older than the last key.
	Rewriting bool
}

// KeyState describes the cluster's keys.
func (s *Store) KeyState() KeyState {
	plan := s.current().sealing
	return KeyState{Keys: plan.Keys, Next: plan.Next, Rewriting: plan.Rewriting}
}

// writingKey returns nil while records are written in the plain format. A write must check [Store.sealingAt].
func (s *Store) writingKey(v view) (key *seal.Key, err error) {
	if id := v.sealing.active(); id != "" {
		key, err = s.keyring.Ring.Key(id)
	}
	return key, err
}

func (s *Store) sealingAt(plan sealing) clientv3.Cmp {
	return clientv3.Compare(clientv3.ModRevision(s.keys.sealing()), "=", plan.revision)
}

// putSealing replaces the version that the plan was copied from, or fails with [ErrConflict].
func (s *Store) putSealing(ctx context.Context, plan sealing, checks ...clientv3.Cmp) error {
	text, err := json.Marshal(plan)
	if err != nil {
		return err
	}
	revision, err := s.transact(ctx, append(checks, s.sealingAt(plan)), clientv3.OpPut(s.keys.sealing(), string(text)))
	if err == nil && revision == 0 {
		return ErrConflict
	}
	return err
}

// Rotate has the cluster take a new key into use, and returns it. It waits a while for all records
// to be rewritten, which goes on without it.
func (s *Store) Rotate(ctx context.Context) (KeyInfo, error) {
	if s.keyring.Ring == nil {
		return KeyInfo{}, problem.New(problem.KeyMissing, "this server has no keyring")
	}
	if why := unfit(s.cluster.members(ctx)); why != nil {
		why.Message += "; the key was not changed"
		return KeyInfo{}, why
	}
	old := s.current().sealing.active()
	for err := ErrConflict; err != nil; {
		if err = s.propose(ctx, s.current()); err != nil && !errors.Is(err, ErrConflict) {
			return KeyInfo{}, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, rotatePatience)
	defer cancel()
	_ = s.await(ctx, func(v view) bool { return v.sealing.active() != old && !v.sealing.Rewriting }) // The state tells.
	if plan := s.current().sealing; plan.active() != old {
		return plan.Keys[len(plan.Keys)-1], nil
	}
	why := cmp.Or(s.unready.Load(), problem.New(problem.NotLeader, "no leader has acted on it"))
	return KeyInfo{}, problem.New(problem.Unavailable, "the new key is not in use yet: %s", why.Message).
		Fix("Berth keeps trying; `berth operator root keyring list` shows how far it is.")
}

func (s *Store) propose(ctx context.Context, v view) error {
	key, err := s.keyring.Ring.Make()
	if err != nil {
		return err
	}
	plan := v.sealing
	plan.Next, plan.Holders = KeyInfo{ID: key.ID(), Created: time.Now().UTC(), Index: v.state.Index}, []string{s.self.Name}
	return s.putSealing(ctx, plan)
}

// sealAtOnce lets a server that is alone do at its start what a leader would, so that a new
// cluster never writes a plain record. If it fails, keepKeys goes on.
func (s *Store) sealAtOnce(ctx context.Context) {
	if s.keyring.Ring == nil {
		return
	}
	// Even a state without jobs holds the authority, by which its nodes know the cluster.
	s.keyring.New = s.keyring.New && (s.State().Authority() != nil || contents(s.State()) != "")
	others, err := s.cluster.others(ctx)
	for more := err == nil; more; more = more && err == nil {
		more, err = s.stepKeys(ctx, s.current(), len(others) == 0)
	}
	s.workers.Go(func() { s.keepKeys(s.life) })
}

// keepKeys does this server's part in each change of key, and keeps its ring on disk.
func (s *Store) keepKeys(ctx context.Context) {
	for said := ""; ctx.Err() == nil; {
		v := s.current()
		more, err := s.stepKeys(ctx, v, s.holding.Load() > 0)
		if more && err == nil || errors.Is(err, ErrConflict) {
			continue
		}
		if err = errors.Join(err, s.keyring.Ring.Mend()); err != nil && err.Error() != said && ctx.Err() == nil {
			said = err.Error()
			s.log.Warn("cannot look after the keys; trying again", "error", err)
		}
		limit := mendEvery
		if plan := v.sealing; plan.active() == "" || plan.Next.ID != "" || plan.Rewriting {
			limit = unsettledEvery
		}
		pause, cancel := context.WithTimeout(ctx, limit)
		_ = s.await(pause, func(now view) bool {
			return now.sealing.revision != v.sealing.revision || now.generation != v.generation
		})
		cancel()
	}
}

// stepKeys takes one step, and reports whether there was one. A server that does not lead only
// takes the second.
func (s *Store) stepKeys(ctx context.Context, v view, leads bool) (bool, error) {
	plan := v.sealing
	if plan.Next.ID != "" && !slices.Contains(plan.Holders, s.self.Name) {
		err := s.obtain(ctx, plan.Next.ID)
		if err != nil && leads && unfit(s.cluster.members(ctx)) == nil && sleep(ctx, mendEvery) && s.obtain(ctx, plan.Next.ID) != nil {
			return true, s.propose(ctx, v) // It was lost with the server that made it, and nothing is sealed under it.
		} else if err != nil {
			return false, err
		}
		plan.Holders = append(slices.Clone(plan.Holders), s.self.Name)
		return true, s.putSealing(ctx, plan)
	}
	switch {
	case plan.active() == "" || plan.Next.ID != "":
		why := s.obstacle(ctx, v)
		if last := s.unready.Swap(why); why != nil && plan.Next.ID == "" && !problem.Equal(why, last) {
			s.log.Warn("the state is not encrypted yet", "reason", why)
		}
		switch {
		case !leads:
			return false, nil
		case why == nil && plan.Next.ID == "":
			return true, s.propose(ctx, v)
		case why == nil:
			return true, s.activate(ctx, v)
		case plan.Rewriting:
			return true, s.rewrite(ctx, v)
		}
	case leads && (plan.Rewriting || v.mixed):
		return true, s.rewrite(ctx, v)
	}
	return false, nil
}

// obstacle says why the cluster cannot take the next step towards a new key, or returns nil.
func (s *Store) obstacle(ctx context.Context, v view) *problem.Problem {
	members := s.cluster.members(ctx)
	s.noteVersions(members)
	if why := unfit(members); why != nil {
		return why
	}
	if v.sealing.Next.ID == "" {
		if !s.Embeds() && (s.keyring.Temporary || s.keyring.New) {
			return problem.New(problem.Conflict, "nothing shows that %s outlasts server %s, and a state without its key is lost", s.keyring.Ring.Dir(), s.self.Name).
				Fix("If every server keeps its data directory, run `berth operator root keyring rotate`.")
		}
		return nil
	}
	for _, m := range members {
		if !slices.Contains(v.sealing.Holders, m.Name) {
			return problem.New(problem.Unavailable, "server %s does not have the new key yet", m.Name).Fix("If this lasts, read its log.")
		}
	}
	return nil
}

func (s *Store) activate(ctx context.Context, v view) error {
	plan := v.sealing
	// A leader whose disk was replaced may stand among the holders all the same.
	if err := errors.Join(s.obtain(ctx, plan.Next.ID), s.keyring.Ring.Mend()); err != nil {
		return err
	}
	plan.Keys, plan.Next, plan.Holders, plan.Rewriting = append(slices.Clone(plan.Keys), plan.Next), KeyInfo{}, nil, true
	if err := s.putSealing(ctx, plan); err != nil {
		return err
	}
	s.log.Info("the state is now encrypted with a new key; back up the keyring, since no snapshot can be restored without it",
		"key", plan.active(), "keyring", s.keyring.Ring.Dir())
	return nil
}
