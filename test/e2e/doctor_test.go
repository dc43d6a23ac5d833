package e2e

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/doctor"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
)

// examinee is a machine whose engines' sockets lie in a directory of the test's.
type examinee struct {
	t               *testing.T
	sockets, config string
	user            *syscall.Credential
}

func newExaminee(t *testing.T) *examinee {
	p := &examinee{t: t, sockets: sandbox.Dir(t)}
	p.config = rig.File(t, "agent.hcl", fmt.Sprintf(`
server { enabled = true }
client { enabled = true }
plugin "docker" { config { endpoint = "unix://%[1]s/docker.sock" } }
plugin "containerd-driver" { config { address = "%[1]s/containerd.sock" } }
`, p.sockets))
	return p
}

// examine returns each check's findings as lines, and whether the command failed.
func (p *examinee) examine(dataDir string) (found map[string]string, failed bool) {
	p.t.Helper()
	cmd := exec.CommandContext(rig.Context(p.t), rig.Binary("berth"), "doctor", "-json", "-config", p.config, "-data-dir", dataDir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: p.user}
	out, err := cmd.Output()
	var findings []doctor.Finding
	require.NoError(p.t, json.Unmarshal(out, &findings), "%v", err)
	found = map[string]string{}
	for _, f := range findings {
		require.Equal(p.t, f.Verdict == doctor.OK, f.Remedy == "", "%+v", f)
		found[f.Check] += fmt.Sprintf("%s: %s %s\n", f.Verdict, f.Message, f.Remedy)
	}
	return found, err != nil
}

func (p *examinee) requires(dataDir, check, finding string) {
	p.t.Helper()
	found, failed := p.examine(dataDir)
	require.Contains(p.t, found[check], finding)
	require.Equal(p.t, strings.HasPrefix(finding, "failed"), failed, "%v", found)
}

func mountTmpfs(t *testing.T, dir, options string) string {
	require.NoError(t, os.MkdirAll(dir, 0o755))
	require.NoError(t, unix.Mount("tmpfs", dir, "tmpfs", 0, options))
	return dir
}

func stamps(t *testing.T, dir string) (all []string) {
	require.NoError(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			all = append(all, fmt.Sprint(path, info.Size(), info.ModTime()))
		}
		return err
	}))
	return all
}

func TestTheDoctorFailsOnlyWhatWouldStopAnAgent(t *testing.T) {
	if !enter(t, "mkfs.ext4") {
		return
	}
	p, fresh := newExaminee(t), filepath.Join(sandbox.Dir(t), "data")
	found, failed := p.examine(fresh)
	require.False(t, failed, "%v", found)
	require.Len(t, found, 10)
	require.Contains(t, found["engines"], "warning: cannot reach Docker at unix://"+p.sockets)
	require.Contains(t, found["mkfs"], "/mkfs.ext4")
	require.NoDirExists(t, fresh)
	t.Log(rig.Command(t, "", "doctor", "-config", p.config, "-data-dir", fresh).Output)

	listener, err := net.Listen("unix", filepath.Join(p.sockets, "docker.sock"))
	require.NoError(t, err)
	defer listener.Close()
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Api-Version", "1.44") }))
	}()
	p.requires(fresh, "engines", "ok: docker reaches its engine")

	p.requires(mountTmpfs(t, sandbox.Dir(t), "size=100m"), "disk", "has only 100 MiB free Free space")
	small := mountTmpfs(t, sandbox.Dir(t), "size=8m")
	p.requires(small, "disk", "failed: "+small+" has only 8.0 MiB free")
	require.NoError(t, unix.Mount("", small, "", unix.MS_REMOUNT|unix.MS_RDONLY, ""))
	p.requires(small, "disk", "failed: "+small+" is on a read-only filesystem")
	p.requires(filepath.Join(p.config, "data"), "disk", "failed: "+p.config+" is not a directory")
	p.requires("/usr/share/berth-data", "disk", "failed: the agent refuses /usr/share/berth-data")

	// Hide what the machine has, in this sandbox only.
	path, err := exec.LookPath("mkfs.ext4")
	require.NoError(t, err)
	require.NoError(t, unix.Mount("/dev/null", path, "", unix.MS_BIND, ""))
	p.requires(fresh, "mkfs", "warning: there is no mkfs.ext4, so the plugin local cannot make ext4 volumes Install the package e2fsprogs.")
	mountTmpfs(t, "/sys/fs/cgroup", "")
	p.requires(fresh, "cgroups", "warning")
}

func TestTheDoctorFindsMountsThatNothingOwns(t *testing.T) {
	if !enter(t, "mkfs.ext4") {
		return
	}
	p := newExaminee(t)
	a := rig.New(t, "-dev", "-config", p.config).Start()
	output := a.Berth("plugin", "check", "local")
	require.Equal(t, "probe create stage publish verify write read unpublish unstage delete", passedSteps(output), output)
	a.Create(rig.Volume{ID: "v", Plugin: "local"})
	a.Run(rig.Job{ID: "user", Volume: "v", InMount: `sub_path = "part"`})
	require.NotEmpty(t, a.Mounts())
	p.requires(a.DataDir, "mounts", "ok: no mount beneath")
	plugins := filepath.Join(a.DataDir, "client", "csi")
	p.requires(a.DataDir, "propagation", "ok: "+plugins+" is a shared mount")

	stray := mountTmpfs(t, filepath.Join(plugins, "local", "stage", "stray"), "")
	strayFinding := "warning: nothing owns the tmpfs mount at " + stray
	found, _ := p.examine(a.DataDir)
	require.Contains(t, found["mounts"], strayFinding)
	require.Equal(t, 1, strings.Count(found["mounts"], "\n"), found["mounts"])

	p.user = &syscall.Credential{Uid: 65534, Gid: 65534}
	p.requires(a.DataDir, "mounts", "unchecked: cannot tell who owns")
	p.user = nil

	require.NoError(t, unix.Mount("", plugins, "", unix.MS_PRIVATE, ""))
	p.requires(a.DataDir, "propagation", "failed: "+plugins+" is no longer a shared mount")

	a.Kill()
	before := stamps(t, a.DataDir)
	p.requires(a.DataDir, "mounts", strayFinding)
	require.Equal(t, before, stamps(t, a.DataDir))

	journal := filepath.Join(a.DataDir, "client", "journal.db")
	require.NoError(t, os.WriteFile(journal, []byte(strings.Repeat("junk", 8192)), 0o600))
	p.requires(a.DataDir, "mounts", "failed: the journal "+journal+" is damaged")
	require.NoError(t, os.Remove(journal))
	p.requires(a.DataDir, "mounts", "failed: the journal "+journal+" is missing")
}
