package cli

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/berth-project/berth/internal/plan/explain"
	"github.com/berth-project/berth/internal/problem"
)

// subject is a kind of thing that `why` can be asked about.
type subject struct {
	kind           explain.Kind
	listing, route string
}

var subjects = []subject{
	{explain.OfJob, "/v1/jobs", "/v1/job/%s/why"},
	{explain.OfAlloc, "/v1/allocations", "/v1/allocation/%s/why"},
	{explain.OfVolume, "/v1/volumes", "/v1/volume/csi/%s/why"},
	{explain.OfPlugin, "/v1/plugins", "/v1/plugin/csi/%s/why"},
}

func whyCommand() *cli.Command {
	return clientCommand(&cli.Command{
		Name: "why", Usage: "Say what holds up a job, an allocation, a volume or a plugin", ArgsUsage: "[JOB|ALLOC|VOLUME|PLUGIN]",
		Description: "Everything with that ID is explained; put job, alloc, volume or plugin before it to choose. Without an ID, " +
			"all that needs attention is listed. The exit code is 0 if all is well, and 2 if not.",
		Flags: []cli.Flag{jsonFlag(), &cli.BoolFlag{Name: "verbose", Usage: "also show the steps of what is well"}},
	}, 0, 2, (*client).why)
}

func (c *client) why(ctx context.Context) error {
	if c.cmd.NArg() == 0 {
		return c.troubles(ctx)
	}
	among, id := subjects, c.arg(0)
	if c.cmd.NArg() == 2 {
		i := slices.IndexFunc(subjects, func(s subject) bool { return string(s.kind) == id })
		if i < 0 {
			kinds := []explain.Kind{explain.OfJob, explain.OfAlloc, explain.OfVolume, explain.OfPlugin}
			return usageError(c.cmd, "%q is no kind of thing%s", id, problem.Suggest(explain.Kind(id), kinds))
		}
		among, id = subjects[i:i+1], c.arg(1)
	}
	answers, err := c.answers(ctx, among, id)
	if err != nil {
		return err
	}
	if c.cmd.Bool("json") {
		err = printJSON(c.out, answers)
	} else {
		c.printAnswers(answers)
	}
	if err == nil && slices.ContainsFunc(answers, func(a *explain.Answer) bool { return !a.Well }) {
		return commandExit(exitWaiting)
	}
	return err
}

// answers explains all that has the ID or, if nothing does, the one thing that has the prefix.
// The whole ID comes first because what is purged, refused or missing is in no listing.
func (c *client) answers(ctx context.Context, among []subject, id string) (answers []*explain.Answer, _ error) {
	for _, s := range among {
		found, err := c.exactAnswers(ctx, s, id)
		if err != nil && !isForbidden(err) {
			return nil, err
		}
		answers = append(answers, found...)
	}
	if len(answers) > 0 {
		return answers, nil
	}
	var names, kinds []string
	var path, namespace string
	for _, s := range among {
		matches, err := get[[]named](ctx, c, s.listing+"?per_page=10&prefix="+url.QueryEscape(id))
		if err != nil && (len(among) == 1 || !isForbidden(err)) {
			return nil, err
		}
		kinds = append(kinds, string(s.kind))
		for _, m := range matches {
			names, path, namespace = append(names, fmt.Sprintf("%s %s", s.kind, c.listedID(m.Namespace, m.ID))), route(s.route, m.ID), m.Namespace
		}
	}
	switch len(names) {
	case 0:
		return nil, fmt.Errorf("no %s has the ID or prefix %q", strings.Join(kinds, " or "), id)
	case 1:
		if namespace != "" {
			c.namespace = namespace
		}
		answer, err := get[*explain.Answer](ctx, c, path)
		return []*explain.Answer{answer}, err
	default:
		return nil, fmt.Errorf("%q matches more than one: %s", id, strings.Join(names, ", "))
	}
}

// exactAnswers explains the things of one kind that have the ID. Several namespaces may have one.
func (c *client) exactAnswers(ctx context.Context, s subject, id string) (answers []*explain.Answer, err error) {
	places := []named{{ID: id, Namespace: c.namespace}}
	if c.everyNamespace() && (s.kind == explain.OfJob || s.kind == explain.OfVolume) {
		if places, err = get[[]named](ctx, c, s.listing+"?prefix="+url.QueryEscape(id)); err != nil {
			return nil, err
		}
	}
	for _, place := range slices.DeleteFunc(places, func(m named) bool { return m.ID != id }) {
		there := *c
		there.namespace = place.Namespace
		if answer, err := get[*explain.Answer](ctx, &there, route(s.route, id)); err == nil {
			answers = append(answers, answer)
		} else if !isNotFound(err) && !isForbidden(err) {
			return nil, err
		}
	}
	return answers, nil
}

func (c *client) troubles(ctx context.Context) error {
	all, err := get[[]explain.Trouble](ctx, c, "/v1/troubles")
	if err == nil && c.cmd.Bool("json") {
		err = printJSON(c.out, all)
	} else if err == nil {
		c.printTroubles(all)
	}
	if err == nil && len(all) > 0 {
		return commandExit(exitWaiting)
	}
	return err
}
