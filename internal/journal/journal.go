// Package journal is a node's durable memory. The node writes what it is about to do
// here before it does it, so that after any crash it knows what may need undoing.
package journal

import (
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/google/uuid"
	bolt "go.etcd.io/bbolt"

	"github.com/berth-project/berth/internal/model"
)

// format is the version of the journal that this build writes, and the newest it reads.
const format = 1

var (
	metaBucket  = []byte("meta")
	allocBucket = []byte("allocs")
	mountBucket = []byte("mounts")
	formatKey   = []byte("format")
	startKey    = []byte("start")
	nodeKey     = []byte("node")
)

// Alloc is an allocation that the node has taken on and not yet released.
type Alloc struct {
	Alloc   model.Alloc
	JobName string
	JobType model.JobType
	Group   model.Group
	Tasks   map[string]Task
}

// Task is what the driver does not remember about a task.
type Task struct {
	Status   model.TaskStatus
	Restarts model.RestartWindow
	// Counted is the start of the last process whose exit is in Status.
	Counted time.Time `json:",omitzero"`
	// NextStart is when the restart delay ends.
	NextStart time.Time `json:",omitzero"`
	// StopSignal is the one that the task's image asks to be stopped with.
	StopSignal string `json:",omitempty"`
	// Proven is set once a plugin has been healthy.
	Proven bool `json:",omitempty"`
}

// Mount is all that may be staged or published for one attachment. It holds what
// undoing needs, and no secret.
type Mount struct {
	Attachment model.AttachmentID
	Handle     model.Handle
	Volume     model.VolumeKey
	// CSINode and NeedsAttach let servers that have forgotten the attachment detach it.
	CSINode     string `json:",omitempty"`
	NeedsAttach bool   `json:",omitempty"`
	// Staging is empty unless a stage may have had an effect.
	Staging model.HostPath                   `json:",omitempty"`
	Targets map[model.AllocID]model.HostPath `json:",omitempty"`
}

// Empty reports whether nothing is left to undo.
func (m Mount) Empty() bool { return m.Staging == "" && len(m.Targets) == 0 }

// Journal is an open journal file. Every write is on disk when it returns.
type Journal struct {
	db    *bolt.DB
	node  model.NodeID
	start uint64
}

// Open opens the journal, or starts one with a new node ID.
func Open(path string) (*Journal, error) {
	db, err := bolt.Open(path, 0o600, &bolt.Options{Timeout: time.Second})
	if err != nil {
		return nil, fmt.Errorf("open the journal %s: %w", path, err)
	}
	j := &Journal{db: db}
	if err := db.Update(j.count); err != nil {
		_ = db.Close() // Nothing was written.
		return nil, fmt.Errorf("open the journal %s: %w", path, err)
	}
	return j, nil
}

func (j *Journal) count(tx *bolt.Tx) error {
	if err := j.prepare(tx); err != nil {
		return err
	}
	meta := tx.Bucket(metaBucket)
	j.start, _ = strconv.ParseUint(string(meta.Get(startKey)), 10, 64) // A new journal has none.
	j.start++
	return meta.Put(startKey, strconv.AppendUint(nil, j.start, 10))
}

// Start is how many times the journal has been opened, this time included.
func (j *Journal) Start() uint64 { return j.start }

func (j *Journal) prepare(tx *bolt.Tx) error {
	if meta := tx.Bucket(metaBucket); meta != nil {
		if found := string(meta.Get(formatKey)); found != strconv.Itoa(format) {
			return fmt.Errorf("it has format %s, and this version of Berth reads format %d; run the version that wrote it", found, format)
		}
		j.node = model.NodeID(meta.Get(nodeKey))
		return nil
	}
	for _, name := range [][]byte{metaBucket, allocBucket, mountBucket} {
		if _, err := tx.CreateBucket(name); err != nil {
			return err
		}
	}
	j.node = model.NodeID(uuid.NewString())
	if err := tx.Bucket(metaBucket).Put(formatKey, []byte(strconv.Itoa(format))); err != nil {
		return err
	}
	return tx.Bucket(metaBucket).Put(nodeKey, []byte(j.node))
}

// Close closes the file.
func (j *Journal) Close() error { return j.db.Close() }

// NodeID is the identity of the node that keeps this journal.
func (j *Journal) NodeID() model.NodeID { return j.node }

// Allocs returns every allocation.
func (j *Journal) Allocs() ([]Alloc, error) { return all[Alloc](j, allocBucket) }

// PutAlloc stores an allocation.
func (j *Journal) PutAlloc(a Alloc) error { return put(j, allocBucket, string(a.Alloc.ID), a) }

// DeleteAlloc forgets an allocation.
func (j *Journal) DeleteAlloc(id model.AllocID) error { return j.remove(allocBucket, string(id)) }

// Mounts returns every mount record.
func (j *Journal) Mounts() ([]Mount, error) { return all[Mount](j, mountBucket) }

// PutMount stores a mount record, or forgets one that has nothing left to undo.
func (j *Journal) PutMount(m Mount) error {
	if m.Empty() {
		return j.remove(mountBucket, string(m.Attachment))
	}
	return put(j, mountBucket, string(m.Attachment), m)
}

func all[T Alloc | Mount](j *Journal, bucket []byte) (records []T, err error) {
	err = j.db.View(func(tx *bolt.Tx) error {
		return tx.Bucket(bucket).ForEach(func(key, value []byte) error {
			var record T
			if err := json.Unmarshal(value, &record); err != nil {
				return fmt.Errorf("the journal's record %s/%s is damaged: %w", bucket, key, err)
			}
			records = append(records, record)
			return nil
		})
	})
	return records, err
}

func put[T Alloc | Mount](j *Journal, bucket []byte, key string, record T) error {
	value, err := json.Marshal(record)
	if err == nil {
		err = j.db.Update(func(tx *bolt.Tx) error { return tx.Bucket(bucket).Put([]byte(key), value) })
	}
	if err != nil {
		return fmt.Errorf("write the journal: %w", err)
	}
	return nil
}

func (j *Journal) remove(bucket []byte, key string) error {
	if err := j.db.Update(func(tx *bolt.Tx) error { return tx.Bucket(bucket).Delete([]byte(key)) }); err != nil {
		return fmt.Errorf("write the journal: %w", err)
	}
	return nil
}
