# An ext4 volume that stays on the node where it is created.
type      = "csi"
id        = "scratch"
plugin_id = "local"

capacity_min = "1GiB"

capability {
  access_mode     = "single-node-writer"
  attachment_mode = "file-system"
}

mount_options {
  fs_type = "ext4"
}
