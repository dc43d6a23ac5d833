package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"strings"
	"sync"

	"github.com/dustin/go-humanize"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/problem"
)

// diskReserve is the free space below which writes are refused, since etcd cannot
// go on once one has failed.
const diskReserve = 32 << 20

func (e *embedded) freeSpace() (int64, bool) {
	var disk unix.Statfs_t
	if err := unix.Statfs(e.config.Dir, &disk); err != nil || disk.Blocks == 0 {
		return 0, false
	}
	return int64(disk.Bavail) * disk.Bsize, true
}

func (e *embedded) room() error {
	if free, known := e.freeSpace(); known && free < diskReserve {
		return problem.New(problem.StoreFull, "the disk of server %s has only %s free in %s, and the write was not stored",
			e.self.Name, humanize.IBytes(uint64(free)), e.config.Dir)
	}
	return nil
}

func (e *embedded) alarms(context.Context) ([]*etcdserverpb.AlarmMember, error) {
	return e.server.Alarms(), nil
}

// alarms knows of none if Berth's user may not ask.
func (e *external) alarms(ctx context.Context) ([]*etcdserverpb.AlarmMember, error) {
	reply, err := e.etcd.AlarmList(ctx)
	if errors.Is(err, rpctypes.ErrPermissionDenied) {
		return nil, nil
	} else if err != nil {
		return nil, problem.New(problem.Unavailable, "etcd does not list its alarms: %v", err)
	}
	return reply.Alarms, nil
}

func overQuota(outcome string) *problem.Problem {
	return problem.New(problem.StoreFull, "etcd has reached its quota, and %s", outcome).
		Fix("Berth's own etcd frees space by itself within a minute; an external one needs compacting, defragmenting and its alarm cleared.")
}

// failure explains why etcd cannot go on.
func (e *embedded) failure(cause string) *problem.Problem {
	if strings.Contains(cause, unix.ENOSPC.Error()) || strings.Contains(cause, unix.EDQUOT.Error()) {
		return problem.New(problem.StoreFull, "the disk that holds %s is full: %s", e.config.Dir, cause).
			Fix("Free space and start the server again; nothing that was stored is lost.")
	}
	return problem.New(problem.Internal, "etcd cannot use %s: %s", e.config.Dir, cause).
		Fix("If the data is damaged, move the directory away; then remove this server and add it again or, if it was the only one, restore a snapshot.")
}

// surviving turns a panic into an error. Damaged files cause them, and faults in mapped memory.
func surviving(f func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("its data is damaged: %v", cause)
		}
	}()
	return f()
}

// etcdLogger passes etcd's errors on. Its warnings quote requests, which hold secrets.
func (e *embedded) etcdLogger() *zap.Logger {
	encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{MessageKey: "message"})
	hook := &lastWords{member: e}
	return zap.New(zapcore.NewCore(encoder, zapcore.AddSync(errorLines{e}), zapcore.ErrorLevel), zap.WithFatalHook(hook), zap.WithPanicHook(hook))
}

// lastWords ends the store where etcd would end the process.
type lastWords struct {
	member *embedded
	once   sync.Once
}

func (w *lastWords) OnWrite(entry *zapcore.CheckedEntry, fields []zapcore.Field) {
	w.once.Do(func() {
		cause := entry.Message
		for _, field := range fields {
			if err, ok := field.Interface.(error); ok {
				cause += ": " + err.Error()
			}
		}
		w.member.end(w.member.failure(cause))
		close(w.member.crashed)
	})
	// The caller counts on never continuing, and even its deferred calls could write.
	select {}
}

// routine are the errors that etcd logs in the normal course of starting, joining and stopping.
var routine = []string{"failed to update storage version", "rejecting promote learner", "bootstrap failed", "Failed to monitor cluster version"}

type errorLines struct{ member *embedded }

func (w errorLines) Write(line []byte) (int, error) {
	text, level := strings.TrimSpace(string(line)), slog.LevelError
	if w.member.Err() != nil || slices.ContainsFunc(routine, func(start string) bool { return strings.HasPrefix(text, start) }) {
		level = slog.LevelDebug
	}
	w.member.log.Log(context.Background(), level, "etcd: "+text)
	return len(line), nil
}
