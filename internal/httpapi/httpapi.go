// Package httpapi answers Nomad's HTTP API. A handler decodes a request, reads one
// snapshot or makes one call to the server, and encodes a view; it decides nothing.
package httpapi

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/server"
)

// Agent is what the API says about the process that serves it.
type Agent struct {
	Name       string
	Datacenter string
	Version    string
	// Addr is the IP address and port of the API.
	Addr string
	// NodeID is empty for an agent that has no node.
	NodeID model.NodeID
	// Linked says why that node has no link, or returns nil. It may itself be nil.
	Linked func() error
}

type handler struct {
	server *server.Server
	agent  Agent
	log    *slog.Logger
}

// endpoint answers one method of one route. It returns an error only if it has written nothing.
type endpoint func(http.ResponseWriter, *http.Request) error

// methods are the endpoints of one route.
type methods map[string]endpoint

// New returns the API of the server.
func New(s *server.Server, agent Agent, log *slog.Logger) http.Handler {
	h := &handler{server: s, agent: agent, log: log}
	mux := h.mux(h.routes())
	pools := h.mux(h.poolRoutes())
	return h.guard(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, poolPrefix) {
			pools.ServeHTTP(w, r)
		} else {
			mux.ServeHTTP(w, withChildEscaped(r))
		}
	}))
}

func (h *handler) mux(routes map[string]methods) *http.ServeMux {
	mux := http.NewServeMux()
	for pattern, route := range routes {
		mux.Handle(pattern, h.dispatch(route))
	}
	mux.HandleFunc("/", noRoute)
	return mux
}

func (h *handler) routes() map[string]methods {
	const get, put, del = http.MethodGet, http.MethodPut, http.MethodDelete
	return map[string]methods{
		"/v1/jobs":                 {get: jobListing().on(h), put: write(h, h.submitJob)},
		"/v1/jobs/parse":           {put: write(h, parseJob)},
		validateRoute:              {put: write(h, h.validateJob)},
		"/v1/job/{id}":             {get: read(h, getJob), put: write(h, h.submitJob), del: write(h, h.stopJob)},
		"/v1/job/{id}/summary":     {get: read(h, getJobSummary)},
		"/v1/job/{id}/allocations": {get: list(h, listJobAllocs, allocStubPlace)},
		"/v1/job/{id}/evaluations": {get: list(h, listJobEvals, evalPlace)},
		"/v1/job/{id}/versions":    {get: read(h, listJobVersions)},
		"/v1/job/{id}/submission":  {get: read(h, getJobSubmission)},
		"/v1/job/{id}/deployment":  {get: read(h, getJobDeployment)},
		"/v1/job/{id}/deployments": {get: read(h, listJobDeployments)},
		"/v1/job/{id}/plan":        {put: write(h, h.planJob)},
		"/v1/job/{id}/revert":      {put: write(h, h.revertJob)},
		"/v1/job/{id}/scale":       {get: read(h, getJobScale), put: write(h, h.scaleJob)},
		"/v1/job/{id}/evaluate":    {put: write(h, h.evaluateJob)},

		"/v1/deployments":                       {get: list(h, listDeployments, deploymentPlace)},
		"/v1/deployment/{id}":                   {get: read(h, getDeployment)},
		"/v1/deployment/allocations/{id}":       {get: list(h, listDeploymentAllocs, allocStubPlace)},
		"/v1/deployment/promote/{id}":           {put: write(h, h.promoteDeployment)},
		"/v1/deployment/fail/{id}":              {put: write(h, h.failDeployment)},
		"/v1/deployment/pause/{id}":             {put: write(h, h.pauseDeployment)},
		"/v1/deployment/allocation-health/{id}": {put: write(h, h.setAllocHealth)},

		"/v1/evaluations":                 {get: list(h, listEvals, evalPlace)},
		"/v1/evaluation/{id}":             {get: read(h, getEval)},
		"/v1/evaluation/{id}/allocations": {get: list(h, listEvalAllocs, allocStubPlace)},

		"/v1/allocations":                   {get: list(h, listAllocs, allocStubPlace)},
		"/v1/allocation/{id}":               {get: read(h, getAlloc)},
		"/v1/allocation/{id}/stop":          {put: write(h, h.stopAlloc)},
		"/v1/client/allocation/{id}/checks": {get: read(h, listAllocChecks)},
		"/v1/client/allocation/{id}/stats":  {get: global(h, h.getAllocLoad)},
		"/v1/client/stats":                  {get: global(h, h.getMachineLoad)},
		"/v1/client/fs/logs/{id}":           {get: h.private(h.streamLogs)},

		"/v1/client/allocation/{id}/exec": {get: h.private(h.execInTask)},
		"/v1/client/fs/ls/{id}":           {get: h.private(global(h, h.listFiles))},
		"/v1/client/fs/stat/{id}":         {get: h.private(global(h, h.statFile))},
		"/v1/client/fs/cat/{id}":          {get: h.private(h.catFile)},
		"/v1/client/fs/readat/{id}":       {get: h.private(h.catFile)},
		"/v1/client/fs/stream/{id}":       {get: h.private(h.streamFile)},

		"/v1/client/allocation/{id}/restart": {put: write(h, h.restartAlloc)},
		"/v1/client/allocation/{id}/signal":  {put: write(h, h.signalAlloc)},

		"/v1/services":                 {get: list(h, listServices, serviceStubPlace)},
		"/v1/service/{name}":           {get: list(h, getService, registrationPlace)},
		"/v1/service/{name}/{id}":      {del: write(h, deleteService)},
		"/v1/job/{id}/services":        {get: list(h, listJobServices, registrationPlace)},
		"/v1/allocation/{id}/services": {get: list(h, listAllocServices, registrationPlace)},
		"/v1/allocation/{id}/checks":   {get: read(h, listAllocChecks)},

		"/v1/nodes":                 {get: list(h, listNodes, nodePlace)},
		"/v1/node/{id}":             {get: read(h, getNode)},
		"/v1/node/{id}/drain":       {put: write(h, h.drainNode)},
		"/v1/node/{id}/eligibility": {put: write(h, h.setEligibility)},
		"/v1/node/pools":            {get: list(h, listNodePools, poolPlace), put: global(h, h.applyPool)},
		"/v1/node/{id}/fence":       {put: write(h, h.fenceNode)},
		"/v1/node/{id}/purge":       {put: write(h, h.purgeNode)},
		"/v1/node/{id}/allocations": {get: list(h, listNodeAllocs, allocPlace)},

		"/v1/search":                     {put: global(h, h.search)},
		"/v1/search/fuzzy":               {put: global(h, h.searchFuzzily)},
		"/v1/system/gc":                  {put: global(h, h.collect)},
		"/v1/system/reconcile/summaries": {put: global(h, reconcileSummaries)},

		"/v1/namespaces":     {get: list(h, listNamespaces, namespacePlace)},
		"/v1/namespace":      {put: global(h, h.applyNamespace)},
		"/v1/namespace/{id}": {get: read(h, getNamespace), put: global(h, h.applyNamespace), del: global(h, h.deleteNamespace)},

		"/v1/job/{id}/periodic/force": {put: write(h, h.forceLaunch)},

		"/v1/vars":          {get: list(h, listVariables, variablePlace)},
		"/v1/var/{path...}": {get: read(h, getVariable), put: h.putVariable, del: h.purgeVariable},

		"/v1/plugins":         {get: list(h, listPlugins, pluginPlace)},
		"/v1/plugin/csi/{id}": {get: read(h, getPlugin)},

		"/v1/volumes":                {get: list(h, listVolumes, volumePlace)},
		"/v1/volume/csi/{id}":        {get: read(h, h.getVolume), put: write(h, h.registerVolume), del: write(h, h.deregisterVolume)},
		"/v1/volume/csi/{id}/create": {put: write(h, h.createVolume)},
		"/v1/volume/csi/{id}/export": {get: h.exportVolume},
		importRoute:                  {put: h.importVolume},
		"/v1/volume/csi/{id}/accept": {put: write(h, h.acceptVolume)},
		"/v1/volume/csi/{id}/detach": {del: write(h, h.detachVolume)},
		"/v1/volume/csi/{id}/delete": {del: write(h, h.deleteVolume)},

		volumeSnapshotRoute: {get: read(h, h.listVolumeSnapshots), put: write(h, h.createVolumeSnapshot), del: write(h, h.deleteVolumeSnapshot)},
		externalRoute:       {get: read(h, h.listExternalVolumes)},

		"/v1/status/leader": {get: read(h, h.getLeader)},
		"/v1/agent/self":    {get: read(h, h.getSelf)},
		"/v1/agent/health":  {get: h.getHealth},
		"/v1/agent/members": {get: read(h, h.listMembers)},

		"/v1/status/peers":                {get: read(h, h.listPeers)},
		"/v1/agent/force-leave":           {put: write(h, h.forceLeave)},
		"/v1/operator/raft/configuration": {get: read(h, h.getRaftConfiguration)},
		"/v1/operator/raft/peer":          {del: write(h, h.removePeer)},
		snapshotRoute:                     {get: h.saveSnapshot, put: write(h, h.restoreSnapshot)},
	}
}

func (h *handler) dispatch(route methods) http.Handler {
	if put, ok := route[http.MethodPut]; ok {
		route[http.MethodPost] = put
	}
	allowed := strings.Join(slices.Sorted(maps.Keys(route)), ", ")
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		serve, ok := route[r.Method]
		if !ok {
			w.Header().Set("Allow", allowed)
			refuse(w, http.StatusMethodNotAllowed, fmt.Sprintf("this route takes %s, not %s", allowed, r.Method))
			return
		}
		if r.Pattern != snapshotRoute && r.Pattern != importRoute {
			r.Body = http.MaxBytesReader(w, r.Body, maxBody)
		}
		err := checkParameters(r)
		if err == nil {
			err = h.catchUp(r)
		}
		if err == nil {
			err = serve(w, r)
		}
		if err != nil {
			h.fail(w, r, err)
		}
	})
}

// guard keeps web pages from writing to an API that asks for no credentials. It also
// keeps the mux from redirecting an unclean path, which would turn the deletion of
// one thing into that of another.
func (h *handler) guard(next http.Handler) http.Handler {
	origins := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch escaped := r.URL.EscapedPath(); {
		case origins.Check(r) != nil || h.rebound(r):
			refuse(w, http.StatusForbidden, "a web page of another origin may not write to this API")
		case escaped != path.Clean(escaped):
			noRoute(w, r)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// rebound reports whether a browser reached a loopback API under some site's own
// name. Such a page counts as same-origin, but is not ours.
func (h *handler) rebound(r *http.Request) bool {
	return r.Header.Get("Origin") != "" && h.foreignHost(r)
}

func (h *handler) foreignHost(r *http.Request) bool {
	bound, _ := netip.ParseAddrPort(h.agent.Addr)
	host := (&url.URL{Host: r.Host}).Hostname()
	_, notAddress := netip.ParseAddr(host)
	return bound.Addr().IsLoopback() && notAddress != nil && host != "localhost"
}

func noRoute(w http.ResponseWriter, r *http.Request) {
	refuse(w, http.StatusNotFound, fmt.Sprintf("Berth has no route %s", r.URL.EscapedPath()))
}

// read makes an endpoint of a function of one snapshot, and gives it blocking queries.
func read[T any](h *handler, show func(model.State, *http.Request) (T, error)) endpoint {
	return func(w http.ResponseWriter, r *http.Request) error {
		if err := refusePaging(r); err != nil {
			return err
		}
		s, err := h.await(r)
		if err != nil {
			return err
		}
		h.setIndex(w, s.Index)
		view, err := show(s, r)
		if err != nil {
			return err
		}
		return reply(w, http.StatusOK, view)
	}
}

// write makes an endpoint of a function that may change the state.
func write[T any](h *handler, do func(*http.Request) (T, error)) endpoint {
	return func(w http.ResponseWriter, r *http.Request) error {
		if namespace(r) == everyNamespace {
			return problem.New(problem.Invalid, "a change needs one namespace, not %q", everyNamespace)
		}
		return global(h, do)(w, r)
	}
}

// setIndex never sends zero, with which a client's next query would not block.
func (h *handler) setIndex(w http.ResponseWriter, index int64) {
	_, known := h.server.Leader()
	w.Header().Set("X-Nomad-Index", strconv.FormatInt(max(index, 1), 10))
	w.Header().Set("X-Nomad-LastContact", "0")
	w.Header().Set("X-Nomad-KnownLeader", strconv.FormatBool(known))
}

func reply[T any](w http.ResponseWriter, status int, body T) error {
	encoded, err := json.Marshal(body)
	if err != nil {
		return fmt.Errorf("encode the reply: %w", err)
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(append(encoded, '\n')) // A client that has gone needs no reply.
	return nil
}

func (h *handler) fail(w http.ResponseWriter, r *http.Request, err error) {
	p := problem.From(err)
	if p.Code == problem.Internal && r.Context().Err() == nil {
		h.log.Error("request failed", "method", r.Method, "path", r.URL.Path, "error", err)
	}
	w.Header().Set("X-Berth-Problem", string(p.Code))
	refuse(w, p.Code.HTTPStatus(), err.Error())
}

// refuse ends the text without a newline, since clients quote it within a line of their own.
func refuse(w http.ResponseWriter, status int, text string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, text)
}
