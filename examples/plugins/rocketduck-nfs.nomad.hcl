# rocketduck's NFS plugin. Each volume is a directory on one export.

variable "export" {
  description = "The NFS export that holds the volumes, as HOST:/PATH."
  default     = "nfs.example:/srv/volumes"
}

job "csi-rocketduck-nfs" {
  type = "system"

  group "plugin" {
    task "plugin" {
      driver = "docker"

      config {
        image = "registry.gitlab.com/rocketduck/csi-plugin-nfs:0.7.0"
        args = [
          "--type=monolith",
          "--endpoint=${CSI_ENDPOINT}",
          "--node-id=${node.unique.name}",
          "--nfs-server=${var.export}",
        ]
        privileged = true

        # An NFS mount uses the network it was made in, which must outlive the container.
        network_mode = "host"
      }

      csi_plugin {
        id   = "rocketduck-nfs"
        type = "monolith"
      }

      resources {
        memory = 256
      }
    }
  }
}
