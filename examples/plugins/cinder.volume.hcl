# A Cinder disk. "file-system" has it formatted and mounted; "block-device" would
# give the task the raw disk.
type      = "csi"
id        = "database"
plugin_id = "cinder"

capacity_min = "10GiB"

capability {
  access_mode     = "single-node-writer"
  attachment_mode = "file-system"
}

mount_options {
  fs_type = "ext4"
}
