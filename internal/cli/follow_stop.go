package cli

import (
	"context"
	"fmt"
	"net/url"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/nomadcompat"
)

// followStop reads the listing of all allocations, where those of a purged job still show.
func (c *client) followStop(ctx context.Context, id string) error {
	unfinished := fmt.Sprintf("Job %q is still stopping, and finishes as soon as it can. `berth alloc status` shows what is left.", id)
	return c.follow(ctx, unfinished, func(ctx context.Context) (p progress, err error) {
		job, err := get[nomadcompat.JobView](ctx, c, route("/v1/job/%s", id))
		if err == nil && !*job.Stop {
			return progress{failure: fmt.Errorf("job %q has been submitted again meanwhile", id)}, nil
		} else if err != nil && !isNotFound(err) {
			return p, err
		}
		allocs, err := get[[]*nomadcompat.AllocStubView](ctx, c, "/v1/allocations?job="+url.QueryEscape(id))
		return c.stopProgress(id, allocs), err
	})
}

func (p printer) stopProgress(id string, allocs []*nomadcompat.AllocStubView) progress {
	var waits []wait
	for _, a := range allocs {
		switch {
		case a.Settled:
		case len(a.Waits) > 0:
			waits = append(waits, allocWaits(a)...)
		case a.ClientStatus == api.AllocClientStatusPending || a.ClientStatus == api.AllocClientStatusRunning:
			waits = append(waits, notYet(a.ID, "allocation %s has not ended; a task gets its kill_timeout to do so", p.id(a.ID)))
		default:
			waits = append(waits, notYet(a.ID+"/release", "allocation %s has ended, and node %s is cleaning up after it", p.id(a.ID), a.NodeName))
		}
	}
	if len(waits) > 0 {
		return progress{waits: waits}
	}
	return progress{outcome: fmt.Sprintf("Job %q is stopped", id)}
}
