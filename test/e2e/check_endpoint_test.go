package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
	"github.com/berth-project/berth/test/strict"
)

// serveCSI starts a plugin without any agent, and returns its endpoint.
func serveCSI(t *testing.T, program string, args ...string) string {
	socket := filepath.Join(sandbox.Dir(t), "s.sock")
	cmd := exec.Command(rig.Binary(program), append(args, "-endpoint", "unix://"+socket, "-node-id", "here")...)
	cmd.Env = append(os.Environ(), "POD_NAME=csi-node")
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	rig.Eventually(t, "the plugin listens", func() bool {
		conn, err := net.Dial("unix", socket)
		return err == nil && conn.Close() == nil
	})
	return "unix://" + socket
}

// loner is the strict plugin on its own, with the arguments that check it.
type loner struct {
	*rig.Plugin
	t    *testing.T
	dir  string
	args []string
}

func newLoner(t *testing.T, settings strict.Settings, flags ...string) *loner {
	b := &loner{Plugin: rig.New(t).NewPlugin(settings), t: t, dir: sandbox.Dir(t)}
	b.args = []string{"plugin", "check", "-dir", b.dir, "-endpoint", serveCSI(t, "strict", append(flags, "-dir", b.Dir)...)}
	return b
}

func (b *loner) check(spec string, flags ...string) rig.Result {
	if spec != "" {
		flags = append(flags, "-")
	}
	return rig.Command(b.t, spec, slices.Concat(b.args, flags)...)
}

func (b *loner) requireTidy() {
	b.t.Helper()
	require.NoError(b.t, b.Verify())
	require.Empty(b.t, storedIDs(b.t, b.Plugin))
	left, err := os.ReadDir(b.dir)
	require.NoError(b.t, err)
	require.Empty(b.t, left)
}

func storedIDs(t *testing.T, p *rig.Plugin) (ids []string) {
	volumes, err := p.Volumes()
	require.NoError(t, err)
	for _, v := range volumes {
		ids = append(ids, v.ID)
	}
	return ids
}

// checking is a check in the background.
type checking struct {
	*exec.Cmd
	output string
}

func startCheck(t *testing.T, args ...string) checking {
	c := checking{exec.CommandContext(rig.Context(t), rig.Binary("berth"), args...), rig.File(t, "output", "")}
	file, err := os.OpenFile(c.output, os.O_WRONLY, 0)
	require.NoError(t, err)
	defer file.Close()
	c.Stdout, c.Stderr = file, file
	require.NoError(t, c.Start())
	return c
}

func (c checking) printed() string {
	text, _ := os.ReadFile(c.output)
	return string(text)
}

func (c checking) result() rig.Result {
	_ = c.Wait() // The code tells.
	return rig.Result{Code: c.ProcessState.ExitCode(), Output: c.printed()}
}

func (c checking) interrupt(t *testing.T) {
	require.NoError(t, c.Process.Signal(os.Interrupt))
	rig.Eventually(t, "the check has heard the interrupt", func() bool { return strings.Contains(c.printed(), "Cleaning up") })
}

func requireFailedAt(t *testing.T, result rig.Result, step model.Step, words ...string) {
	t.Helper()
	require.Equal(t, 1, result.Code, result.Output)
	for _, want := range append(words, "the check failed at step "+string(step)) {
		require.Contains(t, result.Output, want)
	}
}

// passedSteps are those of a check's plain output, in order.
func passedSteps(output string) string {
	var steps []string
	for line := range strings.Lines(output) {
		if words := strings.Fields(line); len(words) > 1 && words[0] == "ok" {
			steps = append(steps, words[1])
		}
	}
	return strings.Join(steps, " ")
}

func TestACheckWithoutAClusterNamesEachPersonalitysQuirks(t *testing.T) {
	if !enter(t, "mkfs.ext4") {
		return
	}
	const parameter = "parameters {\nmode = \"777\"\n}"
	block := model.Use{Attachment: model.BlockDevice}
	beeGFS := []string{"-host-root", "/", "-cs-data-dir", sandbox.Dir(t), "-client-conf-template-path", rig.File(t, "client.conf", "")}
	for _, c := range []struct {
		imitation
		flags  []string
		quirks string
	}{
		{imitation{}, nil, ""},
		{imitation{settings: strict.Settings{Noisy: true}}, nil, "repeated-capability unknown-capability"},
		{imitation{settings: strict.Rocketduck(), spec: parameter}, nil, ""},
		{imitation{settings: strict.Cinder(), use: block}, nil, "partial-validation stacked-mounts staging-removed"},
		{imitation{settings: strict.Ember()}, nil, "not-found-on-undo staged-beneath"},
		{asCernVMFS, nil, "unknown-capability"},
		{asBeeGFS, beeGFS, "capacity-zero partial-validation staged-beneath"},
		{asJuiceFS, nil, "target-left-behind"},
	} {
		b := newLoner(t, c.settings, c.flags...)
		result := b.check(c.volume("v").String(), "-json")
		require.Zero(t, result.Code, result.Output)
		var quirks []string
		for events := json.NewDecoder(strings.NewReader(result.Output)); events.More(); {
			var event model.CheckEvent
			require.NoError(t, events.Decode(&event), result.Output)
			quirks = append(quirks, string(event.Quirk))
		}
		slices.Sort(quirks)
		require.ElementsMatch(t, strings.Fields(c.quirks+" probe-without-ready"), slices.Compact(quirks)[1:], "%s\n%s", c.settings.Personality, result.Output)
		b.requireTidy()
	}

	cvmfs := newLoner(t, strict.CernVMFS())
	require.Contains(t, cvmfs.check(asCernVMFS.volume("v").String(), "-provoke").Output, "refuses-empty-messages")
	require.Empty(t, storedIDs(t, cvmfs.Plugin))
	requireFailedAt(t, cvmfs.check(""), model.StepCreate, "MULTI_NODE_READER_ONLY", "Give the check a volume spec")
	require.NoError(t, cvmfs.AddRepository(rig.Context(t), "software", fstest.MapFS{"f": {}}))
	result := cvmfs.check(asCernVMFS.volume("v").String())
	require.Zero(t, result.Code, result.Output)
	require.Contains(t, result.Output, "it holds software")
	require.Len(t, storedIDs(t, cvmfs.Plugin), 1, "what holds data is not deleted")

	split := newLoner(t, strict.Settings{Validate: strict.DenyVolume}, "-role", "node")
	requireFailedAt(t, newLoner(t, strict.Settings{}, "-role", "node").check(""), model.StepProbe, "-controller-endpoint")
	result = split.check("", "-controller-endpoint", serveCSI(t, "strict", "-dir", split.Dir, "-role", "controller"))
	require.Zero(t, result.Code, result.Output)
	require.Contains(t, result.Output, "denied-validation")
	split.requireTidy()

	store := sandbox.Dir(t)
	result = rig.Command(t, "", "plugin", "check", "-endpoint", serveCSI(t, "berth", "csi", "local", "-dir", store))
	t.Log(result.Output)
	require.Zero(t, result.Code)
	require.Equal(t, "probe create validate stage publish verify write read unpublish unstage delete", passedSteps(result.Output))
	require.NotContains(t, result.Output, "quirk")
}

// checkFaults each fail a check once, and leave its clean-up to succeed.
var checkFaults = []struct {
	fault strict.Fault
	step  model.Step
	words string
}{
	{strict.Fault{RPC: strict.Create, When: strict.After, Code: codes.Internal, Message: "lost \x1b[2Jreply"}, model.StepCreate, "lost  [2Jreply"},
	{strict.Fault{RPC: strict.Create, Code: codes.FailedPrecondition, Message: "no pool"}, model.StepCreate, "no pool"},
	{strict.Fault{RPC: strict.Attach, When: strict.After, Code: codes.Internal, Message: "no slot"}, model.StepAttach, "no slot"},
	{strict.Fault{RPC: strict.Stage, Code: codes.Internal, Message: "no disk"}, model.StepStage, "no disk"},
	{strict.Fault{RPC: strict.Publish, When: strict.After, Code: codes.Unavailable, Message: "gone"}, model.StepPublish, "gone"},
}

const (
	checkSecret = "open-sesame"
	secretSpec  = "secrets {\nkey = \"" + checkSecret + "\"\n}\nmount_options {\nmount_flags = [\"password=" + checkSecret + "-too\"]\n}\n"
)

var secretive = strict.Settings{Secrets: map[string]string{"key": checkSecret}, EchoSecrets: true, List: true}

func requireEachFaultFailsTheCheck(t *testing.T, p *rig.Plugin, check func() rig.Result, tidy func()) {
	for _, c := range checkFaults {
		c.fault.Times = 1
		before := len(p.Made(c.fault.RPC))
		p.Fault(c.fault)
		result := check()
		requireFailedAt(t, result, c.step, c.words, model.Redacted)
		require.NotContains(t, result.Output, checkSecret)
		require.NotContains(t, result.Output, "\x1b")
		// Only a create that may have had an effect is repeated, to learn what to delete.
		if c.fault.RPC != strict.Create || c.fault.When == strict.Before {
			require.Len(t, p.Made(c.fault.RPC), before+1)
		}
		tidy()
	}
	for _, rpc := range []strict.RPC{strict.Stage, strict.Publish} {
		lie := p.Fault(strict.Fault{RPC: rpc, Lie: strict.Pretend})
		requireFailedAt(t, check(), model.StepVerify, "phantom-mount")
		require.NoError(t, lie.Clear())
		tidy()
	}
	refusal := p.Fault(strict.Fault{RPC: strict.Detach, When: strict.After, Code: codes.NotFound, Message: "never heard of it"})
	requireFailedAt(t, check(), model.StepDetach, "not-found-on-undo", "never heard of it")
	require.NoError(t, refusal.Clear())
	require.Empty(t, storedIDs(t, p))
}

// requireFilesAreSpared has a volume turn out to hold somebody's data.
func requireFilesAreSpared(t *testing.T, p *rig.Plugin, args ...string) {
	hold := p.Fault(strict.Fault{RPC: strict.Stage, Times: 1, Hold: true})
	running := startCheck(t, args...)
	id := p.Reached(hold).VolumeID
	require.NoError(t, os.WriteFile(filepath.Join(p.Files(id), ".ledger"), []byte("precious"), 0o600))
	require.NoError(t, hold.Clear())
	requireFailedAt(t, running.result(), model.StepWrite, "it holds .ledger", "stays as it was found")
	require.Contains(t, storedIDs(t, p), id)
	files, err := os.ReadDir(p.Files(id))
	require.NoError(t, err)
	require.Len(t, files, 1)
	require.NoError(t, p.Verify())
}

// requireUnseenIsSpared has a check fail before it can look into a volume that a parameter may have chosen.
func requireUnseenIsSpared(t *testing.T, p *rig.Plugin, args ...string) {
	check := func(parameter string, flags ...string) rig.Result {
		return rig.Command(t, "parameters {\n"+parameter+" = \"ledgers\"\n}", slices.Concat(args, flags, []string{"-"})...)
	}
	before := storedIDs(t, p)
	result := check("subDir")
	require.Zero(t, result.Code, result.Output)
	require.Equal(t, before, storedIDs(t, p), "what was seen empty is deleted")

	fault := p.Fault(strict.Fault{RPC: strict.Stage, Code: codes.Internal, Message: "no\u009bdisk"})
	result = check("volDirBasePath", "-json")
	require.Contains(t, result.Output, `no\u009bdisk`)
	require.Equal(t, before, storedIDs(t, p), "a parent is no reason to keep it")
	requireFailedAt(t, check("subDir"), model.StepStage, `the parameter "subDir" may name existing data`)
	require.Len(t, storedIDs(t, p), len(before)+1)
	require.NoError(t, errors.Join(fault.Clear(), p.Verify()))

	p.Fault(strict.Fault{RPC: strict.Create, Times: 1, When: strict.After, Code: codes.Internal, Message: "lost reply"})
	requireFailedAt(t, check("subDir"), model.StepCreate, "left")
	require.Len(t, storedIDs(t, p), len(before)+2)
}

func TestACheckWithoutAClusterStopsAtAFailureAndCleansUp(t *testing.T) {
	if !enter(t) {
		return
	}
	b := newLoner(t, secretive)
	requireEachFaultFailsTheCheck(t, b.Plugin, func() rig.Result { return b.check(secretSpec) }, b.requireTidy)

	b = newLoner(t, strict.Settings{List: true})
	for _, rpc := range []strict.RPC{strict.Stage, strict.Publish} {
		lie := b.Fault(strict.Fault{RPC: rpc, Lie: strict.Hide})
		requireFailedAt(t, b.check(""), model.StepVerify, "private-mount", "rshared")
		require.NoError(t, lie.Clear())
		b.requireTidy()
	}

	for _, rpc := range []strict.RPC{strict.Create, strict.Publish} {
		hold := b.Fault(strict.Fault{RPC: rpc, Times: 1, When: strict.After, Hold: true})
		running := startCheck(t, b.args...)
		b.Reached(hold)
		running.interrupt(t)
		require.NoError(t, hold.Clear())
		result := running.result()
		require.Equal(t, 1, result.Code, result.Output)
		require.NotContains(t, passedSteps(result.Output), "write")
		b.requireTidy()
	}

	// The plugin answers the create with storage that it has had all along.
	hold := b.Fault(strict.Fault{RPC: strict.List, Times: 1, Hold: true})
	running := startCheck(t, b.args...)
	b.Reached(hold)
	dirs, err := os.ReadDir(b.dir)
	require.NoError(t, err)
	old := strict.VolumeID(dirs[0].Name())
	require.NoError(t, b.Seed(strict.Volume{ID: old, Name: dirs[0].Name()}))
	require.NoError(t, hold.Clear())
	requireFailedAt(t, running.result(), model.StepCreate, "listed it before")
	require.Equal(t, []string{old}, storedIDs(t, b.Plugin))
	requireFilesAreSpared(t, b.Plugin, b.args...)
	requireUnseenIsSpared(t, b.Plugin, b.args...)

	hold = b.Fault(strict.Fault{RPC: strict.Publish, Times: 1, When: strict.After, Hold: true})
	device := rig.Volume{ID: "v", Use: model.Use{Attachment: model.BlockDevice}}
	running = startCheck(t, append(b.args, rig.File(t, "v.hcl", device.String()))...)
	id := b.Reached(hold).VolumeID
	image, err := os.OpenFile(b.Image(id), os.O_WRONLY, 0)
	require.NoError(t, err)
	_, err = image.WriteAt([]byte("a superblock"), 1<<16)
	require.NoError(t, errors.Join(err, image.Close(), hold.Clear()))
	requireFailedAt(t, running.result(), model.StepWrite, "it holds data")
	require.Contains(t, storedIDs(t, b.Plugin), id)

	// What is still mounted is never deleted.
	deletes := len(b.Made(strict.Delete))
	b.Fault(strict.Fault{RPC: strict.Unpublish, Lie: strict.Pretend})
	requireFailedAt(t, b.check(""), model.StepUnpublish, "the host still sees a mount", "may still be mounted")
	require.Len(t, b.Made(strict.Delete), deletes)
}

func TestACheckRefusesBadArguments(t *testing.T) {
	if !enter(t) {
		return
	}
	b := newLoner(t, strict.Settings{})
	endpoint := b.args[len(b.args)-1]
	for want, args := range map[string][]string{
		"expected PLUGIN":              nil,
		"three slashes":                {"-endpoint", "unix://csi/csi.sock"},
		"is not a socket":              {"-endpoint", "unix://" + b.dir},
		"no such file":                 {"-endpoint", fmt.Sprintf("unix://%s/none.sock", b.dir)},
		"cannot work in":               {"-endpoint", endpoint, "-dir", filepath.Join(b.dir, "none")},
		"-dir is for a check with":     {"-dir", b.dir, "strict"},
		"-node is for a check without": {"-endpoint", endpoint, "-node", "alpha"},
		"v.hcl:1":                      {"-endpoint", endpoint, rig.File(t, "v.hcl", "{{{")},
		"secrets are not sent":         {"strict", rig.File(t, "v.hcl", rig.Volume{ID: "v", Plugin: "other"}.String())},
	} {
		result := rig.Command(t, "", append([]string{"plugin", "check"}, args...)...)
		require.Equal(t, 1, result.Code, result.Output)
		require.Contains(t, result.Output, want)
	}
	require.Empty(t, b.Made())
}
