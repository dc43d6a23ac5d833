package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/types"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
)

const (
	maintainEvery = 5 * time.Second
	// keptRevisions lets a watch that is briefly behind go on without reading everything.
	keptRevisions   = 1000
	learnerPatience = time.Minute
	// defragmentSeconds is how long a member that dies while defragmenting holds up the others.
	defragmentSeconds = 120
)

func (e *embedded) maintain(ctx context.Context) {
	learners := map[types.ID]progress{}
	for sleep(ctx, maintainEvery) {
		if e.server.Lead() == 0 {
			continue
		}
		done := make(chan error, 1)
		go func() {
			ctx, cancel := context.WithTimeout(ctx, defragmentSeconds*time.Second)
			defer cancel()
			done <- errors.Join(e.evict(ctx, learners, time.Now()), e.reclaim(ctx), e.scrub(ctx))
		}()
		select {
		case err := <-done:
			if err != nil && ctx.Err() == nil {
				e.log.Warn("cannot maintain etcd; trying again", "error", err)
			}
		case <-e.crashed:
		}
	}
}

// progress is how far a learner has got, and since when.
type progress struct {
	applied uint64
	since   time.Time
}

// evict removes the learners that have got no further for too long.
func (e *embedded) evict(ctx context.Context, known map[types.ID]progress, now time.Time) error {
	learners := slices.DeleteFunc(e.server.Cluster().Members(), func(m *membership.Member) bool { return !m.IsLearner })
	if !e.leadsEtcd() || len(learners) == 0 {
		clear(known)
		return nil
	}
	reports := e.survey(ctx, learners)
	for _, m := range learners {
		if last, ok := known[m.ID]; !ok || reports[m.ID].Applied > last.applied {
			known[m.ID] = progress{reports[m.ID].Applied, now}
		} else if now.Sub(last.since) >= learnerPatience {
			e.log.Warn("removing a server that has not finished joining", "server", m.Name, "address", described(m).Addr)
			return e.drop(ctx, m.ID)
		}
	}
	return nil
}

// reclaim drops old revisions, gives their space back to the disk, and lets writes
// go on if they had stopped at the quota.
func (e *embedded) reclaim(ctx context.Context) error {
	alarms := slices.DeleteFunc(e.server.Alarms(), func(a *etcdserverpb.AlarmMember) bool { return a.Alarm != etcdserverpb.AlarmType_NOSPACE })
	full := len(alarms) > 0
	if err := e.compact(ctx, full || e.server.Backend().SizeInUse() > e.config.quota/2); err != nil {
		return fmt.Errorf("compact: %w", err)
	}
	if err := e.defragment(ctx, full); err != nil {
		return fmt.Errorf("defragment: %w", err)
	}
	for _, alarm := range alarms {
		// Each member answers for its own alarm, and for those of members that have left.
		id := types.ID(alarm.MemberID)
		if e.server.Backend().Size() < e.config.quota/10*9 && (id == e.server.MemberID() || !e.server.IsMemberExist(id)) {
			if _, err := e.etcd.AlarmDisarm(ctx, (*clientv3.AlarmMember)(alarm)); err != nil {
				return fmt.Errorf("clear the alarm: %w", err)
			}
		}
	}
	return nil
}

func (e *embedded) compact(ctx context.Context, urgent bool) error {
	first, upTo := e.server.KV().FirstRev(), e.server.KV().Rev()
	if !e.leadsEtcd() || upTo <= first || !urgent && upTo-first < 2*keptRevisions {
		return nil
	}
	if !urgent {
		upTo -= keptRevisions
	}
	_, err := e.server.Compact(ctx, &etcdserverpb.CompactionRequest{Revision: upTo, Physical: true})
	if errors.Is(err, mvcc.ErrCompacted) {
		return nil
	}
	return err
}

// defragment stalls this member while it copies the database, so members take turns,
// unless writes have stopped anyway.
func (e *embedded) defragment(ctx context.Context, full bool) error {
	used := e.server.Backend().SizeInUse()
	spare := e.server.Backend().Size() - used
	if !e.roomToDefragment() || spare < e.config.quota/64 || spare < used && !full {
		return nil
	}
	if full {
		return e.server.Defragment()
	}
	_, err := e.inTurn(ctx, e.server.Defragment)
	return err
}

func (e *embedded) roomToDefragment() bool {
	free, known := e.freeSpace()
	return !known || free >= e.server.Backend().SizeInUse()+diskReserve
}

// inTurn does work that stalls this member, unless another member is at such work.
func (e *embedded) inTurn(ctx context.Context, work func() error) (done bool, _ error) {
	lease, err := e.etcd.Grant(ctx, defragmentSeconds)
	if err != nil {
		return false, err
	}
	defer func() { _, _ = e.etcd.Revoke(ctx, lease.ID) }() // Otherwise it runs out.
	key := e.keys.defragmenting()
	turn, err := e.transact(ctx, []clientv3.Cmp{clientv3.Compare(clientv3.CreateRevision(key), "=", 0)},
		clientv3.OpPut(key, e.self.Name, clientv3.WithLease(lease.ID)))
	if turn == 0 {
		return false, err
	}
	e.handOver(ctx, e.server.MemberID())
	return true, work()
}
