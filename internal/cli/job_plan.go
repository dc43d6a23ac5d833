package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"github.com/berth-project/berth/internal/nomadcompat"
)

// The exit codes of `job plan`, which are Nomad's.
const (
	exitPlanChanges = 1
	exitPlanFailed  = 255
)

func jobPlanCommand() *cli.Command {
	command := clientCommand(&cli.Command{
		Name: "plan", Usage: "Show what running a job file would change", ArgsUsage: "FILE",
		Description: "The exit code is 0 if no allocation would be created or destroyed, 1 if some would, and 255 on an error.",
		Flags: append(jobFileFlags(),
			&cli.BoolFlag{Name: "diff", Value: true, Usage: "show the fields that differ"},
			&cli.BoolFlag{Name: "verbose", Usage: "also show the fields of new and deleted groups and tasks"},
		),
	}, 1, 1, (*client).planJob)
	plan := command.Action
	command.Action = func(ctx context.Context, c *cli.Command) error {
		err := plan(ctx, c)
		if err == nil || errors.Is(err, commandExit(exitPlanChanges)) {
			return err
		}
		fmt.Fprintln(c.Root().ErrWriter, "Error:", plain(err.Error()))
		return commandExit(exitPlanFailed)
	}
	return command
}

func (c *client) planJob(ctx context.Context) error {
	file, findings, err := c.readCheckedJob()
	if err != nil {
		return err
	}
	plan, err := put[nomadcompat.PlanView](ctx, c, route("/v1/job/%s/plan", *file.Job.ID), &api.JobPlanRequest{Job: file.Job, Diff: true})
	if err != nil {
		return err
	}
	c.reportRest(plan.Warnings, findings)
	if c.cmd.Bool("diff") {
		c.printDiff(plan.Diff, c.cmd.Bool("verbose"))
		c.say("")
	}
	c.say("Scheduler dry-run:")
	if len(plan.Waits) == 0 {
		c.say("- All tasks successfully allocated.")
	}
	for _, wait := range plan.Waits {
		c.say("- %s", describe(wait, "  "))
	}
	c.say("\nJob Modify Index: %d\nTo submit the job only if it has not changed since:\n\nberth job run -check-index %[1]d %s", plan.JobModifyIndex, c.arg(0))
	for _, n := range plan.Annotations.DesiredTGUpdates {
		if n.Place+n.Stop+n.Migrate+n.DestructiveUpdate+n.Canary > 0 {
			return commandExit(exitPlanChanges)
		}
	}
	return nil
}

var diffMarks = map[string]string{"Added": "+ ", "Deleted": "- ", "Edited": "+/- "}

func (p printer) printDiff(diff *api.JobDiff, verbose bool) {
	own := func(indent, kind string, fields []*api.FieldDiff, objects []*api.ObjectDiff) {
		if verbose || kind == "Edited" {
			p.printFields(indent, fields, objects)
		}
	}
	p.say("%sJob: %q", diffMarks[diff.Type], diff.ID)
	own("  ", diff.Type, diff.Fields, diff.Objects)
	for _, group := range diff.TaskGroups {
		var updates []string
		for _, what := range slices.Sorted(maps.Keys(group.Updates)) {
			updates = append(updates, fmt.Sprint(group.Updates[what], " ", what))
		}
		p.say("%sTask Group: %q%s", diffMarks[group.Type], group.Name, bracketed(updates))
		own("  ", group.Type, group.Fields, group.Objects)
		for _, task := range group.Tasks {
			p.say("  %sTask: %q%s", diffMarks[task.Type], task.Name, bracketed(task.Annotations))
			own("    ", task.Type, task.Fields, task.Objects)
		}
	}
}

func (p printer) printFields(indent string, fields []*api.FieldDiff, objects []*api.ObjectDiff) {
	for _, f := range fields {
		value := fmt.Sprintf("%q", f.Old+f.New)
		if f.Type == "Edited" {
			value = fmt.Sprintf("%q => %q", f.Old, f.New)
		}
		p.say("%s%s%s: %s%s", indent, diffMarks[f.Type], oneLine(f.Name), value, bracketed(f.Annotations))
	}
	for _, o := range objects {
		p.say("%s%s%s {", indent, diffMarks[o.Type], o.Name)
		p.printFields(indent+"  ", o.Fields, o.Objects)
		p.say("%s}", indent)
	}
}

func bracketed(remarks []string) string {
	if len(remarks) == 0 {
		return ""
	}
	return " (" + strings.Join(remarks, ", ") + ")"
}
