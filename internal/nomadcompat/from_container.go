package nomadcompat

import (
	"cmp"
	"net/netip"
	"strings"

	"github.com/distribution/reference"

	"github.com/berth-project/berth/internal/model"
)

// toContainer reads the options that docker and containerd spell alike.
func toContainer(o options) *model.ContainerConfig {
	return &model.ContainerConfig{
		Image:        toImage(o),
		Entrypoint:   o.texts("entrypoint"),
		PullTimeout:  o.duration("image_pull_timeout"),
		Hostname:     o.text("hostname"),
		ExtraHosts:   toExtraHosts(o),
		Sysctl:       o.pairs("sysctl"),
		PIDsLimit:    o.amount("pids_limit", "processes"),
		ReadOnlyRoot: o.flag("readonly_rootfs"),
	}
}

// toImage never repeats a name that it refuses, since that may be a URL with a password.
func toImage(o options) string {
	at, image := o.at.child("image"), strings.TrimPrefix(o.text("image"), "https://")
	if !o.has("image") {
		at.refuse(`image is required; add it to the task's config block, like image = "redis:7"`)
	} else if _, err := reference.ParseAnyReference(image); err != nil && !isReference(image) {
		at.refuse(`image is malformed; write it like "redis:7" or "registry.example/team/app:1.2", with the name in lower case`)
	}
	return image
}

func toRegistryAuth(auth options) *model.RegistryAuth {
	login := model.RegistryAuth{Username: auth.text("username"), Password: auth.text("password"), Server: auth.text("server_address")}
	if login == (model.RegistryAuth{}) {
		return nil
	}
	return &login
}

func toExtraHosts(o options) []string {
	entries := o.texts("extra_hosts")
	for i, entry := range entries {
		name, address, _ := strings.Cut(entry, ":")
		if !isReference(entry) && (name == "" || !isAddress(address) && address != "host-gateway") {
			o.at.child("extra_hosts").index(i).refuse(`%q in extra_hosts is malformed; write it like "db:10.0.0.5"`, entry)
		}
	}
	return entries
}

func isAddress(text string) bool {
	_, err := netip.ParseAddr(text)
	return err == nil
}

// checkOwnNetwork refuses a task's choice of network where its group has already chosen.
func checkOwnNetwork(at field, mode string, network model.Network) {
	if mode != "" && network.Bridge {
		at.refuse(`%s cannot be used in a group whose network has mode = "bridge", which all its tasks share; remove one of the two`, at.name)
	}
}

func toContainerdConfig(o options, network model.Network) *model.ContainerConfig {
	c := toContainer(o)
	auth := o.block("auth")
	auth.only("auth", "username", "password")
	c.Auth = toRegistryAuth(auth)
	if o.flag("host_network") {
		c.NetworkMode = "host"
	}
	checkOwnNetwork(o.at.child("host_network"), c.NetworkMode, network)
	c.NoHostDNS = o.has("host_dns") && !o.flag("host_dns")
	if size := o.text("shm_size"); size != "" {
		c.ShmBytes = toBytes(o.at.child("shm_size"), "shm_size", size)
	}
	c.Seccomp, c.SeccompProfile = o.flag("seccomp"), o.absolutePath("seccomp_profile")
	if c.SeccompProfile != "" && !c.Seccomp {
		o.at.child("seccomp_profile").refuse("seccomp_profile needs seccomp = true")
	}
	for i, device := range o.texts("devices") {
		if !mayBeAbsolute(device) {
			o.at.child("devices").index(i).refuse(`each of devices must be an absolute path, like "/dev/fuse"`)
		}
		c.Devices = append(c.Devices, model.ConfigDevice{Source: device, Target: device, Permissions: fullDeviceAccess})
	}
	return c
}

// fullDeviceAccess is read, write and mknod.
const fullDeviceAccess = "rwm"

func toDevice(o options) model.ConfigDevice {
	o.only("a device", "host_path", "container_path", "cgroup_permissions")
	source := o.absolutePath("host_path")
	if source == "" {
		o.at.child("host_path").refuse(`the device needs a host_path, like "/dev/fuse"`)
	}
	permissions := cmp.Or(o.text("cgroup_permissions"), fullDeviceAccess)
	if strings.Trim(permissions, fullDeviceAccess) != "" {
		o.at.child("cgroup_permissions").refuse("cgroup_permissions must be some of the letters %q", fullDeviceAccess)
	}
	return model.ConfigDevice{Source: source, Target: cmp.Or(o.absolutePath("container_path"), source), Permissions: permissions}
}
