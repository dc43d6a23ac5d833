package server

import (
	"context"
	"errors"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/presence"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/wire"
)

// officePatience is how long a hello waits for this server to take office. A lone one
// that has just started is about to.
const officePatience = 250 * time.Millisecond

// link is one connection of a node.
type link struct {
	office *office
	node   wire.Node
	id     model.NodeID
	home   model.Home
	// inProcess is set for the node that is part of this server, and so needs no watching.
	inProcess bool
	alive     context.Context //nolint:containedctx // It is the link's lifetime.
	cut       context.CancelCauseFunc
	ended     chan struct{}
}

// Link implements [wire.Server].
func (s *Server) Link(ctx context.Context, hello wire.Hello, node wire.Node) (wire.Link, error) {
	o, changed := s.currentOffice()
	if _, led := s.store.Leader(); o == nil && (!led || hello.InProcess) {
		select {
		case <-changed:
		case <-time.After(officePatience):
		case <-ctx.Done():
		}
		o, _ = s.currentOffice()
	}
	if o == nil {
		return nil, problem.New(problem.NotLeader, "server %s does not lead", s.config.Name)
	}
	if err := checkReport(hello.Report); err != nil || hello.Report.Node == nil {
		return nil, problem.New(problem.Invalid, "the hello is incomplete")
	}
	if !hello.InProcess {
		hello.Report.Node = credible(s.State(), hello.Report.Node)
	}
	self := hello.Report.Node
	defer o.turn(self.ID)()
	if err := o.admit(ctx, hello); err != nil {
		return nil, err
	}
	l := &link{office: o, node: node, id: self.ID, home: self.Home, inProcess: hello.InProcess, ended: make(chan struct{})}
	l.alive, l.cut = context.WithCancelCause(ctx)
	o.hear(l.id)
	o.relink(l.id, nil, l)
	go l.serve()
	return l, nil
}

// admit stores the hello, and cuts the node's earlier link. The caller has the node's turn.
func (o *office) admit(ctx context.Context, hello wire.Hello) error {
	self := hello.Report.Node
	earlier := o.linkOf(self.ID)
	arrival := presence.Arrival{Node: self, Mounted: hello.Mounted, Rival: earlier != nil, InProcess: hello.InProcess, At: time.Now()}
	for _, status := range hello.Report.Allocs {
		arrival.Allocs = append(arrival.Allocs, status.ID)
	}
	wasDown := o.State().Down(self.ID)
	for more := true; more; {
		if _, err := o.term.Update(ctx, func(draft *model.Draft) error {
			var why *problem.Problem
			if more, why = presence.Admit(draft, arrival); why != nil {
				return why
			}
			o.hear(self.ID)
			return nil
		}); problem.Is(err, problem.NodeCloned) {
			o.log.Warn("refused a node", "error", problem.From(err).Summary())
			return err
		} else if err != nil {
			return o.refusal(err)
		}
	}
	if earlier != nil {
		earlier.cut(errors.New("the node linked anew"))
		<-earlier.ended
	}
	if wasDown {
		o.log.Info("a node is back", "node", self.Name)
	}
	o.warnOfTwins(self)
	hello.Report.Node = nil
	return o.storeReport(ctx, self.ID, hello.Report)
}

// serve keeps the node's assignment up to date. A node that is called down loses its link,
// so that its return always begins with a hello.
func (l *link) serve() {
	defer close(l.ended)
	defer l.office.relink(l.id, l, nil)
	defer context.AfterFunc(l.office.life, func() { l.cut(l.office.deposed()) })()
	var last *wire.Assignment
	if _, err := l.office.store.Follow(l.alive, func(state model.State) (down bool) {
		if state.Down(l.id) || state.Node(l.id) == nil {
			return true
		}
		if next := assignment(state, l.id); state.Recovery() == nil && (last == nil || !sameAssignment(*last, next)) {
			l.node.Assign(discreet(next))
			last = &next
		}
		return false
	}); err == nil {
		l.cut(problem.New(problem.Unavailable, "the node has been called down"))
	}
}

// Wait implements [wire.Link].
func (l *link) Wait() error {
	<-l.ended
	return context.Cause(l.alive)
}

// Beat implements [wire.Link]. The node is heard before the state is read, and [presence.Plan]
// reads them in the other order, so no lease outlasts what the leader waits for.
func (l *link) Beat(context.Context) (time.Duration, error) {
	if l.alive.Err() != nil {
		return 0, context.Cause(l.alive)
	}
	doubt := l.office.hear(l.id)
	if l.office.State().Absence(l.id) != nil {
		return 0, problem.New(problem.Unavailable, "the node counts as absent")
	}
	return max(model.LeaseTime-doubt, 0), nil
}

// Leave implements [wire.Link]. Its write shows that no later term has begun.
func (l *link) Leave(ctx context.Context) (time.Duration, error) {
	defer l.office.turn(l.id)()
	if l.alive.Err() != nil {
		return 0, context.Cause(l.alive)
	}
	l.office.hear(l.id)
	if _, err := l.office.term.Update(ctx, func(draft *model.Draft) error {
		if why := presence.Leave(draft, l.id, time.Now()); why != nil {
			return why
		}
		return nil
	}); err != nil {
		return 0, l.office.refusal(err)
	}
	return model.LeaveGrace, nil
}

// Report implements [wire.Link].
func (l *link) Report(ctx context.Context, report wire.Report) error {
	if err := checkReport(report); err != nil {
		return err
	}
	if n := report.Node; n != nil && (n.ID != l.id || n.Home != l.home) {
		return problem.New(problem.Untrusted, "a node may speak only of itself")
	} else if n != nil && !l.inProcess {
		report.Node = credible(l.office.State(), n)
	}
	defer l.office.turn(l.id)()
	if l.alive.Err() != nil {
		return context.Cause(l.alive)
	}
	return l.office.storeReport(ctx, l.id, report)
}

// call makes a call to a controller on the node. It is unanswered if the link ends first.
func (l *link) call(ctx context.Context, call model.Call) (model.Reply, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.alive, cancel)()
	reply, err := l.node.Controller(ctx, call)
	if err != nil && ctx.Err() != nil {
		err = problem.New(problem.PluginUnanswered, "the link to node %s broke during the call", l.office.State().NodeName(l.id))
	}
	return reply, err
}
