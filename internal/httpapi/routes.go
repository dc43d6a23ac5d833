package httpapi

import (
	"maps"
	"net/http"
)

func (h *handler) routes() map[string]methods {
	all := h.jobRoutes()
	for _, more := range []map[string]methods{h.allocRoutes(), h.clusterRoutes(), h.volumeRoutes(), h.serverRoutes(), h.monitorRoutes(), h.whyRoutes()} {
		maps.Copy(all, more)
	}
	return all
}

const onGet, onPut, onDelete = http.MethodGet, http.MethodPut, http.MethodDelete

func (h *handler) jobRoutes() map[string]methods {
	return map[string]methods{
		"/v1/jobs":                 {onGet: jobListing().on(h), onPut: write(h, h.submitJob)},
		"/v1/jobs/parse":           {onPut: write(h, parseJob)},
		validateRoute:              {onPut: write(h, h.validateJob)},
		"/v1/job/{id}":             {onGet: read(h, getJob), onPut: write(h, h.submitJob), onDelete: write(h, h.stopJob)},
		"/v1/job/{id}/summary":     {onGet: read(h, getJobSummary)},
		"/v1/job/{id}/allocations": {onGet: list(h, listJobAllocs, allocStubPlace)},
		"/v1/job/{id}/evaluations": {onGet: list(h, listJobEvals, evalPlace)},
		"/v1/job/{id}/versions":    {onGet: read(h, listJobVersions)},
		"/v1/job/{id}/submission":  {onGet: read(h, getJobSubmission)},
		"/v1/job/{id}/deployment":  {onGet: read(h, getJobDeployment)},
		"/v1/job/{id}/deployments": {onGet: list(h, listJobDeployments, jobDeploymentPlace)},
		"/v1/job/{id}/plan":        {onPut: write(h, h.planJob)},
		"/v1/job/{id}/revert":      {onPut: write(h, h.revertJob)},
		"/v1/job/{id}/stable":      {onPut: write(h, h.markStable)},
		"/v1/job/{id}/scale":       {onGet: read(h, getJobScale), onPut: write(h, h.scaleJob)},
		"/v1/job/{id}/evaluate":    {onPut: write(h, h.evaluateJob)},

		"/v1/deployments":                       {onGet: list(h, listDeployments, deploymentPlace)},
		"/v1/deployment/{id}":                   {onGet: read(h, getDeployment)},
		"/v1/deployment/allocations/{id}":       {onGet: list(h, listDeploymentAllocs, allocStubPlace)},
		"/v1/deployment/promote/{id}":           {onPut: write(h, h.promoteDeployment)},
		"/v1/deployment/fail/{id}":              {onPut: write(h, h.failDeployment)},
		"/v1/deployment/pause/{id}":             {onPut: write(h, h.pauseDeployment)},
		"/v1/deployment/allocation-health/{id}": {onPut: write(h, h.setAllocHealth)},

		"/v1/evaluations":                 {onGet: list(h, listEvals, evalPlace)},
		"/v1/evaluation/{id}":             {onGet: read(h, getEval)},
		"/v1/evaluation/{id}/allocations": {onGet: list(h, listEvalAllocs, allocStubPlace)},
	}
}

func (h *handler) allocRoutes() map[string]methods {
	return map[string]methods{
		"/v1/allocations":                   {onGet: list(h, listAllocs, allocStubPlace)},
		"/v1/allocation/{id}":               {onGet: read(h, getAlloc)},
		"/v1/allocation/{id}/stop":          {onPut: write(h, h.stopAlloc)},
		"/v1/client/allocation/{id}/checks": {onGet: read(h, listAllocChecks)},
		"/v1/client/allocation/{id}/stats":  {onGet: global(h, h.getAllocLoad)},
		"/v1/client/stats":                  {onGet: global(h, h.getMachineLoad)},
		"/v1/client/fs/logs/{id}":           {onGet: h.private(h.streamLogs)},

		"/v1/client/allocation/{id}/exec": {onGet: h.private(h.execInTask)},
		"/v1/client/fs/ls/{id}":           {onGet: h.private(global(h, h.listFiles))},
		"/v1/client/fs/stat/{id}":         {onGet: h.private(global(h, h.statFile))},
		"/v1/client/fs/cat/{id}":          {onGet: h.private(h.catFile)},
		"/v1/client/fs/readat/{id}":       {onGet: h.private(h.catFile)},
		"/v1/client/fs/stream/{id}":       {onGet: h.private(h.streamFile)},

		"/v1/client/allocation/{id}/restart": {onPut: write(h, h.restartAlloc)},
		"/v1/client/allocation/{id}/signal":  {onPut: write(h, h.signalAlloc)},

		"/v1/services":                 {onGet: h.serviceIndex},
		"/v1/service/{name}":           {onGet: list(h, getService, registrationPlace)},
		"/v1/service/{name}/{id}":      {onDelete: write(h, deleteService)},
		"/v1/job/{id}/services":        {onGet: list(h, listJobServices, registrationPlace)},
		"/v1/allocation/{id}/services": {onGet: list(h, listAllocServices, registrationPlace)},
		"/v1/allocation/{id}/checks":   {onGet: read(h, listAllocChecks)},
	}
}

func (h *handler) clusterRoutes() map[string]methods {
	return map[string]methods{
		"/v1/nodes":                 {onGet: list(h, listNodes, nodePlace)},
		"/v1/node/{id}":             {onGet: read(h, getNode)},
		"/v1/node/{id}/drain":       {onPut: write(h, h.drainNode)},
		"/v1/node/{id}/eligibility": {onPut: write(h, h.setEligibility)},
		"/v1/node/pools":            {onGet: list(h, listNodePools, poolPlace), onPut: global(h, h.applyPool)},
		"/v1/node/{id}/fence":       {onPut: write(h, h.fenceNode)},
		"/v1/node/{id}/purge":       {onPut: write(h, h.purgeNode)},
		"/v1/node/{id}/allocations": {onGet: list(h, listNodeAllocs, allocPlace)},

		"/v1/search":                     {onPut: global(h, h.search)},
		"/v1/search/fuzzy":               {onPut: global(h, h.searchFuzzily)},
		"/v1/system/gc":                  {onPut: global(h, h.collect)},
		"/v1/system/reconcile/summaries": {onPut: global(h, reconcileSummaries)},

		"/v1/namespaces":     {onGet: list(h, listNamespaces, namespacePlace)},
		"/v1/namespace":      {onPut: global(h, h.applyNamespace)},
		"/v1/namespace/{id}": {onGet: read(h, getNamespace), onPut: global(h, h.applyNamespace), onDelete: global(h, h.deleteNamespace)},

		"/v1/job/{id}/periodic/force": {onPut: write(h, h.forceLaunch)},
		"/v1/job/{id}/dispatch":       {onPut: write(h, h.dispatchJob)},

		"/v1/vars":          {onGet: list(h, listVariables, variablePlace)},
		"/v1/var/{path...}": {onGet: read(h, getVariable), onPut: h.putVariable, onDelete: h.purgeVariable},
	}
}

func (h *handler) volumeRoutes() map[string]methods {
	return map[string]methods{
		"/v1/plugins":         {onGet: list(h, listPlugins, pluginPlace)},
		"/v1/plugin/csi/{id}": {onGet: read(h, getPlugin)},

		"/v1/plugin/csi/{id}/check": {onPut: h.checkPlugin},

		"/v1/volumes":                {onGet: volumeListing().on(h)},
		"/v1/volume/csi/{id}":        {onGet: read(h, h.getVolume), onPut: write(h, h.registerVolume), onDelete: write(h, h.deregisterVolume)},
		"/v1/volume/csi/{id}/create": {onPut: write(h, h.createVolume)},
		"/v1/volume/csi/{id}/trace":  {onGet: global(h, h.traceVolume)},
		"/v1/volume/csi/{id}/export": {onGet: h.exportVolume},
		importRoute:                  {onPut: h.importVolume},
		"/v1/volume/csi/{id}/accept": {onPut: write(h, h.acceptVolume)},
		"/v1/volume/csi/{id}/detach": {onDelete: write(h, h.detachVolume)},
		"/v1/volume/csi/{id}/delete": {onDelete: write(h, h.deleteVolume)},

		volumeSnapshotRoute: {onGet: read(h, h.listVolumeSnapshots), onPut: write(h, h.createVolumeSnapshot), onDelete: write(h, h.deleteVolumeSnapshot)},
		externalRoute:       {onGet: read(h, h.listExternalVolumes)},
	}
}

func (h *handler) serverRoutes() map[string]methods {
	return map[string]methods{
		"/v1/status/leader": {onGet: read(h, h.getLeader)},
		"/v1/agent/self":    {onGet: read(h, h.getSelf)},
		"/v1/event/stream":  {onGet: h.streamEvents},
		"/v1/agent/members": {onGet: read(h, h.listMembers)},

		"/v1/status/peers":                {onGet: read(h, h.listPeers)},
		"/v1/agent/force-leave":           {onPut: write(h, h.forceLeave)},
		"/v1/operator/raft/configuration": {onGet: read(h, h.getRaftConfiguration)},
		"/v1/operator/raft/peer":          {onDelete: write(h, h.removePeer)},
		snapshotRoute:                     {onGet: h.saveSnapshot, onPut: write(h, h.restoreSnapshot)},
	}
}
