package allocfs_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/node/allocfs"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/wire"
)

func lay(t *testing.T) (dir allocfs.Dir, local string) {
	top, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	for _, name := range []string{"outside", "a/main/local/plain", "a/main/secrets/key", "a/alloc/secrets/shared"} {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(top, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(top, name), []byte("0123456789"), 0o644))
	}
	local = filepath.Join(top, "a/main/local")
	for name, target := range map[string]string{
		"near": "../local/plain", "up": "../../../outside", "absolute": filepath.Join(top, "outside"), "key": "../secrets/key", "keys": "../secrets",
	} {
		require.NoError(t, os.Symlink(target, filepath.Join(local, name)))
	}
	require.NoError(t, unix.Mkfifo(filepath.Join(local, "fifo"), 0o644))
	return allocfs.Dir(filepath.Join(top, "a")), local
}

func TestOnlyTheAllocationsOwnFilesAreRead(t *testing.T) {
	dir, _ := lay(t)
	read := func(request wire.ReadRequest) (text string, err error) {
		err = dir.Read(t.Context(), request, func(chunk wire.FileChunk) error { text += string(chunk.Data); return nil })
		return text, err
	}
	for request, want := range map[wire.ReadRequest]string{
		{Path: "/main/local/near"}:                           "0123456789",
		{Path: "alloc/secrets/shared", Offset: 2, Limit: 3}:  "234",
		{Path: "main/local/plain", Offset: 2, FromEnd: true}: "89",
		{Path: "main/local/plain", Offset: 99}:               "",
	} {
		text, err := read(request)
		require.NoError(t, err)
		require.Equal(t, want, text)
	}
	for _, name := range []string{
		"../outside", "main/local/up", "main/local/absolute", "main/secrets", "main/secrets/none", "alloc/../main/secrets/key",
		"main/local/key", "main/local/keys", "main/local/keys/key",
	} {
		_, readErr := read(wire.ReadRequest{Path: name})
		_, statErr := dir.Stat(name)
		_, listErr := dir.List(name)
		for _, err := range []error{readErr, statErr, listErr} {
			require.True(t, problem.Is(err, problem.Untrusted), "%s: %v", name, err)
		}
	}
	_, err := read(wire.ReadRequest{Path: "main/local/fifo"})
	require.ErrorContains(t, err, "not a regular file")
	_, err = dir.List("main/local/fifo")
	require.ErrorContains(t, err, "not a directory")
	info, err := dir.Stat("main/local/fifo")
	require.NoError(t, err)
	require.Equal(t, os.ModeNamedPipe, info.Mode.Type())
}

func TestAFileIsFollowedUntilItIsDeleted(t *testing.T) {
	dir, local := lay(t)
	file := filepath.Join(local, "plain")
	var seen []string
	require.NoError(t, dir.Read(t.Context(), wire.ReadRequest{Path: "main/local/plain", Follow: true}, func(chunk wire.FileChunk) error {
		seen = append(seen, string(chunk.Data)+string(chunk.Event))
		switch string(chunk.Data) {
		case "0123456789":
			return os.WriteFile(file, []byte("new"), 0o644)
		case "new":
			return os.Remove(file)
		}
		return nil
	}))
	require.Equal(t, []string{"", "0123456789", "file truncated", "new", "file deleted"}, seen)
}
