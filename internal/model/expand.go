package model

// Expanded returns a copy of the config in which every string has been through expand.
func (c TaskConfig) Expanded(expand func(string) string) TaskConfig {
	c.Command, c.WorkDir, c.Args = expand(c.Command), expand(c.WorkDir), each(c.Args, expand)
	c.Mounts = each(c.Mounts, func(m ConfigMount) ConfigMount {
		m.Source, m.Target = expand(m.Source), expand(m.Target)
		if m.NamedVolume != nil {
			named := *m.NamedVolume
			named.Options, named.Labels = eachValue(named.Options, expand), eachValue(named.Labels, expand)
			m.NamedVolume = &named
		}
		return m
	})
	if c.Container != nil {
		c.Container = new(c.Container.expanded(expand))
	}
	return c
}

func (c ContainerConfig) expanded(expand func(string) string) ContainerConfig {
	for _, text := range []*string{&c.Image, &c.Load, &c.NetworkMode, &c.Hostname, &c.SeccompProfile, &c.Runtime, &c.IPv4Address, &c.IPv6Address, &c.CPUSet} {
		*text = expand(*text)
	}
	for _, list := range []*[]string{&c.Entrypoint, &c.DNSServers, &c.DNSSearch, &c.ExtraHosts, &c.Groups, &c.SecurityOptions, &c.DNSOptions, &c.Aliases} {
		*list = each(*list, expand)
	}
	c.Labels, c.Sysctl = eachValue(c.Labels, expand), eachValue(c.Sysctl, expand)
	c.StorageOptions = eachValue(c.StorageOptions, expand)
	c.Devices = each(c.Devices, func(d ConfigDevice) ConfigDevice {
		d.Source, d.Target = expand(d.Source), expand(d.Target)
		return d
	})
	if auth := c.Auth; auth != nil {
		c.Auth = &RegistryAuth{Username: expand(auth.Username), Password: expand(auth.Password), Server: expand(auth.Server)}
	}
	if c.Logging != nil {
		c.Logging = &Logging{Type: c.Logging.Type, Options: eachValue(c.Logging.Options, expand)}
	}
	return c
}

func each[T any](list []T, change func(T) T) []T {
	var changed []T
	for _, item := range list {
		changed = append(changed, change(item))
	}
	return changed
}

func eachValue(pairs map[string]string, change func(string) string) map[string]string {
	if pairs == nil {
		return nil
	}
	changed := make(map[string]string, len(pairs))
	for key, value := range pairs {
		changed[key] = change(value)
	}
	return changed
}
