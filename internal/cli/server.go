package cli

import (
	"context"
	"net"
	"net/url"
	"strings"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"
)

func serverMembersCommand() *cli.Command {
	return clientCommand(&cli.Command{Name: "members", Usage: "List the servers", Flags: []cli.Flag{jsonFlag()}}, 0, 0, (*client).serverMembers)
}

func (c *client) serverMembers(ctx context.Context) error {
	list, err := get[api.ServerMembers](ctx, c, "/v1/agent/members")
	if err != nil {
		return err
	}
	if c.cmd.Bool("json") {
		return printJSON(c.out, list.Members)
	}
	var rows []row
	for _, m := range list.Members {
		role := "follower"
		if m.Tags["leader"] == "true" {
			role = "leader"
		} else if m.Tags["voter"] == "false" {
			role = "joining"
		}
		name := strings.TrimSuffix(m.Name, "."+api.GlobalRegion)
		rows = append(rows, row{name, net.JoinHostPort(m.Addr, m.Tags["port"]), m.Status, role, m.Tags["build"], m.Tags["dc"]})
	}
	c.listing("servers", row{"Name", "Address", "Status", "Role", "Version", "Datacenter"}, rows)
	return nil
}

func serverRemoveCommand() *cli.Command {
	return clientCommand(&cli.Command{Name: "remove", Usage: "Take a server out of the cluster", ArgsUsage: "NAME"}, 1, 1, (*client).serverRemove)
}

func (c *client) serverRemove(ctx context.Context) error {
	if _, err := c.api.Raw().Delete("/v1/operator/raft/peer?id="+url.QueryEscape(c.arg(0)), nil, c.writeOptions(ctx)); err != nil {
		return c.explain(err)
	}
	c.say("Server %q is removed", c.arg(0))
	return nil
}
