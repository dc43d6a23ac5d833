package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/problem"
)

func jobStatusCommand() *cli.Command {
	return clientCommand(&cli.Command{
		Name: "status", Usage: "List the jobs, or show one", ArgsUsage: "[JOB]",
		Flags: []cli.Flag{jsonFlag(), verboseFlag()},
	}, 0, 1, (*client).jobStatus)
}

// jobReport is all that the status of a job is made of.
type jobReport struct {
	nomadcompat.JobView
	Summary          api.JobSummary
	LatestDeployment *api.Deployment
	Allocations      []*nomadcompat.AllocStubView
}

func (c *client) jobStatus(ctx context.Context) error {
	if c.arg(0) == "" {
		return show(ctx, c, "/v1/jobs", c.printJobs)
	}
	id, err := c.resolve(ctx, "job", "/v1/jobs", c.arg(0))
	if err != nil {
		return err
	}
	var report jobReport
	if report.JobView, err = get[nomadcompat.JobView](ctx, c, route("/v1/job/%s", id)); err != nil {
		return err
	}
	if report.Summary, err = get[api.JobSummary](ctx, c, route("/v1/job/%s/summary", id)); err != nil {
		return err
	}
	if report.LatestDeployment, err = get[*api.Deployment](ctx, c, route("/v1/job/%s/deployment", id)); err != nil {
		return err
	}
	if report.Allocations, err = get[[]*nomadcompat.AllocStubView](ctx, c, route("/v1/job/%s/allocations", id)); err != nil {
		return err
	}
	if c.cmd.Bool("json") {
		return printJSON(c.out, report)
	}
	c.printJob(&report)
	if report.Periodic != nil || report.ParameterizedJob != nil {
		return c.printLaunches(ctx, &report.Job)
	}
	return nil
}

func (c *client) printJobs(jobs []*nomadcompat.JobStubView) {
	var rows []row
	for _, job := range jobs {
		rows = append(rows, row{
			c.listedID(job.Namespace, job.ID), job.Type, flagged(jobState(job.Status, job.Stop), job.Waits), ago(job.SubmitTime),
		})
	}
	c.listing("jobs", row{"ID", "Type", "Status", "Submitted"}, rows)
}

func jobState(status string, stopped bool) string {
	if stopped {
		return status + " (stopped)"
	}
	return status
}

func (c *client) printJob(job *jobReport) {
	c.fields(
		row{"ID", *job.ID},
		row{"Name", *job.Name},
		row{"Namespace", *job.Namespace},
		row{"Type", *job.Type},
		row{"Datacenters", strings.Join(job.Datacenters, ", ")},
		row{"Version", strconv.FormatUint(*job.Version, 10)},
		row{"Modify Index", strconv.FormatUint(*job.JobModifyIndex, 10)},
		row{"Submitted", moment(time.Unix(0, *job.SubmitTime))},
		row{"Status", jobState(*job.Status, *job.Stop)},
	)
	var groups []row
	for _, name := range slices.Sorted(maps.Keys(job.Summary.Summary)) {
		n := job.Summary.Summary[name]
		groups = append(groups, row{
			name, strconv.Itoa(n.Queued), strconv.Itoa(n.Starting), strconv.Itoa(n.Running), strconv.Itoa(n.Failed), strconv.Itoa(n.Complete),
		})
	}
	c.section("Summary", row{"Group", "Queued", "Starting", "Running", "Failed", "Complete"}, groups)
	if job.LatestDeployment != nil {
		c.say("\nLatest Deployment")
		c.printDeployment(job.LatestDeployment)
	}
	c.printAllocs(job.Allocations)
	c.waits(append(job.Waits, c.allocWaits(job.Allocations...)...))
}

func (p printer) printAllocs(allocs []*nomadcompat.AllocStubView) {
	p.section("Allocations", allocHeader, p.allocRows(allocs))
}

var allocHeader = row{"ID", "Name", "Node", "Version", "Desired", "Status", "Created"}

func newestFirst(a, b *nomadcompat.AllocStubView) int {
	return cmp.Or(cmp.Compare(b.CreateIndex, a.CreateIndex), cmp.Compare(a.Name, b.Name))
}

func (p printer) allocRows(allocs []*nomadcompat.AllocStubView) []row {
	var rows []row
	for _, a := range slices.SortedFunc(slices.Values(allocs), newestFirst) {
		rows = append(rows, row{
			p.id(a.ID), a.Name, a.NodeName, strconv.FormatUint(a.JobVersion, 10),
			a.DesiredStatus, flagged(a.ClientStatus, a.Waits), ago(a.CreateTime),
		})
	}
	return rows
}

// allocWaits lists what the allocations wait for, each wait with the ID of its own.
func (p printer) allocWaits(allocs ...*nomadcompat.AllocStubView) []problem.Problem {
	var waits []problem.Problem
	for _, a := range allocs {
		for _, wait := range a.Waits {
			waits = append(waits, problem.Problem{
				Code: wait.Code, Message: fmt.Sprintf("allocation %s: %s", p.id(a.ID), wait.Summary()), WayOut: wait.WayOut,
			})
		}
	}
	return waits
}
