package ui

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const fromAPI = http.StatusTeapot

func ask(t *testing.T, method, target, etag string) *httptest.ResponseRecorder {
	request, answer := httptest.NewRequestWithContext(t.Context(), method, target, nil), httptest.NewRecorder()
	request.Header.Set("If-None-Match", etag)
	Before(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(fromAPI) })).ServeHTTP(answer, request)
	return answer
}

func TestEachAddressHasItsAnswer(t *testing.T) {
	for target, status := range map[string]int{
		"/": http.StatusTemporaryRedirect, "/ui": http.StatusTemporaryRedirect,
		"/ui/": http.StatusOK, "/ui/jobs/a%2Fb.js": http.StatusOK, "/ui/assets/main.js": http.StatusOK,
		"/ui/assets/": http.StatusNotFound, "/ui/assets/core": http.StatusNotFound, "/ui/assets/../index.html": http.StatusNotFound,
		"/v1/jobs": fromAPI, "/uix": fromAPI,
	} {
		assert.Equal(t, status, ask(t, http.MethodGet, target, "").Code, target)
	}
	assert.Equal(t, "/ui/", ask(t, http.MethodGet, "/", "").Header().Get("Location"))
	assert.Equal(t, http.StatusMethodNotAllowed, ask(t, http.MethodPut, "/ui/jobs", "").Code)
}

func TestAFileIsSentAgainOnlyIfItDiffers(t *testing.T) {
	etag := ask(t, http.MethodGet, "/ui/assets/main.js", "").Header().Get("ETag")
	assert.Equal(t, http.StatusNotModified, ask(t, http.MethodGet, "/ui/assets/main.js", etag).Code)
	assert.Equal(t, http.StatusOK, ask(t, http.MethodGet, "/ui/assets/logo.svg", etag).Code)
}

func TestEveryFileKeepsTheRules(t *testing.T) {
	markup := regexp.MustCompile(`innerHTML|outerHTML|insertAdjacentHTML|document\.write|DOMParser|\beval\(`)
	network := regexp.MustCompile(`\bfetch\(|XMLHttpRequest|WebSocket|EventSource`)
	var online []string
	require.NoError(t, fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		answer := ask(t, http.MethodGet, root+name, "")
		assert.Contains(t, contentTypes, path.Ext(name))
		assert.Contains(t, answer.Header().Get("Content-Security-Policy"), "default-src 'none'", name)
		assert.Empty(t, markup.FindString(answer.Body.String()), "%s makes markup or code of a string", name)
		if network.MatchString(answer.Body.String()) {
			online = append(online, name)
		}
		return nil
	}))
	assert.Equal(t, []string{"assets/core/api.js"}, online, "only the wrapper that sends the token may reach the server")
}
