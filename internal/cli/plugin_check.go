package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/plugincheck"
	"github.com/berth-project/berth/internal/volspec"
)

func pluginCheckCommand() *cli.Command {
	return clientCommand(&cli.Command{
		Name: "check", Usage: "Try a plugin with a temporary volume", ArgsUsage: "PLUGIN [SPEC], or -endpoint URL [SPEC]",
		Description: "SPEC is a volume spec, or - for standard input. It gives the capability, size, mount options, parameters and secrets. " +
			"The volume that it names is not touched.",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "node", Usage: "check only on the node with this `NAME` or whole ID"},
			&cli.StringFlag{Name: "endpoint", Usage: "without a cluster, check the plugin at this `URL`, as in unix:///run/csi.sock"},
			&cli.StringFlag{Name: "controller-endpoint", Usage: "with -endpoint, the controller's `URL` (default: the same)"},
			&cli.StringFlag{Name: "dir", Usage: "with -endpoint, mount beneath `DIR`, which has one path for plugin and host (default: $TMPDIR or /tmp)"},
			&cli.BoolFlag{Name: "provoke", Usage: "with -endpoint, also send the empty messages that Berth never does"},
			&cli.BoolFlag{Name: "json", Usage: "print a line of JSON for each event"},
		},
	}, 0, 2, (*client).pluginCheck)
}

func (c *client) pluginCheck(ctx context.Context) (err error) {
	alone := c.cmd.IsSet("endpoint")
	for flag, forAlone := range map[string]bool{"controller-endpoint": true, "dir": true, "provoke": true, "node": false} {
		if c.cmd.IsSet(flag) && forAlone != alone {
			return usageError(c.cmd, "-%s is for a check %s -endpoint", flag, map[bool]string{true: "with", false: "without"}[forAlone])
		}
	}
	plugin, path := c.arg(0), c.arg(1)
	if alone {
		plugin, path = "", c.arg(0)
	}
	if alone && c.arg(1) != "" || !alone && plugin == "" {
		return usageError(c.cmd, "expected %s", c.cmd.ArgsUsage)
	}
	file := &volspec.File{Volume: &api.CSIVolume{}}
	if path != "" {
		if file, err = c.readVolume(path); err != nil {
			return err
		}
	}
	if err := c.inlineSecrets(ctx, file.Volume); err != nil {
		return err
	}
	spec, findings := nomadcompat.ToCheckSpec(file.Volume, plugin)
	if err := c.report(findings, file.Positions); err != nil {
		return err
	}
	// Neither a closed terminal nor a closed pipe may cut the clean-up short.
	signal.Ignore(syscall.SIGPIPE)
	ctx, hangUp := signal.NotifyContext(ctx, syscall.SIGHUP)
	defer hangUp()
	ctx, stop := untilSignal(ctx)
	defer stop()
	report := &checkReport{printer: c.printer, json: c.cmd.Bool("json")}
	defer context.AfterFunc(ctx, report.interrupted)()
	if alone {
		err = c.checkEndpoint(ctx, spec, report)
	} else {
		err = c.checkCluster(ctx, file.Volume, report)
	}
	return report.conclude(err)
}

// inlineSecrets replaces secrets_from by the variable's items, which a check over a socket could not look up.
func (c *client) inlineSecrets(ctx context.Context, v *api.CSIVolume) error {
	path := v.Parameters[model.SecretsFromParameter]
	if path == "" || len(v.Secrets) > 0 {
		return nil
	}
	path, err := variablePath(path)
	if err != nil {
		return err
	}
	variable, err := get[api.Variable](ctx, c, "/v1/var/"+path)
	if err != nil {
		return fmt.Errorf("read the variable that secrets_from names: %w", err)
	}
	v.Secrets = api.CSISecrets(variable.Items)
	delete(v.Parameters, model.SecretsFromParameter)
	return nil
}

func (c *client) checkEndpoint(ctx context.Context, spec model.VolumeSpec, report *checkReport) (err error) {
	config := plugincheck.Config{Dir: model.HostPath(cmp.Or(c.cmd.String("dir"), os.TempDir())), Spec: spec, Provoke: c.cmd.Bool("provoke"), Tell: report.tell}
	if config.Node, err = c.socket("endpoint"); err != nil {
		return err
	}
	if config.Controller = config.Node; c.cmd.IsSet("controller-endpoint") {
		if config.Controller, err = c.socket("controller-endpoint"); err != nil {
			return err
		}
	}
	return plugincheck.Run(ctx, config)
}

func (c *client) socket(flag string) (model.HostPath, error) {
	path := strings.TrimPrefix(c.cmd.String(flag), "unix://")
	if !strings.HasPrefix(path, "/") {
		return "", usageError(c.cmd, "-%s takes a socket on this machine, as in unix:///run/csi.sock, with three slashes", flag)
	}
	info, err := os.Stat(path)
	if err == nil && info.Mode().Type() != os.ModeSocket {
		err = fmt.Errorf("%s is not a socket", path)
	}
	if err != nil {
		return "", fmt.Errorf("-%s: %w", flag, err)
	}
	return model.HostPath(path), nil
}

// checkCluster goes from node to node, so that a plugin never has more than one volume of a check.
func (c *client) checkCluster(ctx context.Context, volume *api.CSIVolume, report *checkReport) error {
	plugin, err := get[nomadcompat.PluginView](ctx, c, route("/v1/plugin/csi/%s", c.arg(0)))
	if err != nil {
		return c.exactly(ctx, "/v1/plugins", c.arg(0), err)
	}
	nodes, err := get[[]*api.NodeListStub](ctx, c, "/v1/nodes")
	if err != nil {
		return err
	}
	only, checked := c.cmd.String("node"), false
	slices.SortFunc(nodes, func(a, b *api.NodeListStub) int { return cmp.Compare(a.Name, b.Name) })
	for _, node := range nodes {
		runs := slices.ContainsFunc(plugin.Instances, func(i nomadcompat.InstanceView) bool { return i.NodeID == node.ID && i.Type.Serves(model.NodePlugin) })
		switch {
		case !runs || only != "" && only != node.Name && only != node.ID:
		case node.SchedulingEligibility == api.NodeSchedulingIneligible:
			report.tell(model.CheckEvent{Kind: model.CheckBegun, Text: node.Name})
			report.tell(model.CheckEvent{Kind: model.CheckSkipped, Step: model.StepPlace, Text: "the node is ineligible for work"})
		default:
			checked = true
			if err := c.checkNode(ctx, nomadcompat.CheckRequest{NodeID: node.ID, Volume: volume}, report); err != nil || report.failed() {
				return err
			}
		}
		if ctx.Err() != nil {
			return errors.New("the check was interrupted")
		}
	}
	if !checked && only != "" {
		return fmt.Errorf("plugin %q runs on no eligible node %q; `berth plugin status %[1]s` shows where it does", plugin.ID, only)
	} else if !checked {
		return fmt.Errorf("no eligible node runs plugin %q as a node plugin; see `berth plugin status %[1]s`", plugin.ID)
	}
	return nil
}

// checkNode answers an interrupt by stopping the check's job, and stays to see the clean-up.
func (c *client) checkNode(ctx context.Context, body nomadcompat.CheckRequest, report *checkReport) error {
	lasting := context.WithoutCancel(ctx)
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	request, err := c.rawRequest(lasting, http.MethodPut, route("/v1/plugin/csi/%s/check", c.arg(0)), url.Values{}, bytes.NewReader(encoded))
	if err != nil {
		return err
	}
	response, err := c.sendRaw(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	for events := json.NewDecoder(response.Body); ; {
		var event model.CheckEvent
		if err := events.Decode(&event); err != nil {
			return fmt.Errorf("lost the agent at %s (%w); the servers clean up by themselves", c.address, err)
		}
		if job := event.Job; job != "" {
			defer context.AfterFunc(ctx, func() {
				_, _, _ = c.api.Jobs().Deregister(job, true, c.writeOptions(lasting)) // It may have ended already.
			})()
		}
		if event.Kind == model.CheckEnded {
			return nil
		}
		// A notice without a step is a warning about the spec, which has been shown.
		if event.Kind != model.CheckNotice || event.Step != "" {
			report.tell(event)
		}
	}
}
