# A 64 MiB ext4 volume on the plugin that `berth agent -dev` runs.
type      = "csi"
id        = "data"
plugin_id = "local"

capacity_min = "64MiB"

capability {
  access_mode     = "single-node-writer"
  attachment_mode = "file-system"
}

mount_options {
  fs_type = "ext4"
}
