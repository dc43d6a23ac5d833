# A directory on the export, which any number of nodes may write to.
type      = "csi"
id        = "shared"
plugin_id = "nfs"

capability {
  access_mode     = "multi-node-multi-writer"
  attachment_mode = "file-system"
}
