package store

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/seal"
)

// A snapshot is lines of text: the magic word and the format, a [Summary], one entry
// for each record from the oldest on, and the SHA-256 of all that. Records stay sealed, and the
// format is the newest among theirs.
const (
	snapshotMagic = "berth-snapshot"
	checksumLine  = "sha256 %x\n"
)

// Summary describes a snapshot.
type Summary struct {
	Format int `json:",omitempty"`
	Time   time.Time
	// Server and Version are those of the server that saved it.
	Server, Version string
	Index           int64
	// Records counts the records of each kind.
	Records map[string]int
	// Keys are those that a restore needs.
	Keys []seal.ID `json:",omitempty"`
	// Plain counts the records that are not encrypted. Only a reader fills it in.
	Plain int `json:",omitempty"`
}

type entry struct {
	Path    string
	Created int64
	Value   envelope
}

// Save writes a snapshot of every record, as it is stored.
func (s *Store) Save(ctx context.Context, w io.Writer) error { return s.save(ctx, w) }

// SaveStale is Save without a quorum, from a copy that may be behind.
func (s *Store) SaveStale(ctx context.Context, w io.Writer) error {
	return s.save(ctx, w, clientv3.WithSerializable())
}

func (s *Store) save(ctx context.Context, w io.Writer, options ...clientv3.OpOption) error {
	all, generation, err := s.readAll(ctx, options...)
	if err != nil {
		return err
	}
	summary := Summary{Time: time.Now().UTC(), Server: s.self.Name, Version: s.self.Version, Index: all.Header.Revision, Records: map[string]int{}}
	var entries []entry
	format := plainFormat
	for _, kv := range all.Kvs {
		if path, ok := strings.CutPrefix(string(kv.Key), s.keys.records(generation)); ok {
			value, err := unwrap(path, kv.Value)
			if err != nil {
				return err
			}
			if value.Key != "" && !slices.Contains(summary.Keys, value.Key) {
				summary.Keys, format = append(summary.Keys, value.Key), Format
			}
			kind, _, _ := strings.Cut(path, "/")
			summary.Records[kind]++
			entries = append(entries, entry{Path: path, Created: kv.CreateRevision, Value: value})
		}
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return cmp.Compare(a.Created, b.Created) })

	sum, out := sha256.New(), bufio.NewWriter(w)
	summed := io.MultiWriter(sum, out)
	fmt.Fprintln(summed, snapshotMagic, format)
	lines := json.NewEncoder(summed)
	if err := lines.Encode(summary); err != nil {
		return fmt.Errorf("write the snapshot: %w", err)
	}
	for _, e := range entries {
		if err := lines.Encode(e); err != nil {
			return fmt.Errorf("write record %s to the snapshot: %w", e.Path, err)
		}
	}
	fmt.Fprintf(out, checksumLine, sum.Sum(nil))
	return out.Flush()
}

// Inspect verifies a snapshot as far as that takes no key, and describes it.
func Inspect(r io.Reader) (Summary, error) {
	summary, _, err := readSnapshot(r)
	return summary, err
}

func badSnapshot(format string, args ...any) *problem.Problem {
	return problem.New(problem.Invalid, format, args...).Fix("Use another file from `berth operator snapshot save`; nothing was changed.")
}

// verified returns the format, and the lines between that and the checksum.
func verified(r io.Reader) (version int, _ []byte, _ error) {
	in := bufio.NewReader(r)
	first, _ := in.ReadSlice('\n')
	if _, err := fmt.Sscanf(string(first), snapshotMagic+" %d\n", &version); err != nil {
		return 0, nil, badSnapshot("this is not a snapshot of Berth")
	}
	if version != plainFormat && version != Format {
		return 0, nil, badSnapshot("the snapshot has format %d, and this version of Berth reads up to format %d", version, Format).
			Fix("Use the version of Berth that saved it; nothing was changed.")
	}
	sum := sha256.New()
	sum.Write(first)
	rest, err := io.ReadAll(io.LimitReader(in, defaultQuota))
	if err != nil {
		return 0, nil, badSnapshot("the snapshot cannot be read to its end: %v", err)
	}
	end := len(rest) - len(fmt.Sprintf(checksumLine, sum.Sum(nil)))
	if end < 0 || !bytes.HasPrefix(rest[end:], []byte("sha256 ")) {
		return 0, nil, badSnapshot("the snapshot is truncated: it does not end in a checksum")
	}
	if sum.Write(rest[:end]); string(rest[end:]) != fmt.Sprintf(checksumLine, sum.Sum(nil)) {
		return 0, nil, badSnapshot("the snapshot is damaged: its checksum does not match")
	}
	return version, rest[:end], nil
}

// readSnapshot returns the entries, oldest first. It checks what those that are not sealed hold, too.
func readSnapshot(r io.Reader) (summary Summary, entries []entry, _ error) {
	format, body, err := verified(r)
	if err != nil {
		return summary, nil, err
	}
	lines := json.NewDecoder(bytes.NewReader(body))
	if err := lines.Decode(&summary); err != nil {
		return summary, nil, badSnapshot("the snapshot's summary is damaged: %v", err)
	}
	summary.Format, summary.Plain = format, 0
	seen := map[string]bool{}
	for lines.More() {
		var e entry
		if err := lines.Decode(&e); err != nil {
			return summary, nil, badSnapshot("the snapshot is damaged: %v", err)
		}
		_, unknown := blank(e.Path)
		if err := cmp.Or(e.Value.check(e.Path), unknown); err != nil {
			return summary, nil, badSnapshot("the snapshot cannot be used: %v", err)
		}
		if seen[e.Path] {
			return summary, nil, badSnapshot("the snapshot is damaged at record %s", e.Path)
		}
		if e.Value.Format == plainFormat {
			summary.Plain++
			if _, err := e.record(nil); err != nil {
				return summary, nil, err
			}
		}
		seen[e.Path], entries = true, append(entries, e)
	}
	return summary, entries, nil
}

// record has the CreateIndex that it had when it was saved.
func (e entry) record(ring *seal.Ring) (model.Record, error) {
	record, err := e.Value.decode(ring, e.Path)
	if err != nil {
		return nil, badSnapshot("the snapshot cannot be used: %v", err)
	}
	if err := surviving(func() error { model.NewState(record); return nil }); err != nil || record.Path() != e.Path {
		return nil, badSnapshot("the snapshot is damaged at record %s", e.Path)
	}
	record.Rev().CreateIndex = e.Created
	return record, nil
}

// readRecords opens all of a snapshot.
func (s *Store) readRecords(ctx context.Context, r io.Reader) ([]model.Record, error) {
	summary, entries, err := readSnapshot(r)
	if err != nil {
		return nil, err
	}
	if err := s.obtain(ctx, summary.Keys...); err != nil {
		return nil, problem.New(problem.KeyMissing, "the snapshot is encrypted, and on server %s %s", s.self.Name, problem.From(err).Message)
	}
	records := make([]model.Record, len(entries))
	for i, e := range entries {
		if records[i], err = e.record(s.keyring.Ring); err != nil {
			return nil, err
		}
	}
	return records, nil
}
