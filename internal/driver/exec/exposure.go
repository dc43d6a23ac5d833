package exec

import (
	"maps"
	"path/filepath"
	"slices"

	"github.com/berth-project/berth/internal/driver/oci"
)

// Shows returns the directory through which every task would see the host's path, or "".
func (c Config) Shows(path string) string {
	sources := systemDirs
	if c.ChrootEnv != nil {
		sources = slices.Sorted(maps.Keys(c.ChrootEnv))
	}
	for _, source := range sources {
		if resolved, err := filepath.EvalSymlinks(source); err == nil && !c.Disabled && oci.Beneath(resolved, path) {
			return source
		}
	}
	return ""
}
