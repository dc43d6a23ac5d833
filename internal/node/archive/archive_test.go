package archive_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/node/archive"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/test/sandbox"
)

const gnuTar = "tar --numeric-owner --xattrs --xattrs-include='*' "

// The volumes are smaller than the sparse files in them.
func TestEverythingIsKept(t *testing.T) {
	if !sandbox.Enter(t, "tar", "gzip") {
		return
	}
	from := furnished(t)
	want := survey(t, from)
	ours, summary := export(t, from)
	require.Less(t, len(ours), 1<<20)
	require.Empty(t, summary.Notices)
	require.EqualValues(t, len(want)-1, summary.Entries)

	for name, data := range map[string][]byte{
		"ours":                ours,
		"GNU's":               shell(t, from, gnuTar+"--format=posix -Sc ."),
		"gzipped, with holes": shell(t, from, gnuTar+"--format=posix -c . | gzip -1"),
		"directories last":    shell(t, from, "find . -depth -print0 | "+gnuTar+"--format=posix -Sc --no-recursion --null -T -"),
		"directories first":   shell(t, from, "(find . -type d -print0; find . ! -type d -print0) | "+gnuTar+"--format=posix -Sc --no-recursion --null -T -"),
	} {
		to := volume(t, "16m")
		require.Empty(t, mustLoad(t, to, data, false).Notices, name)
		require.Equal(t, want, survey(t, to), name)
	}

	// GNU tar sets a default ACL before it makes the directory's entries, which then inherit it.
	for _, dir := range []string{".", "shared"} {
		require.NoError(t, unix.Removexattr(filepath.Join(from, dir), "system.posix_acl_default"))
	}
	ours, _ = export(t, from)
	to := volume(t, "16m")
	shell(t, to, gnuTar+"--delay-directory-restore -xp", ours...)
	require.Equal(t, survey(t, from), survey(t, to))
}

func TestGNUsOwnFormatAndACLsAsText(t *testing.T) {
	if !sandbox.Enter(t, "tar") {
		return
	}
	from, to := furnished(t), volume(t, "16m")
	mustLoad(t, to, shell(t, from, "tar --format=gnu -Sc ."), false)
	shell(t, to, "tar --numeric-owner -d", shell(t, from, "tar --format=gnu -Sc .")...)
	mustLoad(t, to, shell(t, from, "tar --acls --format=posix -c ./guarded ./shared/inner"), true)
	require.Equal(t, survey(t, from)["./guarded"], survey(t, to)["./guarded"])
}

func TestWhatIsLeftOut(t *testing.T) {
	if !sandbox.Enter(t, "tar") {
		return
	}
	from, other := volume(t, "1m"), volume(t, "1m")
	shell(t, other, "echo theirs >foreign")
	shell(t, from, "mkdir -p lost+found mounted in/lost+found .berth-import/new; mknod disk b 7 250; ln disk disk2; ln -s "+other+" way")
	require.NoError(t, unix.Mknod(from+"/socket", unix.S_IFSOCK, 0))
	require.NoError(t, unix.Mount(other, from+"/mounted", "", unix.MS_BIND, ""))
	data, summary := export(t, from)
	require.Equal(t, "./\n./disk\n./disk2\n./in/\n./in/lost+found/\n./mounted/\n./way\n", string(shell(t, from, "tar -t", data...)))
	require.Equal(t, []string{`Left out sockets: "./socket"`, `Left out what is mounted within the volume: "./mounted"`}, summary.Notices)

	// A mount cannot be moved, and what was moved before it comes back.
	shell(t, from, "rm -r .berth-import")
	before := survey(t, from)
	_, err := load(t, from, data, true)
	require.ErrorContains(t, err, `cannot move "mounted"`)
	require.Equal(t, before, survey(t, from))
	require.NoError(t, unix.Unmount(from+"/mounted", 0))

	to := volume(t, "1m")
	shell(t, to, "mkdir lost+found")
	require.Contains(t, mustLoad(t, to, data, false).Notices[0], "Left out devices")
	require.Equal(t, "in\nlost+found\nmounted\nway\n", string(shell(t, to, "ls -A")))

	shell(t, from, "echo found >lost+found/1")
	data, _ = export(t, from)
	mustLoad(t, to, data, true)
	require.FileExists(t, to+"/lost+found/1")
}

func TestBadArchivesChangeNothing(t *testing.T) {
	if !sandbox.Enter(t, "gzip") {
		return
	}
	dir, outside := volume(t, "1m"), volume(t, "1m")
	shell(t, outside, "echo theirs >file")
	shell(t, dir, "echo mine >kept; ln -s "+outside+" before")
	mine, theirs := survey(t, dir), survey(t, outside)
	refused := func(data []byte, code problem.Code, text string) {
		t.Helper()
		_, err := load(t, dir, data, true)
		require.ErrorContains(t, err, text)
		require.True(t, problem.Is(err, code), "%v", err)
		require.Equal(t, mine, survey(t, dir))
		require.Equal(t, theirs, survey(t, outside))
	}
	first, way := file("first"), link(tar.TypeSymlink, "way", outside)
	refused(pack(t, first, file("../file")), problem.Invalid, "points outside")
	refused(pack(t, first, file("a/../../file")), problem.Invalid, "points outside")
	refused(pack(t, first, file(outside+"/file")), problem.Invalid, "points outside")
	refused(pack(t, first, way, file("way/file")), problem.Invalid, "leads through")
	refused(pack(t, first, way, tar.Header{Typeflag: tar.TypeDir, Name: "way/"}), problem.Invalid, "leads through")
	refused(pack(t, first, link(tar.TypeSymlink, ".", outside)), problem.Invalid, "top directory")
	refused(pack(t, first, link(tar.TypeLink, "hard", outside+"/file")), problem.Invalid, "outside the volume")
	refused(pack(t, first, link(tar.TypeLink, "hard", "../../kept")), problem.Invalid, "outside the volume")
	refused(pack(t, first, way, link(tar.TypeLink, "hard", "way/file")), problem.Invalid, "no earlier file")
	refused(pack(t, first, link(tar.TypeLink, "hard", "before/file")), problem.Invalid, "no earlier file")
	refused(pack(t, first, tar.Header{Name: "huge", Size: 2 << 20}), problem.VolumeFull, "no room")
	refused(bytes.Repeat([]byte("garbage "), 1000), problem.Invalid, "no tar archive")
	refused(pack(t), problem.Invalid, "holds nothing")

	good := pack(t, file("before/file"), link(tar.TypeSymlink, "over", outside+"/file"), file("over"), file("é"))
	for length := 0; length < len(good); length += 256 {
		refused(good[:length], problem.Invalid, "cut short")
	}
	refused(slices.Concat(good, good), problem.Invalid, "more data follows")
	zipped := shell(t, dir, "gzip", good...)
	refused(zipped[:len(zipped)-1], problem.Invalid, "cut short")
	zipped[len(zipped)-5]++
	refused(zipped, problem.Invalid, "checksum")

	_, err := load(t, dir, good, false)
	require.ErrorContains(t, err, "not empty")
	require.Equal(t, mine, survey(t, dir))
	// Links are replaced, and never written through.
	mustLoad(t, dir, good, true)
	require.Equal(t, "before\nover\né\nxxxxxx", string(shell(t, dir, "LC_ALL=C ls -A; cat before/file over")))
	require.Equal(t, theirs, survey(t, outside))
}

func TestTheNextImportSettlesACrash(t *testing.T) {
	if !sandbox.Enter(t) {
		return
	}
	for name, c := range map[string]struct {
		left, want string
		exports    bool
	}{
		"while unpacking": {"touch o1 o2; cd .berth-import; mkdir new; touch new/n1", "o1\no2\n", true},
		"moving out":      {"touch o2; cd .berth-import; mkdir new old; touch new/n1 new/n2 old/o1", "o1\no2\n", false},
		"moving in":       {"touch n1; cd .berth-import; mkdir ready old; touch ready/n2 old/o1 old/o2", "n1\nn2\n", false},
		"removing":        {"touch n1 n2; cd .berth-import; mkdir ready gone; touch gone/o2", "n1\nn2\n", true},
	} {
		dir := volume(t, "1m")
		shell(t, dir, "mkdir .berth-import; "+c.left)
		_, err := archive.Export(model.HostPath(dir), func([]byte) error { return nil })
		require.Equal(t, c.exports, err == nil, "%s: %v", name, err)
		_, err = load(t, dir, nil, true)
		require.ErrorContains(t, err, "cut short", name)
		require.Equal(t, c.want, string(shell(t, dir, "ls -A")), name)
	}
}

func TestAnExportOfChangingFilesStaysReadable(t *testing.T) {
	if !sandbox.Enter(t) {
		return
	}
	from := volume(t, "4m")
	shell(t, from, "head -c 1000000 /dev/urandom >a; echo b >b; echo c >c")
	var data []byte
	summary, err := archive.Export(model.HostPath(from), func(chunk []byte) error {
		data = append(data, chunk...)
		return errors.Join(os.Truncate(from+"/a", 0), os.RemoveAll(from+"/b"))
	})
	require.NoError(t, err)
	require.Len(t, summary.Notices, 2)
	to := volume(t, "4m")
	mustLoad(t, to, data, false)
	require.Equal(t, "a\nc\nc\n", string(shell(t, to, "ls; cat c")))
}
