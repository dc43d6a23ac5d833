package httpapi

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/plan/access"
)

// poolPrefix begins the routes of one pool. They overlap with those of a node, so they have a mux of their own.
const poolPrefix = "/v1/node/pool/"

func (h *handler) poolRoutes() map[string]methods {
	reads := onPool(access.Read)
	return map[string]methods{
		poolPrefix + "{id}": {
			onGet:    {reads, read(h, getPool)},
			onPut:    {onPool(access.Write), global(h, h.applyPool)},
			onDelete: {onPool(access.Delete), global(h, h.deletePool)},
		},
		poolPrefix + "{id}/nodes": {onGet: {allOf(reads, over(access.Node, access.Read)), nodeListing(listPoolNodes).on(h)}},
		poolPrefix + "{id}/jobs":  {onGet: {allOf(reads, among(access.ListJobs)), jobListing(listPoolJobs).on(h)}},
	}
}

func listNodePools(s model.State, r *http.Request) (pools []*api.NodePool, _ error) {
	for p := range s.NodePools() {
		if strings.HasPrefix(p.Name, prefixOf(r)) && grantOf(r).Allows(poolNeed(p.Name, access.Read)) {
			pools = append(pools, nomadcompat.NewPoolView(p))
		}
	}
	return pools, nil
}

func getPool(s model.State, r *http.Request) (*api.NodePool, error) {
	p := s.NodePool(r.PathValue("id"))
	if p == nil {
		return nil, notFound("node pool", r.PathValue("id"))
	}
	return nomadcompat.NewPoolView(p), nil
}

func listPoolNodes(s model.State, r *http.Request) ([]*model.Node, error) {
	pool, err := getPool(s, r)
	if err != nil {
		return nil, err
	}
	nodes, err := listNodes(s, r)
	return slices.DeleteFunc(nodes, func(n *model.Node) bool {
		return pool.Name != model.AllPools && pool.Name != cmp.Or(n.Pool, model.DefaultPool)
	}), err
}

func listPoolJobs(s model.State, r *http.Request) ([]*model.Job, error) {
	pool, err := getPool(s, r)
	if err != nil {
		return nil, err
	}
	jobs, err := listJobs(s, r)
	return slices.DeleteFunc(jobs, func(job *model.Job) bool {
		return pool.Name != cmp.Or(s.Spec(job.Key, job.Version).Pool, model.DefaultPool)
	}), err
}

func (h *handler) applyPool(r *http.Request) (done, error) {
	body, unknown, err := decode[api.NodePool](r)
	if err != nil {
		return done{}, err
	}
	if err := grantOf(r).Check(poolNeed(body.Name, access.Write)); err != nil {
		return done{}, err
	}
	concerns(r, "", body.Name)
	if err := checkNamed(r, body.Name, unknown, map[string]bool{
		"scheduler_config": isSet(body.SchedulerConfiguration), "node_identity_ttl": body.NodeIdentityTTL != 0,
	}); err != nil {
		return done{}, err
	}
	return done{}, h.server.ApplyPool(r.Context(), model.NodePool{Name: body.Name, Description: body.Description, Meta: body.Meta})
}

func (h *handler) deletePool(r *http.Request) (done, error) {
	return done{}, h.server.DeletePool(r.Context(), r.PathValue("id"))
}
