package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/test/rig"
)

// secretHolder is a second task for a group. It keeps a secret in a file and in its environment.
const secretHolder = `
task "holder" {
  driver = "exec"
  env { HELD = "hunter2" }
  config {
    command = "/bin/sh"
    args    = ["-c", "echo $HELD > secrets/held; echo $HELD > alloc/data/shared; echo $HELD; exec sleep infinity"]
  }
}`

func TestWhatIsPrivate(t *testing.T) {
	if !enter(t, "mkfs.ext4", "ip", "iptables") {
		return
	}
	// Exec tasks see this directory, as they do /etc.
	require.NoError(t, syscall.Mount("none", "/usr/local", "tmpfs", 0, "mode=755"))
	require.NoError(t, exec.Command("sh", "-ec", `cd /usr/local; mkdir berth; cp /usr/bin/id .; chmod 4755 id
		echo hunter2 | tee ordinary >key
		echo 'tls { key_file = "/usr/local/key" } # hunter2' >berth/agent.hcl`).Run())
	a := rig.New(t, "-dev", "-config", "/usr/local/berth").Start()
	a.Create(rig.Volume{ID: "v", Plugin: "local", More: `capacity_min = "16MiB"`})
	alloc := a.Run(rig.Job{ID: "pair", Volume: "v", InGroup: `network { mode = "bridge" }` + secretHolder,
		Script: "echo data > /data/file; until test -s /alloc/data/shared; do sleep 0.01; done; echo ready; exec sleep infinity"})
	a.Printed(alloc, "ready")
	a.Berth("volume", "snapshot", "create", "v", "before")
	a.Output(rig.Job{ID: "ended", Script: "echo done"})

	t.Run("from the host's users", func(t *testing.T) {
		control := filepath.Join(a.DataDir, "control")
		require.NoError(t, os.WriteFile(control, nil, 0o644))
		assert.Equal(t, []string{control}, openTo(t, 65534, a.DataDir))
	})

	// Each line of this names a place where the word was found.
	search := fmt.Sprintf(`grep -rlsa hunter2 /secrets /local /alloc/data /alloc/../holder /usr/local /proc/[0-9]*/environ `+
		`/proc/[0-9]*/root/secrets %s | sort`, a.DataDir)
	within := func(task string) string { return a.Berth("alloc", "exec", "-task", task, alloc.ID, "sh", "-c", search) }
	assert.Equal(t, "/alloc/data/shared\n/usr/local/ordinary\n", within("main"))
	assert.Subset(t, strings.Fields(within("holder")), []string{"/secrets/held", "/proc/1/environ", "/proc/1/root/secrets/held"})

	const root, seen = `user = "root"`, "grep -rls hunter2 /usr/local | sort; ls %s/agent.lock 2>/dev/null; grep -ls ^HELD= -z /proc/[0-9]*/environ | wc -l"
	script := fmt.Sprintf(seen, a.DataDir)
	assert.Equal(t, "/usr/local/ordinary\n0\n", a.Output(rig.Job{ID: "root", InTask: root, Script: script}))
	assert.Equal(t, "/usr/local/berth/agent.hcl\n/usr/local/key\n/usr/local/ordinary\n"+a.DataDir+"/agent.lock\n1\n",
		a.Output(rig.Job{ID: "unconfined", Driver: model.RawExec, Script: script}))

	const nobody, setuid = `user = "nobody"`, "echo > $NOMAD_ALLOC_DIR/data/mine && echo > $NOMAD_SECRETS_DIR/mine && /usr/local/id -u"
	assert.Equal(t, "65534\n", a.Output(rig.Job{ID: "setuid", Script: setuid}))
	assert.Equal(t, "65534\n", a.Berth("alloc", "exec", "-task", "main", alloc.ID, "/usr/local/id", "-u"))
	assert.Equal(t, "0\n", a.Output(rig.Job{ID: "privileged", InTask: nobody, InConfig: "privileged = true", Script: setuid}))
	assert.Equal(t, "0\n", a.Output(rig.Job{ID: "host-user", Driver: model.RawExec, InTask: nobody, Script: setuid}))
	assert.Equal(t, "65534\n", a.Output(rig.Job{ID: "steps-down", Driver: model.RawExec,
		Script: "exec setpriv --reuid 65534 sh -c 'echo > $NOMAD_ALLOC_DIR/data/mine && id -u'"}))
}

// openTo returns all beneath the directory that the user can read or write, if told every name.
func openTo(t *testing.T, uid uint32, dir string) []string {
	var paths strings.Builder
	require.NoError(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		paths.WriteString(path + "\n")
		return nil // What has gone meanwhile is open to nobody.
	}))
	for _, name := range []string{"csi.sock", "secrets/held", "mount/file", "main.stdout.0", "join-token", "accepted.jsonl", "journal.db"} {
		require.Contains(t, paths.String(), "/"+name+"\n")
	}
	try := exec.Command("sh", "-c", `while read -r path; do if test -r "$path" || test -w "$path"; then echo "$path"; fi; done`)
	try.Dir, try.Stdin = "/", strings.NewReader(paths.String())
	try.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: uid}}
	out, err := try.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return strings.Fields(string(out))
}
