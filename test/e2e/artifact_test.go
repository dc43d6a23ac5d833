package e2e

import (
	"archive/tar"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/test/rig"
)

func TestArtifactsAreFetchedOnceAndABadOneFailsItsTask(t *testing.T) {
	if !enter(t) {
		return
	}
	var downloads atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		downloads.Add(1)
		const script = "#!/bin/sh\necho $(stat -c %u $0) >> /alloc/data/owner\n"
		archive := tar.NewWriter(w)
		_ = archive.WriteHeader(&tar.Header{Name: map[string]string{"good.tar": "run", "bad.tar": "../run"}[path.Base(r.URL.Path)], Mode: 0o700, Size: int64(len(script))})
		_, _ = archive.Write([]byte(script))
		_ = archive.Close()
	}))
	defer server.Close()
	job := func(id string) rig.Job {
		return rig.Job{ID: id, Script: "/local/bin/run; exec sleep infinity", InGroup: strings.Replace(rig.NoRetries, "attempts = 0", "attempts = 1\ndelay = \"1ms\"", 1),
			InTask: fmt.Sprintf("user = \"1234\"\nartifact {\nsource = \"%s/${NOMAD_JOB_ID}.tar?token=sesame\"\ndestination = \"${NOMAD_TASK_DIR}/bin\"\nchown = true\n}",
				strings.Replace(server.URL, "://", "://me:sesame@", 1))}
	}
	a := rig.Start(t)
	good := a.Run(job("good"))
	untilNoted(a, good, "owner", "1234")
	a.Kill()
	a.Start()
	rig.Eventually(t, "the node restarts the task", func() bool { return a.Command("", "alloc", "restart", good.ID).Code == 0 })
	untilNoted(a, good, "owner", "1234 1234")
	require.EqualValues(t, 1, downloads.Load())

	a.Submit(job("bad"))
	bad := a.Settled("bad")[0]
	require.Equal(t, "failed", bad.ClientStatus)
	require.EqualValues(t, 3, downloads.Load())
	require.Contains(t, lastEvent(bad, "main", api.TaskArtifactDownloadFailed).DisplayMessage, "entry contains '..'")
	require.NotContains(t, a.Berth("alloc", "status", bad.ID)+a.Log(), "sesame")
	require.Contains(t, a.Refused(rig.Job{ID: "s3", InTask: "artifact {\nsource = \"s3://bucket/a\"\n}"}.String(), "job", "validate", "-"), "s3 sources are not supported")
}

func TestATemplateComesFromAnArtifactOverHTTPS(t *testing.T) {
	if !enter(t) {
		return
	}
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte(`{{ with nomadVar "app" }}{{ .greeting }}{{ end }}, {{ env "NOMAD_JOB_ID" }}`))
	}))
	defer server.Close()
	job := func(id, inArtifact string) rig.Job {
		return rig.Job{ID: id, Script: "cat /local/greeting", InGroup: rig.NoRetries, InTask: fmt.Sprintf(
			"artifact {\nsource = \"%s/greeting.tpl\"\n%s\n}\ntemplate {\nsource = \"local/greeting.tpl\"\ndestination = \"local/greeting\"\n}", server.URL, inArtifact)}
	}
	a := rig.Start(t)
	a.Berth("var", "put", "app", "greeting=hello")
	a.Submit(job("wary", ""))
	require.Contains(t, lastEvent(a.Settled("wary")[0], "main", api.TaskArtifactDownloadFailed).DisplayMessage, "unknown authority")
	require.Equal(t, "hello, careless", a.Output(job("careless", "insecure = true")))

	a.Stop()
	t.Setenv("SSL_CERT_FILE", rig.File(t, "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))))
	a.Start()
	require.Equal(t, "hello, trusting", a.Output(job("trusting", "")))
}
