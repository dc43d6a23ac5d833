package journal

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/google/uuid"
	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/berth-project/berth/internal/durable"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// lockPatience is how long an agent that is ending may keep the file locked.
const lockPatience = time.Second

// startAnew is the way out for a node without a journal that can be trusted. Only a
// reboot ends all that it may have started and mounted.
const startAnew = "To go on as a new node, reboot the machine and move %s aside, keeping csi/*/data, where plugins may store volumes. " +
	"Then `berth node fence` and `berth node purge` remove the old node."

// Open opens the journal, and changes nothing in a file that it refuses. Where there is
// none, it starts one with a new node ID, unless one of the traces shows that a node has
// worked there. Those are patterns of paths, relative to the journal's directory.
func Open(path string, traces ...string) (*Journal, error) {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 {
		err = create(path, traces)
	}
	if err == nil {
		err = blame(path, inspect(path))
	}
	j := &Journal{}
	if err == nil {
		j.db, err = bolt.Open(path, 0o600, &bolt.Options{Timeout: lockPatience})
	}
	if err == nil {
		if err = j.takeUp(path); err != nil {
			_ = j.db.Close() // The other error says more.
		}
	}
	if err != nil {
		return nil, explain(path, err)
	}
	return j, nil
}

// blame takes whatever an inspection finds for damage, unless it is the system's error.
func blame(path string, err error) error {
	_, system := errors.AsType[syscall.Errno](err)
	if err == nil || system || errors.Is(err, bolterrors.ErrTimeout) || problem.Is(err, problem.NodeFault) {
		return err
	}
	return problem.New(problem.NodeFault, "the journal %s is damaged, and was left as it is: %v", path, err).Fix(startAnew, filepath.Dir(path))
}

func explain(path string, err error) error {
	switch {
	case problem.Is(err, problem.NodeFault):
		return err
	case errors.Is(err, bolterrors.ErrTimeout):
		return problem.New(problem.Conflict, "the journal %s is in use", path).Fix("Stop the other agent, or give this one another data directory.")
	default:
		return problem.New(problem.NodeFault, "cannot open the journal %s: %v", path, err).
			Fix("Repair that, or free space if the disk is full, and start the agent again.")
	}
}

// Lost objects to the lack of a journal where one of the traces shows that a node has worked.
func Lost(path string, traces []string) *problem.Problem {
	dir := filepath.Dir(path)
	for _, pattern := range traces {
		if found, _ := fs.Glob(os.DirFS(dir), pattern); len(found) > 0 {
			return problem.New(problem.NodeFault, "the journal %s is missing or empty, although %s shows that a node has worked here",
				path, filepath.Join(dir, found[0])).Fix("If the journal was moved, put it back. "+startAnew, dir)
		}
	}
	return nil
}

// create gives the journal its name only once it is whole, so no crash leaves one
// that looks damaged.
func create(path string, traces []string) error {
	if why := Lost(path, traces); why != nil {
		return why
	}
	draft := path + ".new"
	_ = os.Remove(draft) // A crash may have left it.
	db, err := bolt.Open(draft, 0o600, &bolt.Options{Timeout: lockPatience})
	if err != nil {
		return err
	}
	if err := errors.Join(db.Update(furnish), db.Close()); err != nil {
		return err
	}
	return durable.Rename(draft, path)
}

func furnish(tx *bolt.Tx) error {
	for _, name := range buckets {
		if _, err := tx.CreateBucket(name); err != nil {
			return err
		}
	}
	return errors.Join(set(tx, metaBucket, formatKey, []byte(strconv.Itoa(format))), set(tx, metaBucket, nodeKey, []byte(uuid.NewString())))
}

func (j *Journal) takeUp(path string) error {
	ring, err := j.findKey(path)
	if err == nil && j.key == nil {
		j.key, err = firstKey(ring)
	}
	if err == nil {
		err = j.db.Update(j.begin)
	}
	if err != nil {
		return err
	}
	return j.wipeFreePages(path)
}

// begin counts this start, and brings an older format up to date.
func (j *Journal) begin(tx *bolt.Tx) error {
	meta := tx.Bucket(metaBucket)
	j.node = model.NodeID(meta.Get(nodeKey))
	j.start, _ = strconv.ParseUint(string(meta.Get(startKey)), 10, 64) // A new journal has none.
	j.start++
	return errors.Join(
		meta.Put(sumKey, sumOf(tx).bytes()),
		j.sealAllocs(tx),
		set(tx, metaBucket, formatKey, []byte(strconv.Itoa(format))),
		set(tx, metaBucket, startKey, strconv.AppendUint(nil, j.start, 10)),
	)
}
