// Berth runs Nomad job files on CSI volumes. This one program is the agent, its
// command-line client and the built-in plugins.
package main

import (
	"context"
	"os"

	"github.com/berth-project/berth/internal/cli"
)

func main() {
	os.Exit(cli.Run(context.Background(), os.Args, cli.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}))
}
