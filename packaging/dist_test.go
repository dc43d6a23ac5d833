// Package packaging holds what `make dist` is made of.
package packaging

import (
	"debug/elf"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
)

const (
	revision = "0123456789abcdef0123456789abcdef01234567"
	unitFile = "/usr/lib/systemd/system/berth.service"
	demoEnd  = "The second job read what the first one wrote"
)

// sh runs a script that must succeed, and returns its output.
func sh(t *testing.T, script string, args ...string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "sh", append([]string{"-ec", script, "sh"}, args...)...).CombinedOutput()
	require.NoError(t, err, "%s\n%s", script, out)
	return string(out)
}

// overlay keeps the changes to the machine's directories inside the sandbox.
func overlay(t *testing.T, dirs ...string) {
	layers := sandbox.Dir(t)
	require.NoError(t, unix.Mount("tmpfs", layers, "tmpfs", 0, ""))
	for _, dir := range dirs {
		sh(t, `mkdir -p "$1$2/upper" "$1$2/work"; mount -t overlay -o "lowerdir=$2,upperdir=$1$2/upper,workdir=$1$2/work" overlay "$2"`, layers, dir)
	}
}

func TestThePackages(t *testing.T) {
	if !sandbox.Enter(t, "make", "dpkg", "systemd-analyze", "mkfs.ext4", "ip") {
		return
	}
	dist, installed := sandbox.Dir(t), sandbox.Dir(t)
	sh(t, `cd ..; GOBIN="$3" go install -ldflags=-s ./cmd/berth & make dist DIST="$1" REVISION="$2"; wait $!`, dist, revision, installed)
	t.Chdir(dist)
	sh(t, `sha256sum -c SHA256SUMS`)
	overlay(t, "/usr", "/etc", "/var")

	sh(t, `mkdir unpacked; tar -xzf berth_*.tar.gz -C unpacked --strip-components=1`)
	require.Regexp(t, `^Berth v\d+\.\d+\.\d+\nRevision `+revision+"\n$", sh(t, `unpacked/berth version`))
	require.Contains(t, sh(t, `unpacked/examples/demo.sh unpacked/berth`), demoEnd)
	require.False(t, isDynamic(t, "unpacked/berth"))
	require.True(t, isDynamic(t, filepath.Join(installed, "berth")))

	// The scripts of the package find a systemd that only takes notes.
	sh(t, `mkdir -p /run/systemd/system /run/bin; printf '#!/bin/sh\necho "$*" >>/run/asked\n' >/run/bin/systemctl; chmod +x /run/bin/systemctl`)
	t.Setenv("PATH", "/run/bin:/usr/bin:/usr/sbin")
	require.Equal(t, "daemon-reload\n", dpkg(t, "-i berth_*.deb"))
	require.Empty(t, sh(t, `systemd-analyze verify "$1" 2>&1 | grep berth || true`, unitFile))
	require.Contains(t, sh(t, `/usr/share/berth/examples/demo.sh /usr/bin/berth`), demoEnd)
	checkTasksOutliveThePackage(t)
	checkNamesNeedNoPlugins(t, "unpacked/berth", filepath.Join(installed, "berth"))
}

func isDynamic(t *testing.T, program string) bool {
	file, err := elf.Open(program)
	require.NoError(t, err)
	defer file.Close()
	return file.Section(".interp") != nil
}

// dpkg returns what the package asked of systemd.
func dpkg(t *testing.T, args string) string {
	sh(t, `: >/run/asked; dpkg --no-triggers --force-unsafe-io `+args)
	return sh(t, `cat /run/asked`)
}

// startUnit does what systemd would, and returns what stops the agent as `KillMode=process` does.
func startUnit(t *testing.T) (stop func()) {
	unit := sh(t, `grep -v '^#' "$1"`, unitFile)
	require.Contains(t, unit, "\nKillMode=process\n")
	require.NotRegexp(t, `(?m)^(Private|Protect|Read(Only|Write)Paths|InaccessiblePaths|MountFlags|DynamicUser)`, unit)
	line := strings.Fields(regexp.MustCompile(`ExecStart=(.*)`).FindStringSubmatch(unit)[1])
	agent := exec.CommandContext(t.Context(), line[0], line[1:]...)
	agent.Stderr = os.Stderr
	out, err := agent.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, agent.Start())
	_, err = out.Read(make([]byte, 1024))
	require.NoError(t, err, "the agent did not get ready")
	return func() {
		require.NoError(t, agent.Process.Signal(unix.SIGTERM))
		require.NoError(t, agent.Wait())
	}
}

func checkTasksOutliveThePackage(t *testing.T) {
	sh(t, `echo 'plugin "raw_exec" { config { enabled = true } }' >/etc/berth/plugins.hcl`)
	stop := startUnit(t)
	require.Contains(t, sh(t, `! berth job status 2>&1`), "ermission denied")
	var token api.ACLToken
	require.NoError(t, json.Unmarshal([]byte(sh(t, `berth acl bootstrap -json`)), &token))
	t.Setenv("BERTH_TOKEN", token.SecretID)
	sh(t, `cd /usr/share/berth/examples
		berth job run -var berth=/usr/bin/berth plugins/local.nomad.hcl
		berth volume create data.volume.hcl
		berth job run -timeout 90s -var note=kept notes.nomad.hcl`)
	const findTask = `grep -lsx sleep /proc/[0-9]*/comm | xargs -r dirname`
	var task string
	rig.Eventually(t, "the task sleeps", func() bool { task = strings.TrimSpace(sh(t, findTask)); return task != "" })
	unharmed := func() {
		t.Helper()
		assert.Equal(t, "kept\nkept\n", sh(t, `cat "$1/root/data/notes" /var/lib/berth/client/csi/local/publish/*/mount/notes`, task))
	}

	require.Equal(t, "daemon-reload\ntry-restart berth.service\n", dpkg(t, "-i berth_*.deb"))
	stop()
	stop = startUnit(t)
	unharmed()

	require.Equal(t, "stop berth.service\ndaemon-reload\n", dpkg(t, "--purge berth"))
	stop()
	require.NoFileExists(t, "/usr/bin/berth")
	unharmed()

	dpkg(t, "-i berth_*.deb")
	defer startUnit(t)()
	require.Equal(t, "kept\n", sh(t, `berth alloc exec -job notes cat /data/notes`))
	unharmed()
	sh(t, `berth job stop -timeout 90s -purge notes; berth volume delete data`)
	require.Empty(t, sh(t, findTask))
}

// checkNamesNeedNoPlugins gives the machine an nsswitch.conf that names only a plugin, and a missing one.
func checkNamesNeedNoPlugins(t *testing.T, static, dynamic string) {
	sh(t, `for f in hosts nsswitch.conf; do : >/run/$f; touch /etc/$f; mount --bind /run/$f /etc/$f; done
		echo '127.0.0.1 agent.test' >/etc/hosts; echo 'hosts: absent' >/etc/nsswitch.conf`)
	defer startUnit(t)()
	const ask = `"$1" node status -address http://agent.test:4646`
	require.Contains(t, sh(t, ask, static), "ready")
	require.Contains(t, sh(t, "! "+ask, dynamic), "no agent answers")
}
