package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/nomadcompat"
)

// named is the part that all entries of listings share.
type named struct{ ID, Namespace string }

// resolve finds the one entry of a listing that a prefix stands for, and moves the
// client to its namespace. Only commands that change nothing may use it (G7).
func (c *client) resolve(ctx context.Context, kind, listing, prefix string) (string, error) {
	matches, err := get[[]named](ctx, c, listing+"?prefix="+url.QueryEscape(prefix))
	if err != nil {
		return "", err
	}
	if exact := slices.DeleteFunc(slices.Clone(matches), func(m named) bool { return m.ID != prefix }); len(exact) > 0 {
		matches = exact
	}
	switch len(matches) {
	case 0:
		return "", fmt.Errorf("no %s has the ID or prefix %q", kind, prefix)
	case 1:
		c.namespace = cmp.Or(matches[0].Namespace, c.namespace)
		return matches[0].ID, nil
	}
	var names []string
	for _, m := range matches {
		if c.everyNamespace() && m.Namespace != "" {
			m.ID += " in " + m.Namespace
		}
		names = append(names, m.ID)
	}
	return "", fmt.Errorf("%q matches more than one %s: %s", prefix, kind, strings.Join(names, ", "))
}

// exactly adds a hint to the error of a command that was given only a prefix.
func (c *client) exactly(ctx context.Context, listing, id string, err error) error {
	if !isNotFound(err) {
		return err
	}
	if matches, _ := get[[]named](ctx, c, listing+"?prefix="+url.QueryEscape(id)); len(matches) > 0 && matches[0].ID != id {
		return fmt.Errorf("%w; this command takes a whole ID, such as %q", err, matches[0].ID)
	}
	return err
}

// chosenAlloc is the first argument's allocation. With -job, it is the job's newest
// with the client status, which may be empty for any.
func (c *client) chosenAlloc(ctx context.Context, status string) (string, error) {
	if c.cmd.Bool("job") {
		return c.newestAlloc(ctx, c.arg(0), status)
	}
	return c.resolve(ctx, "allocation", "/v1/allocations", c.arg(0))
}

// chosenTask takes an empty name for the only task of [client.chosenAlloc].
func (c *client) chosenTask(ctx context.Context, name, status string) (*nomadcompat.AllocView, string, error) {
	id, err := c.chosenAlloc(ctx, status)
	if err != nil {
		return nil, "", err
	}
	a, err := c.fetchAlloc(ctx, id)
	if err != nil {
		return nil, "", err
	}
	tasks := slices.Sorted(maps.Keys(a.AllocatedResources.Tasks))
	if name == "" && len(tasks) == 1 {
		name = tasks[0]
	}
	if !slices.Contains(tasks, name) {
		return nil, "", fmt.Errorf("name a task of allocation %s with -task: %s", c.id(a.ID), strings.Join(tasks, ", "))
	}
	return a, name, nil
}

func (c *client) newestAlloc(ctx context.Context, jobPrefix, status string) (string, error) {
	id, err := c.resolve(ctx, "job", "/v1/jobs", jobPrefix)
	if err != nil {
		return "", err
	}
	allocs, err := get[[]*nomadcompat.AllocStubView](ctx, c, route("/v1/job/%s/allocations", id))
	if err != nil {
		return "", err
	}
	allocs = slices.DeleteFunc(allocs, func(a *nomadcompat.AllocStubView) bool { return status != "" && a.ClientStatus != status })
	if len(allocs) == 0 {
		return "", fmt.Errorf("job %q has no %s; `berth job status %s` says why", id, strings.TrimSpace(status+" allocation"), id)
	}
	return slices.MinFunc(allocs, newestFirst).ID, nil
}

func (c *client) fetchAlloc(ctx context.Context, id string) (*nomadcompat.AllocView, error) {
	return get[*nomadcompat.AllocView](ctx, c, route("/v1/allocation/%s", id))
}

func (c *client) chosenNode(ctx context.Context) (string, error) {
	if c.cmd.Bool("self") {
		self, err := get[api.AgentSelf](ctx, c, "/v1/agent/self")
		if err == nil && self.Stats["client"] == nil {
			err = errors.New("the agent is a server without a node")
		}
		return self.Stats["client"]["node_id"], err
	}
	if id, err := c.nodeNamed(ctx, c.arg(0)); id != "" || err != nil {
		return id, err
	}
	return c.resolve(ctx, "node", "/v1/nodes", c.arg(0))
}

// nodeNamed returns the ID of the node with exactly that ID or name, or "".
func (c *client) nodeNamed(ctx context.Context, name string) (string, error) {
	nodes, err := get[[]*api.NodeListStub](ctx, c, "/v1/nodes")
	nodes = slices.DeleteFunc(nodes, func(n *api.NodeListStub) bool { return n.ID != name && n.Name != name })
	switch len(nodes) {
	case 0:
		return "", err
	case 1:
		return nodes[0].ID, nil
	default:
		return "", errors.New("several nodes have that name; `berth node status -verbose` shows their IDs")
	}
}

// exactNode returns the node whose name or whole ID is the first argument.
func (c *client) exactNode(ctx context.Context) (string, error) {
	id, err := c.nodeNamed(ctx, c.arg(0))
	if id == "" && err == nil {
		err = fmt.Errorf("no node has the name or whole ID %q; `berth node status -verbose` lists them", c.arg(0))
	}
	return id, err
}
