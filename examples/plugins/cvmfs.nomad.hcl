# CernVM-FS. The plugin exits until the automounter has put autofs on /cvmfs, and is
# restarted. Create the directory /cvmfs on each node first.

variable "data_dir" {
  description = "The agent's data_dir, beneath which volumes are staged."
  default     = "/var/lib/berth"
}

locals {
  image  = "registry.cern.ch/kubernetes/cvmfs-csi:v2.5.2"
  runner = "unix:///alloc/singlemount.sock"
}

job "csi-cvmfs" {
  type = "system"

  group "plugin" {
    task "automount" {
      driver = "docker"

      config {
        image      = local.image
        entrypoint = ["/automount-runner"]
        privileged = true
        pid_mode   = "host"
        volumes    = ["/cvmfs:/cvmfs:rshared", "local/default.local:/etc/cvmfs/default.local:ro"]
      }

      template {
        destination = "local/default.local"
        data        = "CVMFS_HTTP_PROXY=DIRECT\n"
      }

      resources {
        memory = 512
      }
    }

    # The plugin calls this task at every unstage, whatever the volume.
    task "singlemount" {
      driver = "docker"

      config {
        image      = local.image
        entrypoint = ["/singlemount-runner"]
        args       = ["--endpoint=${local.runner}"]
        privileged = true
        pid_mode   = "host"
        volumes    = ["${var.data_dir}:${var.data_dir}:rshared"]
      }

      resources {
        memory = 512
      }
    }

    task "plugin" {
      driver = "docker"

      config {
        image      = local.image
        entrypoint = ["/csi-cvmfsplugin"]
        args = [
          "--endpoint=${CSI_ENDPOINT}",
          "--nodeid=${node.unique.name}",
          "--role=identity,controller,node",
          "--singlemount-runner-endpoint=${local.runner}",
        ]
        privileged = true
        pid_mode   = "host"
        volumes    = ["/cvmfs:/cvmfs:rshared"]
      }

      csi_plugin {
        id   = "cvmfs"
        type = "monolith"
      }

      resources {
        memory = 128
      }
    }
  }
}
