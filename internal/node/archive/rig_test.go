package archive_test

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/node/archive"
	"github.com/berth-project/berth/test/sandbox"
)

// volume mounts a tmpfs of its own, in the test's sandbox.
func volume(t *testing.T, size string) string {
	t.Helper()
	dir := sandbox.Dir(t)
	require.NoError(t, unix.Mount("tmpfs", dir, "tmpfs", 0, "mode=755,size="+size))
	t.Cleanup(func() { require.NoError(t, unix.Unmount(dir, 0), "something of the volume is still open") })
	return dir
}

func shell(t *testing.T, dir, script string, input ...byte) []byte {
	t.Helper()
	var complaints bytes.Buffer
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Stdin, cmd.Stderr = dir, bytes.NewReader(input), &complaints
	out, err := cmd.Output()
	require.NoError(t, err, "%s", &complaints)
	return out
}

// Each gives user 4321 the right to read: on an entry itself, and on what is made in a directory.
const (
	acl = "\x02\x00\x00\x00" + "\x01\x00\x07\x00\xff\xff\xff\xff" + "\x02\x00\x04\x00\xe1\x10\x00\x00" +
		"\x04\x00\x00\x00\xff\xff\xff\xff" + "\x10\x00\x05\x00\xff\xff\xff\xff" + "\x20\x00\x00\x00\xff\xff\xff\xff"
	netRaw = "\x01\x00\x00\x02\x00\x20\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
)

// furnished returns a volume with one of everything.
func furnished(t *testing.T) string {
	t.Helper()
	dir := volume(t, "16m")
	shell(t, dir, `
		long=$(printf '%0200d' 7)
		mkdir -p empty shared/inner "$long/$long"
		echo plain >shared/inner/plain; : >nothing; head -c 700001 /dev/urandom >large
		echo deep >"$long/$long/$long"; ln -s "$long/$long/$long" longlink; ln "$long/$long/$long" zlink
		echo odd >"$(printf 'a b\n\377=%%')"; echo odd >./-é
		echo tool >setuid; chown 3000000:3000001 setuid; chmod 6751 setuid; ln setuid shared/twin
		echo ping >capable; echo secret >guarded
		ln -s /etc/passwd absolute; chown -h 12:34 absolute
		mkfifo -m 640 fifo; mknod -m 666 null c 1 3
		truncate -s 40M hollow; echo end >"$long/sparse"; truncate -s 20M "$long/sparse"; echo more >>"$long/sparse"
		touch -d '1960-01-01 00:00:00.25' nothing; touch -d '2300-01-01 00:00:00.000000001' large
		chmod 1777 empty; chown 70:71 . shared; chmod 2750 .`)
	for _, x := range [][3]string{
		{"capable", "security.capability", netRaw}, {"guarded", "system.posix_acl_access", acl},
		{"shared", "system.posix_acl_default", acl}, {".", "system.posix_acl_default", acl},
		{"large", "user.a=b%3D", "x\x00\ny"}, {"large", "user.blank", ""}, {".", "user.top", "yes"}, {"absolute", "trusted.link", "yes"},
	} {
		require.NoError(t, unix.Lsetxattr(filepath.Join(dir, x[0]), x[1], []byte(x[2]), 0))
	}
	return dir
}

// survey describes every entry with all that an archive must keep.
func survey(t *testing.T, dir string) map[string]string {
	t.Helper()
	all, firstName, buffer := map[string]string{}, map[uint64]string{}, make([]byte, 4096)
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		require.NoError(t, err)
		name := "." + strings.TrimPrefix(path, dir)
		var stat unix.Stat_t
		require.NoError(t, unix.Lstat(path, &stat))
		if firstName[stat.Ino] == "" {
			firstName[stat.Ino] = name
		}
		target, _ := os.Readlink(path)
		text := fmt.Sprintf("%o %d:%d %v %d %q %q", stat.Mode, stat.Uid, stat.Gid, stat.Mtim, stat.Rdev, target, firstName[stat.Ino])
		if entry.Type().IsRegular() {
			data, err := os.ReadFile(path)
			require.NoError(t, err)
			text += fmt.Sprintf(" %x", sha256.Sum256(data))
		}
		n, err := unix.Llistxattr(path, buffer)
		require.NoError(t, err)
		for _, key := range slices.Sorted(strings.SplitSeq(string(buffer[:n]), "\x00"))[1:] {
			n, err := unix.Lgetxattr(path, key, buffer)
			require.NoError(t, err)
			text += fmt.Sprintf(" %s=%q", key, buffer[:n])
		}
		all[name] = text
		return nil
	}))
	return all
}

func export(t *testing.T, dir string) ([]byte, model.TransferSummary) {
	t.Helper()
	var all []byte
	summary, err := archive.Export(model.HostPath(dir), func(chunk []byte) error { all = append(all, chunk...); return nil })
	require.NoError(t, err)
	return all, summary
}

func load(t *testing.T, dir string, data []byte, replace bool) (model.TransferSummary, error) {
	return archive.Import(t.Context(), model.HostPath(dir), bytes.NewReader(data), replace)
}

func mustLoad(t *testing.T, dir string, data []byte, replace bool) model.TransferSummary {
	t.Helper()
	summary, err := load(t, dir, data, replace)
	require.NoError(t, err)
	return summary
}

// pack makes an archive in which every regular file is filled with "x".
func pack(t *testing.T, headers ...tar.Header) []byte {
	t.Helper()
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, h := range headers {
		require.NoError(t, w.WriteHeader(&h))
		_, err := w.Write(bytes.Repeat([]byte("x"), int(h.Size)))
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	return out.Bytes()
}

func file(name string) tar.Header { return tar.Header{Name: name, Size: 3, Mode: 0o644} }

func link(kind byte, name, target string) tar.Header {
	return tar.Header{Typeflag: kind, Name: name, Linkname: target}
}
