package archive

import "golang.org/x/sys/unix"

// flusher has the disk begin on what is written while the unpacking goes on. It only
// shortens the final sync, which reports any failure.
type flusher struct {
	parts chan part
	done  chan struct{}
}

type part struct {
	fd int
	extent
}

func startFlusher() *flusher {
	f := &flusher{parts: make(chan part, Backlog), done: make(chan struct{})}
	go func() {
		defer close(f.done)
		for p := range f.parts {
			_, _ = unix.SyncFileRange(p.fd, p.offset, p.length, unix.SYNC_FILE_RANGE_WRITE), unix.Close(p.fd)
		}
	}()
	return f
}

func (f *flusher) begin(fd int, offset, length int64) {
	if own, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0); err == nil {
		f.parts <- part{own, extent{offset, length}}
	}
}

func (f *flusher) stop() {
	close(f.parts)
	<-f.done
}
