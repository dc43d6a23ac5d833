package account

import (
	"maps"
	"slices"
)

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Environment returns env as sorted NAME=VALUE pairs, with PATH and HOME added if it lacks them.
func (a Account) Environment(env map[string]string) []string {
	complete := map[string]string{"PATH": defaultPath, "HOME": a.Home}
	maps.Copy(complete, env)
	pairs := make([]string, 0, len(complete))
	for _, name := range slices.Sorted(maps.Keys(complete)) {
		pairs = append(pairs, name+"="+complete[name])
	}
	return pairs
}
