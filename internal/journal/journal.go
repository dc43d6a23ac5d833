// Package journal is a node's durable memory. The node writes what it is about to do
// here before it does it, so that after any crash it knows what may need undoing.
package journal

import (
	"encoding/json"
	"fmt"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/seal"
)

const (
	// format is the version of the journal that this build writes, and the newest it reads.
	format           = 3
	formatUnsealed   = 2
	formatWithoutSum = 1
)

var (
	metaBucket  = []byte("meta")
	allocBucket = []byte("allocs")
	mountBucket = []byte("mounts")
	buckets     = [][]byte{metaBucket, allocBucket, mountBucket}

	sumKey    = []byte("sum")
	formatKey = []byte("format")
	startKey  = []byte("start")
	nodeKey   = []byte("node")
	// sealKey holds the ID of the key that the allocations are sealed under.
	sealKey = []byte("key")
)

// Alloc is an allocation that the node has taken on and not yet released. It is stored
// sealed, since its group holds much of the job.
type Alloc struct {
	Alloc   model.Alloc
	JobName string
	JobType model.JobType
	Group   model.Group
	Tasks   map[string]Task
	// Boot is the boot of the machine in which the record was written.
	Boot string `json:",omitempty"`
	// Offers let the next agent carry on with the services as they were.
	Offers []model.Offer `json:",omitempty"`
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
	// Begun is set once the task has started, until its group starts over.
	Begun bool `json:",omitempty"`
	// Fetched is set once its artifacts are in place.
	Fetched bool `json:",omitempty"`
	// Templates are the results that the task was given, in the order of its templates.
	Templates []model.TemplateStamp `json:",omitempty"`
	// UID and GID are those of the user that their files were written for.
	UID, GID int `json:",omitempty"`
	// Proven is set once a plugin has been healthy.
	Proven bool `json:",omitempty"`
	// Repair is set from before the process is stopped for one until its exit is counted.
	Repair *model.Repair `json:",omitempty"`
	// Asked is set likewise for a restart.
	Asked *model.AskedRestart `json:",omitempty"`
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
	db *bolt.DB
	// key is nil only for a journal of an earlier format that is merely being read.
	key   *seal.Key
	node  model.NodeID
	start uint64
	group group
}

// Start is how many times the journal has been opened, this time included.
func (j *Journal) Start() uint64 { return j.start }

// Close closes the file.
func (j *Journal) Close() error { return j.db.Close() }

// NodeID is the identity of the node that keeps this journal.
func (j *Journal) NodeID() model.NodeID { return j.node }

// Allocs returns every allocation.
func (j *Journal) Allocs() ([]Alloc, error) { return all[Alloc](j, j.key, allocBucket) }

// PutAlloc stores an allocation.
func (j *Journal) PutAlloc(a Alloc) error { return put(j, j.key, allocBucket, string(a.Alloc.ID), a) }

// DeleteAlloc forgets an allocation.
func (j *Journal) DeleteAlloc(id model.AllocID) error { return j.write(allocBucket, string(id), nil) }

// Mounts returns every mount record.
func (j *Journal) Mounts() ([]Mount, error) { return all[Mount](j, nil, mountBucket) }

// PutMount stores a mount record, or forgets one that has nothing left to undo.
func (j *Journal) PutMount(m Mount) error {
	if m.Empty() {
		return j.write(mountBucket, string(m.Attachment), nil)
	}
	return put(j, nil, mountBucket, string(m.Attachment), m)
}

func all[T Alloc | Mount](j *Journal, secret *seal.Key, bucket []byte) (records []T, err error) {
	err = j.db.View(func(tx *bolt.Tx) error {
		records, err = decode[T](tx, secret, bucket)
		return err
	})
	return records, err
}

func decode[T Alloc | Mount](tx *bolt.Tx, secret *seal.Key, bucket []byte) (records []T, err error) {
	err = tx.Bucket(bucket).ForEach(func(key, value []byte) (err error) {
		var record T
		if secret != nil {
			value, err = secret.Open(string(key), value)
		}
		if err == nil {
			err = json.Unmarshal(value, &record)
		}
		if err != nil {
			return fmt.Errorf("the journal's record %s/%s cannot be read: %w", bucket, key, err)
		}
		records = append(records, record)
		return nil
	})
	return records, err
}

func put[T Alloc | Mount](j *Journal, secret *seal.Key, bucket []byte, key string, record T) error {
	value, err := json.Marshal(record)
	if err != nil {
		return fmt.Errorf("write the journal: %w", err)
	}
	if secret != nil {
		value = secret.Seal(key, value)
	}
	return j.write(bucket, key, value)
}
