package nomadcompat

import (
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
)

// maxMapBytes is CSI's limit on a map, and on all mount flags together (C33).
const maxMapBytes = 4 << 10

// toUse reads the two modes that every capability has (C22), in a job or a volume.
func toUse(at field, access, attachment string) model.Use {
	return model.Use{
		Access:     oneOf(at.child("access_mode"), model.AccessMode(access), model.AccessModes...),
		Attachment: oneOf(at.child("attachment_mode"), model.AttachmentMode(attachment), model.FileSystem, model.BlockDevice),
	}
}

// toMountOptions refuses options that none of the uses would carry (C22).
func toMountOptions(at field, written *api.CSIMountOptions, uses []model.Use) model.MountOptions {
	options := model.MountOptions{FSType: orZero(written).FSType}
	options.Flags = append(options.Flags, orZero(written).MountFlags...)

	mounted := func(use model.Use) bool { return use.Attachment != model.BlockDevice }
	if !options.Empty() && len(uses) > 0 && !slices.ContainsFunc(uses, mounted) {
		at.refuse(`mount_options cannot be used with attachment_mode "block-device", which gives the task a raw device that ` +
			`nothing formats or mounts; use "file-system", which is how a disk gets formatted and mounted`)
	}
	if len(options.FSType) > maxNameBytes {
		at.child("fs_type").refuse("fs_type is longer than CSI's limit of %d bytes", maxNameBytes)
	}
	flags := at.child("mount_flags")
	if len(strings.Join(options.Flags, "")) > maxMapBytes {
		flags.refuse("mount_flags are longer than CSI's limit of %d bytes in all", maxMapBytes)
	}
	for i, flag := range options.Flags {
		if strings.Contains(flag, model.Redacted) {
			flags.index(i).refuse("mount_flags holds %s, which is how Berth hides a flag in its replies; write the real flag", model.Redacted)
		}
	}
	return options
}
