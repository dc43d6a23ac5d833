package strict

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

// self is the running executable, also in a container that has it at another path.
const self = "/proc/self/exe"

// Main is the strict command, and the programs that its personalities run. It takes the
// arguments that follow the command's name, and returns the exit status.
func Main(args []string) int {
	var err error
	switch {
	case len(args) > 0 && args[0] == hostCommand:
		err = hostProgram(args[1:])
	case len(args) > 0 && args[0] == fuseCommand:
		err = fuseServer(args[1:])
	default:
		err = serveUntilSignalled(args)
	}
	if err == nil || errors.Is(err, errQuiet) || errors.Is(err, flag.ErrHelp) {
		return 0
	}
	fmt.Fprintln(os.Stderr, "strict:", err)
	return 1
}

func serveUntilSignalled(args []string) error {
	var c Config
	flags := flag.NewFlagSet("strict", flag.ContinueOnError)
	flags.StringVar(&c.Endpoint, "endpoint", os.Getenv("CSI_ENDPOINT"), "the socket to serve, as unix:///path.sock")
	flags.StringVar(&c.Dir, "dir", "", "the state directory")
	flags.StringVar(&c.NodeID, "node-id", "", "the ID that this node reports")
	flags.StringVar((*string)(&c.Role), "role", string(Monolith), "controller, node or monolith")
	flags.StringVar(&c.BeeGFS.Host, "host-root", "/host", "BeeGFS: where the host's root is mounted")
	flags.StringVar(&c.BeeGFS.DataDir, "cs-data-dir", "", "BeeGFS: where the controller writes its configuration")
	flags.StringVar(&c.BeeGFS.Template, "client-conf-template-path", "", "BeeGFS: the file that each configuration starts from")
	flags.StringVar(&c.BeeGFS.Config, "config-path", "", "BeeGFS: a file of further configuration")
	flags.StringVar(&c.BeeGFS.ConnAuth, "connauth-path", "", "BeeGFS: a file of credentials")
	if err := flags.Parse(args); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return Serve(ctx, c)
}
