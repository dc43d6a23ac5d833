# The database's files, on the plugin that `berth agent -dev` runs.
type      = "csi"
id        = "postgres"
plugin_id = "local"

capacity_min = "256MiB"

capability {
  access_mode     = "single-node-writer"
  attachment_mode = "file-system"
}

mount_options {
  fs_type = "ext4"
}
