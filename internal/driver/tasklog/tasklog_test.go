package tasklog_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/driver/tasklog"
	"github.com/berth-project/berth/internal/model"
)

func appendTo(t *testing.T, dir, name, text string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(dir, 0o755))
	file, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	require.NoError(t, err)
	_, err = file.WriteString(text)
	require.NoError(t, errors.Join(err, file.Close()))
}

func piece(file string, end int64, data []byte) string {
	return fmt.Sprint(file, ":", end, ":", string(data))
}

func TestOffsets(t *testing.T) {
	dir := t.TempDir()
	appendTo(t, dir, "web.stdout.9", "abc")
	appendTo(t, dir, "web.stdout.10", "de")
	appendTo(t, dir, "web.stderr.0", "oops")
	appendTo(t, dir, "web.stdout.1.stdout.0", "another task's")
	require.NoError(t, os.Symlink("web.stderr.0", filepath.Join(dir, "web.stdout.11")))

	for name, c := range map[string]struct {
		request tasklog.Request
		want    []string
	}{
		"all":              {tasklog.Request{}, []string{"web.stdout.9:3:abc", "web.stdout.10:2:de"}},
		"stderr":           {tasklog.Request{Stderr: true}, []string{"web.stderr.0:4:oops"}},
		"in the second":    {tasklog.Request{Offset: 4}, []string{"web.stdout.10:2:e"}},
		"past the end":     {tasklog.Request{Offset: 9}, nil},
		"the end":          {tasklog.Request{FromEnd: true}, nil},
		"from the end":     {tasklog.Request{FromEnd: true, Offset: 3}, []string{"web.stdout.9:3:c", "web.stdout.10:2:de"}},
		"before the start": {tasklog.Request{FromEnd: true, Offset: 9}, []string{"web.stdout.9:3:abc", "web.stdout.10:2:de"}},
	} {
		var got []string
		c.request.Dir, c.request.Task = model.HostPath(dir), "web"
		require.NoError(t, tasklog.Read(t.Context(), c.request, func(file string, end int64, data []byte) error {
			got = append(got, piece(file, end, data))
			return nil
		}))
		require.Equal(t, c.want, got, name)
	}
}

func TestFollow(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "alloc", "logs")
	stop, pieces, result := make(chan struct{}), make(chan string), make(chan error)
	go func() {
		request := tasklog.Request{Dir: model.HostPath(dir), Task: "web", Follow: stop}
		result <- tasklog.Read(t.Context(), request, func(file string, end int64, data []byte) error {
			pieces <- piece(file, end, data)
			return nil
		})
	}()

	appendTo(t, dir, "web.stdout.0", "a")
	require.Equal(t, "web.stdout.0:1:a", <-pieces)

	appendTo(t, dir, "web.stdout.0", "b")
	require.NoError(t, os.Remove(filepath.Join(dir, "web.stdout.0")))
	appendTo(t, dir, "web.stdout.1", "c")
	require.Equal(t, "web.stdout.0:2:b", <-pieces)
	require.Equal(t, "web.stdout.1:1:c", <-pieces)

	appendTo(t, dir, "web.stdout.2", "d")
	close(stop)
	require.Equal(t, "web.stdout.2:1:d", <-pieces)
	require.NoError(t, <-result)
}

func TestFollowEndsWithItsContext(t *testing.T) {
	dir := t.TempDir()
	appendTo(t, dir, "web.stdout.0", "a")
	ctx, cancel := context.WithCancel(t.Context())
	request := tasklog.Request{Dir: model.HostPath(dir), Task: "web", Follow: make(chan struct{})}
	err := tasklog.Read(ctx, request, func(string, int64, []byte) error {
		cancel()
		return nil
	})
	require.ErrorIs(t, err, context.Canceled)
}
