# Adds a line to a file on the volume "data", prints the file, and stays up.

variable "note" {
  description = "The line to add."
  default     = "hello"
}

job "notes" {
  group "notes" {
    volume "data" {
      type            = "csi"
      source          = "data"
      access_mode     = "single-node-writer"
      attachment_mode = "file-system"
    }

    task "write" {
      driver = "exec"

      env {
        NOTE = var.note
      }

      config {
        command = "/bin/sh"
        args    = ["-c", "echo \"$NOTE\" >> /data/notes && cat /data/notes && exec sleep infinity"]
      }

      volume_mount {
        volume      = "data"
        destination = "/data"
      }

      resources {
        memory = 32
      }
    }
  }
}
