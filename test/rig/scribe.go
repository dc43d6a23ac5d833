package rig

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/test/sandbox"
	"github.com/berth-project/berth/test/strict"
)

// Scribe is a job that appends numbered, synced records to a volume of the strict
// plugin, and acknowledges each outside it. See cmd/scribe.
type Scribe struct {
	Job Job
	// External is the plugin's ID for the volume.
	External string

	t                 *testing.T
	records, receipts string
}

// Scribe creates a volume, and returns a job with the same ID that is not submitted yet.
func (p *Plugin) Scribe(v Volume) *Scribe {
	t := p.agent.T
	t.Helper()
	p.agent.Create(v)
	external, receipts := p.agent.Volume(v.ID).ExternalID, sandbox.Dir(t)
	require.NoError(t, os.Chmod(receipts, 0o777))
	return &Scribe{t: t, External: external, records: filepath.Join(p.Files(external), "records"), receipts: receipts, Job: Job{
		ID: v.ID, Volume: v.ID, Script: fmt.Sprintf("exec %s /data/records %s", Binary("scribe"), receipts),
		InConfig: Bind(Binary("scribe"), true) + Bind(receipts, false),
	}}
}

// About lists the calls of those kinds about the scribe's volume.
func (p *Plugin) About(s *Scribe, only ...strict.RPC) (calls []strict.Call) {
	p.agent.T.Helper()
	for _, call := range p.Made(only...) {
		if call.VolumeID == s.External {
			calls = append(calls, call)
		}
	}
	return calls
}

func (s *Scribe) receipt(alloc Alloc, kind string) string {
	return filepath.Join(s.receipts, alloc.ID+"."+kind)
}

// Acked counts the records that the allocation has acknowledged.
func (s *Scribe) Acked(alloc Alloc) int {
	text, _ := os.ReadFile(s.receipt(alloc, "acked"))
	return strings.Count(string(text), "\n")
}

// Writes returns once the allocation has acknowledged a record that it began after the call.
func (s *Scribe) Writes(alloc Alloc) {
	s.t.Helper()
	before := s.Acked(alloc)
	Eventually(s.t, "the writer on "+alloc.NodeName+" writes", func() bool { return s.Acked(alloc) > before+1 })
}

// CutOff returns the error once a write by the allocation has failed.
func (s *Scribe) CutOff(alloc Alloc) string {
	s.t.Helper()
	var text []byte
	Eventually(s.t, "a write on "+alloc.NodeName+" fails", func() bool {
		text, _ = os.ReadFile(s.receipt(alloc, "failed"))
		return len(text) > 0
	})
	return string(text)
}

// Alive reports whether the allocation's process exists.
func (s *Scribe) Alive(alloc Alloc) bool {
	s.t.Helper()
	file, err := os.Open(s.receipt(alloc, "acked"))
	if errors.Is(err, os.ErrNotExist) {
		return false
	}
	require.NoError(s.t, err)
	defer file.Close()
	return errors.Is(unix.Flock(int(file.Fd()), unix.LOCK_SH|unix.LOCK_NB), unix.EWOULDBLOCK)
}

// Check returns the tags of the writers in order, or an error if an acknowledged record
// is lost or two writers overlapped. The job may be running.
func (s *Scribe) Check() (writers []string, err error) {
	// The receipts are read first, since each is younger than its record.
	files, err := filepath.Glob(filepath.Join(s.receipts, "*.acked"))
	if err != nil {
		return nil, err
	}
	var acked []string
	for _, file := range files {
		more, err := wholeLines(file)
		if err != nil {
			return nil, err
		}
		acked = append(acked, more...)
	}
	records, err := wholeLines(s.records)
	if err != nil {
		return nil, err
	}
	return checkRecords(records, acked)
}

// Intact requires that Check passes, and that exactly these allocations wrote, each in one run.
func (s *Scribe) Intact(allocs ...Alloc) {
	s.t.Helper()
	writers, err := s.Check()
	require.NoError(s.t, err)
	require.Len(s.t, writers, len(allocs))
	for i, alloc := range allocs {
		require.Contains(s.t, writers[i], alloc.ID)
	}
}

func wholeLines(path string) ([]string, error) {
	text, err := os.ReadFile(path)
	lines := strings.Split(string(text), "\n")
	return lines[:len(lines)-1], err
}

// checkRecords relies on each writer numbering on from what it found at its start. If
// another has written since, a number repeats or a record is overwritten.
func checkRecords(records, acked []string) (writers []string, err error) {
	if len(acked) == 0 {
		return nil, errors.New("no record was acknowledged")
	}
	kept := map[string]bool{}
	for i, record := range records {
		tag, ok := strings.CutPrefix(record, fmt.Sprint(i+1, " "))
		if !ok {
			return nil, fmt.Errorf("two writers overlapped: line %d is %q", i+1, record)
		}
		if len(writers) == 0 || writers[len(writers)-1] != tag {
			writers = append(writers, tag)
		}
		kept[record] = true
	}
	for _, record := range acked {
		if !kept[record] {
			return nil, fmt.Errorf("the acknowledged record %q is lost", record)
		}
	}
	return writers, nil
}
