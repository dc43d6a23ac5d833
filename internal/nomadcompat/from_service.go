package nomadcompat

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
)

var (
	// serviceNamePattern is a DNS label (RFC 1123).
	serviceNamePattern = regexp.MustCompile(`^(?i:[a-z0-9]|[a-z0-9][a-z0-9-]{0,61}[a-z0-9])$`)
	anyReference       = regexp.MustCompile(`\$\{[^${}]+\}`)
)

// serviceIn is a service block with its surroundings.
type serviceIn struct {
	groupIn
	network model.Network
	// owner is empty for the group's own service.
	owner   string
	service *api.Service
}

// toServices gathers the services of the group and of its tasks.
func (g groupIn) toServices(network model.Network) []model.ServiceSpec {
	var all []model.ServiceSpec
	add := func(within field, owner string, services []*api.Service) {
		for i, service := range services {
			at := within.child("service").index(i)
			spec := serviceIn{groupIn: g, network: network, owner: owner, service: service}.toService(at, all)
			all = append(all, spec)
		}
	}
	add(g.at, "", g.group.Services)
	for _, task := range g.group.Tasks {
		add(g.at.child("task").key(task.Name), task.Name, task.Services)
	}
	return all
}

func (s serviceIn) toService(at field, earlier []model.ServiceSpec) model.ServiceSpec {
	written := s.service
	at.unsupported(map[string]bool{
		"connect": written.Connect != nil,
		"kind":    written.Kind != "",
	})
	at.child("identity").unheeded(written.Identity != nil, "the service is registered with the agent's token")
	at.child("cluster").onlyDefault(written.Cluster, "default")
	spec := model.ServiceSpec{
		Name: s.name(at.child("name")), Owner: s.owner,
		Consul:   oneOf(at.child("provider"), written.Provider, api.ServiceProviderConsul, "nomad") == api.ServiceProviderConsul,
		Endpoint: model.Endpoint{Mode: s.mode(at.child("address_mode"), written.AddressMode), Address: written.Address},
		Tags:     written.Tags, Meta: written.Meta, CanaryTags: written.CanaryTags, CanaryMeta: written.CanaryMeta,
		TagOverride: written.EnableTagOverride, TaggedAddresses: written.TaggedAddresses,
	}
	if written.Connect == nil {
		spec.Port = s.port(at.child("port"), written.PortLabel)
	}
	if spec.Address != "" && spec.Mode != model.AutoAddress {
		at.child("address_mode").refuse("address_mode must not be set beside address; remove one")
	}
	if weights := written.Weights; weights != nil {
		spec.PassingWeight, spec.WarningWeight = weights.Passing, weights.Warning
	}
	if !spec.Consul {
		at.idle(`with provider "nomad"`, map[string]bool{
			"enable_tag_override": spec.TagOverride, "tagged_addresses": spec.TaggedAddresses != nil, "weights": written.Weights != nil,
		})
	}
	s.task(at.child("task"), written.TaskName)
	toOnUpdate(at.child("on_update"), written.OnUpdate)
	if written.Checks == nil {
		at.idle("without a check", map[string]bool{"check_restart": written.CheckRestart != nil})
	}
	spec.ID = model.Digest(s.owner, spec.Name, spec.Port)
	for slices.ContainsFunc(earlier, func(other model.ServiceSpec) bool { return other.ID == spec.ID }) {
		spec.ID = model.Digest(spec.ID)
	}
	for i := range written.Checks {
		spec.Checks = append(spec.Checks, s.toCheck(at.child("check").index(i), &spec, &written.Checks[i]))
	}
	return spec
}

// name resolves the references that only a service's name has.
func (s serviceIn) name(at field) string {
	base := strings.TrimSuffix(*s.job.Name+"-"+*s.group.Name+"-"+s.owner, "-")
	name := strings.NewReplacer("${JOB}", *s.job.Name, "${TASKGROUP}", *s.group.Name, "${TASK}", s.owner, "${BASE}", base).Replace(s.service.Name)
	if !serviceNamePattern.MatchString(anyReference.ReplaceAllString(name, "x")) {
		at.refuse(`a service's name must be 1 to 63 letters, digits and inner "-", not %q`, name)
	}
	return name
}

func (s serviceIn) mode(at field, written string) model.AddressMode {
	if written == "alloc_ipv6" {
		at.refuse("address_mode %q is not supported yet", written)
		return ""
	}
	mode := oneOf(at, model.AddressMode(written), model.AutoAddress, model.HostAddress, model.AllocAddress, model.DriverAddress)
	switch {
	case mode == model.DriverAddress && s.owner == "":
		at.refuse(`address_mode "driver" is for a task's service; use "alloc", or move the service into its task`)
	case mode == model.AllocAddress && !s.network.Bridge:
		at.refuse(`address_mode "alloc" needs a network with mode = "bridge"`)
	}
	return mode
}

func (s serviceIn) port(at field, port string) string {
	var labels []string
	for _, known := range s.network.Ports {
		labels = append(labels, known.Label)
	}
	number, err := strconv.Atoi(port)
	switch {
	case port == "" || isReference(port) || slices.Contains(labels, port):
	case err == nil:
		at.between(number, 1, math.MaxUint16)
	case labels == nil:
		at.refuse("the group has no port %q; add `network { port %[1]q {} }`, or give a number", port)
	default:
		oneOf(at, port, labels...)
	}
	return port
}

// task returns the task that a block names, or else the service's own.
func (s serviceIn) task(at field, name string) string {
	var names []string
	for _, task := range s.group.Tasks {
		names = append(names, task.Name)
	}
	if name != "" {
		oneOf(at, name, names...)
	}
	return cmp.Or(name, s.service.TaskName, s.owner)
}

func toOnUpdate(at field, written string) model.OnUpdate {
	return oneOf(at, model.OnUpdate(written), model.RequireHealthy, model.IgnoreWarnings, model.IgnoreCheck)
}
