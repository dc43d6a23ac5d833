# A directory on the export, named after the volume and owned by user 1000.
type      = "csi"
id        = "backups"
plugin_id = "rocketduck-nfs"

capability {
  access_mode     = "multi-node-multi-writer"
  attachment_mode = "file-system"
}

parameters {
  uid  = "1000"
  gid  = "1000"
  mode = "770"
}
