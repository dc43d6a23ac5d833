# The plugin `local`, as `berth agent -dev` runs it.

variable "berth" {
  description = "The path of the berth binary on the node."
  type        = string
}

job "csi-local" {
  type = "system"

  group "plugin" {
    restart {
      delay = "1s"
    }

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
        cpu    = 50
        memory = 256
      }
    }
  }
}
