package httpapi_test

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/httpapi"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/server"
	"github.com/berth-project/berth/internal/store"
	"github.com/berth-project/berth/internal/wire"
)

const nodeID = "11111111-2222-3333-4444-555555555555"

// fixture is the API of a real server, with one node that starts nothing.
type fixture struct {
	*api.Client
	t      *testing.T
	url    string
	server *server.Server
	node   *idleNode
	link   wire.Link
}

func start(t *testing.T) *fixture {
	t.Helper()
	return startOn(t, store.Embedded{Dir: t.TempDir()})
}

func startOn(t *testing.T, config store.Embedded) *fixture {
	t.Helper()
	log := slog.New(slog.DiscardHandler)
	st, err := store.OpenEmbedded(context.WithoutCancel(t.Context()), config, log)
	require.NoError(t, err)
	t.Cleanup(st.Close)

	f := &fixture{t: t, server: server.New(st, server.Config{Name: "test", Log: log}), node: &idleNode{assigned: make(chan struct{})}}
	var loops sync.WaitGroup
	t.Cleanup(loops.Wait)
	loops.Go(func() { f.server.Run(t.Context()) })
	hello := wire.Hello{InProcess: true, Report: wire.Report{Node: &model.Node{
		ID: nodeID, Name: "one", Datacenter: "dc1", Capacity: model.Resources{CPUMHz: 1000, MemoryMiB: 1000},
		Drivers: map[model.DriverName]model.DriverInfo{model.Exec: {Healthy: true}},
		Plugins: []model.PluginInstance{{ID: "disk", Type: model.MonolithPlugin, Info: model.PluginInfo{HasController: true, Creates: true}}},
	}}}
	for f.link == nil {
		f.link, err = f.server.Link(t.Context(), hello, f.node)
		require.True(t, err == nil || problem.Is(err, problem.NotLeader), "%v", err)
	}
	loops.Go(func() {
		for ; t.Context().Err() == nil; time.Sleep(time.Second / 10) {
			_, _ = f.link.Beat(t.Context())
		}
	})
	<-f.node.assigned

	web := httptest.NewUnstartedServer(nil)
	web.Config.Handler = httpapi.New(f.server, httpapi.Agent{Name: "one", Datacenter: "dc1", Addr: web.Listener.Addr().String(), NodeID: nodeID}, log)
	web.Config.Handler = httpapi.Shield(web.Config.Handler, nil)
	web.Start()
	t.Cleanup(web.Close)
	f.url = web.URL
	f.Client, err = api.NewClient(&api.Config{Address: web.URL})
	require.NoError(t, err)
	return f
}

type response struct {
	status int
	header http.Header
	body   string
}

// send makes a request with the headers, which come as name and value in turn.
func (f *fixture) send(method, path, body string, headers ...string) response {
	f.t.Helper()
	request, err := http.NewRequestWithContext(f.t.Context(), method, f.url+path, strings.NewReader(body))
	require.NoError(f.t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	reply, err := http.DefaultClient.Do(request)
	require.NoError(f.t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	require.NoError(f.t, err)
	return response{status: reply.StatusCode, header: reply.Header, body: string(text)}
}

// submit returns the job's evaluation, once the scheduler has answered it.
func (f *fixture) submit(job *api.Job) *api.Evaluation {
	f.t.Helper()
	submitted, _, err := f.Jobs().Register(job, nil)
	require.NoError(f.t, err)
	for options := new(api.QueryOptions); ; {
		eval, meta, err := f.Evaluations().Info(submitted.EvalID, options)
		require.NoError(f.t, err)
		if eval.Status == api.EvalStatusComplete {
			return eval
		}
		options.WaitIndex = meta.LastIndex
	}
}

func newJob(id string) *api.Job {
	return &api.Job{ID: &id, TaskGroups: []*api.TaskGroup{
		api.NewTaskGroup("main", 1).AddTask(api.NewTask("work", "exec").SetConfig("command", "/bin/true")),
	}}
}

func newVolume(id string) *api.CSIVolume {
	return &api.CSIVolume{ID: id, Name: id, PluginID: "disk", RequestedCapabilities: []*api.CSIVolumeCapability{
		{AccessMode: api.CSIVolumeAccessModeSingleNodeWriter, AttachmentMode: api.CSIVolumeAttachmentModeFilesystem},
	}}
}

// idleNode has a controller that confirms only the external ID "real", and logs
// whose standard error breaks off.
type idleNode struct {
	wire.Operable
	assigned chan struct{}
	once     sync.Once

	mu      sync.Mutex
	deletes []model.Secrets
}

func (n *idleNode) Assign(wire.Assignment) { n.once.Do(func() { close(n.assigned) }) }

func (n *idleNode) Controller(_ context.Context, call model.Call) (model.Reply, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if call.Volume == nil {
		return model.Reply{}, nil
	}
	switch spec := call.Volume.Work.Spec; {
	case call.Step == model.StepCreate:
		return model.Reply{Storage: &model.Storage{External: model.ExternalID("made-" + spec.Name), Made: true}}, nil
	case call.Step == model.StepValidate && spec.External != "real":
		return model.Reply{}, problem.New(problem.VolumeUnconfirmed, "no such storage")
	case call.Step == model.StepValidate:
		return model.Reply{Storage: &model.Storage{External: spec.External}}, nil
	case call.Step == model.StepDelete:
		n.deletes = append(n.deletes, spec.Secrets)
	}
	return model.Reply{}, nil
}

func (n *idleNode) deleted() []model.Secrets {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.deletes
}

func (*idleNode) Control(context.Context, wire.Control) ([]string, error) { return nil, nil }

func (*idleNode) Sample(context.Context, model.Handle) (*model.Sample, error) { return nil, nil }

func (*idleNode) Load(context.Context, model.AllocID) (map[string]model.Load, error) { return nil, nil }

func (n *idleNode) Logs(_ context.Context, request wire.LogRequest, emit func(wire.LogChunk) error) error {
	if err := emit(wire.LogChunk{File: "work.0", Offset: 6, Data: []byte("hello\n")}); err != nil || !request.Stderr {
		return err
	}
	return problem.New(problem.NodeFault, "the disk failed")
}

func (*idleNode) Transfer(context.Context, wire.TransferRequest, <-chan wire.Bytes, func(wire.Bytes) error) (model.TransferSummary, error) {
	return model.TransferSummary{}, problem.New(problem.Unavailable, "the node mounts nothing")
}
