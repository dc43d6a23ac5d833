# A cluster of one machine, with its API on 127.0.0.1:4646. The agent reads every
# .hcl and .json file in this directory; docs/configuration.md lists the keys.
data_dir = "/var/lib/berth"

server { enabled = true }
client { enabled = true }

# Without this, every user of the machine could run tasks as root.
# `berth acl bootstrap` gives the first token.
acl { enabled = true }

# The built-in plugins run under raw_exec.
# plugin "raw_exec" {
#   config { enabled = true }
# }
