package strict

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
)

// defaultSize is enough for every file system.
const defaultSize = 320 << 20

// Volume is a volume as the storage knows it.
type Volume struct {
	ID      string
	Name    string
	Size    int64
	Context map[string]string // the volume_context that calls must carry
	// Filesystem says that it is mounted from an image, and not from a directory.
	Filesystem bool
	// FSType is what the image is formatted with. [Backend.Seed] formats it so.
	FSType string

	Source    string            // the ID of the snapshot or volume that it was made from
	Topology  map[string]string // the segments where it landed
	Mutable   map[string]string // the mutable parameters in force
	Unclaimed int64             // the part of Size that awaits a node expansion

	Capabilities []Capability   // as given at create
	Attached     map[string]Use // by node ID
	Staged       map[string]Use // by node ID
	Published    map[string]Use // by target path
	Looped       bool           // it may have a loop device that does not clear itself
}

// Use is an attachment, a stage or a publication.
type Use struct {
	NodeID     string
	Capability Capability
	ReadOnly   bool
}

// Capability is a CSI capability that can be kept in JSON.
type Capability struct{ *csi.VolumeCapability }

// MarshalJSON implements [json.Marshaler].
func (c Capability) MarshalJSON() ([]byte, error) { return protojson.Marshal(c.VolumeCapability) }

// UnmarshalJSON implements [json.Unmarshaler].
func (c *Capability) UnmarshalJSON(data []byte) error {
	c.VolumeCapability = &csi.VolumeCapability{}
	return protojson.Unmarshal(data, c.VolumeCapability)
}

// VolumeID returns the ID that create gives to a name, without a personality. Like real
// IDs, it is no good as a path.
func VolumeID(name string) string { return "vol/" + key(name) + "#%" }

func key(s string) string {
	sum := sha256.Sum256([]byte(s))
	return hex.EncodeToString(sum[:8])
}

func (b *Backend) volumePath(id string) string { return b.path("volumes", key(id)+".json") }
func (b *Backend) busyPath(id string) string   { return b.path("busy", key(id)) }
func (b *Backend) dataPath(id string) string   { return b.path("data", key(id)) }

// Files returns the directory that is a volume's content, unless it is mounted from its image.
func (b *Backend) Files(id string) string { return b.path("data", key(id), "files") }

// Image returns the file behind a block volume or a real file system.
func (b *Backend) Image(id string) string { return b.path("data", key(id), "image") }

// Volumes lists the volumes that exist.
func (b *Backend) Volumes() ([]Volume, error) { return loadAll[Volume](b.path("volumes")) }

// Volume returns one volume, or a NOT_FOUND error.
func (b *Backend) Volume(id string) (Volume, error) {
	v, err := load[Volume](b.volumePath(id))
	if errors.Is(err, fs.ErrNotExist) {
		return v, status.Errorf(codes.NotFound, "there is no volume %q", id)
	}
	return v, err
}

// Seed makes a volume for the orchestrator to register. Only its ID is required.
func (b *Backend) Seed(v Volume) error {
	return b.withIdle(v.ID, func() error {
		if v.ID == "" || exists(b.volumePath(v.ID)) {
			return fmt.Errorf("seed volume %q: the ID is empty or taken", v.ID)
		}
		v.Size = cmp.Or(v.Size, defaultSize)
		if err := b.provision(v); err != nil {
			return err
		}
		if v.FSType != "" {
			if err := b.format(&v, v.FSType); err != nil {
				return err
			}
		}
		return b.note(entry{Seeded: &v})
	})
}

// Reformat gives a volume that is not mounted a new file system, with a new UUID.
func (b *Backend) Reformat(id, fsType string) error {
	return b.withIdle(id, func() error {
		v, err := b.Volume(id)
		if err != nil {
			return err
		}
		if len(v.Staged)+len(v.Published) > 0 {
			return fmt.Errorf("reformat volume %s: it is mounted", id)
		}
		return b.format(&v, fsType)
	})
}

func (b *Backend) withIdle(id string, f func() error) error {
	busy, err := tryLock(b.busyPath(id))
	if busy == nil {
		return cmp.Or(err, fmt.Errorf("a call for volume %s is under way", id))
	}
	defer unlock(busy)
	return f()
}

func (b *Backend) provision(v Volume) error {
	if err := os.MkdirAll(b.Files(v.ID), 0o755); err != nil {
		return err
	}
	return b.keep(v)
}

// keep saves a volume. The caller holds that volume's lock.
func (b *Backend) keep(v Volume) error { return save(b.volumePath(v.ID), v) }

func with(uses map[string]Use, key string, use Use) map[string]Use {
	if uses == nil {
		uses = map[string]Use{}
	}
	uses[key] = use
	return uses
}

func unlessNotFound(err error) error {
	if status.Code(err) == codes.NotFound {
		return nil
	}
	return err
}
