package store

import (
	"slices"
	"strings"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// plainKinds are the kinds of record that a server of the plain format knows. Any other would stop it.
var plainKinds = strings.Fields(`job spec eval deployment alloc status node order volume snapshot launches namespace
	pool sweep variable runs guard attachment absence recovery ailment fill doubt strangers authority identity`)

// unfit names a server that is not known to read sealed records. One that does not answer may
// have gone back to an earlier version.
func unfit(members []Member) *problem.Problem {
	for _, m := range members {
		switch {
		case !m.Alive:
			return problem.New(problem.Unavailable, "server %s does not answer", m.Name).Fix("Start it, or run `berth server remove %s`.", m.Name)
		case m.Format < Format:
			return problem.New(problem.Conflict, "server %s runs an earlier version of Berth", m.Name).Fix("Upgrade it.")
		}
	}
	return nil
}

func (s *Store) noteVersions(members []Member) { s.lagging.Store(unfit(members)) }

// readable refuses a record that some server may be unable to read. Once there is a key, all can.
func (s *Store) readable(v view, changes []model.Change) error {
	why := s.lagging.Load()
	if why == nil || v.sealing.active() != "" {
		return nil
	}
	for _, change := range changes {
		if kind, _, _ := strings.Cut(change.Path, "/"); change.Write && change.Record != nil && !slices.Contains(plainKinds, kind) {
			return problem.New(problem.Conflict, "this request needs every server to be upgraded, and %s", why.Message).Fix("%s", why.WayOut)
		}
	}
	return nil
}

// Takes reports whether all servers can read the record, so that a write of it would not be refused.
func (s *Store) Takes(record model.Record) bool {
	return s.readable(s.current(), []model.Change{{Path: record.Path(), Write: true, Record: record}}) == nil
}

// admissible refuses a server that could not read the state.
func (s *Store) admissible(newcomer Self) error {
	if plan := s.current().sealing; newcomer.Format < Format && (plan.active() != "" || plan.Next.ID != "") {
		return problem.New(problem.Conflict, "the cluster's state is encrypted, which the version of server %s cannot read", newcomer.Name).
			Fix("Upgrade it, and start it again.")
	}
	return nil
}
