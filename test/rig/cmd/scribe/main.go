// Command scribe appends numbered records to a file until it is killed:
//
//	scribe RECORDS RECEIPTS
//
// A record is a line with its number and the writer's tag, which is its allocation and
// a name for this run. Once it is synced, it is repeated in RECEIPTS/ALLOCATION.acked,
// which stays locked while the writer lives. A write that fails is noted in
// RECEIPTS/ALLOCATION.failed and tried again, as a stale writer at its worst would.
package main

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

const (
	pace      = 50 * time.Millisecond
	appending = os.O_WRONLY | os.O_APPEND | os.O_CREATE
)

func main() {
	fmt.Fprintln(os.Stderr, "scribe:", run(os.Args[1:], os.Getenv("NOMAD_ALLOC_ID")))
	os.Exit(1)
}

func run(args []string, alloc string) error {
	if len(args) != 2 || alloc == "" {
		return errors.New("a file, a directory and $NOMAD_ALLOC_ID are required")
	}
	receipts := filepath.Join(args[1], alloc)
	acked, err := os.OpenFile(receipts+".acked", appending, 0o644)
	if err != nil {
		return err
	}
	if err := syscall.Flock(int(acked.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	records, err := os.OpenFile(args[0], appending, 0o644)
	if err != nil {
		return err
	}
	earlier, err := os.ReadFile(args[0])
	if err != nil {
		return err
	}
	tag, last := alloc+"/"+rand.Text()[:6], bytes.Count(earlier, []byte("\n"))
	for ; ; time.Sleep(pace) {
		record := fmt.Sprintln(last+1, tag)
		if _, err = records.WriteString(record); err == nil {
			last++
			err = records.Sync()
		}
		if err == nil {
			_, err = acked.WriteString(record)
		} else {
			err = os.WriteFile(receipts+".failed", []byte(err.Error()), 0o644)
		}
		if err != nil {
			return err
		}
	}
}
