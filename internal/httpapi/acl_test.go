package httpapi_test

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/wire"
)

var never time.Time

func TestAccessControl(t *testing.T) {
	t.Parallel()
	g := startGuarded(t)
	for _, test := range []struct {
		name string
		run  func(*guarded)
	}{
		{"mixed replies show only what is in sight", (*guarded).sight},
		{"a lesser right does not reveal what a greater one guards", (*guarded).lesserRights},
		{"what a job does takes rights of its own", (*guarded).powers},
		{"every way to run a job asks for them", (*guarded).waysToRun},
		{"a wait ends with its token", (*guarded).waits},
		{"storage stays in its namespace", (*guarded).storage},
		{"a task reads its own variables", (*guarded).templates},
		{"secrets_from needs the right to read its variable", (*guarded).secretsFrom},
		{"the audit log names what only a body or a reply does", (*guarded).audited},
		{"tokens and policies", (*guarded).credentials},
		{"a stream from before ACLs ends when they come on", (*guarded).comingOn},
	} {
		t.Run(test.name, func(t *testing.T) {
			g.t = t
			test.run(g)
		})
	}
}

func withTask(id string, change func(*api.Task)) *api.Job {
	job := inTeam(newJob(id))
	task := job.TaskGroups[0].Tasks[0]
	task.Resources = &api.Resources{CPU: new(10), MemoryMB: new(10)}
	change(task)
	return job
}

func privileged(task *api.Task) { task.SetConfig("privileged", true) }

func (g *guarded) sight() {
	// One plugin job has an allocation, and one job waits for a volume.
	g.submit(withTask("hush-plugin", func(task *api.Task) { task.CSIPluginConfig = &api.TaskCSIPluginConfig{ID: "late", Type: "controller"} }))
	waiting := inTeam(newJob("hush-waiting"))
	waiting.Datacenters = []string{"nowhere"}
	g.submit(waiting)
	require.NoError(g.t, g.link.Report(g.t.Context(), wire.Report{Allocs: []*model.AllocStatus{{
		ID: model.AllocID(g.alloc), Phase: model.Running, Services: []model.ServiceStatus{{Name: "web"}},
	}}}))
	insider, outsider := g.token(policy("team", everyRight...)), g.token(policy("other", everyRight...))
	for path, body := range map[string]string{
		"jobs": "", "allocations": "", "evaluations": "", "deployments": "", "volumes": "", "vars": "", "namespaces": "", "troubles": "",
		"services": "", "service/web": "", "metrics": "", "node/" + nodeID + "/allocations": "", "node/pool/default/jobs": "",
		"plugin/csi/late": "", "plugin/csi/late/why": "",
		"search": `{"Context": "all"}`, "search/fuzzy": `{"Context": "all", "Text": "hu"}`,
	} {
		method, path := map[bool]string{true: "GET", false: "PUT"}[body == ""], "/v1/"+path+"?namespace=*"
		assert.Regexp(g.t, "hush|team", g.must(insider, method, path, body), path)
		assert.NotRegexp(g.t, "hush|team", g.must(outsider, method, path, body), path)
	}
	assert.Contains(g.t, g.must(outsider, "GET", "/v1/plugin/csi/late/why", ""), `"Well":false`)
	assert.NotRegexp(g.t, `plugin=|node=|namespace=`, g.must(g.token(policy("team", "agent:read")), "GET", "/v1/metrics?format=prometheus", ""))

	// The stream replays from the start, and the last event is the outsider's own.
	g.must(root, "PUT", "/v1/volume/csi/last/create", volumeIn("other", newVolume("last")))
	defer g.SetSecretID(root)
	for secret, sees := range map[string]bool{root: true, g.token(policy("other", namespaceRights...)): false} {
		g.SetSecretID(secret)
		stream := g.subscribe("*", 1, nil)
		stream.until("CSIVolumeRegistered", "last")
		for _, told := range []string{"JobRegistered hush", "CSIVolumeRegistered hush", "NodeRegistration " + nodeID} {
			assert.Equal(g.t, sees, slices.Contains(stream.told(), told), told)
		}
		assert.Equal(g.t, sees, strings.Contains(encoded(stream.seen), "hush"))
	}
}

func (g *guarded) lesserRights() {
	lister, reader := g.token(policy("team", "list-jobs")), g.token(policy("team", "list-jobs", "read-job"))
	guess := "/v1/jobs?namespace=team&filter=" + url.QueryEscape(`TaskGroups.0.Tasks.0.Config.command contains "true"`)
	assert.Contains(g.t, g.as(reader, "GET", guess, "").body, `"hush"`)
	assert.NotContains(g.t, g.as(lister, "GET", guess, "").body, `"hush"`)
	const search = `{"Context": "jobs", "Text": "bin/tr"}`
	assert.Contains(g.t, g.must(reader, "PUT", "/v1/search/fuzzy?namespace=team", search), "/bin/true")
	assert.NotContains(g.t, g.must(lister, "PUT", "/v1/search/fuzzy?namespace=team", search), "/bin/true")

	for secret, shown := range map[string]bool{root: true, g.token(policy("team", "path:write", "path:destroy")): false} {
		for _, method := range []string{"PUT", "DELETE"} {
			conflict := g.as(secret, method, "/v1/var/hush?namespace=team&cas=1", `{"Items": {"a": "b"}}`)
			require.Equal(g.t, 409, conflict.status)
			assert.Equal(g.t, shown, strings.Contains(conflict.body, `"value"`), method)
		}
	}
	narrow := g.token(`namespace "team" { variables { path "app/*" { capabilities = ["write", "read"] } } }
		node_pool "gpu-*" { policy = "write" }`)
	g.must(narrow, "PUT", "/v1/var/app/a?namespace=team", `{"Items": {"a": "b"}}`)
	g.denied(`write on variable "hush"`, narrow, "PUT", "/v1/var/hush?namespace=team", `{"Items": {"a": "b"}}`)
	assert.NotContains(g.t, g.must(narrow, "GET", "/v1/vars?namespace=team", ""), "hush")
	g.must(narrow, "PUT", "/v1/node/pools", `{"Name": "gpu-1"}`)
	g.denied(`write on node_pool "cpu"`, narrow, "PUT", "/v1/node/pools", `{"Name": "cpu"}`)
	assert.NotContains(g.t, g.must(narrow, "GET", "/v1/node/pools", ""), "default")
}

func (g *guarded) powers() {
	const write = `namespace "team" { policy = "write" }` + "\n"
	under := func(driver, config string) string {
		return fmt.Sprintf("task \"t\" {\ndriver = %q\nconfig {\ncommand = \"/bin/true\"\n%s\n}\n}", driver, config)
	}
	exec := func(config string) string { return under("exec", config) }
	docker := func(config string) string { return under("docker", "image = \"a\"\n"+config) }
	inTask := func(more string) string { return strings.TrimSuffix(exec(""), "}") + more + "\n}" }
	const hostVolume = "volume \"v\" {\ntype = \"host\"\nsource = \"certs\"\nread_only = %t\n}\n"
	for group, right := range map[string]string{
		exec(""): "", docker(`cap_add = ["chown"]`): "", docker(`volumes = ["local/a:/a"]`): "", docker(`security_opt = ["no-new-privileges"]`): "",
		inTask(`user = "1000"`): "",

		under("raw_exec", ""): "run-privileged", exec("privileged = true"): "run-privileged", exec(`pid_mode = "host"`): "run-privileged",
		exec(`ipc_mode = "host"`): "run-privileged", exec(`cap_add = ["setuid"]`): "run-privileged", inTask(`user = "root"`): "run-privileged",
		inTask(`user = "00"`): "run-privileged", inTask(`user = "$${meta.user}"`): "run-privileged", docker(`cap_add = ["sys_admin"]`): "run-privileged",
		docker(`security_opt = ["seccomp=unconfined"]`): "run-privileged", docker(`devices = [{ host_path = "/dev/sda" }]`): "run-privileged",
		docker(`userns_mode = "host"`): "run-privileged", docker(`load = "a.tar"`): "run-privileged",

		docker(`volumes = ["/etc:/a"]`): "mount-host", docker(`volumes = ["local/../../x:/a"]`): "mount-host", docker(`volumes = ["$${DIR}:/a"]`): "mount-host",
		inTask("csi_plugin {\nid = \"p\"\ntype = \"controller\"\n}"): "csi-register-plugin",
		fmt.Sprintf(hostVolume, true) + exec(""):                     "host_volume:mount-readonly",
		fmt.Sprintf(hostVolume, false) + exec(""):                    "host_volume:mount-readwrite",
	} {
		job, err := g.Jobs().ParseHCL("job \"power\" {\ngroup \"g\" {\n"+group+"\n}\n}", false)
		require.NoError(g.t, err, group)
		if right == "" {
			g.must(g.token(write), "PUT", "/v1/job/power/plan", jobInTeam(job))
			continue
		}
		for _, path := range []string{"/v1/jobs", "/v1/job/power", "/v1/job/power/plan"} {
			g.denied(strings.TrimPrefix(right, "host_volume:"), g.token(write), "PUT", path, jobInTeam(job))
		}
		g.must(g.token(write+policy("team", right)), "PUT", "/v1/job/power/plan", jobInTeam(job))
	}
	user := newJob("user")
	user.TaskGroups[0].Volumes = map[string]*api.VolumeRequest{"v": {Name: "v", Type: "csi", Source: "hush", AccessMode: "single-node-writer", AttachmentMode: "file-system"}}
	g.denied("csi-mount-volume", g.token(policy("team", "submit-job")), "PUT", "/v1/jobs", jobInTeam(user))
	g.must(g.token(policy("team", "submit-job", "csi-mount-volume")), "PUT", "/v1/job/user/plan", jobInTeam(user))
}

func (g *guarded) waysToRun() {
	plain := g.token(`namespace "team" { policy = "write" }`)
	trusted := g.token(`namespace "team" { policy = "write", capabilities = ["run-privileged", "alloc-node-exec"] }`)
	needsTrust := func(path, body string) {
		g.t.Helper()
		g.denied("run-privileged", plain, "PUT", path+"?namespace=team", body)
		g.must(trusted, "PUT", path+"?namespace=team", body)
	}
	periodic, parameterized := withTask("periodic", privileged), withTask("parameterized", privileged)
	periodic.Type, periodic.Periodic = new("batch"), &api.PeriodicConfig{Spec: new("0 0 1 1 *"), SpecType: new("cron")}
	parameterized.Type, parameterized.ParameterizedJob = new("batch"), &api.ParameterizedJobConfig{}
	needsTrust("/v1/jobs", jobInTeam(periodic))
	needsTrust("/v1/jobs", jobInTeam(parameterized))
	needsTrust("/v1/job/periodic/periodic/force", "")
	needsTrust("/v1/job/parameterized/dispatch", `{}`)

	deployment := g.submit(withTask("mighty", privileged)).DeploymentID
	exec := "/v1/client/allocation/" + g.allocOf("mighty") + "/exec?task=work"
	g.denied("alloc-node-exec", plain, "GET", exec, "")
	require.Equal(g.t, 400, g.as(trusted, "GET", exec, "").status)
	for _, verb := range []string{"promote", "allocation-health", "fail"} {
		g.denied("run-privileged", plain, "PUT", "/v1/deployment/"+verb+"/"+deployment, `{}`)
	}
	needsTrust("/v1/deployment/pause/"+deployment, `{}`)
	needsTrust("/v1/job/mighty/scale", `{"Target": {"Group": "main"}, "Count": 2}`)
	needsTrust("/v1/job/mighty/stable", `{"JobVersion": 0, "Stable": true}`)

	// A harmless version may take its place, but not one whose failure would bring it back.
	harmless := withTask("mighty", func(*api.Task) {})
	g.must(plain, "PUT", "/v1/jobs", jobInTeam(harmless))
	harmless.Update = &api.UpdateStrategy{AutoRevert: new(true)}
	needsTrust("/v1/jobs", jobInTeam(harmless))
	needsTrust("/v1/job/mighty/revert", `{"JobVersion": 0}`)
}

// open begins a read, and delivers its status and all of its body once that has ended.
func (g *guarded) open(secret, path string) <-chan string {
	request, err := http.NewRequestWithContext(g.t.Context(), http.MethodGet, g.url+path, nil)
	require.NoError(g.t, err)
	request.Header.Set("Authorization", "Bearer "+secret)
	ended, begun := make(chan string, 1), make(chan struct{})
	go func() {
		reply, err := http.DefaultClient.Do(request)
		if close(begun); err != nil {
			ended <- err.Error()
			return
		}
		defer reply.Body.Close()
		text, err := io.ReadAll(reply.Body)
		ended <- fmt.Sprint(reply.StatusCode, " ", string(text), err)
	}()
	if !strings.Contains(path, "wait=") {
		<-begun
	}
	return ended
}

func (g *guarded) waits() {
	rules := policy("team", "list-jobs", "read-job", "read-fs")
	hold := func(secret string) map[string]<-chan string {
		const blocks = "?namespace=team&wait=5m&index=99999999"
		return map[string]<-chan string{
			"list": g.open(secret, "/v1/jobs"+blocks), "read": g.open(secret, "/v1/job/hush"+blocks),
			"events": g.open(secret, "/v1/event/stream?namespace=team&topic=Service:none"), "file": g.open(secret, "/v1/client/fs/stream/"+g.alloc+"?path=file"),
		}
	}
	end := func(held map[string]<-chan string, words string) {
		g.t.Helper()
		for name, ended := range held {
			select {
			case text := <-ended:
				assert.Regexp(g.t, map[bool]string{true: "^200 (?s:.*)unexpected EOF", false: "Permission denied: " + words}[name == "file"], text, name)
			case <-time.After(30 * time.Second):
				g.t.Errorf("%s outlasts its token", name)
			}
		}
	}
	kept := hold(g.token(rules))
	accessor := g.issue("revoked", rules, never)
	held := hold("revoked")
	g.must(root, "DELETE", "/v1/acl/token/"+accessor, "")
	end(held, "ACL token not found")

	g.issue("narrowed", rules, never)
	held = hold("narrowed")
	g.must(root, "PUT", "/v1/acl/policy/narrowed", encoded(api.ACLPolicy{Name: "narrowed", Rules: `namespace "team" { policy = "deny" }`}))
	delete(held, "events") // It goes on, and shows what the other rules allow.
	end(held, "this needs")

	g.issue("expiring", rules, time.Now().Add(3*time.Second))
	held = hold("expiring")
	delete(held, "file") // On a slow machine it may never have begun.
	end(held, "ACL token expired")
	for name, ended := range kept {
		assert.Empty(g.t, ended, "%s ended although its token is good", name)
	}
}

func (g *guarded) storage() {
	other := g.token(policy("other", everyRight...))
	volume := func(id string, change func(*api.CSIVolume)) string {
		v := newVolume(id)
		change(v)
		return volumeIn("other", v)
	}
	theirs := newVolume("hush-real")
	theirs.ExternalID = "real"
	g.must(g.token(policy("team", "csi-write-volume")), "PUT", "/v1/volume/csi/hush-real", volumeIn("team", theirs))
	alias := volume("alias", func(v *api.CSIVolume) { v.ExternalID = "real" })
	g.denied("belongs to another namespace", other, "PUT", "/v1/volume/csi/alias", alias)
	g.denied("validate = false", other, "PUT", "/v1/volume/csi/early", volume("early", func(v *api.CSIVolume) {
		v.ExternalID, v.Parameters = "made-later", map[string]string{"berth/validate": "false"}
	}))
	g.denied("management token", other, "PUT", "/v1/volume/csi/copy/create", volume("copy", func(v *api.CSIVolume) { v.SnapshotID = "unrecorded" }))
	g.denied("management token", other, "DELETE", "/v1/volumes/snapshot?namespace=other&plugin_id=disk&snapshot_id=unrecorded", "")
	clone := g.as(other, "PUT", "/v1/volume/csi/copy/create", volume("copy", func(v *api.CSIVolume) { v.CloneID = "real" }))
	assert.Contains(g.t, clone.body, "belongs to another namespace")

	g.must(root, "PUT", "/v1/volume/csi/alias", alias)
	g.denied("every namespace that shares", other, "DELETE", "/v1/volume/csi/alias/delete?namespace=other", "")
	g.must(other, "DELETE", "/v1/volume/csi/alias?namespace=other", "")
}

func (g *guarded) templates() {
	paths := []string{"nomad/jobs", "nomad/jobs/app", "nomad/jobs/app/main", "nomad/jobs/app/main/work", "nomad/jobs/app/main/next", "nomad/jobs/apple", "shared/key"}
	for _, path := range paths {
		g.must(root, "PUT", "/v1/var/"+path+"?namespace=team", `{"Items": {"a": "b"}}`)
	}
	g.submit(withTask("app", func(task *api.Task) {
		task.Templates = []*api.Template{{DestPath: new("x"), SourcePath: new("local/any")}}
	}))
	query := wire.Query{Alloc: model.AllocID(g.allocOf("app")), Task: "work"}
	reads := func(want ...string) {
		g.t.Helper()
		var read, listed []string
		for _, path := range paths {
			query.Subject, query.Name = wire.OneVariable, path
			if found, err := g.link.Lookup(g.t.Context(), query); !problem.Is(err, problem.Denied) {
				require.NoError(g.t, err)
				read = append(read, found.Variables[0].Key.Path)
			}
		}
		query.Subject, query.Name = wire.VariableList, ""
		found, err := g.link.Lookup(g.t.Context(), query)
		require.NoError(g.t, err)
		for _, v := range found.Variables {
			listed = append(listed, v.Key.Path)
		}
		assert.ElementsMatch(g.t, want, read)
		assert.ElementsMatch(g.t, want, listed)
	}
	own := paths[:4:4]
	reads(own...)
	for binding, applies := range map[api.JobACL]bool{
		{Namespace: "team"}: true, {Namespace: "team", JobID: "app"}: true, {Namespace: "team", JobID: "app", Group: "main", Task: "work"}: true,
		{}: false, {Namespace: "other"}: false, {Namespace: "team", JobID: "apple"}: false, {Namespace: "team", JobID: "app", Group: "main", Task: "next"}: false,
	} {
		g.must(root, "PUT", "/v1/acl/policy/bound", encoded(api.ACLPolicy{
			Name: "bound", JobACL: &binding, Rules: `namespace "*" { variables { path "shared/*" { capabilities = ["read"] } } }`,
		}))
		if applies {
			reads(append(own, "shared/key")...)
		} else {
			reads(own...)
		}
	}
}

func (g *guarded) credentials() {
	made, _, err := g.ACLTokens().Create(&api.ACLToken{Type: "client", Policies: []string{"late"}, ExpirationTTL: time.Hour}, nil)
	require.NoError(g.t, err)
	require.Equal(g.t, made.CreateTime.Add(time.Hour), *made.ExpirationTime)
	g.denied("node:read", made.SecretID, "GET", "/v1/nodes", "")
	for _, name := range []string{"late", "anonymous"} {
		g.must(root, "PUT", "/v1/acl/policy/"+name, encoded(api.ACLPolicy{Name: name, Rules: policy("team", "node:read")}))
	}
	g.must(made.SecretID, "GET", "/v1/nodes", "")
	g.must("", "GET", "/v1/nodes", "")
	g.denied("not found", made.AccessorID, "GET", "/v1/nodes", "")
	g.denied("node:read", g.token(policy("team")), "GET", "/v1/nodes", "")

	g.must(made.SecretID, "GET", "/v1/acl/policy/late", "")
	assert.NotContains(g.t, g.must(made.SecretID, "GET", "/v1/acl/policies", ""), "anonymous")
	assert.Contains(g.t, g.must(made.SecretID, "GET", "/v1/acl/token/self", ""), made.SecretID)
	assert.NotContains(g.t, g.must(made.SecretID, "GET", "/v1/acl/token/"+made.AccessorID, ""), made.SecretID)
	assert.NotContains(g.t, encoded(g.server.State().Token(made.AccessorID)), made.SecretID)

	for body, words := range map[string]string{
		`{"Type": "root"}`:                                                                       "Type must be",
		`{"Type": "client"}`:                                                                     "needs from 1 to 64 policies",
		`{"Type": "management", "Policies": ["a"]}`:                                              "takes no policies",
		`{"Type": "management", "TTL": "1h"}`:                                                    "TTL: unknown field",
		`{"Type": "management", "ExpirationTTL": "25h"}`:                                         "from 1m0s to 24h0m0s",
		`{"Type": "management", "ExpirationTTL": "-1h"}`:                                         "from 1m0s to 24h0m0s",
		`{"Type": "management", "SecretID": "chosen"}`:                                           "cannot be given its SecretID",
		`{"Type": "management", "Roles": [{"Name": "a"}]}`:                                       "roles are not supported",
		`{"Type": "management", "ExpirationTTL": "2h", "AccessorID": "` + made.AccessorID + `"}`: "expiry cannot change",
	} {
		reply := g.as(root, "PUT", "/v1/acl/token", body)
		assert.Equal(g.t, 400, reply.status, body)
		assert.Contains(g.t, reply.body, words)
	}

	require.NoError(g.t, g.server.Enforce(g.t.Context(), false))
	g.must("guess", "GET", "/v1/jobs", "")
	assert.Contains(g.t, g.as(root, "PUT", "/v1/acl/token", `{"Type": "management"}`).body, "ACL support disabled")
}
