# BeeGFS. Each node needs the client's kernel module and beegfs-ctl.

variable "management_host" {
  description = "The management service, as volumes name it in sysMgmtdHost."
  default     = "beegfs.example"
}

variable "conn_auth" {
  description = "The file system's shared secret."
  default     = "SECRET"
}

job "csi-beegfs" {
  type = "system"

  group "plugin" {
    task "plugin" {
      driver = "docker"

      config {
        image = "ghcr.io/thinkparq/beegfs-csi-driver:v1.8.0"
        args = [
          "--endpoint=${CSI_ENDPOINT}",
          "--node-id=${node.unique.name}",
          # The host's programs read what the plugin writes here, so the directory
          # must have one path on both sides.
          "--cs-data-dir=${BERTH_PLUGIN_DIR}",
          "--client-conf-template-path=/host/etc/beegfs/beegfs-client.conf",
          "--connauth-path=${NOMAD_SECRETS_DIR}/connauth.yaml",
        ]
        privileged   = true
        network_mode = "host"

        # The plugin mounts from a chroot in /host. Only rshared lets the host see that.
        mount {
          type   = "bind"
          source = "/"
          target = "/host"

          bind_options {
            propagation = "rshared"
          }
        }
      }

      template {
        destination = "secrets/connauth.yaml"
        perms       = "600"
        data        = yamlencode([{ sysMgmtdHost = var.management_host, connAuth = var.conn_auth }])
      }

      csi_plugin {
        id   = "beegfs"
        type = "monolith"
      }

      resources {
        memory = 256
      }
    }
  }
}
