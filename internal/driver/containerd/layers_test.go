package containerd

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/containerd/containerd/v2/core/mount"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/test/sandbox"
)

func TestLayersReadAsTheKernelsOverlayDoes(t *testing.T) {
	if !sandbox.Enter(t) {
		return
	}
	root := sandbox.Dir(t)
	require.NoError(t, unix.Mount("tmpfs", root, "tmpfs", 0, ""))
	at := func(name string) string {
		path := filepath.Join(root, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		return path
	}
	for _, name := range []string{
		"low/etc/kept", "low/etc/replaced", "low/etc/deleted", "low/opaque/hidden", "low/gone/file", "low/store/real",
		"top/etc/replaced", "top/opaque/new",
	} {
		require.NoError(t, os.WriteFile(at(name), []byte(name), 0o644))
	}
	require.NoError(t, unix.Mknod(at("top/etc/deleted"), unix.S_IFCHR, 0))
	require.NoError(t, unix.Mknod(at("top/gone"), unix.S_IFCHR, 0))
	require.NoError(t, unix.Setxattr(at("top/opaque"), "trusted.overlay.opaque", []byte("y"), 0))
	require.NoError(t, os.Symlink("../store/real", at("top/etc/linked")))
	require.NoError(t, os.Symlink("/store/real", at("top/etc/absolute")))
	require.NoError(t, unix.Mkfifo(at("top/etc/pipe"), 0o644))

	view := mount.Mount{Type: "overlay", Source: "overlay", Options: []string{"lowerdir=" + at("top") + ":" + at("low")}}
	merged := sandbox.Dir(t)
	require.NoError(t, view.Mount(merged))
	image, err := layersOf([]mount.Mount{view})
	require.NoError(t, err)

	var shown []string
	for name := range strings.FieldsSeq("/etc/kept /etc/replaced /etc/deleted /etc/linked /opaque/hidden /opaque/new /gone/file /never") {
		got, err := image.readFile(name)
		if want, missing := os.ReadFile(merged + name); missing != nil {
			require.ErrorIs(t, err, fs.ErrNotExist, name)
		} else {
			require.NoError(t, err, name)
			require.Equal(t, string(want), string(got))
			shown = append(shown, string(got))
		}
	}
	require.Equal(t, []string{"low/etc/kept", "top/etc/replaced", "low/store/real", "top/opaque/new"}, shown)

	got, err := image.readFile("/etc/absolute")
	require.NoError(t, err)
	require.Equal(t, "low/store/real", string(got), "a link starts at the image's root")
	_, err = image.readFile("/etc/pipe")
	require.ErrorContains(t, err, "not a regular file")
}
