package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/berth-project/berth/internal/daemon"
	"github.com/berth-project/berth/internal/doctor"
)

// usualDataDir is what a doctor goes by when it is told of none.
const usualDataDir = "/var/lib/berth"

func doctorCommand() *cli.Command {
	var flags daemon.ConfigFlags
	return &cli.Command{
		Name: "doctor", Usage: "Check this machine, and change nothing",
		Description: "It fails only for what would stop an agent. Without -config, it checks for one that is a server and a node.",
		Flags: []cli.Flag{
			&cli.StringSliceFlag{Name: "config", Destination: &flags.Paths, Usage: "go by the agent's file or directory at `PATH`"},
			&cli.StringFlag{Name: "data-dir", Destination: &flags.DataDir, Usage: "the agent's `DIR` (default: that of -config, or " + usualDataDir + ")"},
			&cli.BoolFlag{Name: "json", Usage: "print the findings as JSON"},
		},
		Action: func(ctx context.Context, c *cli.Command) error {
			if err := checkArgs(c, 0, 0); err != nil {
				return err
			}
			p := printerOf(c)
			// Whether the agent will be given -insecure says nothing about the machine.
			if flags.Dev, flags.Insecure = len(flags.Paths) == 0, true; flags.Dev && flags.DataDir == "" {
				flags.DataDir = usualDataDir
			}
			config, err := p.loadConfig(flags)
			if err != nil {
				return err
			}
			findings := doctor.Examine(ctx, config)
			if c.Bool("json") {
				err = printJSON(p.out, findings)
			} else {
				p.printFindings(findings)
			}
			if i := slices.IndexFunc(findings, func(f doctor.Finding) bool { return f.Verdict == doctor.Failed }); i >= 0 {
				return fmt.Errorf("an agent cannot work here: %s", oneLine(findings[i].Message))
			}
			return err
		},
	}
}

func (p printer) printFindings(findings []doctor.Finding) {
	const layout = "%-9s  %-11s  %s"
	counts := map[doctor.Verdict]int{}
	for _, f := range findings {
		verdict := string(f.Verdict)
		if counts[f.Verdict]++; f.Verdict == doctor.Failed {
			verdict = strings.ToUpper(verdict)
		}
		p.say(layout, verdict, f.Check, oneLine(f.Message))
		if f.Remedy != "" {
			p.say(layout, "", "", oneLine(f.Remedy))
		}
	}
	p.say("\nFailed: %d. Warnings: %d. Unchecked: %d.", counts[doctor.Failed], counts[doctor.Warning], counts[doctor.Unchecked])
}
