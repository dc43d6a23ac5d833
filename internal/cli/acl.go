package cli

import (
	"context"
	"strings"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"github.com/berth-project/berth/internal/aclspec"
)

func aclCommands() *cli.Command {
	listing := func(name, usage, path string) *cli.Command {
		return clientCommand(&cli.Command{Name: name, Usage: usage, Flags: []cli.Flag{jsonFlag()}}, 0, 0,
			func(c *client, ctx context.Context) error { return show(ctx, c, path, c.printPolicies) })
	}
	return group("acl", "Say who may do what",
		clientCommand(&cli.Command{
			Name: "bootstrap", Usage: "Make the first management token", ArgsUsage: "[FILE]", Flags: []cli.Flag{jsonFlag()},
			Description: "FILE holds a UUID to use as the token's secret. It may be - for standard input.",
		}, 0, 1, (*client).bootstrap),
		group("policy", "Make, examine and delete policies",
			clientCommand(&cli.Command{
				Name: "apply", Usage: "Make a policy, or replace it", ArgsUsage: "NAME FILE",
				Description: "FILE holds the rules, in HCL or JSON. It may be - for standard input.\n" +
					"With -job or -namespace, the templates of those tasks may read the variables that the policy allows.",
				Flags: []cli.Flag{
					&cli.StringFlag{Name: "description", Usage: "describe the policy with `TEXT`"},
					&cli.StringFlag{Name: "job", Usage: "bind it to the tasks of `JOB`"},
					&cli.StringFlag{Name: "group", Usage: "bind it only to the job's `GROUP`"},
					&cli.StringFlag{Name: "task", Usage: "bind it only to the group's `TASK`"},
				},
			}, 2, 2, (*client).applyPolicy),
			listing("list", "List the policies", "/v1/acl/policies"),
			listing("self", "List the policies of your token", "/v1/acl/policy/self"),
			clientCommand(&cli.Command{Name: "info", Usage: "Show a policy", ArgsUsage: "NAME", Flags: []cli.Flag{jsonFlag()}}, 1, 1,
				func(c *client, ctx context.Context) error {
					return show(ctx, c, route(policyRoute, c.arg(0)), c.printPolicy)
				}),
			clientCommand(&cli.Command{Name: "delete", Usage: "Delete a policy", ArgsUsage: "NAME"}, 1, 1,
				func(c *client, ctx context.Context) error { return c.deleteNamed(ctx, policyRoute, "policy") })),
		tokenCommands(),
	)
}

const policyRoute = "/v1/acl/policy/%s"

// deleteNamed deletes the thing that the argument names.
func (c *client) deleteNamed(ctx context.Context, pattern, kind string) error {
	if _, err := c.api.Raw().Delete(route(pattern, c.arg(0)), nil, c.writeOptions(ctx)); err != nil {
		return c.explain(err)
	}
	c.say("Deleted %s %q", kind, c.arg(0))
	return nil
}

func (c *client) applyPolicy(ctx context.Context) error {
	name, source, err := c.readInput(c.arg(1))
	if err != nil {
		return err
	}
	// The server would find the same mistakes, but cannot name the file.
	if _, err := aclspec.Parse(name, source); err != nil {
		return err
	}
	policy := api.ACLPolicy{Name: c.arg(0), Description: c.cmd.String("description"), Rules: string(source)}
	binding := api.JobACL{Namespace: c.cmd.String("namespace"), JobID: c.cmd.String("job"), Group: c.cmd.String("group"), Task: c.cmd.String("task")}
	if c.cmd.IsSet("job") && binding.JobID == "" {
		return usageError(c.cmd, "-job is empty")
	}
	if binding != (api.JobACL{}) {
		binding.Namespace, policy.JobACL = c.namespace, &binding
	}
	if _, err := put[struct{}](ctx, c, route(policyRoute, policy.Name), policy); err != nil {
		return err
	}
	if policy.JobACL != nil {
		c.say("Applied policy %q, bound to %s", policy.Name, boundTo(policy.JobACL))
	} else {
		c.say("Applied policy %q", policy.Name)
	}
	return nil
}

func boundTo(b *api.JobACL) string {
	switch {
	case b == nil:
		return ""
	case b.JobID == "":
		return "every job in " + b.Namespace
	default:
		return strings.TrimRight(strings.Join([]string{b.JobID, b.Group, b.Task}, "."), ".") + " in " + b.Namespace
	}
}

func (c *client) printPolicies(all []api.ACLPolicyListStub) {
	var rows []row
	for _, p := range all {
		rows = append(rows, row{p.Name, boundTo(p.JobACL), p.Description})
	}
	c.listing("policies", row{"Name", "Bound To", "Description"}, rows)
}

func (c *client) printPolicy(p api.ACLPolicy) {
	c.fields(row{"Name", p.Name}, row{"Description", p.Description}, row{"Bound To", boundTo(p.JobACL)})
	c.say("\nRules")
	for line := range strings.Lines(p.Rules) {
		c.say("%s", strings.TrimRight(oneLine(line), " "))
	}
}
