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
)

// A snapshot is lines of text: the magic word and the format, a [Summary], one entry
// for each record from the oldest on, and the SHA-256 of all that.
const (
	snapshotMagic  = "berth-snapshot"
	snapshotFormat = 1
	checksumLine   = "sha256 %x\n"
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
}

type entry struct {
	Path    string
	Created int64
	Value   json.RawMessage
}

// Save writes a snapshot of every record, secrets included.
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
	for _, kv := range all.Kvs {
		if path, ok := strings.CutPrefix(string(kv.Key), s.keys.records(generation)); ok {
			kind, _, _ := strings.Cut(path, "/")
			summary.Records[kind]++
			entries = append(entries, entry{Path: path, Created: kv.CreateRevision, Value: kv.Value})
		}
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return cmp.Compare(a.Created, b.Created) })

	sum, out := sha256.New(), bufio.NewWriter(w)
	summed := io.MultiWriter(sum, out)
	fmt.Fprintln(summed, snapshotMagic, snapshotFormat)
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

// Inspect verifies a snapshot as Restore does, and describes it.
func Inspect(r io.Reader) (Summary, error) {
	summary, _, err := readSnapshot(r)
	return summary, err
}

func badSnapshot(format string, args ...any) *problem.Problem {
	return problem.New(problem.Invalid, format, args...).Fix("Use another file from `berth operator snapshot save`; nothing was changed.")
}

// verified returns the lines between the format and the checksum.
func verified(r io.Reader) ([]byte, error) {
	in := bufio.NewReader(r)
	first, _ := in.ReadSlice('\n')
	var version int
	if _, err := fmt.Sscanf(string(first), snapshotMagic+" %d\n", &version); err != nil {
		return nil, badSnapshot("this is not a snapshot of Berth")
	}
	if version != snapshotFormat {
		return nil, badSnapshot("the snapshot has format %d, and this version of Berth reads format %d", version, snapshotFormat).
			Fix("Use the version of Berth that saved it; nothing was changed.")
	}
	sum := sha256.New()
	sum.Write(first)
	rest, err := io.ReadAll(io.LimitReader(in, defaultQuota))
	if err != nil {
		return nil, badSnapshot("the snapshot cannot be read to its end: %v", err)
	}
	end := len(rest) - len(fmt.Sprintf(checksumLine, sum.Sum(nil)))
	if end < 0 || !bytes.HasPrefix(rest[end:], []byte("sha256 ")) {
		return nil, badSnapshot("the snapshot is truncated: it does not end in a checksum")
	}
	if sum.Write(rest[:end]); string(rest[end:]) != fmt.Sprintf(checksumLine, sum.Sum(nil)) {
		return nil, badSnapshot("the snapshot is damaged: its checksum does not match")
	}
	return rest[:end], nil
}

// readSnapshot returns the records with the CreateIndex that they had, oldest first.
func readSnapshot(r io.Reader) (summary Summary, records []model.Record, err error) {
	body, err := verified(r)
	if err != nil {
		return summary, nil, err
	}
	lines := json.NewDecoder(bytes.NewReader(body))
	if err := lines.Decode(&summary); err != nil {
		return summary, nil, badSnapshot("the snapshot's summary is damaged: %v", err)
	}
	summary.Format = snapshotFormat
	seen := map[string]bool{}
	for lines.More() {
		var e entry
		if err := lines.Decode(&e); err != nil {
			return summary, nil, badSnapshot("the snapshot is damaged: %v", err)
		}
		record, err := decode(e.Path, e.Value)
		if err != nil {
			return summary, nil, badSnapshot("the snapshot cannot be used: %v", err)
		}
		if err := surviving(func() error { model.NewState(record); return nil }); err != nil || record.Path() != e.Path || seen[e.Path] {
			return summary, nil, badSnapshot("the snapshot is damaged at record %s", e.Path)
		}
		seen[e.Path], record.Rev().CreateIndex = true, e.Created
		records = append(records, record)
	}
	return summary, records, nil
}
