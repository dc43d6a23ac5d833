package e2e

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
	"github.com/berth-project/berth/test/strict"
)

const tarFlags = " --numeric-owner --format=posix --pax-option=delete=atime,delete=ctime --sort=name --xattrs --exclude=./lost+found "

// bash runs a script that must succeed, with berth on its path.
func bash(a *rig.Agent, script string) string {
	a.T.Helper()
	cmd := exec.CommandContext(rig.Context(a.T), "bash", "-eo", "pipefail", "-c", script)
	cmd.Dir, cmd.Env = sandbox.Dir(a.T), append(a.Environ(), "PATH="+filepath.Dir(rig.Binary("berth"))+":"+os.Getenv("PATH"))
	out, err := cmd.CombinedOutput()
	require.NoError(a.T, err, "%s", out)
	return string(out)
}

// sample makes an archive with GNU tar. It is larger than all buffers on its way together.
func sample(a *rig.Agent) string {
	path := filepath.Join(sandbox.Dir(a.T), "sample.tar")
	bash(a, `mkdir -p dir/empty; echo hello >dir/note; ln dir/note twin; ln -s dir/note link; head -c 40M /dev/urandom >large
		chown -R 1234:5678 .; chmod 4755 large; chmod 755 .; tar`+tarFlags+"-cf "+path+" .")
	return path
}

// holds requires that the volume's export, unpacked and packed again by GNU tar, is the archive.
func holds(a *rig.Agent, volume, archive string) {
	a.T.Helper()
	bash(a, "berth volume export "+volume+" | tar --numeric-owner --delay-directory-restore -xp; tar"+tarFlags+"-c . | cmp - "+archive)
}

// letGo returns once no transfer is listed, and the volume has no user.
func letGo(a *rig.Agent, volume string) {
	a.T.Helper()
	rig.Until(a, "/v1/jobs?prefix=volume-", func(jobs []nomadcompat.JobStubView) bool { return len(jobs) == 0 })
	rig.Until(a, "/v1/allocations", func(allocs []rig.Alloc) bool {
		return !slices.ContainsFunc(allocs, func(alloc rig.Alloc) bool { return strings.HasPrefix(alloc.JobID, "volume-") })
	})
	require.Empty(a.T, a.Volume(volume).Attachments)
}

// stalled is a transfer that has begun, and cannot end by itself.
type stalled struct {
	*exec.Cmd
	output     io.Reader
	complaints bytes.Buffer
}

func stallImport(a *rig.Agent, volume, archive string, flags ...string) *stalled {
	a.T.Helper()
	s := newStalled(a, slices.Concat([]string{"volume", "import"}, flags, []string{volume})...)
	input, err := s.StdinPipe()
	require.NoError(a.T, err)
	require.NoError(a.T, s.Start())
	data, err := os.ReadFile(archive)
	require.NoError(a.T, err)
	_, err = input.Write(data[:len(data)-1<<20])
	require.NoError(a.T, err)
	return s
}

func stallExport(a *rig.Agent, volume string) *stalled {
	a.T.Helper()
	s := newStalled(a, "volume", "export", volume)
	var err error
	s.output, err = s.StdoutPipe()
	require.NoError(a.T, err)
	require.NoError(a.T, s.Start())
	_, err = s.output.Read(make([]byte, 1))
	require.NoError(a.T, err)
	return s
}

func newStalled(a *rig.Agent, args ...string) *stalled {
	s := &stalled{Cmd: exec.CommandContext(rig.Context(a.T), rig.Binary("berth"), args...), output: strings.NewReader("")}
	s.Env, s.Stderr = a.Environ(), &s.complaints
	return s
}

func (s *stalled) kill(t *testing.T) {
	require.NoError(t, s.Process.Kill())
	require.Error(t, s.Wait())
}

// fails returns what the command said.
func (s *stalled) fails(t *testing.T) string {
	t.Helper()
	_, err := io.Copy(io.Discard, s.output)
	require.NoError(t, err)
	require.Error(t, s.Wait())
	require.Equal(t, 1, s.ProcessState.ExitCode(), "%s", &s.complaints)
	return s.complaints.String()
}

func TestTransferBetweenPlugins(t *testing.T) {
	if !enter(t, "tar", "bash", "mkfs.ext4") {
		return
	}
	config := strings.Replace(rig.Permissive, `name = "alpha"`, "", 1)
	a := rig.New(t, "-dev", "-config", rig.File(t, "agent.hcl", config)).Start()
	p := a.Plugin(strict.Settings{})
	archive := sample(a)
	a.Create(rig.Volume{ID: "first"})
	a.Create(rig.Volume{ID: "second", Plugin: "local"})

	require.Contains(t, a.Berth("volume", "import", "first", archive), `Imported 6 entries (40 MiB) into volume "first"`)
	bash(a, "berth volume export first | berth volume import second")
	holds(a, "second", archive)
	require.Equal(t, "hello\n1234\n", a.Output(rig.Job{ID: "read", Volume: "second", Script: "cat /data/link; stat -c %u /data"}))

	require.Contains(t, a.Refused("", "volume", "import", "first", archive), "-replace")
	require.Equal(t, "backup.tar\n", bash(a, `berth volume export -quiet second backup.tar; ls -A
		gzip -1 <backup.tar | berth volume import -quiet -replace first -`))
	holds(a, "first", archive)

	reply, err := http.Get(rig.Address + "/v1/volume/csi/first/export")
	require.NoError(t, err)
	defer reply.Body.Close()
	copied, err := http.Post(rig.Address+"/v1/volume/csi/second/import?replace=true", "application/x-tar", reply.Body)
	require.NoError(t, err)
	defer copied.Body.Close()
	require.Equal(t, http.StatusOK, copied.StatusCode)
	holds(a, "second", archive)

	// The volumes are free as soon as the commands have ended.
	a.Berth("volume", "delete", "second")
	require.NotContains(t, a.Berth("job", "status"), "volume-")
	p.Clean()
}

func TestTransferLeavesANewVolumeToItsFirstWriter(t *testing.T) {
	if !enter(t, "tar", "bash", "mkfs.ext4") {
		return
	}
	a := rig.New(t, "-dev").Start()
	archive := sample(a)
	for _, id := range []string{"new", "empty", "crashed"} {
		a.Create(rig.Volume{ID: id, Plugin: "local"})
	}
	a.Create(rig.Volume{ID: "small", Plugin: "local", More: `capacity_min = "16MiB"`})
	bash(a, "berth volume export new | berth volume import empty")
	require.Contains(t, a.Refused("", "volume", "import", "small", archive), "the volume has no room")
	crashed := stallImport(a, "crashed", archive)
	a.Kill()
	crashed.fails(t)
	a.Start()
	letGo(a, "crashed")
	for _, id := range []string{"new", "empty", "small", "crashed"} {
		require.Equal(t, "lost+found\nmine\n", a.Output(rig.Job{ID: id, Volume: id, Script: "touch /data/mine; ls /data"}), id)
	}
}

func TestTransferObeysTheAccessMode(t *testing.T) {
	if !enter(t, "tar", "bash") {
		return
	}
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{})
	archive, dir := sample(a), sandbox.Dir(t)
	many := model.Use{Access: model.MultiNodeMultiWriter}
	a.Create(rig.Volume{ID: "one"})
	a.Create(rig.Volume{ID: "many", Use: many})
	a.Create(rig.Volume{ID: "frozen", Use: model.Use{Access: model.MultiNodeReader}})
	a.Create(rig.Volume{ID: "raw", Use: model.Use{Attachment: model.BlockDevice}})

	a.Run(rig.Job{ID: "db", Volume: "one"})
	require.Regexp(t, `job "db".*berth job stop db.*snapshot`, a.Refused("", "volume", "export", "one", dir+"/one.tar"))
	require.Contains(t, a.Refused("", "volume", "import", "one", archive), `job "db"`)
	require.Contains(t, a.Refused("", "volume", "import", "frozen", archive), "writer's access mode")
	require.Contains(t, a.Refused("", "volume", "export", "raw"), "raw block device")
	require.Contains(t, a.Refused("", "volume", "export", "man"), `such as "many"`)
	require.Empty(t, bash(a, "ls -A "+dir))
	require.Contains(t, bash(a, "! berth volume export one 2>/dev/null | berth volume import many"), "cut short")

	importing := stallImport(a, "many", archive)
	require.Contains(t, a.Refused("", "volume", "import", "many", archive), "Let that import finish")
	importing.kill(t)
	letGo(a, "many")
	a.Berth("volume", "import", "many", archive)
	a.Run(rig.Job{ID: "web", Volume: "many", Use: many, InVolume: `mount_options { mount_flags = ["noatime"] }`})
	holds(a, "many", archive)
	a.Berth("job", "stop", "web")

	// A transfer is listed as the volume's user, and stopping it frees the volume although nobody reads.
	exporting := stallExport(a, "many")
	user := a.Volume("many").Allocations[0]
	require.Contains(t, a.Berth("volume", "status", "many"), user.JobID)
	a.Berth("alloc", "status", user.ID)
	a.Berth("job", "status", user.JobID)
	a.Berth("job", "stop", user.JobID)
	letGo(a, "many")
	require.Contains(t, exporting.fails(t), "its job was stopped")
	a.Berth("job", "stop", "db")
	p.Clean()
}

func TestTransferSurvivesKills(t *testing.T) {
	if !enter(t, "tar", "bash") {
		return
	}
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{})
	archive, dir := sample(a), sandbox.Dir(t)
	a.Create(rig.Volume{ID: "data"})
	a.Berth("volume", "import", "data", archive)

	stallExport(a, "data").kill(t)
	letGo(a, "data")
	stallImport(a, "data", archive, "-replace").kill(t)
	letGo(a, "data")
	for _, stall := range []func() *stalled{
		func() *stalled { return stallExport(a, "data") },
		func() *stalled { return stallImport(a, "data", archive, "-replace") },
	} {
		s := stall()
		a.Kill()
		s.fails(t)
		a.Start()
		letGo(a, "data")
	}
	holds(a, "data", archive)

	// A wait is explained, and a command that is killed during it leaves no file.
	fault := p.Fault(strict.Fault{RPC: strict.Stage, Code: codes.Internal, Message: "the array is asleep"})
	waiting := newStalled(a, "volume", "export", "data", dir+"/data.tar")
	waiting.Stderr = nil
	said, err := waiting.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, waiting.Start())
	for lines := bufio.NewScanner(said); !strings.Contains(lines.Text(), "the array is asleep"); {
		require.True(t, lines.Scan())
	}
	waiting.kill(t)
	require.NoError(t, fault.Clear())
	letGo(a, "data")
	require.Empty(t, bash(a, "ls -A "+dir))
	p.Clean()
}

func TestTransferThroughAFollower(t *testing.T) {
	if !enter(t, append([]string{"tar", "bash"}, rig.ClusterTools...)...) {
		return
	}
	c := rig.StartCluster(t, rig.Shape{Nodes: 1})
	p := c.Plugin(strict.Settings{}, "")
	archive := sample(c.Agent)
	c.Create(rig.Volume{ID: "data"})
	leader := c.Leader()
	follower := c.Servers[slices.IndexFunc(c.Servers, func(m *rig.Machine) bool { return m != leader })]

	follower.Berth("volume", "import", "data", archive)
	holds(follower.Agent, "data", archive)
	require.Contains(t, follower.Refused("", "volume", "import", "data", archive), "not empty")

	s := stallExport(follower.Agent, "data")
	c.Nodes[0].Kill()
	require.Contains(t, s.fails(t), "node n1")
	c.StartAgents(c.Nodes[0])
	letGo(c.Agent, "data")

	s = stallImport(follower.Agent, "data", archive, "-replace")
	follower.Kill()
	s.fails(t)
	letGo(c.Agent, "data")
	holds(c.Agent, "data", archive)
	p.Clean()
}
