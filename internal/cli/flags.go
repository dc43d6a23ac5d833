package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/urfave/cli/v3"
)

func jsonFlag() cli.Flag { return &cli.BoolFlag{Name: "json", Usage: "print the API's reply as JSON"} }

func verboseFlag() cli.Flag { return &cli.BoolFlag{Name: "verbose", Usage: "show whole IDs"} }

func followFlags() []cli.Flag {
	return []cli.Flag{detachFlag(), timeoutFlag(30 * time.Second), verboseFlag()}
}

func allFlag() cli.Flag {
	return &cli.BoolFlag{Name: "all", Usage: "accepted for scripts; nothing of a purged job is kept"}
}

// typeFlag lets scripts that were written for Nomad say -type csi.
func typeFlag() cli.Flag {
	return &cli.StringFlag{Name: "type", Hidden: true, Validator: func(kind string) error {
		if kind != "csi" {
			return fmt.Errorf("only the type csi is built, not %q", kind)
		}
		return nil
	}}
}

func noDelayFlag() cli.Flag {
	return &cli.BoolFlag{Name: "no-shutdown-delay", Usage: "skip the shutdown_delay of groups and tasks"}
}

func yesFlag() cli.Flag {
	return &cli.BoolFlag{Name: "yes", Usage: "accepted for scripts; Berth asks no question"}
}

func detachFlag() cli.Flag {
	return &cli.BoolFlag{Name: "detach", Usage: "return once the agent has stored the request"}
}

func timeoutFlag(usual time.Duration) cli.Flag {
	return &cli.DurationFlag{Name: "timeout", Value: usual, Usage: "exit with 2 once a wait has lasted this `DURATION`; 0 waits for ever"}
}

func secretFlag() cli.Flag {
	return &cli.StringSliceFlag{Name: "secret", Usage: "give the plugin a secret, as `KEY=VALUE`"}
}

// keyValues reads a flag that is repeated as KEY=VALUE. A secret travels in a header, which has no escapes.
func (c *client) keyValues(flag string) (map[string]string, error) {
	all := map[string]string{}
	for _, pair := range c.cmd.StringSlice(flag) {
		key, value, ok := strings.Cut(pair, "=")
		switch {
		case !ok || key == "":
			return nil, usageError(c.cmd, "-%s takes KEY=VALUE", flag)
		case flag == "secret" && strings.ContainsAny(pair, ",\r\n"):
			return nil, usageError(c.cmd, "-secret takes no comma or newline; put such a secret in the volume's spec")
		}
		all[key] = value
	}
	return all, nil
}
