// Vmrun runs one command in the tests' virtual machine, and exits with its status.
// It suits go test's -exec flag:
//
//	go build -o bin/ ./test/vm/cmd/vmrun
//	go test -exec "$PWD/bin/vmrun" ./internal/plugin/local
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/berth-project/berth/test/vm"
)

func main() {
	status, err := run(os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, "vmrun:", err)
		status = 125
	}
	os.Exit(status)
}

func run(args []string) (int, error) {
	if len(args) == 0 {
		return 0, errors.New("name a command to run")
	}
	dir, err := os.Getwd()
	if err != nil {
		return 0, err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return vm.Command{Args: args, Dir: dir, Output: os.Stdout}.Run(ctx)
}
