# OpenStack Cinder, for nodes that are OpenStack instances with a config drive.

variable "auth_url" {
  description = "The address of Keystone."
  default     = "https://keystone.example:5000/v3"
}

variable "credential_id" {
  description = "The ID of an application credential."
  default     = "ID"
}

variable "credential_secret" {
  description = "Its secret."
  default     = "SECRET"
}

job "csi-cinder" {
  type = "system"

  group "plugin" {
    task "plugin" {
      driver = "docker"

      config {
        image      = "registry.k8s.io/provider-os/cinder-csi-plugin:v1.36.0"
        entrypoint = ["/bin/cinder-csi-plugin"]
        args = [
          "--endpoint=${CSI_ENDPOINT}",
          "--cloud-config=${NOMAD_SECRETS_DIR}/cloud.conf",
        ]
        privileged = true
      }

      template {
        destination = "secrets/cloud.conf"
        perms       = "600"
        data        = <<-EOT
          [Global]
          auth-url = ${var.auth_url}
          application-credential-id = ${var.credential_id}
          application-credential-secret = ${var.credential_secret}

          [Metadata]
          search-order = configDrive
        EOT
      }

      csi_plugin {
        id   = "cinder"
        type = "monolith"
      }

      resources {
        memory = 256
      }
    }
  }
}
