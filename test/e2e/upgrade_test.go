package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"

	"github.com/berth-project/berth/internal/seal"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
	"github.com/berth-project/berth/test/strict"
)

// released has records of format 1, a snapshot of format 1 and a journal of format 2.
const released = "testdata/released/0.1.0"

// encrypted has records of format 2, a snapshot of format 2, a journal of format 3, and the keys to them.
const encrypted = "testdata/released/encrypted"

var oldMarkers = []string{oldSecret, oldFlag, oldVariable, oldJob}

func snapshotOf(t *testing.T, fixture string) string {
	path := filepath.Join(sandbox.Dir(t), "state.snap")
	tool(t, "sh", "-c", `gzip -dc "$0" >"$1"`, fixture+"/state.snap.gz", path)
	return path
}

// lasting matches the records of a fixture that nothing changes in the normal course of things.
var lasting = regexp.MustCompile(`^(authority|identity|namespace|variable|volume|snapshot)/|^spec/default/(notes|seed)/`)

// lastingRecords reads a snapshot, with the keys in the directory.
func lastingRecords(t *testing.T, snapshot, keys string) map[string]string {
	ring, err := seal.OpenRing(keys)
	require.NoError(t, err)
	records, lines := map[string]string{}, strings.Split(textOf(t, snapshot), "\n")
	for _, line := range lines[2 : len(lines)-2] {
		var entry struct {
			Path  string
			Value struct {
				Record json.RawMessage
				Key    seal.ID
				Sealed []byte
			}
		}
		require.NoError(t, json.Unmarshal([]byte(line), &entry))
		if entry.Value.Key != "" {
			key, err := ring.Key(entry.Value.Key)
			require.NoError(t, err)
			entry.Value.Record, err = key.Open(entry.Path, entry.Value.Sealed)
			require.NoError(t, err)
		}
		if lasting.MatchString(entry.Path) {
			records[entry.Path] = string(entry.Value.Record)
		}
	}
	return records
}

func saveSnapshot(a *rig.Agent) string {
	path := filepath.Join(sandbox.Dir(a.T), "state.snap")
	a.Berth("operator", "snapshot", "save", path)
	return path
}

// requireReleasedState requires what users see of the fixture's records.
func requireReleasedState(t *testing.T, a *rig.Agent) {
	require.Len(t, rig.Get[api.JobVersionsResponse](a, "/v1/job/notes/versions").Versions, 2)
	for version := range 2 {
		require.Equal(t, notesJob(version).String(), rig.Get[api.JobSubmission](a, fmt.Sprint("/v1/job/notes/submission?version=", version)).Source)
	}
	require.Equal(t, oldVariable, rig.Get[api.Variable](a, "/v1/var/shared/login?namespace=team").Items["password"])
	require.Contains(t, a.Berth("volume", "snapshot", "list"), "seeded")
	require.Equal(t, "local", a.Volume("idle").PluginID)
}

func TestAReleasedDataDirectoryOpensWhole(t *testing.T) {
	for _, journalFormat := range []string{"2", "1"} {
		t.Run("journal "+journalFormat, func(t *testing.T) {
			if !enter(t, "mkfs.ext4", "tar", "gzip") {
				return
			}
			if to := os.Getenv(fixtureVar); to != "" {
				if journalFormat == "2" {
					writeFixture(t, to)
				}
				return
			}
			openReleased(t, journalFormat)
		})
	}
}

func openReleased(t *testing.T, journalFormat string) {
	a, binaries := fixtureAgent(t)
	binaries.upgrade()
	tool(t, "tar", "--extract", "--numeric-owner", "-f", released+"/data.tar.gz", "-C", fixtureRoot)
	if journalFormat == "1" {
		dropJournalSum(t, a.DataDir+"/client/journal.db")
	}
	// This is the control for each search for markers.
	for _, marker := range oldMarkers {
		found := filesWith(t, a.DataDir, marker)
		require.Contains(t, found, "server/etcd/member/snap/db")
		require.Contains(t, found, "server/etcd/member/wal/0000000000000000-0000000000000000.wal")
	}
	require.Contains(t, filesWith(t, a.DataDir, oldJob), "client/journal.db")
	allocs, err := os.ReadDir(a.DataDir + "/client/run")
	require.NoError(t, err)

	a.Start()
	requireReleasedState(t, a)
	before, snapshot := lastingRecords(t, snapshotOf(t, released), ""), saveSnapshot(a)
	require.GreaterOrEqual(t, len(before), 11)
	require.Equal(t, before, lastingRecords(t, snapshot, a.DataDir+"/server/keyring"))
	require.Empty(t, filesWith(t, filepath.Dir(snapshot), oldMarkers...))

	requireReleasedWork(t, a, allocs)
	if journalFormat == "1" {
		require.Empty(t, filesWith(t, a.DataDir+"/client", oldMarkers...))
		return
	}

	rig.Eventually(t, "the database is cleared", func() bool { return strings.Contains(a.Log(), "cleared etcd's database") })
	require.Equal(t, []string{"server/etcd/member/wal/0000000000000000-0000000000000000.wal"}, filesWith(t, a.DataDir, oldMarkers...))
	a.Kill()
	a.Start()
	require.Empty(t, filesWith(t, a.DataDir, oldMarkers...))
	requireReleasedState(t, a)
	require.Len(t, a.Allocs("look"), 1)
}

// requireReleasedWork requires that the allocation of the journal goes on with its files, and that the volumes hold their data.
func requireReleasedWork(t *testing.T, a *rig.Agent, allocs []os.DirEntry) {
	alloc := a.Running("notes")
	require.Contains(t, fmt.Sprint(allocs), alloc.ID)
	a.Printed(alloc, "hello\n20 lettershello\n20 letters")
	a.Berth("job", "stop", "notes")
	require.Equal(t, "version 0\nversion 1\nversion 1\n", a.Output(rig.Job{ID: "read", Volume: "data", Script: "cat /data/versions"}))
	a.Create(rig.Volume{ID: "copy", Plugin: "local", More: `snapshot_id = "seeded"`})
	require.Equal(t, "hello\n", a.Output(rig.Job{ID: "look", Volume: "copy", Script: "cat /data/greeting"}))
	a.NothingMounted()
}

func TestAnEncryptedDataDirectoryOpensWhole(t *testing.T) {
	if !enter(t, "mkfs.ext4", "tar", "gzip") {
		return
	}
	a, binaries := fixtureAgent(t)
	binaries.upgrade()
	tool(t, "tar", "--extract", "--numeric-owner", "-f", encrypted+"/data.tar.gz", "-C", fixtureRoot)
	allocs, err := os.ReadDir(a.DataDir + "/client/run")
	require.NoError(t, err)
	keys, snapshot := a.DataDir+"/server/keyring", snapshotOf(t, encrypted)
	before := lastingRecords(t, snapshot, keys)
	require.GreaterOrEqual(t, len(before), 12)

	a.Start()
	requireReleasedState(t, a)
	require.Equal(t, longText, rig.Get[api.Variable](a, "/v1/var/long").Items["text"])
	require.Equal(t, before, lastingRecords(t, saveSnapshot(a), keys))
	requireReleasedWork(t, a, allocs)

	heir := newNeighbour(t, 1, founding).start()
	heir.takeKeys(keys)
	heir.Berth("operator", "snapshot", "restore", snapshot)
	requireReleasedState(t, heir.Agent)
}

// dropJournalSum makes a journal of format 1, which differs from format 2 in nothing else.
func dropJournalSum(t *testing.T, path string) {
	db, err := bolt.Open(path, 0, nil)
	require.NoError(t, err)
	require.NoError(t, db.Update(func(tx *bolt.Tx) error {
		meta := tx.Bucket([]byte("meta"))
		return errors.Join(meta.Put([]byte("format"), []byte("1")), meta.Delete([]byte("sum")))
	}))
	require.NoError(t, db.Close())
}

func TestAReleasedSnapshotRestoresWithoutAKey(t *testing.T) {
	if !enter(t, "gzip") {
		return
	}
	s, snapshot := newNeighbour(t, 0, founding).start(), snapshotOf(t, released)
	require.Regexp(t, `Needs key +=? *none`, s.Berth("operator", "snapshot", "inspect", snapshot))
	s.Berth("operator", "snapshot", "restore", snapshot)
	requireReleasedState(t, s.Agent)
	before, after := lastingRecords(t, snapshot, ""), lastingRecords(t, saveSnapshot(s.Agent), s.keyring())
	require.Len(t, after, len(before))
	for path, record := range before {
		require.JSONEq(t, record, after[path], path)
	}
	require.Empty(t, filesWith(t, s.DataDir, oldMarkers...))
}

func TestReplacingTheBinaryLeavesTasksRunning(t *testing.T) {
	if !enter(t) {
		return
	}
	binaries := install(t, sandbox.Dir(t))
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{})
	scribe := p.Scribe(rig.Volume{ID: "db", More: `secrets { key = "value" }`})
	writer := a.Run(scribe.Job)
	talker := a.Run(rig.Job{ID: "talker", Script: `i=0; while echo line $((i += 1)); do [ ! -e /local/end ] || echo end; sleep 0.05; done`})
	a.Printed(talker, "line 2\n")
	mounts, calls := a.Mounts(), len(p.Made(strict.Create, strict.Attach))

	binaries.upgrade()
	scribe.Writes(writer)
	a.Stop()
	scribe.Writes(writer)
	a.Start()
	scribe.Writes(writer)
	requireSameRun(t, a, writer)
	requireSameRun(t, a, talker)
	a.Berth("alloc", "exec", talker.ID, "touch", "/local/end")
	for i, line := range strings.Split(strings.TrimSuffix(a.Printed(talker, "end\n"), "\nend\n"), "\n") {
		require.Equal(t, fmt.Sprint("line ", i+1), line)
	}
	require.Equal(t, mounts, a.Mounts())
	require.Len(t, p.Made(strict.Create, strict.Attach), calls)
	require.Empty(t, p.Made(strict.Unpublish, strict.Unstage, strict.Detach))

	a.Berth("job", "stop", "db")
	a.Settled("db")
	scribe.Intact(writer)
	p.Clean()
}

func TestANodeIsUpgradedBeforeItsServer(t *testing.T) {
	if !enter(t) {
		return
	}
	binaries := install(t, sandbox.Dir(t))
	s := newNeighbour(t, 1, founding).start()
	node := s.startNode()
	before := s.Run(rig.Job{ID: "runs"})
	binaries.upgrade()
	for i, agent := range []*neighbour{node, s} {
		agent.Stop()
		agent.Start()
		id := fmt.Sprint("then-", i)
		s.places(id)
		s.Berth("job", "stop", id)
		s.Settled(id)
		requireSameRun(t, s.Agent, before)
	}
}

func TestServersAreUpgradedOneByOne(t *testing.T) {
	if !enter(t) {
		return
	}
	binaries := install(t, sandbox.Dir(t))
	s1, s2, s3 := threeServers(t)
	s1.startNode(s2, s3)
	s1.Berth("var", "put", "login", "password="+oldVariable)
	before, index := s1.Run(rig.Job{ID: "runs"}), rig.Get[api.Variable](s1.Agent, "/v1/var/login").ModifyIndex
	servers := []*neighbour{s1, s2, s3}
	// A release from before encryption has no keyring.
	_, err := os.Stat(s1.keyring())
	plain := errors.Is(err, os.ErrNotExist)
	binaries.upgrade()
	for i, s := range servers {
		if plain && i > 0 {
			require.Empty(t, s1.keys())
			require.Contains(t, s1.Refused("", "operator", "root", "keyring", "rotate"), "runs an earlier version")
		}
		s.Stop()
		s.Start()
		s.write(fmt.Sprint("by-", i))
		for _, other := range servers {
			require.Contains(t, other.jobs(), fmt.Sprint("by-", i))
		}
	}
	rig.Eventually(t, "the state is encrypted", func() bool { return fmt.Sprint(s3.keys()) == "[active]" })
	for _, s := range servers {
		require.Equal(t, index, rig.Get[api.Variable](s.Agent, "/v1/var/login").ModifyIndex)
		if plain {
			rig.Eventually(t, "the database is cleared", func() bool { return strings.Contains(s.Log(), "cleared etcd's database") })
			s.Stop()
			s.Start()
		}
		require.Empty(t, filesWith(t, s.DataDir, oldVariable))
	}
	s3.places("then")
	requireSameRun(t, s3.Agent, before)
}
