# Ember-CSI on an LVM volume group, for one node. With more, run one controller
# (CSI_MODE = "controller") beside the nodes, and give them all one database.

variable "volume_group" {
  description = "The LVM volume group that holds the volumes."
  default     = "ember-volumes"
}

job "csi-ember" {
  type = "system"

  group "plugin" {
    task "plugin" {
      driver = "docker"

      config {
        image        = "embercsi/ember-csi:master"
        privileged   = true
        network_mode = "host"
        ipc_mode     = "host"
        pid_mode     = "host"
        volumes = [
          "/etc/iscsi:/etc/iscsi",
          "/etc/lvm:/etc/lvm",
          "/run/udev:/run/udev",
          "${BERTH_PLUGIN_DIR}:/var/lib/ember-csi:rshared",
        ]
      }

      env {
        CSI_MODE      = "all"
        X_CSI_NODE_ID = "${node.unique.name}"

        # The defaults are CSI 0.2, and Kubernetes as the database.
        X_CSI_SPEC_VERSION       = "1.1"
        X_CSI_PERSISTENCE_CONFIG = jsonencode({ storage = "db", connection = "sqlite:////var/lib/ember-csi/ember.db" })

        X_CSI_BACKEND_CONFIG = jsonencode({
          name            = "lvm"
          driver          = "LVMVolume"
          volume_group    = var.volume_group
          target_protocol = "iscsi"
          target_helper   = "lioadm"
        })
      }

      csi_plugin {
        id   = "ember"
        type = "monolith"
      }

      resources {
        memory = 512
      }
    }
  }
}
