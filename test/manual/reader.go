package manual

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Reader types what the manual shows into a shell, as root. What one block exports, the next one finds.
//
// Its methods take the [Block.Name], and pairs of a placeholder in the block and what a reader would put there.
type Reader struct {
	T *testing.T
	// Dir is the shell's working directory.
	Dir string
	// On is a command that runs the shell elsewhere, such as nsenter.
	On []string

	patience time.Duration
	blocks   map[string]Block
	// private holds the shell's variables, and its output.
	private string
}

// NewReader returns a reader in an empty directory, who finds programs in bin first,
// and waits so long for each block.
func NewReader(t *testing.T, bin string, patience time.Duration) *Reader {
	t.Helper()
	r := &Reader{T: t, Dir: t.TempDir(), patience: patience, blocks: map[string]Block{}, private: t.TempDir()}
	for _, page := range Pages(t) {
		for _, block := range page.Blocks {
			r.blocks[block.Name] = block
		}
	}
	require.NoError(t, os.WriteFile(filepath.Join(r.private, "exports"), []byte("PATH='"+bin+"':$PATH\n"), 0o600))
	return r
}

// Quote returns a block's text.
func (r *Reader) Quote(name string, placeholders ...string) string {
	r.T.Helper()
	block, found := r.blocks[name]
	require.True(r.T, found, "the manual has no block %q", name)
	for pair := range slices.Chunk(placeholders, 2) {
		require.Contains(r.T, block.Text, pair[0], name)
	}
	return strings.NewReplacer(placeholders...).Replace(block.Text)
}

// Save writes a file in the working directory, and returns its path.
func (r *Reader) Save(file, text string) string {
	r.T.Helper()
	path := filepath.Join(r.Dir, file)
	require.NoError(r.T, os.WriteFile(path, []byte(text), 0o644))
	return path
}

var meantToFail = regexp.MustCompile(`(?m)^(.*?) +# exits with (\d+).*$`)

// Follow runs an sh block, and returns its output. Each command must succeed, unless
// its comment begins "exits with" and the code.
func (r *Reader) Follow(name string, placeholders ...string) string {
	r.T.Helper()
	return r.Type(meantToFail.ReplaceAllString(r.Quote(name, placeholders...), `code=0; $1 || code=$$?; test $$code = $2`))
}

// Compare runs each command of a console block, again if need be, until its output resembles what the block shows.
func (r *Reader) Compare(name string, placeholders ...string) {
	r.T.Helper()
	for _, exchange := range strings.Split("\n"+r.Quote(name, placeholders...), "\n$ ")[1:] {
		command, sample, _ := strings.Cut(exchange, "\n")
		r.await(name+" shows\n"+sample, func() (string, bool) {
			output := r.Type(command + " || true")
			return output, resembles(output, sample)
		})
	}
}

// Until repeats commands of the test's own until their output holds the text.
func (r *Reader) Until(text, script string) {
	r.T.Helper()
	r.await(script+" should print "+text, func() (string, bool) {
		output := r.Type(script + " || true")
		return output, strings.Contains(output, text)
	})
}

func (r *Reader) await(expectation string, look func() (output string, done bool)) {
	r.T.Helper()
	for deadline := time.Now().Add(r.patience); ; time.Sleep(50 * time.Millisecond) {
		output, done := look()
		if done {
			return
		}
		require.True(r.T, time.Now().Before(deadline), "%s\nand the output is\n%s", expectation, output)
	}
}

// Type runs commands of the test's own, which must succeed, and returns their output.
func (r *Reader) Type(script string) string {
	r.T.Helper()
	ctx, cancel := context.WithTimeout(r.T.Context(), r.patience)
	defer cancel()
	cmd, output := r.shell(ctx, script+"\nexport -p >\"$0\"")
	err := cmd.Run()
	require.NoError(r.T, err, "%s\n%s", script, output())
	return output()
}

// Begin runs an sh block that does not end by itself, and returns once it has printed the text.
// Interrupt presses Ctrl-C, and returns all of the output.
func (r *Reader) Begin(name, awaited string, placeholders ...string) (interrupt func() string) {
	r.T.Helper()
	cmd, output := r.shell(context.WithoutCancel(r.T.Context()), r.Quote(name, placeholders...))
	require.NoError(r.T, cmd.Start())
	r.await(name+" should print "+awaited, func() (string, bool) { return output(), strings.Contains(output(), awaited) })
	return func() string {
		r.T.Helper()
		require.NoError(r.T, syscall.Kill(-cmd.Process.Pid, syscall.SIGINT))
		_ = cmd.Wait() // What an interrupted shell exits with says nothing.
		return output()
	}
}

// shell sends both streams to a file, so that a process which outlives the script holds nothing up.
func (r *Reader) shell(ctx context.Context, script string) (cmd *exec.Cmd, output func() string) {
	r.T.Helper()
	file, err := os.CreateTemp(r.private, "")
	require.NoError(r.T, err)
	r.T.Cleanup(func() { require.NoError(r.T, file.Close()) })
	const prelude = `set -e -o pipefail; source "$0"; cd "$1"; sudo() { "$@"; }` + "\n"
	args := slices.Concat(r.On, []string{"bash", "-c", prelude + script, filepath.Join(r.private, "exports"), r.Dir})
	cmd = exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = file, file, &syscall.SysProcAttr{Setpgid: true}
	return cmd, func() string {
		text, err := os.ReadFile(file.Name())
		require.NoError(r.T, err)
		return string(text)
	}
}
