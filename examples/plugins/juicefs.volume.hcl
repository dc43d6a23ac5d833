# A directory in a JuiceFS file system, which is formatted at first use. Deleting this
# volume keeps its data. To register one that exists, add validate = false: the plugin
# confirms only the volumes that it has created since it started.
type      = "csi"
id        = "media"
plugin_id = "juicefs"

capacity_min = "10GiB"

capability {
  access_mode     = "multi-node-multi-writer"
  attachment_mode = "file-system"
}

mount_options {
  # Without this, the client reports its use to its vendor.
  mount_flags = ["no-usage-report"]
}

secrets {
  name       = "media"
  metaurl    = "redis://redis.example:6379/1"
  storage    = "s3"
  bucket     = "https://s3.example/media"
  access-key = "KEY"
  secret-key = "SECRET"
}
