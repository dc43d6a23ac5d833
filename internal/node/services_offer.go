package node

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/node/network"
)

// offer returns what is to be offered for a service now. What is held for the same
// block and run stays as it is.
func (a *advertiser) offer(spec model.ServiceSpec, canary bool, held []model.Offer) (_ model.Offer, ok bool) {
	run, live := a.run(spec.Owner)
	if !live {
		return model.Offer{}, false
	}
	if spec.Owner == "" {
		run = time.Time{}
	}
	if canary && len(spec.CanaryTags) > 0 {
		spec.Tags = spec.CanaryTags
	}
	if canary && len(spec.CanaryMeta) > 0 {
		spec.Meta = spec.CanaryMeta
	}
	spec.CanaryTags, spec.CanaryMeta = nil, nil
	block, _ := json.Marshal(spec) // It holds nothing that could fail.
	offer := model.Offer{Source: model.Digest(string(block)), Run: run}
	if i := slices.IndexFunc(held, func(o model.Offer) bool { return o.Source == offer.Source && o.Run.Equal(run) }); i >= 0 {
		return held[i], true
	}
	t := a.speaker(spec.Owner)
	if spec.Owner != "" && t.watched.Load() == nil {
		return model.Offer{}, false
	}
	var err error
	notice := ""
	if offer.Service, err = t.resolveService(spec); err != nil {
		notice = fmt.Sprintf("Service %q is not registered: %v", spec.Name, err)
	} else if spec.Consul && t.node.consul == nil {
		notice = fmt.Sprintf("Service %q is in the built-in catalogue, as the node's agent has no consul block", offer.Service.Name)
	}
	if notice != "" && !a.noticed[notice] {
		a.noticed[notice] = true
		a.notice(spec.Owner, notice)
	}
	return offer, err == nil
}

// expander resolves references as the task does or, for its group, only those to
// variables that Berth sets.
func (t *taskRunner) expander(forGroup bool) func(string) string {
	env := t.environment()
	if forGroup {
		maps.DeleteFunc(env, func(name, _ string) bool {
			return !strings.HasPrefix(name, "NOMAD_") || strings.HasPrefix(name, "NOMAD_TASK_")
		})
	}
	return func(text string) string { return t.expand(text, env) }
}

func each(texts []string, change func(string) string) (changed []string) {
	for _, text := range texts {
		changed = append(changed, change(text))
	}
	return changed
}

func eachPair(pairs map[string]string, change func(string) string) map[string]string {
	if len(pairs) == 0 {
		return nil
	}
	changed := map[string]string{}
	for key, value := range pairs {
		changed[change(key)] = change(value)
	}
	return changed
}

// resolveService leaves a script's arguments, which are resolved in the task that runs it.
func (t *taskRunner) resolveService(s model.ServiceSpec) (_ model.ServiceSpec, err error) {
	expand := t.expander(s.Owner == "")
	s.Name, s.Tags, s.Meta, s.TaggedAddresses = expand(s.Name), each(s.Tags, expand), eachPair(s.Meta, expand), eachPair(s.TaggedAddresses, expand)
	if s.Name == "" || reference.MatchString(s.Name) {
		return s, fmt.Errorf("its name comes to %q; refer only to variables that are set", s.Name)
	}
	if s.Endpoint, err = t.locate(s.Endpoint, s.Owner, expand); err != nil {
		return s, err
	}
	s.Checks = slices.Clone(s.Checks)
	for i := range s.Checks {
		c := &s.Checks[i]
		for _, text := range []*string{&c.Name, &c.Method, &c.Path, &c.Body, &c.TLSServerName, &c.GRPCService} {
			*text = expand(*text)
		}
		header := map[string][]string{}
		for name, values := range c.Header {
			header[expand(name)] = each(values, expand)
		}
		c.Header = header
		if c.Type == model.ScriptCheck {
			continue
		}
		if c.Endpoint, err = t.locate(c.Endpoint, s.Owner, expand); err != nil {
			return s, fmt.Errorf("check %q: %w", c.Name, err)
		}
	}
	return s, nil
}

// locate gives an endpoint its address, and the number of its port there.
func (t *taskRunner) locate(e model.Endpoint, owner string, expand func(string) string) (_ model.Endpoint, err error) {
	e.Address, e.Port = expand(e.Address), expand(e.Port)
	var namespace model.HostPath
	switch process := t.watched.Load(); {
	case e.Address != "":
	case e.Mode == model.AllocAddress:
		namespace = t.alloc.network().Namespace
	case process != nil && (e.Mode == model.DriverAddress || e.Mode == model.AutoAddress && owner != "" && t.onUsersNetwork()):
		namespace = model.HostPath(fmt.Sprintf("/proc/%d/ns/net", (*process).PID()))
	}
	var inner string
	if namespace != "" {
		if inner, err = network.AddressIn(namespace); err != nil {
			return e, fmt.Errorf("find the task's own address: %w", err)
		}
	}
	given := cmp.Or(e.Address, inner)
	e.Address = cmp.Or(given, t.node.self.Address)
	for _, port := range t.alloc.alloc.Ports {
		if port.Label == e.Port {
			e.Address = cmp.Or(given, port.Address, e.Address)
			if e.Port = strconv.Itoa(port.Host); inner != "" {
				e.Port = strconv.Itoa(port.To)
			}
			return e, nil
		}
	}
	if number, _ := strconv.Atoi(e.Port); e.Port != "" && (number < 1 || number > math.MaxUint16) {
		return e, fmt.Errorf("port %q is neither a label of the group's network nor a port's number", e.Port)
	}
	return e, nil
}

// onUsersNetwork reports whether the task is a container on a network that its user made in Docker.
func (t *taskRunner) onUsersNetwork() bool {
	container := t.spec.Config.Container
	return container != nil && !t.alloc.group.Network.Bridge && !strings.HasPrefix(container.NetworkMode, "container:") &&
		!slices.Contains([]string{"", "default", "bridge", "host", "none"}, container.NetworkMode)
}
