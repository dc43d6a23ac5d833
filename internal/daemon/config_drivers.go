package daemon

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/moby/sys/capability"

	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/syntax"
)

// driverKeys reads one plugin block, whose key is its label.
func (r *configReader) driverKeys(s setting) {
	drivers := configRules{
		"exec":              r.execKeys(),
		"raw_exec":          r.rawExecKeys(),
		"docker":            r.dockerKeys(),
		"containerd-driver": r.containerdKeys(),
	}
	if config, ok := drivers[s.key]; ok {
		r.block(configRules{"config": config}, "args")(s)
	} else {
		r.warn("has no effect, because Berth has no such driver" + problem.Suggest(s.key, slices.Collect(maps.Keys(drivers))))(s)
	}
}

func (r *configReader) execKeys() configRule {
	c := &r.config.Exec
	return r.block(configRules{
		"enabled":          r.inverse(&c.Disabled),
		"allow_privileged": r.flag(&c.AllowPrivileged),
		"allow_caps":       r.capabilities(&c.AllowCaps),
		"volumes":          r.volumesKeys(&c.Volumes),
	}, "default_ipc_mode default_pid_mode denied_host_gids denied_host_uids no_pivot_root")
}

func (r *configReader) rawExecKeys() configRule {
	return r.block(configRules{"enabled": r.flag(&r.config.RawExec.Enabled)},
		"denied_envvars denied_host_gids denied_host_uids no_cgroups")
}

func (r *configReader) dockerKeys() configRule {
	c := &r.config.Docker
	return r.block(configRules{
		"enabled":          r.inverse(&c.Disabled),
		"endpoint":         configValue(r, &c.Endpoint, parseEndpoint),
		"allow_privileged": r.flag(&c.AllowPrivileged),
		"allow_caps":       r.capabilities(&c.AllowCaps),
		"volumes":          r.volumesKeys(&c.Volumes),
		"auth":             r.block(configRules{"config": configValue(r, &c.AuthConfig, parseOptionalPath)}, "helper"),
	}, `allow_runtimes allowed_modes container_exists_attempts disable_log_collection extra_labels gc
		image_pull_timeout infra_image infra_image_pull_timeout logging nvidia_runtime oom_score_adj pids_limit
		pull_activity_timeout tls windows_allow_insecure_container_admin`)
}

func (r *configReader) containerdKeys() configRule {
	c := &r.config.Containerd
	return r.block(configRules{
		"enabled":            r.inverse(&c.Disabled),
		"address":            configValue(r, &c.Address, parseSocketPath),
		"containerd_runtime": r.text(&c.Runtime),
		"allow_privileged":   r.flag(&c.AllowPrivileged),
		"allow_caps":         r.capabilities(&c.AllowCaps),
		"volumes":            r.volumesKeys(&c.Volumes),
	}, "auth stats_interval")
}

func (r *configReader) volumesKeys(enabled *bool) configRule {
	return r.block(configRules{"enabled": r.flag(enabled)}, "selinuxlabel")
}

// inverse reads a switch into a field that means its opposite.
func (r *configReader) inverse(target *bool) configRule {
	return func(s setting) {
		on := !*target
		r.flag(&on)(s)
		*target = !on
	}
}

const socketScheme = "unix://"

// parseEndpoint refuses an engine that may be on another machine, where the node's mounts are not.
func parseEndpoint(text string) (string, error) {
	if text != "" && !strings.HasPrefix(text, socketScheme+"/") {
		return "", fmt.Errorf("expected a socket on this machine, as in %q", socketScheme+"/var/run/docker.sock")
	}
	return text, nil
}

func parseSocketPath(text string) (string, error) {
	return parseOptionalPath(strings.TrimPrefix(text, socketScheme))
}

func parseOptionalPath(text string) (string, error) {
	if text == "" {
		return "", nil
	}
	path, err := parseHostPath(text)
	return string(path), err
}

// capabilities reads names such as "sys_admin", and spells them as the kernel does.
func (r *configReader) capabilities(target *[]string) configRule {
	known := []string{"all"}
	for _, c := range capability.ListKnown() {
		known = append(known, c.String())
	}
	return func(s setting) {
		if s.kind != syntax.List {
			r.refuse(s, `expected a list, as in ["chown", "sys_admin"]`)
			return
		}
		*target = []string{}
		for _, element := range s.items {
			switch name := strings.TrimPrefix(strings.ToLower(element.text), "cap_"); {
			case !slices.Contains(known, name):
				r.refuse(s, "unknown capability %q%s", element.text, problem.Suggest(name, known))
			case name == "all":
				*target = append(*target, "ALL")
			default:
				*target = append(*target, "CAP_"+strings.ToUpper(name))
			}
		}
	}
}
