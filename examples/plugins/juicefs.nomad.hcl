# JuiceFS. The plugin takes its role from POD_NAME, and exits without it.

locals {
  image = "juicedata/juicefs-csi-driver:v0.32.4"
}

job "csi-juicefs" {
  type = "system"

  group "plugin" {
    task "controller" {
      driver = "docker"

      config {
        image      = local.image
        args       = ["--endpoint=${CSI_ENDPOINT}", "--nodeid=${node.unique.name}", "--by-process=true"]
        privileged = true
      }

      env {
        POD_NAME = "csi-controller"
      }

      csi_plugin {
        id   = "juicefs"
        type = "controller"
      }

      resources {
        memory = 256
      }
    }

    # Each mount is a FUSE process in this task, and counts against its memory.
    task "node" {
      driver = "docker"

      config {
        image      = local.image
        args       = ["--endpoint=${CSI_ENDPOINT}", "--nodeid=${node.unique.name}", "--by-process=true"]
        privileged = true
      }

      env {
        POD_NAME = "csi-node"
      }

      csi_plugin {
        id   = "juicefs"
        type = "node"
      }

      resources {
        memory = 1024
      }
    }
  }
}
