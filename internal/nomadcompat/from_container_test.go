package nomadcompat_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
)

// running gives the task a driver, an image, and the options, which are the inside of a JSON object.
func running(t *testing.T, driver model.DriverName, options string) func(jobParts) {
	return func(p jobParts) {
		p.task.Driver, p.task.Config = string(driver), map[string]any{"image": "db:1", "privileged": true}
		p.group.Networks = []*api.NetworkResource{{DynamicPorts: []api.Port{{Label: "http"}}}}
		require.NoError(t, json.Unmarshal([]byte("{"+options+"}"), &p.task.Config))
	}
}

func TestDockerOptions(t *testing.T) {
	spec, findings := convertChanged(running(t, model.Docker, `
		"image": "https://registry.example/db:1", "load": "db.tar", "force_pull": true, "image_pull_timeout": "2m",
		"auth": [{"username": "u", "password": "p", "server_address": "registry.example"}], "auth_soft_fail": true,
		"entrypoint": ["/init"], "command": "db", "args": ["-v"], "work_dir": "/w", "init": true,
		"cap_add": ["net_admin"], "cap_drop": ["mknod"], "pid_mode": "host", "ipc_mode": "host", "readonly_rootfs": true,
		"network_mode": "backend", "ports": ["http", "http"], "hostname": "h", "extra_hosts": ["db:::1"],
		"dns_servers": ["10.0.0.1", "${attr.dns}"], "dns_search_domains": ["example"],
		"devices": [{"host_path": "/dev"}, {"host_path": "/dev/a", "container_path": "/dev/b", "cgroup_permissions": "r"}],
		"labels": [{"a": 1}, {"b": "2"}], "sysctl": {"net.core.somaxconn": 16}, "ulimit": [{"nproc": 5, "nofile": "1:-1"}],
		"logging": [{"type": "fluentd", "config": [{"tag": "x"}]}],
		"shm_size": 4096, "pids_limit": 9, "memory_hard_limit": 512, "cpu_hard_limit": true,
		"mount": [{"source": "named", "target": "/a"}],
		"mounts": [{"type": "tmpfs", "target": "/b", "tmpfs_options": {"size": 7}}],
		"volumes": ["local/c:/c", "/:/host:ro,rshared"]`))
	require.Empty(t, findings)
	assert.Equal(t, model.TaskConfig{
		Command: "db", Args: []string{"-v"}, WorkDir: "/w", Privileged: true, HostPID: true, HostIPC: true,
		CapAdd: []string{"CAP_NET_ADMIN"}, CapDrop: []string{"CAP_MKNOD"},
		Mounts: []model.ConfigMount{
			{Named: true, Source: "named", Target: "/a"},
			{Tmpfs: true, Target: "/b", TmpfsBytes: 7},
			{Source: "local/c", Target: "/c", Propagation: model.Private, MakeSource: true},
			{Source: "/", Target: "/host", ReadOnly: true, Propagation: model.Bidirectional, MakeSource: true},
		},
		Container: &model.ContainerConfig{
			Image: "registry.example/db:1", Load: "db.tar", ForcePull: true, PullTimeout: 2 * time.Minute,
			Auth: &model.RegistryAuth{Username: "u", Password: "p", Server: "registry.example"}, AuthSoftFail: true,
			Entrypoint: []string{"/init"}, Init: true, ReadOnlyRoot: true,
			NetworkMode: "backend", Ports: []string{"http"}, Hostname: "h", ExtraHosts: []string{"db:::1"},
			DNSServers: []string{"10.0.0.1", "${attr.dns}"}, DNSSearch: []string{"example"},
			Devices: []model.ConfigDevice{{Source: "/dev", Target: "/dev", Permissions: "rwm"}, {Source: "/dev/a", Target: "/dev/b", Permissions: "r"}},
			Labels:  map[string]string{"a": "1", "b": "2"}, Sysctl: map[string]string{"net.core.somaxconn": "16"},
			Ulimits:  []model.Ulimit{{Name: "nofile", Soft: 1, Hard: -1}, {Name: "nproc", Soft: 5, Hard: 5}},
			Logging:  &model.Logging{Type: "fluentd", Options: map[string]string{"tag": "x"}},
			ShmBytes: 4096, PIDsLimit: 9, MemoryHardLimitMiB: 512, CPUHardLimit: true,
		},
	}, spec.Groups[0].Tasks[0].Config)
}

func TestPortMapIsTheOlderWayToForwardAPort(t *testing.T) {
	spec, findings := convertChanged(running(t, model.Docker, `"port_map": [{"http": 80}]`))
	require.Empty(t, findings)
	assert.Equal(t, []model.Port{{Label: "http", To: 80}}, spec.Groups[0].Network.Ports)
	assert.Equal(t, []string{"http"}, spec.Groups[0].Tasks[0].Config.Container.Ports)
}

func TestContainerdOptions(t *testing.T) {
	spec, findings := convertChanged(running(t, model.Containerd, `
		"privileged": false, "cap_add": ["CAP_SYS_ADMIN"], "cwd": "/w", "host_network": true, "host_dns": false,
		"auth": {"username": "u", "password": "p"}, "devices": ["/dev/fuse"], "shm_size": "64M",
		"seccomp": true, "seccomp_profile": "/etc/p.json",
		"mounts": [
			{"type": "bind", "source": "/", "target": "/host", "options": ["rbind", "ro", "rshared"]},
			{"type": "tmpfs", "target": "/b", "options": ["size=1k", "mode=750"]}
		]`))
	require.Empty(t, findings)
	assert.Equal(t, model.TaskConfig{
		WorkDir: "/w", CapAdd: []string{"CAP_SYS_ADMIN"},
		Mounts: []model.ConfigMount{
			{Source: "/", Target: "/host", ReadOnly: true, Propagation: model.Bidirectional},
			{Tmpfs: true, Target: "/b", TmpfsBytes: 1024, TmpfsMode: 0o750},
		},
		Container: &model.ContainerConfig{
			Image: "db:1", Auth: &model.RegistryAuth{Username: "u", Password: "p"}, NetworkMode: "host", NoHostDNS: true,
			Devices:  []model.ConfigDevice{{Source: "/dev/fuse", Target: "/dev/fuse", Permissions: "rwm"}},
			ShmBytes: 64 << 20, Seccomp: true, SeccompProfile: "/etc/p.json",
		},
	}, spec.Groups[0].Tasks[0].Config)
}

func TestContainerFindings(t *testing.T) {
	docker := func(options string) func(jobParts) { return running(t, model.Docker, options) }
	containerd := func(options string) func(jobParts) { return running(t, model.Containerd, options) }
	bridged := func(change func(jobParts)) func(jobParts) {
		return func(p jobParts) { change(p); p.group.Networks[0].Mode = "bridge" }
	}
	assertJobFindings(t, true, map[string]func(jobParts){
		`T.config.image: image is required`:             docker(`"image": null`),
		`volume_driver is not supported yet`:            docker(`"volume_driver": "x"`),
		`port_map: the group has no port "db"`:          docker(`"port_map": {"db": 1}`),
		`oom_score_adj must be a whole number`:          docker(`"oom_score_adj": -1`),
		`ipv4_address "x" is not an IP`:                 docker(`"network_mode": "lan", "ipv4_address": "x"`),
		`no option "volume"; did you mean "volumes"?`:   docker(`"volume": 1`),
		`no option "work_dir"; did you mean "cwd"?`:     containerd(`"work_dir": "x"`),
		`no port "htp"; did you mean "http"?`:           docker(`"ports": ["htp"]`),
		`network_mode cannot be used in a group`:        bridged(docker(`"network_mode": "lan"`)),
		`host_network cannot be used in a group`:        bridged(containerd(`"host_network": true`)),
		`container's network is not supported yet`:      docker(`"network_mode": "container:x"`),
		`the label "berth.task" is reserved`:            docker(`"labels": {"berth.task": "x"}`),
		`"/a" in volumes is malformed`:                  docker(`"volumes": ["/a"]`),
		`target "b" in volumes must be an absolute`:     docker(`"volumes": ["/a:b"]`),
		`mount option "noexec" is not supported yet`:    docker(`"volumes": ["/a:/b:noexec"]`),
		`T.config.volumes[0]: target "/csi" is already`: docker(`"volumes": ["/a:/csi"]`),
		`for a path, set type = "bind"`:                 docker(`"mount": {"source": "/a", "target": "/b"}`),
		`did you mean "no_copy"?`:                       docker(`"mount": {"source": "a", "target": "/b", "volume_options": {"nocopy": true}}`),
		`memory_hard_limit must be from 300`:            docker(`"memory_hard_limit": 299`),
		`ulimit "files" is unknown or malformed`:        docker(`"ulimit": {"files": 1}`),
		`load "../x" must be a path within`:             docker(`"load": "../x"`),
		`"dns" in dns_servers is not an IP`:             docker(`"dns_servers": ["dns"]`),
		`"db" in extra_hosts is malformed`:              docker(`"extra_hosts": ["db"]`),
		`the device needs a host_path`:                  docker(`"devices": [{}]`),
		`cgroup_permissions must be some of`:            docker(`"devices": [{"host_path": "/dev", "cgroup_permissions": "rxw"}]`),
		`image_pull_timeout must be a duration`:         docker(`"image_pull_timeout": 5`),
		`shm_size must be a size`:                       containerd(`"shm_size": "big"`),
		`seccomp_profile needs seccomp = true`:          containerd(`"seccomp_profile": "/p"`),
	})
	assertJobFindings(t, false, map[string]func(jobParts){
		`T.csi_plugin: a node plugin usually cannot`:  docker(`"privileged": false`),
		`beneath /host; add the option rshared`:       docker(`"volumes": ["/:/host"]`),
		`beneath /host; add "rshared" to its options`: containerd(`"mounts": [{"type": "bind", "source": "/", "target": "/host"}]`),
		`T.config.tty: tty has no effect yet`:         docker(`"tty": true`),
		`mount option "Z" has no effect yet`:          docker(`"volumes": ["/a:/b:Z"]`),
		`network_aliases has no effect unless`:        docker(`"network_aliases": ["db"]`),
		`the task is on the host's network, apart`:    bridged(docker(`"network_mode": "host"`)),
		`ports has no effect with network_mode`:       docker(`"network_mode": "none", "ports": ["http"]`),
	})
}

func TestFindingsHoldNoPassword(t *testing.T) {
	for _, options := range []string{
		`"image": "https://u:hunter2@registry.example/db"`,
		`"auth": "u:hunter2"`,
		`"auth": {"pasword": "hunter2"}`,
		`"auth": {"password": ["hunter2"]}`,
		`"volumes": ["/a:/b:password=hunter2"]`,
	} {
		spec, findings := convertChanged(running(t, model.Docker, options))
		require.Contains(t, string(spec.Document), "hunter2")
		require.Error(t, findings.Err(), options)
		assert.NotContains(t, findings.Err().Error(), "hunter2")
	}
}
