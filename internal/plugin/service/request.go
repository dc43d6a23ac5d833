package service

import (
	"path/filepath"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Required refuses an empty field.
func Required(field, value string) error {
	if value == "" {
		return status.Errorf(codes.InvalidArgument, "%s is required", field)
	}
	return nil
}

// Absolute refuses a path that is empty or relative.
func Absolute(field, path string) error {
	if !filepath.IsAbs(path) {
		return status.Errorf(codes.InvalidArgument, "%s must be an absolute path", field)
	}
	return nil
}

// ReaderOnly reports whether the access mode forbids writing.
func ReaderOnly(c *csi.VolumeCapability) bool {
	mode := c.GetAccessMode().GetMode()
	return mode == csi.VolumeCapability_AccessMode_SINGLE_NODE_READER_ONLY || mode == csi.VolumeCapability_AccessMode_MULTI_NODE_READER_ONLY
}

// CheckAccessMode accepts the five modes that a plugin need not advertise.
func CheckAccessMode(c *csi.VolumeCapability) error {
	mode := c.GetAccessMode().GetMode()
	if mode < csi.VolumeCapability_AccessMode_SINGLE_NODE_WRITER || mode > csi.VolumeCapability_AccessMode_MULTI_NODE_MULTI_WRITER {
		return status.Errorf(codes.InvalidArgument, "a capability with a supported access mode is required, and %s is not one", mode)
	}
	return nil
}
