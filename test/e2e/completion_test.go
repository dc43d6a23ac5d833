package e2e

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/test/rig"
)

func TestTabCompletesInBash(t *testing.T) {
	if !enter(t, "bash", "mkfs.ext4") {
		return
	}
	a := rig.New(t, "-dev").Start()
	a.Berth("namespace", "apply", "team")
	a.Create(rig.Volume{ID: "data[0]", Plugin: "local"})
	a.Pipe(rig.Job{ID: "theirs"}.String(), "job", "run", "-detach", "-namespace", "team", "-")
	alloc := a.Run(rig.Job{ID: "website"})

	// Control-T prints the line as completion has left it, and clears it.
	startup := rig.File(t, "bashrc", "source <(berth completion bash)\n"+
		`bind -x '"\C-t": printf "\nline=<%s>\n" "$READLINE_LINE"; READLINE_LINE='`+"\necho started\n")
	dir := filepath.Dir(rig.File(t, "site.nomad.hcl", ""))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "data0"), nil, 0o600)) // The ID data[0] is a pattern that matches it.
	cmd := exec.CommandContext(rig.Context(t), "bash", "--noprofile", "--rcfile", startup, "-i")
	cmd.Dir, cmd.Env = dir, []string{"TERM=dumb", "HOME=" + dir, "INPUTRC=/dev/null", "PATH=" + filepath.Dir(rig.Binary("berth")) + ":" + os.Getenv("PATH")}
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 50, Cols: 200})
	require.NoError(t, err)
	defer terminal.Close()
	shell := following{t: t, cmd: cmd, out: bufio.NewReader(terminal)}
	shell.expect("started")

	for typed, want := range map[string]string{
		"berth vol\tsnap\tcr\t":                               "berth volume snapshot create ",
		"berth job stop -pu\tweb\t":                           "berth job stop -purge website ",
		"berth job stop --pu\t":                               "berth job stop --purge ",
		"berth job status -namespace te\tth\t":                "berth job status -namespace team theirs ",
		"berth job status -namespace=team th\t":               "berth job status -namespace=team theirs ",
		"berth alloc logs " + alloc.ID[:8] + "\t":             "berth alloc logs " + alloc.ID + " ",
		"berth plugin status l\t":                             "berth plugin status local ",
		"berth volume delete da\t":                            `berth volume delete data\[0\] `,
		`berth volume delete data\[` + "\t":                   `berth volume delete data\[0\] `,
		"berth volume delete 'da\t":                           "berth volume delete 'data[0]' ",
		"true; A=1 berth job stop web\t":                      "true; A=1 berth job stop website ",
		"berth job run si\t":                                  "berth job run site.nomad.hcl ",
		"berth job stop website -- none\t":                    "berth job stop website -- none",
		"berth job stop $(touch ran) none\t":                  "berth job stop $(touch ran) none",
		"berth job status -address 127.0.0.1:1 web\t":         "berth job status -address 127.0.0.1:1 web",
		"berth job status -address " + rig.Address + " web\t": "berth job status -address " + rig.Address + " website ",
	} {
		_, err := terminal.WriteString(typed + "\x14")
		require.NoError(t, err)
		var line string
		for found := false; !found; line, found = strings.CutPrefix(line, "line=<") {
			line, err = shell.out.ReadString('\n')
			require.NoError(t, err, "after %q", typed)
		}
		assert.Equal(t, want+">\r\n", line, "after %q", typed)
	}
	require.NoFileExists(t, filepath.Join(dir, "ran"), "completion runs nothing that was typed")
	require.Equal(t, "run", a.Allocs("website")[0].DesiredStatus)
	a.Volume("data[0]")
}
