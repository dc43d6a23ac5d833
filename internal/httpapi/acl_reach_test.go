package httpapi_test

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/httpapi"
	"github.com/berth-project/berth/internal/model"
)

func (g *guarded) secretsFrom() {
	v := newVolume("keyed")
	v.Parameters = map[string]string{model.SecretsFromParameter: "hush"}
	job := newJob("keyed")
	group := job.TaskGroups[0]
	group.Volumes = map[string]*api.VolumeRequest{"v": {Name: "v", Type: "csi", Source: "own", AccessMode: "single-node-writer", AttachmentMode: "file-system"}}
	group.Meta = map[string]string{"berth.volume.v.create.plugin_id": "disk", "berth.volume.v.create.secrets_from": "hush"}
	rights := []string{"submit-job", "csi-mount-volume", "csi-write-volume", "path:write", "path:list"}
	for path, body := range map[string]string{"/v1/volume/csi/keyed/create": volumeIn("team", v), "/v1/job/keyed/plan": jobInTeam(job)} {
		g.denied(`read on variable "hush" in namespace "team"`, g.token(policy("team", rights...)+"\n"+policy("other", "path:read")), "PUT", path, body)
		g.must(g.token(policy("team", append(rights, "path:read")...)), "PUT", path, body)
	}
}

func (g *guarded) audited() {
	var last httpapi.AuditEntry
	front := httpapi.Audit(httpapi.New(g.server, httpapi.Agent{}, slog.New(slog.DiscardHandler)), func(e httpapi.AuditEntry) { last = e })
	put := func(path, body string) string {
		request, reply := httptest.NewRequest(http.MethodPut, path+"?namespace=default", strings.NewReader(body)), httptest.NewRecorder()
		request.Header.Set("X-Nomad-Token", root)
		front.ServeHTTP(reply, request)
		require.Equal(g.t, http.StatusOK, reply.Code, reply.Body.String())
		return reply.Body.String()
	}
	put("/v1/var/noted", `{"Namespace": "team", "Items": {"a": "b"}}`)
	assert.Equal(g.t, "team", last.Namespace)
	put("/v1/volume/csi/noted/create", volumeIn("other", newVolume("noted")))
	assert.Equal(g.t, "other", last.Namespace)
	made := put("/v1/acl/token", `{"Type": "management"}`)
	assert.Contains(g.t, made, `"AccessorID":"`+last.Subject+`"`)
}

func (g *guarded) comingOn() {
	require.NoError(g.t, g.server.Enforce(g.t.Context(), false))
	const events = "/v1/event/stream?namespace=*&topic=Service:none"
	kept := g.open(root, events)
	streams := []<-chan string{g.open("guess", events), g.open("guess", "/v1/client/fs/stream/"+g.alloc+"?path=file")}
	require.NoError(g.t, g.server.Enforce(g.t.Context(), true))
	for _, ended := range streams {
		select {
		case text := <-ended:
			assert.Regexp(g.t, "^200 (?s:.*)(ACL token not found|unexpected EOF)", text)
		case <-time.After(30 * time.Second):
			g.t.Error("a stream goes on without a token")
		}
	}
	assert.Empty(g.t, kept, "a stream with a good token has ended")
}
