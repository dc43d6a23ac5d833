package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/test/rig"
)

// TestTheManualBuildsACluster gives each machine the page's file, with the rig's addresses.
func TestTheManualBuildsACluster(t *testing.T) {
	if !enter(t, append([]string{"mkfs.ext4"}, rig.ClusterTools...)...) {
		return
	}
	const section = "docs/cluster.md#from-one-machine-to-three-servers"
	machines := rig.BareMachines(t, "a", "b", "c", "d")
	ips := []string{"10.0.0.1", machines[0].IP, "10.0.0.2", machines[1].IP, "10.0.0.3", machines[2].IP}
	r := newReader(t)
	allowed := r.Quote("examples/plugins/README.md#what-the-agent-must-allow hcl")
	configs := map[string]string{
		"a": r.Quote(section + " hcl"), "b": r.Quote(section + " hcl 2"),
		"c": r.Quote(section+" hcl 2", `"b"`, `"c"`, "10.0.0.2", "10.0.0.3"), "d": r.Quote(section + " hcl 3"),
	}
	for _, m := range machines {
		r.On = m.Login()
		m.DataDir = r.furnish()
		file := r.Save(m.Name+".hcl", strings.NewReplacer(ips...).Replace(configs[m.Name])+allowed)
		if m.Name == "a" {
			r.Begin("docs/cluster.md#from-one-machine-to-three-servers sh", "is ready")
			r.Type("cp /var/lib/berth/server/join-token .")
			continue
		}
		r.Type("cp join-token /etc/berth")
		m.Start("-config", file)
		r.Type("rm /etc/berth/join-token")
	}

	r.On = machines[2].Login()
	r.Compare("docs/cluster.md#from-one-machine-to-three-servers console", append(ips, "leader", "…", "follower", "…")...)
	r.Until("4\n", "berth node status | grep -c ready")
	r.in("examples/plugins").Follow("examples/plugins/README.md#plugin-examples sh")
	require.Regexp(t, `Nodes Healthy += 4/4`, r.Type("berth volume status scratch"))
	r.Save("use.hcl", rig.Job{ID: "use", Volume: "scratch"}.String())
	require.Contains(t, r.Type("berth job run use.hcl; berth alloc exec -job use df --output=fstype /data; berth job stop use"), "ext4")

	r.Type("berth var put kept value=before")
	r.Follow("docs/servers.md#snapshots sh", "berth operator snapshot restore", "berth var put -force kept value=after; berth operator snapshot restore")
	r.Until("before", "berth var get -item value kept")

	r.Follow("docs/servers.md#remove-replace-or-move-a-server sh")
	require.Contains(t, machines[1].Failed(), "was removed")
	require.Equal(t, "Name\na\nc\n", r.Type("berth server members | cut -d' ' -f1"))
}
