package templates_test

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/node/templates"
	"github.com/berth-project/berth/internal/nomadcompat/templating"
)

// site is an allocation's directory, with the one task "t".
type site struct {
	dir  string
	user driver.User
}

func newSite(t *testing.T) site {
	s := site{dir: t.TempDir(), user: driver.User{UID: os.Getuid(), GID: os.Getgid()}}
	for _, dir := range []string{"alloc", "t/local", "t/secrets", "other"} {
		require.NoError(t, os.MkdirAll(s.path(dir), 0o755))
	}
	return s
}

func (s site) path(name string) string { return filepath.Join(s.dir, name) }

func (s site) render(all ...model.Template) (map[string]string, error) {
	dirs := templates.Dirs{Task: model.HostPath(s.path("t")), Shared: model.HostPath(s.path("alloc"))}
	task := templates.Task{Templates: all, Dirs: dirs, Namespace: "default", Env: map[string]string{"WORD": "hunter2", "EMPTY": "", "node.class": "big"}}
	for rendered := range task.Follow(context.Background(), nil) {
		waits, err := rendered.Lacking()
		if waits != nil {
			return nil, &waits[0]
		}
		for i := 0; err == nil && i < len(all); i++ {
			err = rendered.Results[i].Write(dirs, s.user)
		}
		return rendered.Variables, err
	}
	return nil, io.EOF
}

func (s site) write(destination, text string) error {
	_, err := s.render(model.Template{Destination: destination, Text: text, Mode: 0o644})
	return err
}

func (s site) read(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(s.path(name))
	require.NoError(t, err)
	return string(content)
}

func TestDestinations(t *testing.T) {
	s := newSite(t)
	for destination, want := range map[string]string{
		"x": "t/x", "local/a/b/x": "t/local/a/b/x", "./secrets/x": "t/secrets/x", "alloc/x": "alloc/x", "../alloc/y": "alloc/y",
		"/local/x": "t/local/x", "/secrets/y": "t/secrets/y", "/alloc/data/z": "alloc/data/z",
		s.path("t/local/host"): "t/local/host", s.path("alloc/host"): "alloc/host",
	} {
		require.NoError(t, s.write(destination, destination))
		assert.Equal(t, destination, s.read(t, want))
	}
	for _, destination := range []string{
		"", ".", "local", "local/x/", "../other/x", "local/../../other/x", "/local/../x", "../../alloc/x", "../alloc/../other/x",
		s.path("other/x"), s.path("t") + "/../other/x", s.path("alloc") + "/../../x",
	} {
		assert.ErrorContains(t, s.write(destination, "x"), "names no file in the task's directories", destination)
	}
}

func TestPlantedLinksLeadNowhere(t *testing.T) {
	s := newSite(t)
	require.NoError(t, os.WriteFile(s.path("other/file"), []byte("untouched"), 0o600))
	for link, target := range map[string]string{"absolute": s.path("other"), "relative": "../../other", "file": s.path("other/file"), "inside": "../secrets"} {
		require.NoError(t, os.Symlink(target, s.path("t/local/"+link)))
	}
	require.NoError(t, os.Link(s.path("other/file"), s.path("t/local/hard")))

	for _, destination := range []string{"local/absolute/file", "local/relative/file", "local/relative/new/file"} {
		assert.ErrorContains(t, s.write(destination, "new"), "escapes")
	}
	for _, destination := range []string{"local/file", "local/hard", "local/inside/x"} {
		require.NoError(t, s.write(destination, "new"))
		assert.Equal(t, "new", s.read(t, "t/"+destination))
	}
	assert.Equal(t, "untouched", s.read(t, "other/file"))
	assert.NoDirExists(t, s.path("other/new"))
}

func TestASourceLiesInTheTasksDirectories(t *testing.T) {
	s := newSite(t)
	for _, name := range []string{"other/text", "t/local/text"} {
		require.NoError(t, os.WriteFile(s.path(name), []byte(`{{ env "node.class" }}`), 0o644))
	}
	require.NoError(t, os.Symlink("text", s.path("t/local/inside")))
	require.NoError(t, os.Symlink("../../other/text", s.path("t/local/outside")))
	require.NoError(t, syscall.Mkfifo(s.path("t/local/pipe"), 0o644))
	require.NoError(t, os.WriteFile(s.path("t/local/reader"), []byte(`{{ file "`+s.path("other/text")+`" }}`), 0o644))
	from := func(source string) error {
		_, err := s.render(model.Template{Source: source, Destination: "x", Mode: 0o644})
		return err
	}
	for source, want := range map[string]string{
		"local/outside": "escapes", "../other/text": "names no file", s.path("other/text"): "names no file",
		"local/pipe": "not a plain file", "local/reader": `function "file" is not allowed`,
	} {
		assert.ErrorContains(t, from(source), want)
	}
	assert.NoFileExists(t, s.path("t/x"))
	require.NoError(t, from("local/inside"))
	assert.Equal(t, "big", s.read(t, "t/x"))
}

func TestReadersKeepTheWholeOldFile(t *testing.T) {
	s := newSite(t)
	require.NoError(t, s.write("local/x", "old"))
	reader, err := os.Open(s.path("t/local/x"))
	require.NoError(t, err)
	defer reader.Close()

	require.NoError(t, s.write("local/x", "new"))
	old, err := io.ReadAll(reader)
	require.NoError(t, err)
	assert.Equal(t, "old", string(old))
	assert.Equal(t, "new", s.read(t, "t/local/x"))
}

func TestMountPointIsRewritten(t *testing.T) {
	s := newSite(t)
	require.NoError(t, s.write("local/x", "the old text"))
	// The thread is never unlocked, so it and its mount namespace end with the test.
	runtime.LockOSThread()
	if err := syscall.Unshare(syscall.CLONE_NEWNS); err != nil {
		t.Skipf("a mount namespace needs privilege: %v", err)
	}
	require.NoError(t, syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, ""))
	require.NoError(t, syscall.Mount(s.path("t/local/x"), s.path("t/local/x"), "", syscall.MS_BIND, ""))
	defer func() { assert.NoError(t, syscall.Unmount(s.path("t/local/x"), 0)) }()

	require.NoError(t, s.write("local/x", "new"))
	assert.Equal(t, "new", s.read(t, "t/local/x"))
	entries, err := os.ReadDir(s.path("t/local"))
	require.NoError(t, err)
	assert.Len(t, entries, 1, "the draft is removed")
}

func TestOwnerAndMode(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("giving files away needs root")
	}
	s := newSite(t)
	s.user = driver.User{UID: 1000, GID: 2000}
	_, err := s.render(
		model.Template{Destination: "local/new/a", Text: "a", Mode: 0o666},
		model.Template{Destination: "local/b", Text: "b", Mode: 0o4750, UID: new(0), GID: new(7)},
	)
	require.NoError(t, err)
	for name, want := range map[string][3]uint32{"new/a": {1000, 2000, 0o666}, "b": {0, 7, 0o750}, "new": {1000, 2000, 0o755}, ".": {0, 0, 0o755}} {
		var status syscall.Stat_t
		require.NoError(t, syscall.Stat(s.path("t/local/"+name), &status))
		assert.Equal(t, want, [3]uint32{status.Uid, status.Gid, status.Mode & 0o7777}, name)
	}
}

func TestTemplatesSeeOnlyTheTasksVariables(t *testing.T) {
	t.Setenv("AGENT_TOKEN", "private")
	s := newSite(t)
	for text, want := range map[string]string{
		``: "",
		`{{ env "WORD" | toUpper }} {{ mustEnv "node.class" | sprig_quote }}`: `HUNTER2 "big"`,
		`<{{ env "AGENT_TOKEN" }}>`:               "<>",
		`{{ envOrDefault "AGENT_TOKEN" "none" }}`: "none",
		`<{{ envOrDefault "EMPTY" "none" }}>`:     "<>",
	} {
		require.NoError(t, s.write("x", text))
		assert.Equal(t, want, s.read(t, "t/x"))
	}
	assert.EqualError(t, s.write("x", `{{ mustEnv "AGENT_TOKEN" }}`), `template "x": line 1: mustEnv "AGENT_TOKEN": the variable is unset or empty`)
	for _, name := range []string{"sprig_env", "sprig_expandenv", "sprig_getHostByName"} {
		assert.ErrorContains(t, s.write("x", "{{ if false }}{{ "+name+" }}{{ end }}"), `line 1: unknown function "`+name+`"`)
	}
}

func TestEveryOfferedFunctionExists(t *testing.T) {
	s := newSite(t)
	for _, name := range templating.Functions() {
		assert.NoError(t, s.write("x", "{{ if false }}{{ "+name+" }}{{ end }}"))
	}
}

func TestEnvTemplates(t *testing.T) {
	added, err := newSite(t).render(
		model.Template{Destination: "a", Env: true, Text: "# note\nA=1\nB=<< env \"WORD\" | toJSON >>", LeftDelimiter: "<<", RightDelimiter: ">>"},
		model.Template{Destination: "b", Env: true, Text: "A='{{ 2 }} 3'"},
		model.Template{Destination: "c", Text: "C=1"},
	)
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"A": "2 3", "B": "hunter2"}, added)
}

func TestErrorsNameTheLineAndNoValue(t *testing.T) {
	s := newSite(t)
	for text, want := range map[string]string{
		`{{ env "WORD" | parseInt }}`:               "line 2: parseInt: it cannot use the value",
		`{{ range env "WORD" }}{{ end }}`:           `line 2: "WORD": it cannot use the value`,
		`{{ env "WORD" | sprig_fail }}`:             "line 2: sprig_fail: it cannot use the value",
		`{{ (parseJSON "{}").a }}`:                  `map has no entry for key "a"`,
		`{{ if }}`:                                  "line 2: missing value for if",
		`{{ key "a" }}`:                             `waits for Consul's key "a": the node has no Consul`,
		`{{ nomadVar "a@other" }}`:                  "a template reads only its own job's namespace",
		`{{ printf "%s!" (env "WORD") | service }}`: "line 2: service: the argument is not of a form",
		`{{ "x" | writeToFile "` + s.path("other/x") + `" "" "" "0644" }}`: `line 2: function "writeToFile" is not allowed`,
		`{{ env "WORD" }}`: "line 2 of the result is not of the form NAME=value",
		`A="\u0000"`:       "holds a NUL character",
	} {
		_, err := s.render(model.Template{Destination: "local/x", Text: "\n" + text, Env: true, ErrorOnMissingKey: true})
		require.ErrorContains(t, err, `template "local/x"`)
		assert.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
	assert.NoFileExists(t, s.path("t/local/x"))
	assert.NoFileExists(t, s.path("other/x"))
}
