# Berth's own NFS plugin. Each volume is a directory on one export.

variable "berth" {
  description = "The path of the berth binary on the nodes."
  default     = "/usr/local/bin/berth"
}

variable "export" {
  description = "The NFS export that holds the volumes, as HOST:/PATH."
  default     = "nfs.example:/srv/volumes"
}

job "csi-nfs" {
  type = "system"

  group "plugin" {
    task "plugin" {
      driver = "raw_exec"

      config {
        command = var.berth
        args    = ["csi", "nfs", "-server", var.export, "-node-id", "${node.unique.id}"]
      }

      csi_plugin {
        id   = "nfs"
        type = "monolith"
      }

      resources {
        memory = 128
      }
    }
  }
}
