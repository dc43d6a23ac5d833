# PostgreSQL from the node's own packages, with its data on the volume "postgres".

variable "bin" {
  description = "The directory of PostgreSQL's programs on the nodes."
  default     = "/usr/lib/postgresql/15/bin"
}

variable "shared_buffers" {
  description = "The size of the database's cache."
  default     = "16MB"
}

job "postgres" {
  group "db" {
    volume "data" {
      type            = "csi"
      source          = "postgres"
      access_mode     = "single-node-writer"
      attachment_mode = "file-system"
    }

    network {
      port "sql" {}
    }

    # A volume with one writer rules out a canary. The first unhealthy allocation
    # brings the last good version back instead.
    update {
      min_healthy_time  = "2s"
      healthy_deadline  = "2m"
      progress_deadline = "0s"
      auto_revert       = true
    }

    restart {
      attempts = 1
      delay    = "1s"
    }

    task "init" {
      driver = "exec"

      lifecycle {
        hook = "prestart"
      }

      template {
        destination = "secrets/password"
        perms       = "600"
        change_mode = "noop"
        data        = "{{ with nomadVar \"nomad/jobs/postgres\" }}{{ .password }}{{ end }}"
      }

      # The rename leaves either a whole database or none.
      config {
        command = "/bin/sh"
        args = ["-ec", <<-EOT
          test -d /data/db && exit
          rm -rf /data/new
          ${var.bin}/initdb -D /data/new -U postgres -A scram-sha-256 --pwfile /secrets/password
          mv /data/new /data/db
          sync /data
        EOT
        ]
      }

      volume_mount {
        volume      = "data"
        destination = "/data"
      }
    }

    task "server" {
      driver = "exec"

      template {
        destination = "local/postgresql.conf"
        data        = <<-EOT
          listen_addresses = '{{ env "NOMAD_IP_sql" }}'
          port = {{ env "NOMAD_PORT_sql" }}
          unix_socket_directories = '/tmp'
          hba_file = '/local/pg_hba.conf'
          shared_buffers = ${var.shared_buffers}
        EOT
      }

      template {
        destination = "local/pg_hba.conf"
        data        = <<-EOT
          local all all trust
          host  all all all scram-sha-256
        EOT
      }

      config {
        command = "${var.bin}/postgres"
        args    = ["-D", "/data/db", "--config-file=/local/postgresql.conf"]
      }

      volume_mount {
        volume      = "data"
        destination = "/data"
      }

      # SIGINT, the default kill signal, is PostgreSQL's fast shutdown.
      kill_timeout = "1m"

      service {
        name     = "postgres"
        port     = "sql"
        provider = "nomad"

        check {
          type     = "script"
          command  = "${var.bin}/pg_isready"
          args     = ["-h", "/tmp", "-p", "${NOMAD_PORT_sql}", "-U", "postgres"]
          interval = "2s"
          timeout  = "5s"
        }
      }
    }
  }
}
