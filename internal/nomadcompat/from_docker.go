package nomadcompat

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/docker/go-units"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

const maxOOMScore = 1000

func toDockerConfig(o options, resources model.Resources, network model.Network) *model.ContainerConfig {
	c := toContainer(o)
	readImageSource(o, c)
	readDockerNetwork(o, c, network)
	readDockerEndpoint(o, c)
	for _, device := range o.blocks("devices") {
		c.Devices = append(c.Devices, toDevice(device))
	}
	c.Groups, c.Runtime, c.SecurityOptions = o.texts("group_add"), o.text("runtime"), o.texts("security_opt")
	c.Labels = toLabels(o)
	c.Ulimits = toUlimits(o)
	c.Logging = toLogging(o.block("logging"))
	c.ShmBytes = o.size("shm_size")
	c.Init, c.OpenStdin = o.flag("init"), o.flag("interactive")
	c.HostUTS, c.HostUsers, c.HostCgroups = sharesWithHost(o, "uts_mode"), sharesWithHost(o, "userns_mode"), sharesWithHost(o, "cgroupns")
	c.OwnCgroups = o.has("cgroupns") && !c.HostCgroups
	c.CPUSet, c.StorageOptions = o.text("cpuset_cpus"), o.pairs("storage_opt")
	c.OOMScoreAdjust = o.at.child("oom_score_adj").between(int(o.amount("oom_score_adj", "points")), 0, maxOOMScore)
	healthchecks := o.block("healthchecks")
	healthchecks.only("healthchecks", "disable")
	c.NoHealthcheck = healthchecks.flag("disable")
	c.CPUHardLimit = o.flag("cpu_hard_limit")
	if limit := int(o.amount("memory_hard_limit", "MiB")); limit != 0 {
		c.MemoryHardLimitMiB = o.at.child("memory_hard_limit").between(limit, resources.MemoryMiB, maxAmount)
	}
	return c
}

func readImageSource(o options, c *model.ContainerConfig) {
	auth := o.block("auth")
	auth.only("auth", "username", "password", "server_address", "email")
	if auth.has("email") {
		auth.at.child("email").warn("email has no effect: registries do not ask for one")
	}
	c.Auth, c.AuthSoftFail = toRegistryAuth(auth), o.flag("auth_soft_fail")
	c.Load, c.ForcePull = o.text("load"), o.flag("force_pull")
	if c.Load != "" && !filepath.IsLocal(c.Load) {
		o.at.child("load").refuse(`load %q must be a path within the task's local directory, like "image.tar"`, c.Load)
	}
}

func readDockerNetwork(o options, c *model.ContainerConfig, network model.Network) {
	c.NetworkMode = o.text("network_mode")
	if c.NetworkMode == "host" && network.Bridge {
		o.at.child("network_mode").warn("the task is on the host's network, apart from the group's other tasks and its forwarded ports")
	} else {
		checkOwnNetwork(o.at.child("network_mode"), c.NetworkMode, network)
	}
	if strings.HasPrefix(c.NetworkMode, "container:") {
		o.at.child("network_mode").refuse(`joining a container's network is not supported yet; tasks share one in a group with network { mode = "bridge" }`)
	}

	var labels []string
	for _, port := range network.Ports {
		labels = append(labels, port.Label)
	}
	for i, label := range o.texts("ports") {
		if !slices.Contains(labels, label) {
			hint := cmp.Or(problem.Suggest(label, labels), "; declare it in the group's network block")
			o.at.child("ports").index(i).refuse("the group has no port %q%s", label, hint)
		}
		if !slices.Contains(c.Ports, label) {
			c.Ports = append(c.Ports, label)
		}
	}
	mapped := o.pairs("port_map")
	for _, label := range labels {
		if mapped[label] != "" && !slices.Contains(c.Ports, label) {
			c.Ports = append(c.Ports, label)
		}
	}
	if c.NetworkMode == "none" && c.Ports != nil {
		o.at.child("ports").warn(`ports has no effect with network_mode = "none"`)
	}

	c.DNSServers, c.DNSSearch, c.DNSOptions = o.texts("dns_servers"), o.texts("dns_search_domains"), o.texts("dns_options")
	for i, server := range c.DNSServers {
		if !isReference(server) && !isAddress(server) {
			o.at.child("dns_servers").index(i).refuse("%q in dns_servers is not an IP address", server)
		}
	}
}

// readDockerEndpoint reads what Docker grants only on a network that its user made.
func readDockerEndpoint(o options, c *model.ContainerConfig) {
	if slices.Contains([]string{"", "default", "bridge", "host", "none"}, c.NetworkMode) {
		o.at.idle("unless network_mode names a network of your own", map[string]bool{
			"network_aliases": o.has("network_aliases"), "ipv4_address": o.has("ipv4_address"), "ipv6_address": o.has("ipv6_address"),
		})
		return
	}
	address := func(name string) string {
		text := o.text(name)
		if text != "" && !isReference(text) && !isAddress(text) {
			o.at.child(name).refuse("%s %q is not an IP address", name, text)
		}
		return text
	}
	c.Aliases, c.IPv4Address, c.IPv6Address = o.texts("network_aliases"), address("ipv4_address"), address("ipv6_address")
}

// toLabels keeps for Berth the labels by which it knows its own containers.
func toLabels(o options) map[string]string {
	labels := o.pairs("labels")
	for _, key := range sortedKeys(labels) {
		if isReserved(key) {
			o.at.child("labels").refuse("the label %q is reserved, like all that begin with %q; rename it", key, metaPrefix)
		}
	}
	return labels
}

func toNamedVolume(o options) *model.NamedVolume {
	if len(o.values) == 0 {
		return nil
	}
	o.only("volume_options", "no_copy", "labels", "driver_config")
	driver := o.block("driver_config")
	driver.only("driver_config", "name", "options")
	return &model.NamedVolume{Driver: driver.text("name"), Options: driver.pairs("options"), Labels: toLabels(o), NoCopy: o.flag("no_copy")}
}

func toUlimits(o options) []model.Ulimit {
	var limits []model.Ulimit
	written := o.pairs("ulimit")
	for _, name := range sortedKeys(written) {
		limit, err := units.ParseUlimit(name + "=" + written[name])
		if err != nil {
			o.at.child("ulimit").refuse(`ulimit %q is unknown or malformed; write it like nofile = "1024" or, soft and hard, "1024:4096"`, name)
			continue
		}
		limits = append(limits, model.Ulimit{Name: limit.Name, Soft: limit.Soft, Hard: limit.Hard})
	}
	return limits
}

func toLogging(o options) *model.Logging {
	o.only("logging", "type", "driver", "config")
	kind, config := cmp.Or(o.text("type"), o.text("driver")), o.pairs("config")
	if kind == "" && config == nil {
		return nil
	}
	return &model.Logging{Type: cmp.Or(kind, "json-file"), Options: config}
}
