package store

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

const (
	// A record's CreateIndex is the revision of its transaction, so keeping the order of
	// all records takes a transaction for each. Beyond this many, neighbours share one.
	restoreSteps = 2000
	batchRecords = 100
	batchBytes   = 1 << 20
)

var errOvertaken = problem.New(problem.Conflict, "another restore began meanwhile, and this one changed nothing")

// Restore replaces every record by those of a snapshot, begins a [model.Recovery] and
// ends the leader's term, all at one revision. Until then the records are written
// beside the present ones, as a generation that nobody reads.
func (s *Store) Restore(ctx context.Context, r io.Reader) error {
	records, err := s.readRecords(ctx, r)
	if err != nil {
		return err
	}
	if err := s.mayRestore(ctx, records); err != nil {
		return err
	}
	old, next := s.current().generation, rand.Text()[:8]
	ours, err := s.beginStaging(ctx, old, next)
	if err != nil {
		return err
	}
	if err = s.stage(ctx, ours, next, s.toRestore(records)); err == nil {
		err = s.mayRestore(ctx, records)
	}
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), resignTimeout)
		defer cancel()
		// This works even at the quota. If it fails, the next restore cleans up.
		_, _ = s.do(ctx, clientv3.OpDelete(s.keys.records(next), clientv3.WithPrefix()))
		return adding(err, "the snapshot was not restored")
	}
	return s.staged(ctx, ours,
		clientv3.OpPut(s.keys.generation(), next), clientv3.OpDelete(s.keys.staging()),
		clientv3.OpDelete(s.keys.records(old), clientv3.WithPrefix()), clientv3.OpDelete(s.keys.leader()))
}

// mayRestore lets another cluster's snapshot replace only a cluster with nothing to lose.
func (s *Store) mayRestore(ctx context.Context, records []model.Record) error {
	if err := s.Sync(ctx); err != nil {
		return err
	}
	state := s.State()
	for _, record := range records {
		if err := s.readable(s.current(), []model.Change{{Path: record.Path(), Write: true, Record: record}}); err != nil {
			return err
		}
	}
	ours := state.Authority()
	if ours == nil {
		return nil
	}
	at := slices.IndexFunc(records, func(r model.Record) bool { return r.Path() == ours.Path() })
	if at < 0 {
		return badSnapshot("the snapshot holds no certificate authority")
	}
	if theirs, ok := records[at].(*model.Authority); ok && bytes.Equal(theirs.Certificate, ours.Certificate) {
		return nil
	}
	has := contents(state)
	switch {
	case len(s.cluster.members(ctx)) > 1:
		has = "other servers"
	case has != "":
	case slices.ContainsFunc(slices.Collect(state.Nodes()), func(n *model.Node) bool { return n.Name != s.self.Name }):
		has = "nodes"
	default:
		return nil
	}
	return problem.New(problem.Conflict, "the snapshot is of another cluster, and this one has %s", has).
		Fix("Restore it on a new server with an empty data directory, before anything joins.")
}

// contents names something in the state that users have made, or returns "".
func contents(state model.State) string {
	for range state.Volumes() {
		return "volumes"
	}
	for range state.Jobs() {
		return "jobs"
	}
	for range state.Variables() {
		return "variables"
	}
	return ""
}

// toRestore adds a fresh recovery. The present nodes keep their identities, so that
// those that joined after the snapshot can link and say what they hold.
func (s *Store) toRestore(records []model.Record) []model.Record {
	newer := []model.Record{&model.Recovery{}}
	state := s.State()
	for n := range state.Nodes() {
		if identity := state.Identity(n.ID); identity != nil {
			newer = append(newer, identity)
		}
	}
	replaced := model.NewState(newer...)
	return append(slices.DeleteFunc(slices.Clone(records), func(r model.Record) bool { return replaced.At(r.Path()) != nil }), newer...)
}

// beginStaging defeats any restore under way and deletes what earlier ones left. It
// returns the check that no later one has done the same.
func (s *Store) beginStaging(ctx context.Context, old, next string) ([]clientv3.Cmp, error) {
	v, all, kept := s.current(), s.keys.generations(), s.keys.records(old)
	if v.generation != old {
		return nil, errOvertaken
	}
	err := s.staged(ctx, []clientv3.Cmp{clientv3.Compare(clientv3.ModRevision(s.keys.generation()), "<", v.revision+1)},
		clientv3.OpPut(s.keys.staging(), next),
		clientv3.OpDelete(all, clientv3.WithRange(kept)),
		clientv3.OpDelete(clientv3.GetPrefixRangeEnd(kept), clientv3.WithRange(clientv3.GetPrefixRangeEnd(all))))
	return []clientv3.Cmp{clientv3.Compare(clientv3.Value(s.keys.staging()), "=", next)}, err
}

func (s *Store) stage(ctx context.Context, ours []clientv3.Cmp, generation string, records []model.Record) error {
	// If the key changes meanwhile, the leader finds these records and rewrites them.
	key, err := s.writingKey(s.current())
	if err != nil {
		return err
	}
	var batch []clientv3.Op
	size, share := 0, len(records)/restoreSteps+1
	for i, record := range records {
		value, err := encode(key, record)
		if err != nil {
			return err
		}
		younger := i > 0 && record.Rev().CreateIndex != records[i-1].Rev().CreateIndex
		if len(batch) > 0 && (younger && len(batch) >= share || len(batch) == batchRecords || size+len(value) > batchBytes) {
			if err := s.staged(ctx, ours, batch...); err != nil {
				return err
			}
			batch, size = nil, 0
		}
		batch, size = append(batch, clientv3.OpPut(s.keys.records(generation)+record.Path(), value)), size+len(value)
	}
	return s.staged(ctx, ours, batch...)
}

func (s *Store) staged(ctx context.Context, checks []clientv3.Cmp, writes ...clientv3.Op) error {
	if err := s.cluster.room(); err != nil {
		return err
	}
	revision, err := s.transact(ctx, checks, writes...)
	if err == nil && revision == 0 {
		return errOvertaken
	}
	return err
}
