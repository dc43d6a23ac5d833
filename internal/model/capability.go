package model

import (
	"slices"
	"strings"
)

// AccessMode says who may use a volume at the same time.
type AccessMode string

// The access modes.
const (
	SingleNodeReader      AccessMode = "single-node-reader-only"
	SingleNodeWriter      AccessMode = "single-node-writer"
	MultiNodeReader       AccessMode = "multi-node-reader-only"
	MultiNodeSingleWriter AccessMode = "multi-node-single-writer"
	MultiNodeMultiWriter  AccessMode = "multi-node-multi-writer"
)

// AccessModes lists every access mode.
var AccessModes = []AccessMode{SingleNodeReader, SingleNodeWriter, MultiNodeReader, MultiNodeSingleWriter, MultiNodeMultiWriter}

// SingleNode reports whether the mode allows one publication in all (CSI, NodePublishVolume).
func (m AccessMode) SingleNode() bool { return m == SingleNodeReader || m == SingleNodeWriter }

// ReaderOnly reports whether the mode allows no writer.
func (m AccessMode) ReaderOnly() bool { return m == SingleNodeReader || m == MultiNodeReader }

// AttachmentMode says whether a task gets a directory or a device.
type AttachmentMode string

// The attachment modes.
const (
	FileSystem  AttachmentMode = "file-system"
	BlockDevice AttachmentMode = "block-device"
)

// Use is one way of using a volume: a capability block of its spec.
type Use struct {
	Access     AccessMode
	Attachment AttachmentMode
}

func (u Use) String() string { return string(u.Access) + " " + string(u.Attachment) }

// MountOptions say how a file system is made and mounted.
type MountOptions struct {
	FSType string     `json:",omitempty"`
	Flags  MountFlags `json:",omitempty"`
}

// Empty reports whether no option is set.
func (o MountOptions) Empty() bool { return o.FSType == "" && len(o.Flags) == 0 }

// Equal reports whether the options are the same, the order of flags included.
func (o MountOptions) Equal(other MountOptions) bool {
	return o.FSType == other.FSType && slices.Equal(o.Flags, other.Flags)
}

// Capability describes a volume to a plugin. Only [VolumeSpec.Capability] makes one.
type Capability struct {
	Use
	MountOptions
}

// Equal reports whether a plugin would take the two for the same.
func (c Capability) Equal(other Capability) bool {
	return c.Use == other.Use && c.MountOptions.Equal(other.MountOptions)
}

func (c Capability) String() string {
	return strings.Join(strings.Fields(c.Use.String()+" "+c.FSType+" "+c.Flags.String()), " ")
}

// Capability builds the description that every call carries (G3). A job's file
// system type wins over the volume's, and its flags replace the volume's. A block
// device has neither.
func (s *VolumeSpec) Capability(use Use, job MountOptions) Capability {
	c := Capability{Use: use}
	if use.Attachment == BlockDevice {
		return c
	}
	c.MountOptions = s.Options
	if job.FSType != "" {
		c.FSType = job.FSType
	}
	if len(job.Flags) > 0 {
		c.Flags = job.Flags
	}
	return c
}

// Capabilities describes every use that the spec lists, for create and validate.
func (s *VolumeSpec) Capabilities() []Capability {
	all := make([]Capability, len(s.Uses))
	for i, use := range s.Uses {
		all[i] = s.Capability(use, MountOptions{})
	}
	return all
}
