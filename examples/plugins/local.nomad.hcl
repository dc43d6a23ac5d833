# Berth's own plugin for volumes on a node's disk: sparse files on loop devices.
# `berth agent -dev` already runs it.

variable "berth" {
  description = "The path of the berth binary on the nodes."
  default     = "/usr/local/bin/berth"
}

job "csi-local" {
  type = "system"

  group "plugin" {
    task "plugin" {
      driver = "raw_exec"

      config {
        command = var.berth
        args    = ["csi", "local", "-node-id", "${node.unique.id}"]
      }

      csi_plugin {
        id   = "local"
        type = "monolith"
      }

      resources {
        memory = 256
      }
    }
  }
}
