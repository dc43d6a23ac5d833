package engines

import (
	"archive/tar"
	"bytes"
	"cmp"
	"debug/elf"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/test/sandbox"
)

// Busybox is the name of the zero [Image]. Nothing listens at its registry.
const Busybox = "localhost/busybox:test"

// The accounts of every image, unless its Files replace them.
const (
	passwd = "root:x:0:0::/root:/bin/sh\napp:x:1500:1600::/home/app:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n"
	group  = "root:x:0:\napp:x:1600:\nstaff:x:1700:app\nnogroup:x:65534:\n"
)

// Image describes an image that holds busybox with all its commands in /bin, and the
// users root, nobody and app (1500:1600, also in the group staff, 1700).
type Image struct {
	// Name is [Busybox] when empty.
	Name       string
	User       string
	Entrypoint []string
	Cmd        []string
	// Env holds NAME=VALUE pairs, beside a PATH.
	Env        []string
	WorkDir    string
	StopSignal string
	Volumes    []string
	// Files maps paths in the image to their text. They are executable.
	Files map[string]string
	// Programs maps paths in the image to programs of the host, which bring the
	// libraries that they link.
	Programs map[string]string
}

// Archive writes the image as `docker save` would, and returns the file's path.
func (i Image) Archive(t *testing.T) string {
	t.Helper()
	tag, err := name.NewTag(cmp.Or(i.Name, Busybox))
	require.NoError(t, err)
	file := filepath.Join(sandbox.Dir(t), "image.tar")
	require.NoError(t, tarball.WriteToFile(file, tag, i.build(t)))
	return file
}

func (i Image) build(t *testing.T) v1.Image {
	t.Helper()
	config := v1.Config{
		User: i.User, Entrypoint: i.Entrypoint, Cmd: i.Cmd, WorkingDir: i.WorkDir, StopSignal: i.StopSignal,
		Env:     append([]string{"PATH=/usr/local/bin:/usr/bin:/bin"}, i.Env...),
		Volumes: map[string]struct{}{},
	}
	for _, volume := range i.Volumes {
		config.Volumes[volume] = struct{}{}
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, Config: config, RootFS: v1.RootFS{Type: "layers"},
	})
	require.NoError(t, err)
	image, err = mutate.AppendLayers(image, static.NewLayer(i.layer(t), types.DockerUncompressedLayer))
	require.NoError(t, err)
	return image
}

// files returns the content of every regular file.
func (i Image) files(t *testing.T) map[string]string {
	files := map[string]string{"/etc/passwd": passwd, "/etc/group": group}
	programs := map[string]string{"/bin/busybox": "busybox"}
	maps.Copy(programs, i.Programs)
	for target, program := range programs {
		source, err := exec.LookPath(program)
		require.NoError(t, err)
		files[target] = read(t, source)
		for _, library := range librariesOf(t, source) {
			files[library] = read(t, library)
		}
	}
	maps.Copy(files, i.Files)
	return files
}

func (i Image) layer(t *testing.T) []byte {
	var layer bytes.Buffer
	archive, written := tar.NewWriter(&layer), map[string]bool{"/": true}
	var add func(file string, header tar.Header)
	add = func(file string, header tar.Header) {
		if !written[file] {
			add(path.Dir(file), tar.Header{Typeflag: tar.TypeDir, Mode: 0o755})
			written[file], header.Name = true, file[1:]
			require.NoError(t, archive.WriteHeader(&header))
		}
	}
	add("/tmp", tar.Header{Typeflag: tar.TypeDir, Mode: 0o1777})
	files := i.files(t)
	for _, file := range slices.Sorted(maps.Keys(files)) {
		add(path.Join("/", file), tar.Header{Typeflag: tar.TypeReg, Mode: 0o755, Size: int64(len(files[file]))})
		_, err := archive.Write([]byte(files[file]))
		require.NoError(t, err)
	}
	for _, command := range words(t, "busybox", "--list") {
		add("/bin/"+command, tar.Header{Typeflag: tar.TypeSymlink, Linkname: "busybox", Mode: 0o777})
	}
	require.NoError(t, archive.Close())
	return layer.Bytes()
}

// librariesOf returns nothing for a script or a static program.
func librariesOf(t *testing.T, program string) []string {
	binary, err := elf.Open(program)
	if err != nil {
		return nil
	}
	defer binary.Close()
	if binary.Section(".interp") == nil {
		return nil
	}
	return slices.DeleteFunc(words(t, "ldd", program), func(word string) bool { return !strings.HasPrefix(word, "/") })
}

func words(t *testing.T, program string, args ...string) []string {
	said, err := exec.CommandContext(t.Context(), program, args...).Output()
	require.NoError(t, err)
	return strings.Fields(string(said))
}

func read(t *testing.T, file string) string {
	content, err := os.ReadFile(file)
	require.NoError(t, err)
	return string(content)
}
