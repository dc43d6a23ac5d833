package httpapi

import (
	"maps"
	"net/http"

	"github.com/berth-project/berth/internal/plan/access"
)

func (h *handler) routes() map[string]methods {
	all := h.jobRoutes()
	for _, more := range []map[string]methods{h.allocRoutes(), h.clusterRoutes(), h.volumeRoutes(), h.serverRoutes(), h.monitorRoutes(), h.whyRoutes(), h.aclRoutes()} {
		maps.Copy(all, more)
	}
	return all
}

const onGet, onPut, onDelete = http.MethodGet, http.MethodPut, http.MethodDelete

func (h *handler) jobRoutes() map[string]methods {
	reads, changes, submits := in(access.ReadJob), in(access.SubmitJob), forSome(access.Namespace, access.SubmitJob)
	steers := allOf(onDeployment(access.SubmitJob), deploymentsOwn)
	return map[string]methods{
		"/v1/jobs":                 {onGet: {among(access.ListJobs), jobListing(listJobs).on(h)}, onPut: {submits, write(h, h.submitJob)}},
		"/v1/jobs/parse":           {onPut: {either(forSome(access.Namespace, access.ParseJob), submits), write(h, parseJob)}},
		validateRoute:              {onPut: {forSome(access.Namespace, access.ReadJob), write(h, h.validateJob)}},
		"/v1/job/{id}":             {onGet: {reads, read(h, getJob)}, onPut: {submits, write(h, h.submitJob)}, onDelete: {changes, write(h, h.stopJob)}},
		"/v1/job/{id}/summary":     {onGet: {reads, read(h, getJobSummary)}},
		"/v1/job/{id}/allocations": {onGet: {reads, list(h, listJobAllocs, allocStubPlace)}},
		"/v1/job/{id}/evaluations": {onGet: {reads, list(h, listJobEvals, evalPlace)}},
		"/v1/job/{id}/versions":    {onGet: {reads, read(h, listJobVersions)}},
		"/v1/job/{id}/submission":  {onGet: {reads, read(h, getJobSubmission)}},
		"/v1/job/{id}/deployment":  {onGet: {reads, read(h, getJobDeployment)}},
		"/v1/job/{id}/deployments": {onGet: {reads, list(h, listJobDeployments, jobDeploymentPlace)}},
		"/v1/job/{id}/plan":        {onPut: {submits, write(h, h.planJob)}},
		"/v1/job/{id}/revert":      {onPut: {changes, write(h, h.revertJob)}},
		"/v1/job/{id}/stable":      {onPut: {changes, write(h, h.markStable)}},
		"/v1/job/{id}/scale": {
			onGet: {either(in(access.ReadJobScaling), reads), read(h, getJobScale)},
			onPut: {either(in(access.ScaleJob), changes), write(h, h.scaleJob)},
		},
		"/v1/job/{id}/evaluate": {onPut: {changes, write(h, h.evaluateJob)}},

		"/v1/deployments":                       {onGet: {among(access.ReadJob), list(h, listDeployments, deploymentPlace)}},
		"/v1/deployment/{id}":                   {onGet: {onDeployment(access.ReadJob), read(h, getDeployment)}},
		"/v1/deployment/allocations/{id}":       {onGet: {onDeployment(access.ReadJob), list(h, listDeploymentAllocs, allocStubPlace)}},
		"/v1/deployment/promote/{id}":           {onPut: {steers, write(h, h.promoteDeployment)}},
		"/v1/deployment/fail/{id}":              {onPut: {steers, write(h, h.failDeployment)}},
		"/v1/deployment/pause/{id}":             {onPut: {steers, write(h, h.pauseDeployment)}},
		"/v1/deployment/allocation-health/{id}": {onPut: {steers, write(h, h.setAllocHealth)}},

		"/v1/evaluations":                 {onGet: {among(access.ReadJob), list(h, listEvals, evalPlace)}},
		"/v1/evaluation/{id}":             {onGet: {onEval(access.ReadJob), read(h, getEval)}},
		"/v1/evaluation/{id}/allocations": {onGet: {onEval(access.ReadJob), list(h, listEvalAllocs, allocStubPlace)}},
	}
}

func (h *handler) allocRoutes() map[string]methods {
	reads, controls, browses := onAlloc(access.ReadJob), onAlloc(access.AllocLifecycle), onAlloc(access.ReadFS)
	return map[string]methods{
		"/v1/allocations":                   {onGet: {among(access.ReadJob), allocListing().on(h)}},
		"/v1/allocation/{id}":               {onGet: {reads, read(h, getAlloc)}},
		"/v1/allocation/{id}/stop":          {onPut: {controls, write(h, h.stopAlloc)}},
		"/v1/client/allocation/{id}/checks": {onGet: {reads, read(h, listAllocChecks)}},
		"/v1/client/allocation/{id}/stats":  {onGet: {reads, global(h, h.getAllocLoad)}},
		"/v1/client/stats":                  {onGet: {over(access.Node, access.Read), global(h, h.getMachineLoad)}},
		"/v1/client/fs/logs/{id}":           {onGet: {either(onAlloc(access.ReadLogs), browses), h.private(h.streamLogs)}},

		"/v1/client/allocation/{id}/exec": {onGet: {allOf(onAlloc(access.AllocExec), tasksOwn), h.private(h.execInTask)}},
		"/v1/client/fs/ls/{id}":           {onGet: {browses, h.private(global(h, h.listFiles))}},
		"/v1/client/fs/stat/{id}":         {onGet: {browses, h.private(global(h, h.statFile))}},
		"/v1/client/fs/cat/{id}":          {onGet: {browses, h.private(h.catFile)}},
		"/v1/client/fs/readat/{id}":       {onGet: {browses, h.private(h.catFile)}},
		"/v1/client/fs/stream/{id}":       {onGet: {browses, h.private(h.streamFile)}},

		"/v1/client/allocation/{id}/restart": {onPut: {controls, write(h, h.restartAlloc)}},
		"/v1/client/allocation/{id}/signal":  {onPut: {controls, write(h, h.signalAlloc)}},

		"/v1/services":                 {onGet: {among(access.ReadJob), h.serviceIndex}},
		"/v1/service/{name}":           {onGet: {among(access.ReadJob), list(h, getService, registrationPlace)}},
		"/v1/service/{name}/{id}":      {onDelete: {in(access.SubmitJob), write(h, deleteService)}},
		"/v1/job/{id}/services":        {onGet: {in(access.ReadJob), list(h, listJobServices, registrationPlace)}},
		"/v1/allocation/{id}/services": {onGet: {reads, list(h, listAllocServices, registrationPlace)}},
		"/v1/allocation/{id}/checks":   {onGet: {reads, read(h, listAllocChecks)}},
	}
}

func (h *handler) clusterRoutes() map[string]methods {
	reads, changes, fences := over(access.Node, access.Read), over(access.Node, access.Write), over(access.Node, access.Fence)
	return map[string]methods{
		"/v1/nodes":                 {onGet: {reads, nodeListing(listNodes).on(h)}},
		"/v1/node/{id}":             {onGet: {reads, read(h, getNode)}},
		"/v1/node/{id}/drain":       {onPut: {changes, write(h, h.drainNode)}},
		"/v1/node/{id}/eligibility": {onPut: {changes, write(h, h.setEligibility)}},
		"/v1/node/pools": {
			onGet: {forSome(access.NodePool, access.Read), list(h, listNodePools, poolPlace)},
			onPut: {forSome(access.NodePool, access.Write), global(h, h.applyPool)},
		},
		"/v1/node/{id}/fence":       {onPut: {fences, write(h, h.fenceNode)}},
		"/v1/node/{id}/purge":       {onPut: {fences, write(h, h.purgeNode)}},
		"/v1/node/{id}/allocations": {onGet: {reads, list(h, listNodeAllocs, allocPlace)}},

		"/v1/search":                     {onPut: {anyRule, global(h, h.search)}},
		"/v1/search/fuzzy":               {onPut: {anyRule, global(h, h.searchFuzzily)}},
		"/v1/system/gc":                  {onPut: {management, global(h, h.collect)}},
		"/v1/system/reconcile/summaries": {onPut: {management, global(h, reconcileSummaries)}},

		"/v1/namespaces": {onGet: {anyRule, list(h, listNamespaces, namespacePlace)}},
		"/v1/namespace":  {onPut: {management, global(h, h.applyNamespace)}},
		"/v1/namespace/{id}": {
			onGet:    {knowsNamespace, read(h, getNamespace)},
			onPut:    {management, global(h, h.applyNamespace)},
			onDelete: {management, global(h, h.deleteNamespace)},
		},

		"/v1/job/{id}/periodic/force": {onPut: {allOf(in(access.SubmitJob), jobsOwn), write(h, h.forceLaunch)}},
		"/v1/job/{id}/dispatch":       {onPut: {in(access.DispatchJob), write(h, h.dispatchJob)}},

		"/v1/vars": {onGet: {amongVariables, list(h, listVariables, variablePlace)}},
		"/v1/var/{path...}": {
			onGet:    {onVariable(access.Read), read(h, getVariable)},
			onPut:    {forSome(access.Variable, access.Write), h.putVariable},
			onDelete: {onVariable(access.Destroy), h.purgeVariable},
		},
	}
}

func (h *handler) volumeRoutes() map[string]methods {
	lists, reads, changes := among(access.ListVolumes), in(access.ReadVolume), in(access.WriteVolume)
	applies, inspects := forSome(access.Namespace, access.WriteVolume), over(access.Plugin, access.Read)
	// What runs as a job takes the rights of one.
	mounts := allOf(in(access.SubmitJob), in(access.MountVolume))
	return map[string]methods{
		"/v1/plugins":         {onGet: {over(access.Plugin, access.List), list(h, h.listPlugins, pluginPlace)}},
		"/v1/plugin/csi/{id}": {onGet: {inspects, read(h, h.getPlugin)}},

		checkRoute: {onPut: {allOf(mounts, changes, inspects), h.checkPlugin}},

		"/v1/volumes": {onGet: {lists, h.volumeListing().on(h)}},
		"/v1/volume/csi/{id}": {
			onGet:    {reads, read(h, h.getVolume)},
			onPut:    {applies, write(h, h.registerVolume)},
			onDelete: {changes, write(h, h.deregisterVolume)},
		},
		"/v1/volume/csi/{id}/create": {onPut: {applies, write(h, h.createVolume)}},
		"/v1/volume/csi/{id}/trace":  {onGet: {reads, global(h, h.traceVolume)}},
		"/v1/volume/csi/{id}/export": {onGet: {mounts, h.exportVolume}},
		importRoute:                  {onPut: {allOf(mounts, changes), h.importVolume}},
		"/v1/volume/csi/{id}/accept": {onPut: {changes, write(h, h.acceptVolume)}},
		"/v1/volume/csi/{id}/detach": {onDelete: {allOf(changes, over(access.Node, access.Fence)), write(h, h.detachVolume)}},
		"/v1/volume/csi/{id}/delete": {onDelete: {allOf(changes, sharersOwn), write(h, h.deleteVolume)}},

		volumeSnapshotRoute: {
			onGet:    {lists, read(h, h.listVolumeSnapshots)},
			onPut:    {applies, write(h, h.createVolumeSnapshot)},
			onDelete: {changes, write(h, h.deleteVolumeSnapshot)},
		},
		externalRoute: {onGet: {allOf(lists, inspects), read(h, h.listExternalVolumes)}},
	}
}

func (h *handler) serverRoutes() map[string]methods {
	return map[string]methods{
		"/v1/status/leader": {onGet: {anyone, read(h, h.getLeader)}},
		"/v1/agent/self":    {onGet: {over(access.Agent, access.Read), read(h, h.getSelf)}},
		"/v1/event/stream":  {onGet: {anyRule, h.streamEvents}},
		"/v1/agent/members": {onGet: {over(access.Node, access.Read), read(h, h.listMembers)}},

		"/v1/status/peers":                {onGet: {anyone, read(h, h.listPeers)}},
		"/v1/agent/force-leave":           {onPut: {over(access.Agent, access.Write), write(h, h.forceLeave)}},
		"/v1/operator/raft/configuration": {onGet: {over(access.Operator, access.Read), read(h, h.getRaftConfiguration)}},
		"/v1/operator/raft/peer":          {onDelete: {over(access.Operator, access.Write), write(h, h.removePeer)}},
		"/v1/operator/keyring/keys":       {onGet: {over(access.Operator, access.ReadKeyring), read(h, h.listKeys)}},
		"/v1/operator/keyring/rotate":     {onPut: {over(access.Operator, access.RotateKey), global(h, h.rotateKey)}},
		snapshotRoute: {
			onGet: {over(access.Operator, access.SaveSnapshot), h.saveSnapshot},
			onPut: {management, write(h, h.restoreSnapshot)},
		},
	}
}
