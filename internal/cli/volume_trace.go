package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/berth-project/berth/internal/model"
)

// tracePause is the time between two readings of a trace that is followed.
const tracePause = 500 * time.Millisecond

func volumeTraceCommand() *cli.Command {
	return clientCommand(&cli.Command{
		Name: "trace", Usage: "List the recent CSI calls for a volume", ArgsUsage: "VOLUME",
		Description: wholeIDHelp + " It may have been deleted, or its create refused. Secrets and the values of mount flags are left out.",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "f", Usage: "keep printing calls as they are made"},
			&cli.BoolFlag{Name: "json", Usage: "print the API's reply as JSON; with -f, one call a line"},
		},
	}, 1, 1, func(c *client, ctx context.Context) error {
		path := route("/v1/volume/csi/%s/trace", c.arg(0))
		if c.cmd.Bool("f") {
			return c.followTrace(ctx, path)
		}
		return c.exactly(ctx, "/v1/volumes", c.arg(0), show(ctx, c, path, func(trace model.Trace) {
			for _, call := range trace.Calls {
				c.exchange(call)
			}
			if len(trace.Calls) == 0 {
				c.say("No calls")
			}
			c.warnUnreached(trace.Unreached)
		}))
	})
}

func (p printer) warnUnreached(nodes []string) {
	if len(nodes) > 0 {
		p.warn("the calls of these nodes are missing, since they did not answer: " + oneLine(strings.Join(nodes, ", ")))
	}
}

func (p printer) exchange(call model.Exchange) {
	head := []string{call.At.Local().Format("2006-01-02 15:04:05.000"), call.Node, call.Method, call.Code}
	if call.Code != model.Interrupted {
		head = append(head, call.Duration.Round(10*time.Microsecond).String())
	}
	if call.Repeats > 0 {
		head = append(head, fmt.Sprintf("(and %d like it before)", call.Repeats))
	}
	p.say("%s", oneLine(strings.Join(head, "  ")))
	for _, part := range []row{{"request", string(call.Request)}, {"reply", string(call.Reply)}, {"error", call.Error}} {
		if part[1] != "" && part[1] != "{}" {
			p.say("    %-8s %s", part[0], oneLine(part[1]))
		}
	}
}

// followTrace waits for a volume that is yet to be created, and outlasts a restart of the agent.
func (c *client) followTrace(ctx context.Context, path string) error {
	follower, trouble := traceFollower{client: c, seen: map[string]map[sighting]bool{}}, ""
	for first := true; ; first = false {
		trace, err := get[model.Trace](ctx, c, path)
		switch {
		case ctx.Err() != nil:
			return nil //nolint:nilerr // An interrupt is how following ends.
		case err == nil:
			if trouble, err = "", follower.print(trace); err != nil {
				return err
			}
		case first && !isNotFound(err):
			return err
		case err.Error() != trouble:
			trouble = err.Error()
			c.warn(oneLine(trouble) + "; waiting")
		}
		select {
		case <-time.After(tracePause):
		case <-ctx.Done():
		}
	}
}

// sighting tells a call from the others of its node, and its end from its beginning.
type sighting struct {
	at           int64
	method, code string
}

// traceFollower prints each call once. It cannot go by time alone, since nodes' clocks differ and
// calls end out of order.
type traceFollower struct {
	*client
	// seen has each node's last answer.
	seen      map[string]map[sighting]bool
	unreached []string
}

func (f *traceFollower) print(trace model.Trace) error {
	now := map[string]map[sighting]bool{}
	for _, node := range trace.Unreached {
		now[node] = f.seen[node]
	}
	for _, call := range trace.Calls {
		if call.Code == model.InFlight && call.Duration < tracePause {
			continue
		}
		if now[call.Node] == nil {
			now[call.Node] = map[sighting]bool{}
		}
		s := sighting{call.At.UnixNano(), call.Method, call.Code}
		switch now[call.Node][s] = true; {
		case f.seen[call.Node][s]:
		case !f.cmd.Bool("json"):
			f.exchange(call)
		default:
			if err := printJSONLine(f.out, call); err != nil {
				return err
			}
		}
	}
	if !slices.Equal(trace.Unreached, f.unreached) {
		f.warnUnreached(trace.Unreached)
	}
	f.seen, f.unreached = now, trace.Unreached
	return nil
}
