package lease

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/mount"
)

// The files of the lease's directory. A watchdog outlives an upgrade of the agent, so
// neither their names nor their contents may change.
const (
	// alivePipe has a writer while the watchdog lives. The watchdog ends when it is removed.
	alivePipe = "alive"
	// A watch exists while its deadline's file does. Whoever sweeps or ends it locks that.
	deadlineSuffix = ".deadline"
	scopeSuffix    = ".scope"
	// The trouble is what the last sweep could not do.
	troubleSuffix = ".trouble"
	draftSuffix   = ".new"
)

// What a deadline becomes once it has passed.
const (
	fired = -1
	// swept says that the watchdog has been through all of its steps once.
	swept = -2
)

const wordBytes = 8

// Scope is what has to be stopped for one volume.
type Scope struct {
	Handle model.Handle
	Mounts mount.Footprint
	Users  []model.AllocID
	// Mounter is the plugin's allocation, until a call that mounts the storage has
	// succeeded. It is killed too: a check or a mount that came late would write.
	Mounter model.AllocID `json:",omitempty"`
}

// slot is one process's view of a watch's files.
type slot struct {
	dir  *os.Root
	name string
	file *os.File
	page []byte
}

func slotNames(dir *os.Root) ([]string, error) {
	top, err := dir.Open(".")
	if err != nil {
		return nil, err
	}
	defer top.Close()
	all, err := top.Readdirnames(0)
	var names []string
	for _, file := range all {
		if name, ok := strings.CutSuffix(file, deadlineSuffix); ok {
			names = append(names, name)
		}
	}
	return names, err
}

func openSlot(dir *os.Root, name string) (*slot, error) {
	file, err := dir.OpenFile(name+deadlineSuffix, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	page, err := unix.Mmap(int(file.Fd()), 0, wordBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("map %s: %w", file.Name(), err), file.Close())
	}
	return &slot{dir: dir, name: name, file: file, page: page}, nil
}

func (s *slot) close() {
	_ = unix.Munmap(s.page)
	_ = s.file.Close()
}

func (s *slot) word() *atomic.Int64 { return (*atomic.Int64)(unsafe.Pointer(&s.page[0])) }

// deadline fires a deadline that has passed, so whoever finds it passed can rely on that.
func (s *slot) deadline() (_ Instant, live bool) {
	for {
		word := s.word().Load()
		if word < 0 || Now() < Instant(word) {
			return Instant(word), word >= 0
		}
		s.word().CompareAndSwap(word, fired)
	}
}

// move sets a deadline that has not passed.
func (s *slot) move(to Instant) {
	if from, live := s.deadline(); live {
		s.word().CompareAndSwap(int64(from), int64(max(to, 0))) // It fails only if the watchdog has fired.
	}
}

func (s *slot) ended() bool {
	var stat unix.Stat_t
	return unix.Fstat(int(s.file.Fd()), &stat) == nil && stat.Nlink == 0
}

// locked runs the work unless another holds the lock, and reports whether it did.
func (s *slot) locked(work func()) bool {
	if unix.Flock(int(s.file.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
		return false
	}
	defer func() { _ = unix.Flock(int(s.file.Fd()), unix.LOCK_UN) }()
	work()
	return true
}

func (s *slot) scope() (scope Scope, err error) {
	data, err := s.dir.ReadFile(s.name + scopeSuffix)
	if err == nil {
		err = json.Unmarshal(data, &scope)
	}
	return scope, err
}

func writeScope(dir *os.Root, name string, scope Scope) error {
	data, err := json.Marshal(scope)
	if err != nil {
		return err
	}
	return replace(dir, name+scopeSuffix, data)
}

// replace lets no reader see a part of the file.
func replace(dir *os.Root, name string, data []byte) error {
	if err := dir.WriteFile(name+draftSuffix, data, 0o600); err != nil {
		return err
	}
	return dir.Rename(name+draftSuffix, name)
}
