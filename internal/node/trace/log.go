package trace

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/berth-project/berth/internal/durable"
	"github.com/berth-project/berth/internal/model"
)

const (
	// longestFile is the size at which the file is written anew, from the book.
	longestFile = 2 * bytesInAll
	// longestQueue bounds what waits for a disk that hangs.
	longestQueue = 1000
	privateFile  = 0o600
)

// Log is the book, and a file of JSON lines that follows it. The file is never synced, so any line
// of it may be torn or missing.
type Log struct {
	path string
	log  *slog.Logger
	wake chan struct{}
	stop chan struct{}
	done chan struct{}

	mu    sync.Mutex
	book  book
	queue []entry
	// stale is set while appending the queue would not make the file match the book.
	stale bool

	// These belong to the writer.
	fileSize int
	failing  bool
}

// Open reads what can be read of the file, and keeps it up to date until Close.
func Open(path model.HostPath, log *slog.Logger) *Log {
	l := &Log{
		path: string(path), log: log, book: book{chapters: map[model.Traced]*chapter{}},
		wake: make(chan struct{}, 1), stop: make(chan struct{}), done: make(chan struct{}),
	}
	text, err := os.ReadFile(l.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		log.Warn("cannot read the trace of earlier CSI calls", "error", err)
	}
	for line := range bytes.Lines(text) {
		var e entry
		if json.Unmarshal(line, &e) == nil && e.Call.Method != "" {
			l.book.add(e)
		}
	}
	l.book.interrupt()
	l.stale = true // A torn last line would spoil the next.
	go l.keepWriting()
	return l
}

// Close returns once the file has every call.
func (l *Log) Close() {
	close(l.stop)
	<-l.done
}

// Add keeps the call under each of the volumes. It never waits for the disk.
func (l *Log) Add(call model.Exchange, about []model.Traced) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, volume := range about {
		e := entry{About: volume, Call: call}
		if !l.book.add(e) {
			continue
		}
		if l.queue = append(l.queue, e); len(l.queue) > longestQueue {
			l.queue, l.stale = nil, true
		}
		select {
		case l.wake <- struct{}{}:
		default:
		}
	}
}

// Calls returns those about the volume, oldest first.
func (l *Log) Calls(about model.Traced) []model.Exchange {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.book.find(about, time.Now())
}

func (l *Log) keepWriting() {
	defer close(l.done)
	for {
		select {
		case <-l.wake:
			l.flush()
		case <-l.stop:
			l.flush()
			return
		}
	}
}

func (l *Log) flush() {
	l.mu.Lock()
	entries, whole := l.queue, l.stale || l.fileSize > longestFile
	if whole {
		entries = l.book.entries()
	}
	l.queue, l.stale = nil, false
	l.mu.Unlock()
	if len(entries) == 0 {
		return
	}
	err := l.write(entries, whole)
	if err != nil && !l.failing {
		l.log.Warn("cannot write the trace of CSI calls; a restart will lose it", "error", err)
	}
	if l.failing = err != nil; l.failing {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.stale = true
	}
}

func (l *Log) write(entries []entry, whole bool) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	for _, e := range entries {
		if err := encoder.Encode(e); err != nil {
			return err
		}
	}
	if whole {
		l.fileSize = text.Len()
		return durable.Replace(l.path+".new", l.path, text.Bytes(), privateFile)
	}
	l.fileSize += text.Len()
	file, err := os.OpenFile(l.path, os.O_WRONLY|os.O_APPEND, privateFile)
	if err != nil {
		return err
	}
	_, err = file.Write(text.Bytes())
	return errors.Join(err, file.Close())
}
