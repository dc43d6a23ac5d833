# Every repository, each mounted when a task first looks into it. For that to reach
# the task, give its volume_mount propagation_mode = "host-to-task". Its volume block
# needs read_only = true.
type      = "csi"
id        = "repositories"
plugin_id = "cvmfs"

capability {
  access_mode     = "multi-node-reader-only"
  attachment_mode = "file-system"
}
