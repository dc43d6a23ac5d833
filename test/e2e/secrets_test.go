package e2e

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/strict"
)

// filesWith lists the files beneath a directory that hold one of the markers, except in the tasks' own
// directories for secrets, which are in memory.
func filesWith(t *testing.T, dir string, markers ...string) (found []string) {
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		var content []byte
		if err == nil && entry.IsDir() && entry.Name() == "secrets" {
			return fs.SkipDir
		} else if err == nil && entry.Type().IsRegular() {
			content, err = os.ReadFile(path)
		}
		if slices.ContainsFunc(markers, func(marker string) bool { return bytes.Contains(content, []byte(marker)) }) {
			found = append(found, strings.TrimPrefix(path, dir+"/"))
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}))
	return found
}

const (
	inSpec, inVariable, inFlag, inRequest = "marker-spec-71aa", "marker-variable-02bd", "marker-flag-c3e9", "marker-request-5d44"
	// inJob goes back to whoever asks for the job, and so only from there.
	inJob   = "marker-job-8e10"
	echoing = "the array is on fire"
)

// witness keeps all that an agent has shown.
type witness struct {
	*rig.Agent
	shown map[string]string
	// tokens are the secrets of ACL tokens. Every request carries the first.
	tokens []string
}

func newWitness(t *testing.T) *witness {
	a := rig.New(t, "-config", rig.File(t, "agent.hcl", rig.Permissive+rig.ACLs), "-log-level", "debug").Start()
	w := &witness{Agent: a, shown: map[string]string{}, tokens: []string{a.Bootstrap()}}
	t.Setenv("BERTH_TOKEN", w.tokens[0])
	return w
}

func (w *witness) try(input string, args ...string) string {
	output := w.Command(input, args...).Output
	w.shown["berth "+strings.Join(args, " ")] += output
	return output
}

func (w *witness) open(path string) io.ReadCloser {
	request, err := http.NewRequestWithContext(rig.Context(w.T), http.MethodGet, rig.Address+path, nil)
	require.NoError(w.T, err)
	request.Header.Set("X-Nomad-Token", w.tokens[0])
	reply, err := http.DefaultClient.Do(request)
	require.NoError(w.T, err)
	require.Equal(w.T, http.StatusOK, reply.StatusCode, path)
	w.shown[path] += fmt.Sprint(reply.Header)
	return reply.Body
}

// look asks about a job that waits for a volume, in every way that there is.
func (w *witness) look(alloc rig.Alloc, volume string) {
	job, about := "/v1/job/"+alloc.JobID, "/v1/volume/csi/"+volume
	for _, path := range []string{
		"/v1/jobs", job, job + "/why", job + "/versions", job + "/allocations", job + "/evaluations", job + "/deployments", job + "/summary",
		"/v1/allocations", "/v1/allocation/" + alloc.ID, "/v1/allocation/" + alloc.ID + "/why", "/v1/evaluations", "/v1/deployments",
		"/v1/volumes?type=csi", about, about + "/why", about + "/trace", "/v1/volumes/snapshot?plugin_id=strict",
		"/v1/plugins?type=csi", "/v1/plugin/csi/strict", "/v1/plugin/csi/strict/why", "/v1/troubles",
		"/v1/nodes", "/v1/node/" + alloc.NodeID, "/v1/node/" + alloc.NodeID + "/allocations", "/v1/vars",
		"/v1/agent/self", "/v1/agent/health", "/v1/metrics", "/v1/metrics?format=prometheus",
		"/v1/operator/snapshot", "/v1/operator/keyring/keys", "/v1/acl/tokens", "/v1/acl/policies", "/ui/", "/ui/volumes",
	} {
		body := w.open(path)
		text, err := io.ReadAll(body)
		require.NoError(w.T, errors.Join(err, body.Close()))
		w.shown[path] += string(text)
	}
}

func TestNoMarkerShowsAnywhere(t *testing.T) {
	if !enter(t) {
		return
	}
	w := newWitness(t)
	a := w.Agent
	events := w.open("/v1/event/stream?namespace=*")
	defer events.Close()
	p := a.Plugin(strict.Settings{EchoSecrets: true, Snapshots: true, Expand: strict.ExpandOnline})
	failing := func(rpc strict.RPC, code codes.Code, marker string, meanwhile func()) {
		fault := p.Fault(strict.Fault{RPC: rpc, Code: code, Message: echoing})
		meanwhile()
		require.Contains(t, p.Reached(fault).Message, marker, rpc)
		require.NoError(t, fault.Clear())
	}
	a.Berth("var", "put", "storage/array", "key="+inVariable)
	flags := fmt.Sprintf("mount_options { mount_flags = [\"password=%s\"] }\n", inFlag)
	for id, v := range map[string]struct {
		marker, spec string
		steps        []strict.RPC
	}{
		"own":  {inSpec, fmt.Sprintf("secrets { key = %q }\n", inSpec), []strict.RPC{strict.Attach, strict.Publish}},
		"from": {inVariable, "secrets_from = \"storage/array\"\n", []strict.RPC{strict.Stage}},
	} {
		spec := rig.Volume{ID: id, More: flags + v.spec}
		refused := func(rpc strict.RPC, marker, input string, args ...string) {
			failing(rpc, codes.InvalidArgument, marker, func() { require.Contains(t, w.try(input, args...), echoing, rpc) })
		}
		refused(strict.Create, v.marker, spec.String(), "volume", "create", "-")
		refused(strict.Stage, v.marker, spec.String(), "plugin", "check", "strict", "-")
		a.Create(spec)
		refused(strict.CreateSnapshot, inRequest, "", "volume", "snapshot", "create", "-secret", "more="+inRequest, id, id+"-refused")
		w.try("", "volume", "snapshot", "create", "-secret", "more="+inRequest, id, id)
		refused(strict.DeleteSnapshot, v.marker, "", "volume", "snapshot", "delete", "strict", id)
		refused(strict.Delete, inRequest, "", "volume", "delete", "-secret", "more="+inRequest, id)
		for _, rpc := range v.steps {
			job := rig.Job{ID: id + "-" + strings.ToLower(string(rpc)), Volume: id, InTask: fmt.Sprintf("env { TOKEN = %q }", inJob)}
			failing(rpc, codes.Internal, v.marker, func() {
				a.Submit(job)
				alloc, _ := a.Waiting(job.ID, problem.PluginFailed)
				if w.look(alloc, id); rpc == strict.Stage {
					w.try("", "job", "status", job.ID)
					w.try("", "alloc", "status", alloc.ID)
					w.try("", "volume", "status", id)
					require.Contains(t, w.try("", "volume", "trace", id), echoing)
					require.Contains(t, w.try("", "why", job.ID), echoing)
				}
			})
			a.Running(job.ID)
			if rpc == strict.Publish {
				assert.Empty(t, filesWith(t, a.DataDir, inSpec, inVariable, inFlag, inRequest, inJob))
			}
			failing(strict.Detach, codes.Internal, v.marker, func() {
				w.try("", "job", "stop", "-detach", job.ID)
				alloc, _ := a.Waiting(job.ID, problem.PluginFailed)
				w.look(alloc, id)
			})
			a.Settled(job.ID)
		}
	}
	w.beRefused()
	w.try("", "doctor", "-data-dir", a.DataDir)
	a.Submit(rig.Job{ID: "the-last-event"})
	for lines := bufio.NewReader(events); !strings.Contains(w.shown["events"], "the-last-event"); {
		line, err := lines.ReadString('\n')
		require.NoError(t, err)
		w.shown["events"] += line
	}
	w.shown["log"] = a.Log()
	w.requireNoMarker()
	require.Contains(t, a.Berth("var", "get", "storage/array"), inVariable)
}

// beRefused asks with a token that may not, and with one that the cluster does not know.
func (w *witness) beRefused() {
	w.tokens = append(w.tokens, w.Token("reader", `namespace "default" { policy = "read" }`), "0badc0de-5ec2-4e70-8000-00000000beef")
	for _, token := range w.tokens[1:] {
		w.shown["refusals"] += w.Refused("", "var", "put", "-token", token, "storage/other", "key="+inVariable)
	}
	require.Contains(w.T, w.shown["refusals"], "Permission denied")
	require.NotEmpty(w.T, filesWith(w.T, w.DataDir+"/audit", "storage/other"))
}

// withJob matches the places that give a job back as it was submitted.
var withJob = regexp.MustCompile(`^events$|^/v1/(job/[^/]+(/versions)?|allocation/[^/]+|node/[^/]+/allocations)$`)

// requireNoMarker also requires the plugin's words where they belong, which shows that the right places were searched.
func (w *witness) requireNoMarker() {
	for _, where := range []string{"log", "events", "/v1/troubles", "/v1/volume/csi/from/why", "/v1/volume/csi/own/trace"} {
		assert.Contains(w.T, w.shown[where], echoing, where)
	}
	for where, text := range w.shown {
		markers := append([]string{inSpec, inVariable, inFlag, inRequest}, w.tokens...)
		if !withJob.MatchString(where) {
			markers = append(markers, inJob)
		}
		for _, marker := range markers {
			if at := strings.Index(text, marker); at >= 0 {
				assert.Fail(w.T, "a marker shows", "in %s: …%s", where, text[max(0, at-200):at+len(marker)])
			}
		}
	}
	assert.Empty(w.T, filesWith(w.T, w.DataDir, append([]string{inSpec, inVariable, inFlag, inRequest, inJob}, w.tokens...)...))
}

func TestSecretsFromFollowsItsVariable(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	p := a.Plugin(strict.Settings{Snapshots: true, Expand: strict.ExpandOnline})
	demand := func(value string) {
		require.NoError(t, p.Configure(strict.Settings{Secrets: map[string]string{"key": value}, Snapshots: true, Expand: strict.ExpandOnline}))
	}
	write := func(value string) { a.Berth("var", "put", "-force", "storage/array", "key="+value) }
	demand("one")
	const from = "secrets_from = \"storage/array\"\n"
	a.Berth("namespace", "apply", "other")
	a.Berth("var", "put", "-namespace", "other", "storage/array", "key=one")
	require.Contains(t, a.Refused(rig.Volume{ID: "v", More: from}.String(), "volume", "create", "-"), `the variable "storage/array", which namespace "default" does not have`)
	a.Submit(rig.Job{ID: "maker", Volume: "made", InVolume: "create {\nplugin_id = \"strict\"\n" + from + "}"})
	a.Blocked("maker", problem.SecretsMissing)
	require.Empty(t, p.Made())
	write("one")
	a.Running("maker")
	a.Berth("job", "stop", "maker")
	a.Create(rig.Volume{ID: "v", More: from + `capacity_min = "1MiB"`})

	// A refused call is repeated when the variable changes, on the controller and on the node.
	demand("two")
	held := p.Fault(strict.Fault{RPC: strict.Attach, When: strict.After, Hold: true})
	a.Submit(rig.Job{ID: "db", Volume: "v"})
	a.Waiting("db", problem.PluginRefused)
	write("two")
	p.Reached(held)
	demand("three")
	require.NoError(t, held.Clear())
	a.UntilLatest("db", func(alloc rig.Alloc) bool {
		return len(alloc.Waits) > 0 && alloc.Waits[0].Step == "stage" && alloc.Waits[0].Code == problem.PluginRefused
	})
	write("three")
	a.Running("db")

	// A spec that names no secrets keeps the variable.
	a.Create(rig.Volume{ID: "v", More: `capacity_min = "2MiB"`})
	require.Equal(t, "storage/array", a.Volume("v").Parameters["berth/secrets_from"])
	a.Berth("volume", "snapshot", "create", "v", "kept")

	// Without the variable, what is mounted is undone with its last values, and new users wait.
	a.Berth("var", "purge", "storage/array")
	a.Berth("job", "stop", "db")
	a.Settled("db")
	p.Clean()
	a.Submit(rig.Job{ID: "next", Volume: "v"})
	_, why := a.Waiting("next", problem.SecretsMissing)
	require.Equal(t, []string{"v", "alpha", "attach"}, []string{why.Volume, why.Node, why.Step})
	require.Contains(t, why.WayOut, "berth var put")
	require.Contains(t, a.Refused("", "volume", "delete", "made[0]"), "-secret")
	a.Berth("volume", "delete", "-secret", "key=three", "made[0]")
	write("three")
	a.Running("next")
	a.Berth("job", "stop", "next")

	// A snapshot follows the variable beyond the end of its volume.
	a.Berth("volume", "delete", "v")
	demand("four")
	write("four")
	a.Berth("volume", "snapshot", "delete", "strict", "kept")
	p.Clean()
}
