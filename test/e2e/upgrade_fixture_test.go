package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
)

const (
	// olderVar names the binary of an earlier release, for the tests that upgrade a running agent.
	olderVar = "BERTH_TEST_OLDER"
	// fixtureVar names a directory to which that binary is to write a fixture.
	fixtureVar = "BERTH_TEST_WRITE_FIXTURE"

	// A fixture holds absolute paths, so it is always made and opened here, on a mount of the sandbox's.
	fixtureRoot = "/mnt"
)

// These are planted in a fixture.
const (
	oldSecret, oldFlag, oldVariable, oldJob = "marker-secret-4f1c", "marker-flag-9b27", "marker-variable-63de", "marker-job-a850"
)

// longText makes a record that is stored in the form for long ones.
var longText = strings.Repeat("long ", 4000)

func tool(t *testing.T, command string, args ...string) {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), command, args...).CombinedOutput()
	require.NoError(t, err, "%s", out)
}

// installation is a directory from which the rig runs all binaries.
type installation struct {
	t                   *testing.T
	dir, current, older string
}

// install begins with the older binary or, if none is named, with the current one.
func install(t *testing.T, dir string) installation {
	in := installation{t: t, dir: dir, current: rig.Binary("berth"), older: os.Getenv(olderVar)}
	require.NoError(t, os.MkdirAll(dir, 0o755))
	tool(t, "cp", rig.Binary("strict"), rig.Binary("scribe"), dir)
	if in.older == "" {
		in.put(in.current)
	} else {
		in.put(in.older)
	}
	t.Setenv("BERTH_TEST_BIN", dir)
	return in
}

// put replaces the file as a package manager does.
func (in installation) put(binary string) {
	tool(in.t, "cp", binary, in.dir+"/berth.new")
	require.NoError(in.t, os.Rename(in.dir+"/berth.new", in.dir+"/berth"))
}

func (in installation) upgrade() { in.put(in.current) }

// keepAll keeps what has ended in a fixture from being collected, however old that has become.
const keepAll = `server { job_gc_threshold = "876000h", eval_gc_threshold = "876000h", batch_eval_gc_threshold = "876000h" }`

func fixtureAgent(t *testing.T) (*rig.Agent, installation) {
	require.NoError(t, unix.Mount(sandbox.Dir(t), fixtureRoot, "", unix.MS_BIND, ""))
	a := rig.New(t, "-dev", "-node", "alpha", "-log-level", "debug", "-config", rig.File(t, "agent.hcl", keepAll))
	a.DataDir = fixtureRoot + "/data"
	return a, install(t, fixtureRoot+"/bin")
}

func notesJob(version int) rig.Job {
	return rig.Job{
		ID: "notes", Volume: "data",
		Script: fmt.Sprintf("echo version %d >>/data/versions; sync /data/versions; cat /data/greeting /secrets/word; exec sleep infinity", version),
		InTask: fmt.Sprintf("env { TOKEN = %q }\n", oldJob) +
			"template {\ndestination = \"secrets/word\"\ndata = \"{{ with nomadVar \\\"nomad/jobs/notes\\\" }}{{ len .word.Value }} letters{{ end }}\"\n}",
	}
}

// writeFixture leaves data.tar.gz and state.snap.gz, of an agent that was stopped while its task ran.
func writeFixture(t *testing.T, to string) {
	require.NotEmpty(t, os.Getenv(olderVar), "name the binary that is to write it")
	// Wherever the fixture is opened, its node has been rebooted and moved.
	for path, text := range map[string]string{"/proc/sys/kernel/random/boot_id": "00000000-0000-4000-8000-000000000001\n", "/etc/machine-id": "1\n"} {
		if _, err := os.Stat(path); err == nil {
			require.NoError(t, unix.Mount(rig.File(t, "id", text), path, "", unix.MS_BIND, ""))
		}
	}
	a, _ := fixtureAgent(t)
	a.Start()
	const small = "capacity_min = \"16MiB\"\n"
	secrets := fmt.Sprintf("secrets { key = %q }\n", oldSecret)
	a.Create(rig.Volume{ID: "data", Plugin: "local", More: small + secrets + `mount_options { mount_flags = ["noatime"] }`})
	a.Create(rig.Volume{ID: "idle", Plugin: "local", More: small + secrets + fmt.Sprintf("mount_options { mount_flags = [\"password=%s\"] }", oldFlag)})
	a.Output(rig.Job{ID: "seed", Volume: "data", Script: "echo hello >/data/greeting"})
	a.Berth("volume", "snapshot", "create", "-wait", "data", "seeded")
	a.Berth("namespace", "apply", "team")
	a.Berth("var", "put", "-namespace", "team", "shared/login", "password="+oldVariable)
	a.Berth("var", "put", "nomad/jobs/notes", "word="+oldVariable)
	a.Berth("var", "put", "long", "text="+longText)
	for version := range 2 {
		a.Printed(a.Run(notesJob(version)), "letters")
	}
	require.NoError(t, os.MkdirAll(to, 0o755))
	a.Berth("operator", "snapshot", "save", filepath.Join(to, "state.snap"))
	a.Stop()

	logs, err := filepath.Glob(a.DataDir + "/server/etcd/member/wal/*.wal")
	require.NoError(t, err)
	for _, log := range logs {
		tool(t, "fallocate", "--dig-holes", log)
	}
	tool(t, "tar", "--create", "--gzip", "--sparse", "--one-file-system", "--numeric-owner", "-f", filepath.Join(to, "data.tar.gz"), "-C", fixtureRoot, "data")
	tool(t, "gzip", "--force", "--no-name", filepath.Join(to, "state.snap"))
}
