package exec

import (
	"maps"
	"path"
	"path/filepath"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/berth-project/berth/internal/driver/oci"
)

// Shows returns the directory through which every task would see the host's path, or "".
func (c Config) Shows(path string) string {
	for _, source := range slices.Sorted(maps.Keys(viewOf(c.ChrootEnv))) {
		if resolved, err := filepath.EvalSymlinks(source); err == nil && !c.Disabled && oci.Beneath(resolved, path) {
			return source
		}
	}
	return ""
}

// masked returns where a task would find the agent's secrets, which it could read if it ran as root.
func (c Config) masked() (places []string) {
	for _, secret := range c.Secret {
		// Following links only now finds the file that a renewal has put there.
		secret, err := filepath.EvalSymlinks(secret)
		if err != nil {
			continue
		}
		for source, target := range viewOf(c.ChrootEnv) {
			resolved, err := filepath.EvalSymlinks(source)
			if within, _ := filepath.Rel(resolved, secret); err == nil && within != "." && filepath.IsLocal(within) {
				places = append(places, path.Join("/", target, within))
			}
		}
	}
	slices.Sort(places)
	return slices.Compact(places)
}

// mask makes the places look empty, but for those where the job has mounted something of its own.
func mask(spec *specs.Spec, places []string) {
	spec.Linux.MaskedPaths = slices.Concat(spec.Linux.MaskedPaths, slices.DeleteFunc(slices.Clone(places), func(place string) bool {
		return slices.ContainsFunc(spec.Mounts, func(m specs.Mount) bool {
			return oci.Beneath(m.Destination, place) || oci.Beneath(place, m.Destination)
		})
	}))
}
