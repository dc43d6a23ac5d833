// Command strict runs one process of the strict test plugin.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/berth-project/berth/test/strict"
)

func main() {
	var c strict.Config
	flag.StringVar(&c.Endpoint, "endpoint", os.Getenv("CSI_ENDPOINT"), "the socket to serve, as unix:///path.sock")
	flag.StringVar(&c.Dir, "dir", "", "the state directory")
	flag.StringVar(&c.NodeID, "node-id", "", "the ID that this node reports")
	flag.StringVar((*string)(&c.Role), "role", string(strict.Monolith), "controller, node or monolith")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := strict.Serve(ctx, c)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "strict:", err)
		os.Exit(1)
	}
}
