# Ember records the mount options at create, and refuses any others later. So write
# them here, and not in the job.
type      = "csi"
id        = "archive"
plugin_id = "ember"

capacity_min = "5GiB"

capability {
  access_mode     = "single-node-writer"
  attachment_mode = "file-system"
}

mount_options {
  fs_type     = "btrfs"
  mount_flags = ["noatime"]
}
