package nfs

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	recordFormat = 1
	// unchanged is the owner or group that chown leaves as the server made it.
	unchanged = -1
)

// fate is what deleting a volume does to its directory.
type fate string

const (
	deleted  fate = "delete"
	retained fate = "retain"
)

func parseFate(text string) (fate, error) {
	if f := fate(text); f == deleted || f == retained {
		return f, nil
	}
	return "", fmt.Errorf("on delete, the choice is %q or %q, not %q", deleted, retained, text)
}

// settings are what a volume's parameters decide.
type settings struct {
	UID      int    `json:"uid"`
	GID      int    `json:"gid"`
	Mode     uint32 `json:"mode"`
	OnDelete fate   `json:"on_delete"`
}

func parseSettings(parameters map[string]string, onDelete fate) (settings, error) {
	s := settings{UID: unchanged, GID: unchanged, Mode: 0o755, OnDelete: onDelete}
	for _, key := range slices.Sorted(maps.Keys(parameters)) {
		var err error
		switch value := parameters[key]; key {
		case "uid":
			s.UID, err = parseID(value)
		case "gid":
			s.GID, err = parseID(value)
		case "mode":
			s.Mode, err = parseMode(value)
		case "on_delete":
			s.OnDelete, err = parseFate(value)
		default:
			return settings{}, status.Errorf(codes.InvalidArgument, "unknown parameter %q: the nfs plugin takes uid, gid, mode and on_delete", key)
		}
		if err != nil {
			return settings{}, status.Errorf(codes.InvalidArgument, "parameter %s: %v", key, err)
		}
	}
	return s, nil
}

func parseID(text string) (int, error) {
	id, err := strconv.ParseUint(text, 10, 32)
	if err != nil || id == math.MaxUint32 {
		return 0, fmt.Errorf("%q is not a numeric ID", text)
	}
	return int(id), nil
}

func parseMode(text string) (uint32, error) {
	mode, err := strconv.ParseUint(text, 8, 12)
	if err != nil {
		return 0, fmt.Errorf("%q is not an octal mode such as 0770", text)
	}
	return uint32(mode), nil
}

// record is what a volume was created with.
type record struct {
	Format int    `json:"format"`
	Name   string `json:"name"`
	// Bytes is the size asked for. Nothing enforces it.
	Bytes int64 `json:"bytes"`
	settings
}

// checkSame tells a repeated create from another request under the same name.
func (r record) checkSame(s settings, size *csi.CapacityRange) error {
	if r.Bytes < size.GetRequiredBytes() || size.GetLimitBytes() > 0 && r.Bytes > size.GetLimitBytes() {
		return status.Errorf(codes.AlreadyExists, "volume %q exists with another size, %d bytes", r.Name, r.Bytes)
	}
	if r.settings != s {
		return status.Errorf(codes.AlreadyExists, "volume %q exists with other parameters", r.Name)
	}
	return nil
}
