package httpapi_test

import (
	"cmp"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/httpapi"
)

// What a row may need in place of rights.
const (
	nothing    = "nothing"
	aToken     = "token"
	aRule      = "rule"
	management = "management"
)

var (
	namespaceRights = strings.Fields(`list-jobs parse-job read-job submit-job dispatch-job read-job-scaling scale-job read-logs read-fs
		alloc-exec alloc-node-exec alloc-lifecycle csi-list-volume csi-read-volume csi-write-volume csi-mount-volume csi-register-plugin
		run-privileged mount-host path:list path:read path:write path:destroy`)
	everyRight = append(strings.Fields(`node:read node:write node:fence agent:read agent:write operator:read operator:write operator:snapshot-save
		plugin:list plugin:read node_pool:read node_pool:write node_pool:delete host_volume:mount-readwrite`), namespaceRights...)
)

// routeRow is how one method of one route answers. Those that change what others use come last.
type routeRow struct {
	operation string
	// id stands for the first wildcard of the pattern. It is "hush" by default.
	id string
	// needs are the least rights. One may have others that do in its place, as in "read-logs|read-fs".
	needs string
	// query names the namespace "team" unless the thing is found by its ID or in the body.
	query, body string
	// status is 200 by default. Another shows that the handler has been reached all the same.
	status int
	// anywhere says that the right may be in any namespace.
	anywhere bool
}

// elsewhere is the query of a row whose thing is in "team", whatever the query says.
const elsewhere = "namespace=other&"

func (g *guarded) jobRows() []routeRow {
	rows := []routeRow{
		{operation: "GET /v1/jobs", needs: "list-jobs"},
		{operation: "PUT /v1/jobs", needs: "submit-job", query: "&", body: jobInTeam(newJob("hush"))},
		{operation: "PUT /v1/job/{id}", needs: "submit-job", query: "&", body: jobInTeam(newJob("hush"))},
		{operation: "PUT /v1/job/{id}/plan", needs: "submit-job", query: "&", body: jobInTeam(newJob("hush"))},
		{operation: "PUT /v1/validate/job", needs: "read-job", query: "&", body: jobInTeam(newJob("hush"))},
		{operation: "PUT /v1/jobs/parse", needs: "parse-job|submit-job", body: `{"JobHCL": "job \"a\" {}"}`, anywhere: true},
		{operation: "GET /v1/job/{id}/submission", needs: "read-job", status: 404},
		{operation: "PUT /v1/job/{id}/revert", needs: "submit-job", body: `{}`, status: 400},
		{operation: "PUT /v1/job/{id}/stable", needs: "submit-job", body: `{}`},
		{operation: "GET /v1/job/{id}/scale", needs: "read-job-scaling|read-job"},
		{operation: "PUT /v1/job/{id}/scale", needs: "scale-job|submit-job", body: `{"Target": {"Group": "main"}, "Message": "seen"}`},
		{operation: "PUT /v1/job/{id}/evaluate", needs: "submit-job"},
		{operation: "PUT /v1/job/{id}/periodic/force", needs: "submit-job", status: 400},
		{operation: "PUT /v1/job/{id}/dispatch", needs: "dispatch-job", body: `{}`, status: 400},
		{operation: "DELETE /v1/service/{name}/{id}", needs: "submit-job", status: 400},
		{operation: "GET /v1/deployment/{id}", id: g.deployment, needs: "read-job", query: elsewhere},
		{operation: "GET /v1/deployment/allocations/{id}", id: g.deployment, needs: "read-job", query: elsewhere},
		{operation: "PUT /v1/deployment/promote/{id}", id: g.deployment, needs: "submit-job", query: elsewhere, body: `{}`, status: 400},
		{operation: "PUT /v1/deployment/pause/{id}", id: g.deployment, needs: "submit-job", query: elsewhere, body: `{}`},
		{operation: "PUT /v1/deployment/allocation-health/{id}", id: g.deployment, needs: "submit-job", query: elsewhere, body: `{}`, status: 400},
		{operation: "PUT /v1/deployment/fail/{id}", id: g.deployment, needs: "submit-job", query: elsewhere},
		{operation: "GET /v1/evaluation/{id}", id: g.eval, needs: "read-job", query: elsewhere},
		{operation: "GET /v1/evaluation/{id}/allocations", id: g.eval, needs: "read-job", query: elsewhere},
	}
	for path := range strings.FieldsSeq(`job/{id} job/{id}/summary job/{id}/allocations job/{id}/evaluations job/{id}/versions job/{id}/deployment
		job/{id}/deployments job/{id}/services job/{id}/why deployments evaluations allocations services service/{name}`) {
		rows = append(rows, routeRow{operation: "GET /v1/" + path, needs: "read-job"})
	}
	return rows
}

func (g *guarded) allocRows() []routeRow {
	rows := []routeRow{
		{operation: "GET /v1/client/fs/logs/{id}", needs: "read-logs|read-fs", query: "task=work&type=stdout"},
		{operation: "GET /v1/client/allocation/{id}/exec", needs: "alloc-exec", query: "task=work", status: 400},
		{operation: "PUT /v1/client/allocation/{id}/restart", needs: "alloc-lifecycle"},
		{operation: "PUT /v1/client/allocation/{id}/signal", needs: "alloc-lifecycle", body: `{}`},
	}
	for verb := range strings.FieldsSeq("ls stat cat readat stream") {
		rows = append(rows, routeRow{operation: "GET /v1/client/fs/" + verb + "/{id}", needs: "read-fs", query: "path=file&follow=false"})
	}
	for path := range strings.FieldsSeq(`allocation/{id} allocation/{id}/services allocation/{id}/checks allocation/{id}/why
		client/allocation/{id}/checks client/allocation/{id}/stats`) {
		rows = append(rows, routeRow{operation: "GET /v1/" + path, needs: "read-job"})
	}
	rows = append(rows, routeRow{operation: "PUT /v1/allocation/{id}/stop", needs: "alloc-lifecycle"})
	for i := range rows {
		rows[i].id, rows[i].query = g.alloc, elsewhere+rows[i].query
	}
	return append(rows, routeRow{operation: "DELETE /v1/job/{id}", needs: "submit-job"})
}

func volumeRows() []routeRow {
	const team, mounts = "namespace=team&", "submit-job csi-mount-volume"
	registered := newVolume("known")
	registered.ExternalID = "real"
	return []routeRow{
		{operation: "GET /v1/plugins", needs: "plugin:list"},
		{operation: "GET /v1/plugin/csi/{id}", id: "disk", needs: "plugin:read"},
		{operation: "GET /v1/plugin/csi/{id}/why", id: "disk", needs: "plugin:read"},
		{operation: "PUT /v1/plugin/csi/{id}/check", id: "disk", needs: mounts + " csi-write-volume plugin:read", body: `{}`, status: 400},
		{operation: "GET /v1/volumes", needs: "csi-list-volume"},
		{operation: "GET /v1/volumes/external", needs: "csi-list-volume plugin:read", query: team + "plugin_id=disk"},
		{operation: "GET /v1/volumes/snapshot", needs: "csi-list-volume"},
		{
			operation: "PUT /v1/volumes/snapshot", needs: "csi-write-volume", query: "&", status: 400,
			body: `{"Namespace": "team", "Snapshots": [{"SourceVolumeID": "hush"}]}`,
		},
		{operation: "DELETE /v1/volumes/snapshot", needs: "csi-write-volume", status: 400},
		{operation: "GET /v1/volume/csi/{id}", needs: "csi-read-volume"},
		{operation: "GET /v1/volume/csi/{id}/why", needs: "csi-read-volume"},
		{operation: "GET /v1/volume/csi/{id}/trace", needs: "csi-read-volume"},
		{operation: "GET /v1/volume/csi/{id}/export", id: "absent", needs: mounts, status: 404},
		{operation: "PUT /v1/volume/csi/{id}/import", id: "absent", needs: mounts + " csi-write-volume", status: 404},
		{operation: "PUT /v1/volume/csi/{id}/accept", id: "absent", needs: "csi-write-volume", status: 404},
		{operation: "DELETE /v1/volume/csi/{id}/detach", needs: "csi-write-volume node:fence", query: team + "node=" + nodeID},
		{operation: "PUT /v1/volume/csi/{id}/create", id: "new", needs: "csi-write-volume", query: "&", body: volumeIn("team", newVolume("new"))},
		{operation: "PUT /v1/volume/csi/{id}", id: "known", needs: "csi-write-volume", query: "&", body: volumeIn("team", registered)},
		{operation: "DELETE /v1/volume/csi/{id}", id: "known", needs: "csi-write-volume"},
		{operation: "DELETE /v1/volume/csi/{id}/delete", id: "new", needs: "csi-write-volume"},

		{operation: "GET /v1/vars", needs: "path:list|path:read"},
		{operation: "GET /v1/var/{path...}", needs: "path:read"},
		{operation: "PUT /v1/var/{path...}", needs: "path:write", query: "&", body: `{"Namespace": "team", "Items": {"a": "b"}}`},
		{operation: "DELETE /v1/var/{path...}", needs: "path:destroy", status: 204},
	}
}

func clusterRows() []routeRow {
	return []routeRow{
		{operation: "GET /v1/nodes", needs: "node:read"},
		{operation: "GET /v1/node/{id}", id: nodeID, needs: "node:read"},
		{operation: "GET /v1/node/{id}/allocations", id: nodeID, needs: "node:read"},
		{operation: "GET /v1/client/stats", needs: "node:read", query: "node_id=absent", status: 404},
		{operation: "PUT /v1/node/{id}/drain", id: nodeID, needs: "node:write", body: `{}`},
		{operation: "PUT /v1/node/{id}/eligibility", id: nodeID, needs: "node:write", body: `{"Eligibility": "eligible"}`},
		{operation: "PUT /v1/node/{id}/fence", needs: "node:fence", status: 404},
		{operation: "PUT /v1/node/{id}/purge", needs: "node:fence", status: 404},
		{operation: "GET /v1/node/pools", needs: "node_pool:read"},
		{operation: "PUT /v1/node/pools", needs: "node_pool:write", body: `{"Name": "hush"}`},
		{operation: "PUT /v1/node/pool/{id}", needs: "node_pool:write", body: `{"Name": "hush"}`},
		{operation: "GET /v1/node/pool/{id}", needs: "node_pool:read"},
		{operation: "GET /v1/node/pool/{id}/nodes", needs: "node_pool:read node:read"},
		{operation: "GET /v1/node/pool/{id}/jobs", needs: "node_pool:read list-jobs"},
		{operation: "DELETE /v1/node/pool/{id}", needs: "node_pool:delete"},

		{operation: "PUT /v1/search", needs: aRule, body: `{"Context": "all"}`},
		{operation: "PUT /v1/search/fuzzy", needs: aRule, body: `{"Context": "all", "Text": "hu"}`},
		{operation: "GET /v1/troubles", needs: aRule},
		{operation: "GET /v1/event/stream", needs: aRule, query: "topic=Absent", status: 400},
		{operation: "GET /v1/namespaces", needs: aRule},
		{operation: "GET /v1/namespace/{id}", id: "team", needs: strings.Join(namespaceRights, "|")},
		{operation: "PUT /v1/namespace", needs: management, body: `{"Name": "hush"}`},
		{operation: "PUT /v1/namespace/{id}", needs: management, body: `{"Name": "hush"}`},
		{operation: "DELETE /v1/namespace/{id}", needs: management},
		{operation: "PUT /v1/system/gc", needs: management},
		{operation: "PUT /v1/system/reconcile/summaries", needs: management},

		{operation: "GET /v1/status/leader", needs: nothing},
		{operation: "GET /v1/status/peers", needs: nothing},
		{operation: "GET /v1/agent/health", needs: nothing},
		{operation: "GET /v1/metrics", needs: "agent:read"},
		{operation: "GET /v1/agent/self", needs: "agent:read"},
		{operation: "GET /v1/agent/members", needs: "node:read"},
		{operation: "PUT /v1/agent/force-leave", needs: "agent:write", status: 400},
		{operation: "GET /v1/operator/raft/configuration", needs: "operator:read"},
		{operation: "DELETE /v1/operator/raft/peer", needs: "operator:write", status: 400},
		{operation: "GET /v1/operator/keyring/keys", needs: "operator:keyring-read"},
		{operation: "PUT /v1/operator/keyring/rotate", needs: "operator:keyring-rotate", status: 409},
		{operation: "GET /v1/operator/snapshot", needs: "operator:snapshot-save"},
		{operation: "PUT /v1/operator/snapshot", needs: management, status: 400},
	}
}

func aclRows(accessor string) []routeRow {
	const client = `{"Type": "client", "Policies": ["hush"]}`
	return []routeRow{
		{operation: "PUT /v1/acl/bootstrap", needs: nothing, status: 400},
		{operation: "GET /v1/acl/policies", needs: aToken},
		{operation: "GET /v1/acl/policy/self", needs: aToken},
		{operation: "GET /v1/acl/token/self", needs: aToken},
		{operation: "PUT /v1/acl/policy/{id}", needs: management, body: `{"Name": "hush", "Rules": "node { policy = \"read\" }"}`},
		{operation: "GET /v1/acl/policy/{id}", needs: management},
		{operation: "DELETE /v1/acl/policy/{id}", needs: management},
		{operation: "GET /v1/acl/tokens", needs: management},
		{operation: "PUT /v1/acl/token", needs: management, body: client},
		{operation: "GET /v1/acl/token/{id}", id: accessor, needs: management},
		{operation: "PUT /v1/acl/token/{id}", id: accessor, needs: management, body: client},
		{operation: "DELETE /v1/acl/token/{id}", id: accessor, needs: management},
	}
}

func TestEveryRouteNeedsItsRightAndNoOther(t *testing.T) {
	t.Parallel()
	g := startGuarded(t)
	var covered []string
	for _, row := range slices.Concat(g.jobRows(), g.allocRows(), volumeRows(), clusterRows(), aclRows(g.issue("spare", policy("team"), never))) {
		covered = append(covered, row.operation)
		g.try(row)
	}
	assert.ElementsMatch(t, httpapi.Operations(), covered, "each method of each route needs a row")

	request, reply := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
	request.Header.Set("X-Nomad-Token", root)
	httpapi.Forgetful(g.server).ServeHTTP(reply, request)
	require.Equal(t, http.StatusForbidden, reply.Code, "a route that names no right")
}

// try asks with all the tokens that are not enough, and then with the least that is.
func (g *guarded) try(row routeRow) {
	method, path, _ := strings.Cut(row.operation, " ")
	id := cmp.Or(row.id, "hush")
	path = strings.NewReplacer("{id}", id, "{name}", id, "{path...}", id).Replace(path) + "?" + cmp.Or(row.query, "namespace=team")
	refuses := func(who, secret, words string) {
		reply := g.as(secret, method, path, row.body)
		assert.Equal(g.t, 403, reply.status, "%s, with %s", row.operation, who)
		assert.Regexp(g.t, "^Permission denied: .*"+words, reply.body, "%s, with %s", row.operation, who)
	}
	if row.needs != nothing {
		refuses("no token", "", "")
		refuses("an unknown token", "guess", "token not found")
	}
	var least string
	switch row.needs {
	case nothing:
	case aToken, aRule:
		least = g.token(policy("other"))
	case management:
		least = root
		refuses("every right", g.token(policy("*", everyRight...)), "management token")
	default:
		var rights []string
		for choice := range strings.FieldsSeq(row.needs) {
			alike := strings.Split(choice, "|")
			rights = append(rights, alike[0])
			others := slices.DeleteFunc(slices.Clone(everyRight), func(right string) bool { return slices.Contains(alike, right) })
			name := alike[0][strings.Index(alike[0], ":")+1:]
			refuses("all but "+choice, g.token(policy("team", others...)), "("+name+"|a rule for)")
		}
		if !row.anywhere {
			refuses("all of another namespace", g.token(policy("other", namespaceRights...)), "")
		}
		if !row.anywhere && slices.ContainsFunc(rights, func(right string) bool { return slices.Contains(namespaceRights, right) }) {
			refuses("all but this namespace", g.token(policy("*", everyRight...)+"\nnamespace \"team\" { policy = \"deny\" }"), "")
		}
		least = g.token(policy("team", rights...))
	}
	reply := g.as(least, method, path, row.body)
	assert.Equal(g.t, cmp.Or(row.status, 200), reply.status, "%s, with the least token: %.300s", row.operation, reply.body)
}
