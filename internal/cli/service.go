package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"github.com/berth-project/berth/internal/nomadcompat"
)

func serviceCommands() *cli.Command {
	return group("service", "Examine the built-in catalogue of services",
		clientCommand(&cli.Command{Name: "list", Usage: "List the services", Flags: []cli.Flag{jsonFlag()}}, 0, 0, (*client).serviceList),
		clientCommand(&cli.Command{
			Name: "info", Usage: "List a service's instances", ArgsUsage: "SERVICE", Flags: []cli.Flag{jsonFlag(), verboseFlag()},
		}, 1, 1, (*client).serviceInfo))
}

func (c *client) serviceList(ctx context.Context) error {
	return show(ctx, c, "/v1/services", func(namespaces []*api.ServiceRegistrationListStub) {
		var rows []row
		for _, within := range namespaces {
			for _, service := range within.Services {
				rows = append(rows, row{c.listedID(within.Namespace, service.ServiceName), strings.Join(service.Tags, ",")})
			}
		}
		c.listing("services", row{"Name", "Tags"}, rows)
	})
}

func (c *client) serviceInfo(ctx context.Context) error {
	return show(ctx, c, route("/v1/service/%s", c.arg(0)), func(instances []*nomadcompat.RegistrationView) {
		var rows []row
		for _, r := range instances {
			address := r.Address
			if r.Port != 0 {
				address = net.JoinHostPort(address, strconv.Itoa(r.Port))
			}
			rows = append(rows, row{
				c.listedID(r.Namespace, r.JobID), address, string(r.Health), strings.Join(r.Tags, ","), c.id(r.NodeID), c.id(r.AllocID),
			})
		}
		c.listing(fmt.Sprintf("instances of service %q", c.arg(0)), row{"Job", "Address", "Health", "Tags", "Node", "Allocation"}, rows)
	})
}

func allocChecksCommand() *cli.Command {
	return clientCommand(&cli.Command{
		Name: "checks", Usage: "Show the checks of an allocation's services", ArgsUsage: "ALLOCATION",
		Flags: []cli.Flag{jsonFlag(), verboseFlag()},
	}, 1, 1, (*client).allocChecks)
}

const checksRoute = "/v1/allocation/%s/checks"

var checkHeader = row{"Service", "Task", "Check", "Health", "Since", "Output"}

func (c *client) allocChecks(ctx context.Context) error {
	id, err := c.resolve(ctx, "allocation", "/v1/allocations", c.arg(0))
	if err != nil {
		return err
	}
	return show(ctx, c, route(checksRoute, id), func(checks map[string]nomadcompat.CheckView) {
		c.listing("checks", checkHeader, checkRows(checks))
	})
}

// printChecks adds an allocation's checks to its status.
func (c *client) printChecks(ctx context.Context, alloc string) {
	checks, err := get[map[string]nomadcompat.CheckView](ctx, c, route(checksRoute, alloc))
	if err != nil {
		c.warn("cannot show the checks: " + err.Error())
	}
	c.section("Checks", checkHeader, checkRows(checks))
}

func checkRows(checks map[string]nomadcompat.CheckView) (rows []row) {
	for _, check := range slices.SortedFunc(maps.Values(checks), func(a, b nomadcompat.CheckView) int {
		return cmp.Or(cmp.Compare(a.Service, b.Service), cmp.Compare(a.Check, b.Check), cmp.Compare(a.ID, b.ID))
	}) {
		rows = append(rows, row{check.Service, check.Task, check.Check, string(check.Health), moment(time.Unix(check.Timestamp, 0)), check.Output})
	}
	return rows
}
