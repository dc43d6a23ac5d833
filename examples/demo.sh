#!/bin/sh
# Shows that data outlives the job that wrote it. Usage: examples/demo.sh PATH-TO-BERTH
set -eu

berth=$(realpath "$1")
examples=$(dirname "$(realpath "$0")")

if [ "$(id -u)" -ne 0 ]; then
	echo "The demo mounts a volume, which takes root, so it runs itself again with sudo."
	exec sudo "$0" "$berth"
fi

# In namespaces of its own the demo meets no other agent, and leaves no mount or process.
# A network of its own takes ip(8), to bring up the loopback interface.
network=$(command -v ip >/dev/null && echo --net || true)
if [ -z "${BERTH_DEMO_INSIDE:-}" ]; then
	BERTH_DEMO_INSIDE=1 exec unshare --mount $network --pid --fork --kill-child --mount-proc "$0" "$berth"
fi
[ -z "$network" ] || ip link set lo up
export BERTH_ADDR=http://127.0.0.1:4646
unset BERTH_NAMESPACE NOMAD_NAMESPACE

show() {
	printf '\n$ berth %s\n' "$*"
	"$berth" "$@"
}

# notes prints the first so many lines that the job's newest allocation writes.
notes() {
	printf '\n$ berth alloc logs -job notes\n' >&2
	for _ in $(seq 100); do
		text=$("$berth" alloc logs -job notes)
		[ "$(printf '%s' "$text" | grep -c .)" -lt "$1" ] || break
		sleep 0.05
	done
	echo "$text" >&2
	echo "$text"
}

work=$(mktemp -d)
mkfifo "$work/ready"
echo '$ berth agent -dev &'
"$berth" agent -dev -log-level warn >"$work/ready" &
agent=$!
trap 'kill "$agent" 2>/dev/null && wait "$agent"; rm -r "$work"' EXIT
trap 'exit 130' INT TERM
exec 3<"$work/ready"
read -r ready <&3
echo "$ready"

cd "$examples"
show volume create data.volume.hcl
show job run -var note=first notes.nomad.hcl
notes 1 >/dev/null
show job run -var note=second notes.nomad.hcl
survived=$(notes 2)
show volume status data
show job stop -purge notes
show volume delete data

if [ "$survived" != "$(printf 'first\nsecond')" ]; then
	echo "The second job did not find what the first one wrote." >&2
	exit 1
fi
printf '\nThe second job read what the first one wrote, and all is cleaned up.\n'
