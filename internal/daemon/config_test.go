package daemon

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/driver/containerd"
	"github.com/berth-project/berth/internal/driver/docker"
	"github.com/berth-project/berth/internal/driver/exec"
	"github.com/berth-project/berth/internal/driver/rawexec"
	"github.com/berth-project/berth/internal/model"
)

// loadConfigText loads the text as the file "agent.hcl" of a new working directory.
func loadConfigText(t *testing.T, flags ConfigFlags, text string) (Config, []string, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("agent.hcl", []byte(text), 0o600))
	flags.Paths = append(flags.Paths, "agent.hcl")
	return LoadConfig(flags)
}

func TestConfigReadsBothSyntaxes(t *testing.T) {
	want := Config{
		Name: "n1", Datacenter: "east", DataDir: "/var/lib/berth", BindAddr: "::1", HTTPPort: 5000,
		RPCAddr: "::1", RPCPort: 4647, Advertise: "[::1]:4647", Paths: []string{"agent.hcl"},
		LogLevel: slog.LevelDebug, Server: ServerConfig{Enabled: true, CertificateTTL: defaultCertificateTTL},
		Client: ClientConfig{Enabled: true, Class: "big", Meta: map[string]string{"a.b": "1"}, CPUMHz: 900, MemoryMiB: 512},
		Exec: exec.Config{
			AllowPrivileged: true, AllowCaps: []string{"CAP_CHOWN", "CAP_SYS_ADMIN"}, Volumes: true,
			ChrootEnv: map[string]string{"/bin": "/bin"},
		},
		RawExec: rawexec.Config{Enabled: true}, ACL: ACLConfig{Disabled: true},
	}
	for syntax, text := range map[string]string{
		"hcl": `
			name = "n1", datacenter = "east", data_dir = "/var/lib/berth", bind_addr = "::1", log_level = "DEBUG"
			ports { http = 5000 }
			server { enabled = true, bootstrap_expect = 1 }
			client {
				enabled = true, node_class = "big", cpu_total_compute = 900, memory_total_mb = "512"
				meta { "a.b" = 1 }
				chroot_env = { "/bin" = "/bin" }
			}
			acl { enabled = false }
			plugin "raw_exec" { config { enabled = true } }
			plugin "exec" { config { allow_privileged = true, allow_caps = ["chown", "CAP_SYS_ADMIN"], volumes { enabled = true } } }`,
		"json": `{
			"name": "n1", "datacenter": "east", "data_dir": "/var/lib/berth", "bind_addr": "::1", "log_level": "trace",
			"ports": {"http": 5000}, "server": [{"enabled": true}], "acl": {"enabled": false},
			"client": {"enabled": true, "node_class": "big", "cpu_total_compute": 900, "memory_total_mb": 512,
				"meta": {"a.b": "1"}, "chroot_env": {"/bin": "/bin"}, "options": {"driver.raw_exec.enable": "1"}},
			"plugin": [{"exec": {"config": {"allow_privileged": true, "allow_caps": ["chown", "sys_admin"], "volumes": {"enabled": true}}}}]}`,
	} {
		t.Run(syntax, func(t *testing.T) {
			got, warnings, err := loadConfigText(t, ConfigFlags{}, text)
			require.NoError(t, err)
			require.Empty(t, warnings)
			require.Equal(t, want, got)
		})
	}
}

func TestConfigReadsHostVolumesAndNetworks(t *testing.T) {
	c, warnings, err := loadConfigText(t, ConfigFlags{Dev: true}, `client {
		host_volume "data" { path = "/srv/data/" }
		host_volume "certs" { path = "/etc/ssl", read_only = true }
		cni_path = "/a:/b", bridge_network_name = "br0", bridge_network_subnet = "10.9.0.0/24", network_interface = "eth1"
	}`)
	require.NoError(t, err)
	require.Empty(t, warnings)
	require.Equal(t, ClientConfig{
		Enabled: true, CNIPath: "/a:/b", BridgeName: "br0", BridgeSubnet: "10.9.0.0/24", Interface: "eth1",
		HostVolumes: map[string]model.HostVolume{"data": {Path: "/srv/data"}, "certs": {Path: "/etc/ssl", ReadOnly: true}},
	}, c.Client)
}

func TestConfigReadsContainerDrivers(t *testing.T) {
	c, warnings, err := loadConfigText(t, ConfigFlags{DataDir: "/d"}, `
		server { enabled = true }
		plugin "docker" { config {
			endpoint = "unix:///d.sock", allow_privileged = true, allow_caps = ["chown"]
			volumes { enabled = true }
			auth { config = "/etc/auth.json" }
		} }
		plugin "containerd-driver" { config {
			enabled = true, enabled = false, address = "unix:///c.sock", containerd_runtime = "other"
			allow_privileged = true, allow_caps = ["all"], volumes { enabled = true }
		} }`)
	require.NoError(t, err)
	require.Empty(t, warnings)
	require.Equal(t, docker.Config{
		Endpoint: "unix:///d.sock", AllowPrivileged: true, AllowCaps: []string{"CAP_CHOWN"}, Volumes: true, AuthConfig: "/etc/auth.json",
	}, c.Docker)
	require.Equal(t, containerd.Config{
		Disabled: true, Address: "/c.sock", Runtime: "other", AllowPrivileged: true, AllowCaps: []string{"ALL"}, Volumes: true,
	}, c.Containerd)
}

func TestConfigAllowsDangerOnlyUnderDev(t *testing.T) {
	plain, _, err := loadConfigText(t, ConfigFlags{DataDir: "/d"}, `server { enabled = true }`)
	require.NoError(t, err)
	require.Zero(t, plain.Exec)
	require.Zero(t, plain.RawExec)
	require.Zero(t, plain.Docker)
	require.Zero(t, plain.Containerd)
	require.Equal(t, "127.0.0.1", plain.BindAddr)

	dev, _, err := LoadConfig(ConfigFlags{Dev: true})
	require.NoError(t, err)
	require.True(t, dev.Server.Enabled && dev.Client.Enabled && dev.RawExec.Enabled && dev.Exec.AllowPrivileged)
	require.True(t, dev.Docker.AllowPrivileged && dev.Docker.Volumes && dev.Containerd.AllowPrivileged && dev.Containerd.Volumes)
	require.Empty(t, dev.DataDir)
	require.NotEmpty(t, dev.Name)
}

func TestConfigLaterSourcesWin(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"1.hcl":     `name = "first", datacenter = "first", addresses { http = "127.0.0.2" }, client { meta { a = "1" } }`,
		"2.json":    `{"name": "second", "datacenter": "second", "bind_addr": "0.0.0.0", "client": {"meta": {"b": "2"}}}`,
		"notes.txt": `not configuration`,
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	c, _, err := loadConfigText(t, ConfigFlags{Dev: true, Paths: []string{dir}, Name: "flag", DataDir: "state"},
		`plugin "raw_exec" { config { enabled = false } }`)
	require.NoError(t, err)
	require.Equal(t, "flag", c.Name)
	require.Equal(t, "second", c.Datacenter)
	require.Equal(t, "127.0.0.2", c.BindAddr)
	require.Equal(t, map[string]string{"a": "1", "b": "2"}, c.Client.Meta)
	require.False(t, c.RawExec.Enabled)
	require.True(t, filepath.IsAbs(c.DataDir))
}

func TestConfigWarnsAboutKeysWithoutEffect(t *testing.T) {
	for text, want := range map[string]string{
		`tls { rpc = true }`:                                  "1:7: tls.rpc: has no effect, because the rpc port always",
		`ports { serf = 4648 }`:                               "1:9: ports.serf: this Nomad setting has no effect",
		`client { state_dir = "a" }`:                          "1:10: client.state_dir: this Nomad setting has no effect",
		`server { bootstrap_expect = 3, retry_join = ["a"] }`: "1:10: server.bootstrap_expect: Berth does not wait for other servers",
		`plugin "docker" { config { gc {} } }`:                "1:28: plugin.docker.config.gc: this Nomad setting has no effect",
		`plugin "raw-exec" {}`:                                `1:8: plugin.raw-exec: has no effect, because Berth has no such driver; did you mean "raw_exec"?`,
		"{\n  \"vault\": {}}":                                 "2:3: vault: this Nomad setting has no effect",
	} {
		_, warnings, err := loadConfigText(t, ConfigFlags{Dev: true}, text)
		require.NoError(t, err, text)
		require.Len(t, warnings, 1, text)
		require.Contains(t, warnings[0], "agent.hcl:"+want)
	}
}

func TestConfigLocatesMistakes(t *testing.T) {
	for text, want := range map[string]string{
		"client {\n  enabeld = true\n}":                         `2:3: client.enabeld: unknown key; did you mean "enabled"?`,
		"{\"name\": \"a\",\n \"datadir\": \"/d\"}":              `2:2: datadir: unknown key; did you mean "data_dir"?`,
		`ports { http = 70000 }`:                                "1:9: ports.http: expected a whole number from 1 to 65535",
		`server { enabled = "yes" }`:                            "1:10: server.enabled: expected true or false",
		`server = true`:                                         "1:1: server: expected a block",
		`client { host_volume "a" { path = "a" } }`:             `1:28: client.host_volume.a.path: "a" is not an absolute path`,
		`client { host_volume "a" {} }`:                         "1:22: client.host_volume.a: a host volume needs a name and a path",
		`client { cni_path = "/a:b" }`:                          `1:10: client.cni_path: "b" is not an absolute path`,
		`client { bridge_network_name = "a/b" }`:                `1:10: client.bridge_network_name: "a/b" cannot name`,
		`client { bridge_network_subnet = "fd00::/64" }`:        `1:10: client.bridge_network_subnet: "fd00::/64" is not an IPv4 subnet`,
		`client { bridge_network_subnet = "10.0.0.1/8" }`:       "1:10: client.bridge_network_subnet: 10.0.0.1/8 is an address within",
		`client { network_interface = "{{ x }}" }`:              "1:10: client.network_interface: address templates are not built",
		`plugin "docker" { config { endpoint = "tcp://a:1" } }`: "1:28: plugin.docker.config.endpoint: expected a socket on this machine",
		`name = ["a"]`:                                          "1:1: name: expected a single value",
		`name = "\777"`:                                         "1:8: this string is malformed",
		`name = ` + strings.Repeat("[", 500_000):                "1:108: this is nested too deeply",
		`consul { token = hunter2 }`:                            "1:18: invalid syntax",
		`bind_addr = "127.0.0.1:80"`:                            `1:1: bind_addr: "127.0.0.1:80" is not an IP address`,
		`plugin "exec" { config { allow_caps = ["sysadmin"] }}`: `1:26: plugin.exec.config.allow_caps: unknown capability "sysadmin"; did you mean "sys_admin"?`,
		"name = \"a\"\nserver {":                                "2:8: this bracket is never closed",
		"{\n\"name\": }":                                        "2:9: invalid JSON",
	} {
		_, _, err := loadConfigText(t, ConfigFlags{Dev: true}, text)
		require.ErrorContains(t, err, "agent.hcl:"+want)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestALastKeyWithoutAValueDrawsAWarning(t *testing.T) {
	for _, ending := range []string{"name =", "name = # soon\r\n\r\n", "name = /* soon */", "name = # soon\n/* a =\n*/", `log_level = "info" name =`} {
		c, warnings, err := loadConfigText(t, ConfigFlags{Dev: true}, "datacenter = \"east\"\n"+ending)
		require.NoError(t, err)
		require.Equal(t, "east", c.Datacenter)
		require.Len(t, warnings, 1)
		require.Contains(t, warnings[0], "ends before name has a value")
	}
	c, warnings, err := loadConfigText(t, ConfigFlags{Dev: true}, "name = # here\n\"a\"\n# datacenter =")
	require.NoError(t, err)
	require.Empty(t, warnings)
	require.Equal(t, "a", c.Name)
	_, warnings, err = loadConfigText(t, ConfigFlags{Dev: true}, "/*\nname = # not yet */")
	require.NoError(t, err)
	require.Empty(t, warnings)
}

func TestAJSONStringMayEndInAnyCharacter(t *testing.T) {
	const joinsTheNext = "\u0D4E"
	c, _, err := loadConfigText(t, ConfigFlags{Dev: true}, `{"client": {"meta": {"a": "`+joinsTheNext+`", "b": 1.0}}}`)
	require.NoError(t, err)
	require.Equal(t, map[string]string{"a": joinsTheNext, "b": "1.0"}, c.Client.Meta)
}

func TestConfigRefusesAgentsThatCannotRun(t *testing.T) {
	for text, want := range map[string]string{
		``:                          "nothing to do",
		`client { enabled = true }`: "set data_dir",
		`server { enabled = true }`: "set data_dir",
	} {
		_, _, err := loadConfigText(t, ConfigFlags{}, text)
		require.ErrorContains(t, err, want)
	}

	_, _, err := LoadConfig(ConfigFlags{Dev: true, BindAddr: "0.0.0.0"})
	require.ErrorContains(t, err, "pass -insecure")
	exposed := Config{BindAddr: "0.0.0.0", Server: ServerConfig{Enabled: true}, TLS: TLSConfig{HTTP: true}}
	require.ErrorContains(t, exposed.checkExposure(), "lacks ACLs")
	exposed.ACL.Enabled = true
	require.NoError(t, exposed.checkExposure())
	_, _, err = LoadConfig(ConfigFlags{Dev: true, BindAddr: "0.0.0.0", Insecure: true})
	require.NoError(t, err)
}
