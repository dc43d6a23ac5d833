package httpapi_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat/events"
	"github.com/berth-project/berth/internal/wire"
)

const fromNow = math.MaxUint64

// subscription reads a stream through Nomad's client.
type subscription struct {
	t      *testing.T
	frames <-chan *api.Events
	seen   []api.Event
}

func (f *fixture) subscribe(namespace string, index uint64, topics map[api.Topic][]string) *subscription {
	f.t.Helper()
	ctx, cancel := context.WithTimeout(f.t.Context(), 30*time.Second)
	f.t.Cleanup(cancel)
	frames, err := f.EventStream().Stream(ctx, topics, index, &api.QueryOptions{Namespace: namespace})
	require.NoError(f.t, err)
	return &subscription{t: f.t, frames: frames}
}

// until returns the first event of the type that has the key, or any key if that is empty.
func (s *subscription) until(kind, key string) *api.Event {
	s.t.Helper()
	for {
		if i := slices.IndexFunc(s.seen, func(e api.Event) bool { return e.Type == kind && (key == "" || e.Key == key) }); i >= 0 {
			return &s.seen[i]
		}
		frame, open := <-s.frames
		require.True(s.t, open, "no %s of %q among %v", kind, key, s.told())
		require.NoError(s.t, frame.Err)
		if len(s.seen) > 0 {
			require.Greater(s.t, frame.Index, s.seen[len(s.seen)-1].Index)
		}
		s.seen = append(s.seen, frame.Events...)
	}
}

func (s *subscription) told() (all []string) {
	for _, e := range s.seen {
		all = append(all, e.Type+" "+e.Key)
	}
	return all
}

func TestEventsFollowTheState(t *testing.T) {
	f := start(t)
	all := f.subscribe("*", 0, nil)
	node, err := all.until("NodeRegistration", nodeID).Node()
	require.NoError(t, err)
	require.Equal(t, "one", node.Name)
	require.Contains(t, all.until("CSIPluginUpdated", "disk").Payload, "Plugin")

	f.submit(newJob("plugin"))
	served := *f.server.State().Node(nodeID)
	served.Plugins = slices.Clone(served.Plugins)
	served.Plugins[0].Alloc = model.AllocID(all.until("AllocationCreated", "").Key)
	require.NoError(t, f.link.Report(t.Context(), wire.Report{Node: &served}))
	all.seen = nil

	volume := newVolume("data")
	volume.Secrets, volume.MountOptions = api.CSISecrets{"key": "hunter2"}, &api.CSIMountOptions{MountFlags: []string{"pass=hunter2"}}
	_, _, err = f.CSIVolumes().Create(volume, nil)
	require.NoError(t, err)
	job := newJob("db")
	job.TaskGroups[0].Volumes = map[string]*api.VolumeRequest{"v": {
		Name: "v", Type: "csi", Source: "data", AccessMode: "single-node-writer", AttachmentMode: "file-system", MountOptions: volume.MountOptions,
	}}
	task := job.TaskGroups[0].Tasks[0].SetConfig("args", []string{"hunter2"})
	task.Env, task.Templates = map[string]string{"KEY": "hunter2"}, []*api.Template{{EmbeddedTmpl: new("hunter2"), DestPath: new("local/key")}}
	eval := f.submit(job)
	require.Empty(t, eval.StatusDescription)

	registered, err := all.until("JobRegistered", "db").Job()
	require.NoError(t, err)
	require.Equal(t, "exec", registered.TaskGroups[0].Tasks[0].Driver)
	evaluated, err := all.until("EvaluationUpdated", eval.ID).Evaluation()
	require.NoError(t, err)
	require.Equal(t, "db", evaluated.JobID)
	alloc, err := all.until("AllocationCreated", "").Allocation()
	require.NoError(t, err)
	deployment, err := all.until("DeploymentStatusUpdate", alloc.DeploymentID).Deployment()
	require.NoError(t, err)
	require.Equal(t, "db", deployment.JobID)
	require.Contains(t, all.until("CSIVolumeClaim", "data").Payload["Volume"].(map[string]any)["WriteAllocs"], alloc.ID)

	_, _, err = f.Jobs().Deregister("db", true, nil)
	require.NoError(t, err)
	_, purged, err := all.until("JobDeregistered", "db").DeregisteredJob()
	require.NoError(t, err)
	require.True(t, purged)
	all.until("AllocationUpdateDesiredStatus", alloc.ID)
	_, err = f.Nodes().ToggleEligibility(nodeID, false, nil)
	require.NoError(t, err)
	all.until("NodeEligibility", nodeID)
	_, err = f.NodePools().Register(&api.NodePool{Name: "fast"}, nil)
	require.NoError(t, err)
	_, err = f.NodePools().Delete("fast", nil)
	require.NoError(t, err)
	all.until("NodePoolDeleted", "fast")

	text, err := json.Marshal(all.seen)
	require.NoError(t, err)
	require.NotContains(t, string(text), "hunter2")
	require.Contains(t, string(text), "pass=[REDACTED]")
}

func TestEventsAreFilteredAndResumed(t *testing.T) {
	f := start(t)
	_, err := f.Namespaces().Register(&api.Namespace{Name: "other"}, nil)
	require.NoError(t, err)
	early := newJob("early")
	early.TaskGroups[0].Count = new(0)
	f.submit(early)
	jobs := map[api.Topic][]string{api.TopicJob: {"*"}}
	own, every := f.subscribe("", fromNow, jobs), f.subscribe("*", fromNow, jobs)
	keyed := f.subscribe("", 0, map[api.Topic][]string{api.TopicAllocation: {"last"}})
	foreign := newJob("foreign")
	foreign.Namespace = new("other")
	for _, job := range []*api.Job{newJob("first"), foreign, newJob("last")} {
		f.submit(job)
	}
	own.until("JobRegistered", "last")
	require.Equal(t, []string{"JobRegistered first", "JobRegistered last"}, own.told())
	every.until("JobRegistered", "last")
	require.Equal(t, []string{"JobRegistered first", "JobRegistered foreign", "JobRegistered last"}, every.told())
	require.Contains(t, keyed.until("AllocationCreated", "").FilterKeys, "last")

	resumed := f.subscribe("*", every.seen[1].Index, jobs)
	resumed.until("JobRegistered", "last")
	require.Equal(t, every.seen[1:], resumed.seen)

	for query, words := range map[string]string{"topic=Jobs": `no topic "Jobs"`, "index=-1": `"index"`, "filter=x": `"filter"`} {
		refused := f.send(http.MethodGet, "/v1/event/stream?"+query, "")
		require.Equal(t, http.StatusBadRequest, refused.status)
		require.Contains(t, refused.body, words)
	}
}

func TestAReaderThatReadsNothingHoldsUpNobody(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes seconds")
	}
	f := start(t)
	stalled, err := f.Raw().Response("/v1/event/stream?topic=Job", nil)
	require.NoError(t, err)
	defer stalled.Close()
	reading := f.subscribe("", 0, map[api.Topic][]string{api.TopicJob: {"*"}})
	// This is more than the sockets between the two can hold.
	const jobs = 40
	for i := range jobs {
		job := newJob(fmt.Sprint(i)).SetMeta("ballast", strings.Repeat("x", 300_000))
		job.TaskGroups[0].Count = new(0)
		f.submit(job)
		reading.until("JobRegistered", *job.ID)
	}

	lines := bufio.NewReader(stalled)
	heartbeat, err := lines.ReadString('\n')
	require.NoError(t, err)
	require.Equal(t, "{}\n", heartbeat)
	for i := 0; i < jobs; {
		line, err := lines.ReadString('\n')
		require.NoError(t, err)
		if line != heartbeat {
			require.Contains(t, line[:200], fmt.Sprintf(`"Key":"%d"`, i))
			i++
		}
	}
}

func TestAReaderThatFallsBehindMissesNoOutcome(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes seconds")
	}
	f := start(t)
	_, _, err := f.CSIVolumes().Create(newVolume("doomed"), nil)
	require.NoError(t, err)
	slow := f.server.Feed(math.MaxInt64)
	require.NoError(t, f.CSIVolumes().DeleteOpts(&api.CSIVolumeDeleteRequest{ExternalVolumeID: "doomed"}, nil))
	// The history is bounded, so the start of a new feed must pass the reader by.
	jobs := 0
	for ; f.server.Feed(0).Index() <= slow.Index(); jobs++ {
		require.Less(t, jobs, 1000)
		job := newJob(fmt.Sprint("job-", jobs))
		job.TaskGroups[0].Count, job.TaskGroups[0].Tasks[0].Resources = new(0), nil
		f.submit(job)
	}

	change, _ := slow.Next()
	told, err := events.Of(*change, events.Filter{Keys: map[api.Topic][]string{api.TopicJob: {"*"}, events.TopicVolume: {"*"}}, Allows: func(api.Topic, string) bool { return true }}, f.server.Plugins)
	require.NoError(t, err)
	require.Len(t, told, jobs+1)
	require.Equal(t, "CSIVolumeDeregistered", told[jobs].Type)
	require.Empty(t, model.Diff(change.After, change.After).Paths)
}
