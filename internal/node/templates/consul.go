package templates

import (
	"cmp"
	"context"
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/consul-template/dependency"
	consul "github.com/hashicorp/consul/api"

	"github.com/berth-project/berth/internal/problem"
)

const (
	// consulWait is the length of a blocking query, and consulPatience how much longer any may take.
	consulWait     = time.Minute
	consulPatience = 10 * time.Second
	// consulPause follows a failure, and an answer that is no newer than the last.
	consulPause = time.Second
)

// watchConsul makes blocking queries until ctx ends. The library's own cannot be
// cancelled, and log the values that they find.
func watchConsul(ctx context.Context, client *consul.Client, n need, tell func(reading)) {
	if client == nil {
		tell(reading{trouble: problem.New(problem.TemplateData, "the node has no Consul").
			Fix("Add a consul block to the agent's configuration, or keep the value in a variable and read it with nomadVar.")})
		return
	}
	for index := uint64(0); ctx.Err() == nil; {
		found, next, err := askConsul(ctx, client, n, index)
		if err != nil {
			tell(reading{trouble: problem.New(problem.TemplateData, "Consul has not given it: %v", err).
				Fix("Check the node's Consul agent and its token; Berth keeps trying.")})
		} else {
			tell(reading{answer: found})
		}
		if err != nil || next <= index {
			select {
			case <-time.After(consulPause):
			case <-ctx.Done():
			}
		}
		// An index that goes back is that of a Consul that has lost its state.
		if next < index {
			next = 0
		}
		index = next
	}
}

// notation is a query in consul-template's notation, by the names of its parts.
type notation map[string]string

func parseNotation(pattern *regexp.Regexp, text string) (parts notation, ok bool) {
	parts = notation{}
	match := pattern.FindStringSubmatch(text)
	for i, part := range match {
		parts[pattern.SubexpNames()[i]] = part
	}
	return parts, match != nil
}

// admits reports whether a service's query takes an instance of that health.
func (q notation) admits(health string) bool {
	filters := strings.Split(cmp.Or(q["filter"], consul.HealthPassing), ",")
	return slices.Contains(filters, health) || slices.Contains(filters, consul.HealthAny)
}

func askConsul(ctx context.Context, client *consul.Client, n need, index uint64) (found *answer, next uint64, err error) {
	patience := consulPatience
	if index > 0 {
		patience += consulWait
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	pattern, ask := dependency.KVGetQueryRe, askKey
	switch n.Subject {
	case consulTree:
		pattern, ask = dependency.KVListQueryRe, askTree
	case consulService:
		pattern, ask = dependency.HealthServiceQueryRe, askService
	case consulServices:
		pattern, ask = dependency.CatalogServicesQueryRe, askServices
	default:
	}
	q, _ := parseNotation(pattern, n.Name) // The template's function has checked it.
	extra, _ := url.ParseQuery(q["query"])
	options := &consul.QueryOptions{
		Datacenter: q["dc"], Near: q["near"], WaitIndex: index, WaitTime: consulWait,
		Namespace: extra.Get("ns"), Partition: extra.Get("partition"), Peer: extra.Get("peer"), SamenessGroup: extra.Get("sameness-group"),
	}
	found = &answer{}
	meta, err := ask(client, q, options.WithContext(ctx), found)
	if err != nil {
		return nil, 0, err
	}
	encoded, err := json.Marshal(found)
	found.Version = digest(string(encoded))
	return found, meta.LastIndex, err
}

func askKey(client *consul.Client, q notation, options *consul.QueryOptions, into *answer) (*consul.QueryMeta, error) {
	pair, meta, err := client.KV().Get(q["key"], options)
	if pair != nil {
		into.Pairs = []*dependency.KeyPair{{Value: string(pair.Value)}}
	}
	return meta, err
}

func askTree(client *consul.Client, q notation, options *consul.QueryOptions, into *answer) (*consul.QueryMeta, error) {
	prefix := strings.TrimPrefix(q["prefix"], "/")
	pairs, meta, err := client.KV().List(prefix, options)
	for _, p := range pairs {
		into.Pairs = append(into.Pairs, &dependency.KeyPair{
			Path: p.Key, Key: strings.TrimLeft(strings.TrimPrefix(p.Key, prefix), "/"), Value: string(p.Value),
			CreateIndex: p.CreateIndex, ModifyIndex: p.ModifyIndex, LockIndex: p.LockIndex, Flags: p.Flags, Session: p.Session,
		})
	}
	return meta, err
}

func askService(client *consul.Client, q notation, options *consul.QueryOptions, into *answer) (*consul.QueryMeta, error) {
	entries, meta, err := client.Health().Service(q["name"], q["tag"], false, options)
	for _, e := range entries {
		if status := e.Checks.AggregatedStatus(); q.admits(status) {
			into.Instances = append(into.Instances, &dependency.HealthService{
				Node: e.Node.Node, NodeID: e.Node.ID, NodeAddress: e.Node.Address, NodeTaggedAddresses: e.Node.TaggedAddresses, NodeMeta: e.Node.Meta,
				ID: e.Service.ID, Name: e.Service.Service, Address: cmp.Or(e.Service.Address, e.Node.Address), Port: e.Service.Port,
				Tags: sorted(e.Service.Tags), ServiceMeta: e.Service.Meta, ServiceTaggedAddresses: e.Service.TaggedAddresses,
				Weights: e.Service.Weights, Status: status, Checks: e.Checks,
			})
		}
	}
	if q["near"] == "" {
		slices.SortStableFunc(into.Instances, byNodeThenID)
	}
	return meta, err
}

func askServices(client *consul.Client, _ notation, options *consul.QueryOptions, into *answer) (*consul.QueryMeta, error) {
	tags, meta, err := client.Catalog().Services(options)
	into.Names = snippets(tags)
	return meta, err
}
