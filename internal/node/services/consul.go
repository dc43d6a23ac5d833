package services

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	consul "github.com/hashicorp/consul/api"

	"github.com/berth-project/berth/internal/model"
)

const (
	// ownerKey marks a registration with the node that made it. No other is ever removed.
	ownerKey = "berth-node"
	// checkTTL is how long Consul believes a check without word from the node. It
	// outlasts a restart of the agent.
	checkTTL     = 2 * time.Minute
	refreshAfter = checkTTL / 4
	// compareEvery is how soon the node notices that Consul has forgotten something.
	compareEvery = 5 * time.Second
	callPatience = 10 * time.Second
	// flushPatience is the longest that Consul can hold up a task's stop.
	flushPatience = 2 * time.Second
)

// Listed is an offer that belongs in Consul.
type Listed struct {
	Alloc model.AllocID
	model.Offer
}

// Mirror keeps a Consul agent's registrations like the node's offers. The node runs
// the checks, which Consul sees as TTL checks.
type Mirror struct {
	client *consul.Client
	agent  *consul.Agent
	node   model.NodeID
	wanted func() []Listed
	// outcome hears how registering a service went, each time that this changes.
	outcome func(Listed, error)
	wake    chan struct{}

	mu sync.Mutex
	// passed closes when the next pass to begin has ended.
	passed chan struct{}

	// Only Run touches these.
	told map[string]*told
}

// told is what the node last said to Consul about one service.
type told struct {
	version   string
	refreshed time.Time
	failed    bool
}

// NewMirror contacts nothing yet.
func NewMirror(config model.Consul, node model.NodeID, wanted func() []Listed, outcome func(Listed, error)) (*Mirror, error) {
	client, err := ConsulClient(config)
	if err != nil {
		return nil, fmt.Errorf("use the consul block: %w", err)
	}
	return &Mirror{
		client: client, agent: client.Agent(), node: node, wanted: wanted, outcome: outcome,
		wake: make(chan struct{}, 1), passed: make(chan struct{}),
	}, nil
}

// Client is the one that the mirror uses, or nil if there is no mirror.
func (m *Mirror) Client() *consul.Client {
	if m == nil {
		return nil
	}
	return m.client
}

// Wake says that what is wanted may have changed.
func (m *Mirror) Wake() {
	select {
	case m.wake <- struct{}{}:
	default:
	}
}

// Flush waits, briefly, for an attempt to tell Consul what is wanted now.
func (m *Mirror) Flush(ctx context.Context) {
	m.mu.Lock()
	passed := m.passed
	m.mu.Unlock()
	m.Wake()
	select {
	case <-passed:
	case <-time.After(flushPatience):
	case <-ctx.Done():
	}
}

// Run returns when ctx ends, and leaves the registrations, as the tasks are left. It
// tells trouble of the first failure of a series.
func (m *Mirror) Run(ctx context.Context, trouble func(error)) {
	for failing := false; ; {
		m.mu.Lock()
		passed := m.passed
		m.passed = make(chan struct{})
		m.mu.Unlock()
		err := m.pass(ctx)
		close(passed)
		if err != nil && !failing && ctx.Err() == nil {
			trouble(err)
		}
		failing = err != nil
		select {
		case <-m.wake:
		case <-time.After(compareEvery):
		case <-ctx.Done():
			return
		}
	}
}

func (m *Mirror) pass(whole context.Context) error {
	ctx, cancel := context.WithTimeout(whole, callPatience)
	defer cancel()
	options := new(consul.QueryOptions).WithContext(ctx)
	services, away := m.agent.ServicesWithFilterOpts("", options)
	var checks map[string]*consul.AgentCheck
	if away == nil {
		checks, away = m.agent.ChecksWithFilterOpts("", options)
	}
	wanted, before := m.wanted(), m.told
	m.told = map[string]*told{}
	for _, listed := range wanted {
		if key := listed.key(); before[key] != nil {
			m.told[key] = before[key]
		} else {
			m.told[key] = new(told)
		}
	}
	errs := []error{away}
	for id, service := range services {
		if m.told[id] == nil && service.Meta[ownerKey] == string(m.node) && strings.HasPrefix(id, model.ServiceKeyPrefix) {
			errs = append(errs, m.agent.ServiceDeregisterOpts(id, options))
		}
	}
	for _, listed := range wanted {
		err, last := away, m.told[listed.key()]
		if err == nil {
			err = m.tell(ctx, listed, last, services[listed.key()] != nil, checks)
			errs = append(errs, err)
		}
		if failed := err != nil; failed != last.failed && whole.Err() == nil {
			last.failed = failed
			m.outcome(listed, err)
		}
	}
	return errors.Join(errs...)
}

func (l Listed) key() string { return model.ServiceKey(l.Alloc, l.Service.ID) }

func (m *Mirror) tell(ctx context.Context, l Listed, last *told, present bool, checks map[string]*consul.AgentCheck) error {
	for _, check := range l.Checks {
		present = present && checks[model.ServiceKey(l.Alloc, check.ID)] != nil
	}
	if version := l.Source + l.Run.String(); !present || last.version != version {
		if err := m.agent.ServiceRegisterOpts(m.registration(l), consul.ServiceRegisterOpts{ReplaceExistingChecks: true}.WithContext(ctx)); err != nil {
			return err
		}
		last.version, last.refreshed = version, time.Time{}
	}
	due := time.Since(last.refreshed) > refreshAfter
	for _, check := range l.Checks {
		id, status := model.ServiceKey(l.Alloc, check.ID), consulStatus(check.Health)
		if due || checks[id].Status != status {
			if err := m.agent.UpdateTTLOpts(id, check.Output, status, new(consul.QueryOptions).WithContext(ctx)); err != nil {
				return err
			}
		}
	}
	if due {
		last.refreshed = time.Now()
	}
	return nil
}

func consulStatus(health model.CheckHealth) string {
	if health == model.CheckPending {
		return consul.HealthCritical
	}
	return string(health)
}

func (m *Mirror) registration(l Listed) *consul.AgentServiceRegistration {
	s := l.Service
	port, _ := strconv.Atoi(s.Port) // A service without a port has zero.
	r := &consul.AgentServiceRegistration{
		ID: l.key(), Name: s.Name, Tags: s.Tags, Address: s.Address, Port: port, EnableTagOverride: s.TagOverride,
		Meta: map[string]string{"external-source": "berth"}, TaggedAddresses: map[string]consul.ServiceAddress{},
	}
	maps.Copy(r.Meta, s.Meta)
	r.Meta[ownerKey] = string(m.node)
	if s.PassingWeight > 0 {
		r.Weights = &consul.AgentWeights{Passing: s.PassingWeight, Warning: s.WarningWeight}
	}
	for tag, text := range s.TaggedAddresses {
		address := consul.ServiceAddress{Address: text, Port: port}
		if host, own, err := net.SplitHostPort(text); err == nil {
			address.Address = host
			address.Port, _ = strconv.Atoi(own)
		}
		r.TaggedAddresses[tag] = address
	}
	for i, check := range s.Checks {
		r.Checks = append(r.Checks, &consul.AgentServiceCheck{
			CheckID: model.ServiceKey(l.Alloc, check.ID), Name: check.Name, Notes: check.Notes,
			TTL: checkTTL.String(), Status: consulStatus(l.Checks[i].Health),
		})
	}
	return r
}
