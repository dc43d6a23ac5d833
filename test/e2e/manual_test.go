package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/test/manual"
	"github.com/berth-project/berth/test/rig"
)

// reader follows the manual in a directory that looks like a clone after `make`.
type reader struct{ *manual.Reader }

func newReader(t *testing.T) reader {
	t.Helper()
	bin := filepath.Dir(rig.Binary("berth"))
	r := reader{manual.NewReader(t, bin, rig.Patience)}
	examples, err := filepath.Abs(filepath.Join(manual.Top, "examples"))
	require.NoError(t, err)
	require.NoError(t, os.Symlink(examples, filepath.Join(r.Dir, "examples")))
	require.NoError(t, os.Symlink(bin, filepath.Join(r.Dir, "bin")))
	return r
}

// in returns the same reader in a directory beneath its own.
func (r reader) in(dir string) reader {
	moved := *r.Reader
	moved.Dir = filepath.Join(r.Dir, dir)
	return reader{&moved}
}

// refused runs a command that must exit with 1, and returns its output.
func (r reader) refused(command string) string {
	r.T.Helper()
	return r.Type("code=0; " + command + " || code=$?; test $code = 1")
}

// furnish gives the reader's machine the directories that the package would, empty, and a
// copy of /etc to change. It returns the agent's data directory.
func (r reader) furnish() string {
	r.T.Helper()
	r.Type(`mount --bind "$(mktemp -d)" /var/lib
		mkdir /run/upper /run/work
		mount -t overlay -o lowerdir=/etc,upperdir=/run/upper,workdir=/run/work overlay /etc
		rm -rf /etc/berth; mkdir -m 700 /etc/berth`)
	return "/var/lib/berth"
}

// pick returns the first group of the pattern in a command's output.
func pick(t *testing.T, pattern, output string) string {
	t.Helper()
	found := regexp.MustCompile(pattern).FindStringSubmatch(output)
	require.NotNil(t, found, "%s is not in\n%s", pattern, output)
	return found[1]
}

// TestTheQuickStart leaves its agent to the pages that need no more than it has.
func TestTheQuickStart(t *testing.T) {
	if !enter(t, "mkfs.ext4", "mkfs.xfs", "curl", "busybox") {
		return
	}
	r, a := newReader(t), rig.New(t)
	interrupt := r.Begin("README.md#try-it sh", "is ready at "+rig.Address)
	output := r.Follow("README.md#try-it sh 2")
	require.Contains(t, output, `Job "notes" is well`)
	require.Contains(t, output, "the kernel showed the mount")
	r.Until("hello\n", "berth alloc logs -job notes")
	require.Equal(t, "hello\n", r.Type("berth alloc exec -job notes cat /data/notes"))
	require.Contains(t, r.Type("curl -sSfL "+rig.Address+"/ui"), "<title>")

	for _, page := range []func(reader, *rig.Agent){
		followVolumes, followTemplates, followBatch, followNamespaces, followOperating, followDeployments, followAFailingTask,
	} {
		page(r, a)
	}

	dir := pick(t, `with its data in (\S+)`, interrupt())
	rig.Eventually(t, "the agent has removed its state", func() bool {
		_, err := os.Stat(dir)
		return os.IsNotExist(err)
	})
}
