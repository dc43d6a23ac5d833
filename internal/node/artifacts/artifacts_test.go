package artifacts

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
)

func newSite(t *testing.T) Site {
	return Site{
		Task: model.HostPath(t.TempDir()), Shared: model.HostPath(t.TempDir()), Scratch: model.HostPath(filepath.Join(t.TempDir(), "scratch")),
		Limits: model.ArtifactLimits{HTTPBytes: 10_000, UnpackedBytes: 100, Files: 2},
	}
}

func tarOf(names ...string) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, name := range names {
		_ = w.WriteHeader(&tar.Header{Name: name, Mode: 0o4755, Size: 5})
		_, _ = w.Write([]byte("hello"))
	}
	_ = w.Close()
	return out.Bytes()
}

func gzipOf(text string) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return out.Bytes()
}

func oddZip() []byte {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	_, _ = w.CreateRaw(&zip.FileHeader{Name: "a", Method: 77})
	_ = w.Close()
	return out.Bytes()
}

func serve(t *testing.T) string {
	files := map[string][]byte{
		"/f": []byte("hello"), "/big": make([]byte, 10_001), "/f.gz": gzipOf("hello"), "/big.gz": gzipOf(strings.Repeat("x", 500)),
		"/ok.tar": tarOf("top/a", "top/b"), "/many.tar": tarOf("a", "b", "c"), "/out.tar": tarOf("a", "../b"), "/logs.tar": tarOf("logs/a"),
		"/odd.zip": oddZip(), "/sums": fmt.Appendf(nil, "%x  f\n", sha256.Sum256([]byte("hello"))),
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/never":
			<-r.Context().Done()
		case r.URL.Path == "/away":
			http.Redirect(w, r, r.URL.Query().Get("to"), http.StatusFound)
		case r.URL.Path == "/key":
			_, _ = w.Write([]byte("key=" + r.Header.Get("X-Key")))
		case files[r.URL.Path] == nil:
			http.NotFound(w, r)
		default:
			_, _ = w.Write(files[r.URL.Path])
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestDownloads(t *testing.T) {
	url, other := serve(t), serve(t)
	for source, c := range map[string]struct {
		mode                      model.ArtifactMode
		destination, file, refuse string
	}{
		"/f":                                {destination: "local/", file: "local/f"},
		"/f?checksum=file:" + url + "/sums": {mode: model.ArtifactFile, destination: "local/x/y", file: "local/x/y"},
		"/f.gz":                             {destination: "local", file: "local/f"},
		"/ok.tar":                           {mode: model.ArtifactDir, destination: ".", file: "top/b"},
		"/ok.tar//t*":                       {destination: "local", file: "local/a"},
		"/ok.tar//../..":                    {refuse: "leads out"},
		"/f?checksum=md5:" + strings.Repeat("0", 32): {refuse: "did not match"},
		"/f?filename=../x":                           {refuse: "must not be a path"},
		"/f?1":                                       {destination: "../other", refuse: "not in the task's directories"},
		"/f?2":                                       {mode: model.ArtifactDir, refuse: "needs an archive"},
		"/missing":                                   {refuse: "404"},
		"/big":                                       {refuse: "http_max_size"},
		"/big.gz":                                    {refuse: "decompression_size_limit"},
		"/many.tar":                                  {refuse: "too many files"},
		"/out.tar":                                   {refuse: "contains '..'"},
		"/logs.tar":                                  {destination: "alloc", refuse: "alloc/logs"},
		"/odd.zip":                                   {refuse: "unknown method"},
	} {
		site := newSite(t)
		_, err := site.Fetch(t.Context(), model.Artifact{Source: url + source, Mode: c.mode, Destination: c.destination})
		assert.NoDirExists(t, string(site.Scratch))
		if c.refuse != "" {
			assert.ErrorContains(t, err, c.refuse, source)
			left, _ := os.ReadDir(string(site.Task))
			assert.Empty(t, left, source)
			continue
		}
		require.NoError(t, err, source)
		assert.Equal(t, "hello", read(site, c.file), source)
		info, err := os.Stat(filepath.Join(string(site.Task), c.file))
		require.NoError(t, err)
		assert.Zero(t, info.Mode()&os.ModeSetuid)
	}

	site := newSite(t)
	for source, want := range map[string]string{url + "/away?to=/key": "key=sesame", url + "/away?to=" + strings.ReplaceAll(other, "/", "%2F") + "/key": "key="} {
		_, err := site.Fetch(t.Context(), model.Artifact{Source: source, Headers: map[string]string{"X-Key": "sesame"}})
		require.NoError(t, err)
		assert.Equal(t, want, read(site, "away"))
	}
	site.Limits.HTTPTimeout = time.Millisecond
	_, err := site.Fetch(t.Context(), model.Artifact{Source: url + "/never"})
	assert.ErrorContains(t, err, "http_read_timeout")
}

func read(site Site, name string) string {
	text, _ := os.ReadFile(filepath.Join(string(site.Task), name))
	return string(text)
}

func TestNothingIsWrittenThroughALink(t *testing.T) {
	url, site, outside := serve(t), newSite(t), t.TempDir()
	require.NoError(t, os.Symlink(outside, filepath.Join(string(site.Task), "dir")))
	require.NoError(t, os.Symlink(filepath.Join(outside, "f"), filepath.Join(string(site.Task), "f")))
	_, err := site.Fetch(t.Context(), model.Artifact{Source: url + "/f", Destination: "dir"})
	assert.ErrorContains(t, err, "is a link")
	_, err = site.Fetch(t.Context(), model.Artifact{Source: url + "/f"})
	require.NoError(t, err)
	assert.Equal(t, "hello", read(site, "f"))
	assert.NoFileExists(t, filepath.Join(outside, "f"))
}

func TestGit(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("needs git")
	}
	dir := t.TempDir()
	setUp := exec.Command("sh", "-ec", `git init -q; commit() { git add .; git -c user.name=t -c user.email=t@t commit -qm m; git tag $1; }
echo one > f; ln -s f near; commit one; ln -s ../.. far; commit two; git update-server-info`)
	setUp.Dir = dir
	output, err := setUp.CombinedOutput()
	require.NoError(t, err, "%s", output)
	server := httptest.NewServer(http.FileServer(http.Dir(dir)))
	defer server.Close()
	site := newSite(t)
	site.Limits.UnpackedBytes = 0
	source := "git::" + strings.Replace(server.URL, "://", "://me:sesame@", 1) + "/.git"
	_, err = site.Fetch(t.Context(), model.Artifact{Source: source, Options: map[string]string{"ref": "one"}, Destination: "repo"})
	require.NoError(t, err)
	assert.Equal(t, "one\n", read(site, "repo/near"))
	assert.Contains(t, read(site, "repo/.git/config"), server.URL)
	_, err = site.Fetch(t.Context(), model.Artifact{Source: source})
	assert.ErrorContains(t, err, "leads out")
}

func TestSources(t *testing.T) {
	for text, want := range map[string]string{
		"github.com/o/r/dir?ref=v1": "true https://github.com/o/r.git?ref=v1 dir", "git@host:o/r.git": "true ssh://git@host/o/r.git",
		"https://[::1]/a.zip//b": "false https://[::1]/a.zip b", "s3::https://host/a": "s3 sources are not", "gs://b/a": "gs sources are not",
		"/etc/hosts": "no path", "file:///etc/hosts": "no path", "git::file:///a": "no path", "git::ext::x": "ext sources are not",
	} {
		source, err := model.ParseArtifactSource(text)
		if err != nil {
			assert.ErrorContains(t, err, want)
		} else {
			assert.Equal(t, want, strings.TrimSpace(fmt.Sprintln(source.Git, source.URL, source.Subdir)))
		}
	}
	assert.Equal(t, `Get "https://host/a": no`, Redact(`Get "https://me:se@same@host/a?token=x": no`))
}
