# A directory beneath volDirBasePath. The plugin refuses parameters that it does not know.
type      = "csi"
id        = "results"
plugin_id = "beegfs"

capability {
  access_mode     = "multi-node-multi-writer"
  attachment_mode = "file-system"
}

parameters {
  sysMgmtdHost   = "beegfs.example"
  volDirBasePath = "/volumes"
}
