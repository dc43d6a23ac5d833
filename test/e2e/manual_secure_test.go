package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/test/rig"
)

const secretID = `Secret ID += (\S+)`

// TestTheManualSecuresAnAgentAndRestoresItsState has one agent, configured as the package's is.
func TestTheManualSecuresAnAgentAndRestoresItsState(t *testing.T) {
	if !enter(t, "mkfs.ext4", "ip", "mount") {
		return
	}
	r, a := newReader(t), rig.New(t, "-config", "/etc/berth")
	a.DataDir = r.furnish()
	r.Save("agent.hcl", r.Quote("docs/configuration.md#agent-configuration hcl")+r.Quote("docs/acl.md#access-control hcl"))
	r.Type("cp agent.hcl /etc/berth")
	a.Start()
	require.Contains(t, r.refused("berth job status"), "Permission denied")
	r.Follow("docs/acl.md#access-control sh", "bootstrap ", "bootstrap >token ", "…", `$(awk '/^Secret ID/ { print $4 }' token)`)
	require.Contains(t, r.Type("berth acl token self"), "management")

	followTLS(r, a)
	followPolicies(r)
	require.Contains(t, r.Follow("docs/checking.md#check-a-machine sh"), "no mount beneath /var/lib/berth lacks an owner")
	followKeyring(r, a)

	r.Type("export FORMER=$BERTH_TOKEN; unset BERTH_TOKEN")
	index := pick(t, `reset index: (\d+)`, r.refused("berth acl bootstrap"))
	secret := pick(t, secretID, r.Follow("docs/acl.md#tokens sh", "echo N", "echo "+index))
	require.Contains(t, r.Type("berth acl token list -token "+secret+"; berth acl token self -token $FORMER"), " ci ")
	require.NoFileExists(t, "/var/lib/berth/server/acl-bootstrap-reset")
}

// followTLS has the page's address and name on loopback.
func followTLS(r reader, a *rig.Agent) {
	r.Type(`ip address add 10.0.0.1/32 dev lo; echo '10.0.0.1 a.example.com' >/etc/hosts; export NO_PROXY='*'`)
	r.Follow("docs/tls.md#set-it-up sh")
	r.Save("tls.hcl", r.Quote("docs/tls.md#set-it-up hcl"))
	r.Type("cp tls.hcl /etc/berth")
	a.Stop()
	a.Start()
	require.Contains(r.T, r.refused("berth node status -address https://a.example.com:4646"), "is not trusted")
	r.Follow("docs/tls.md#set-it-up sh 2")
	require.Contains(r.T, r.Type("cd /; berth server members"), "10.0.0.1:4647")
}

func followPolicies(r reader) {
	t := r.T
	r.Type("berth namespace apply team-dev; berth namespace apply team-prod; berth var put -namespace team-prod shared/db password=sesame")
	r.Save("team.hcl", r.Quote("docs/acl.md#policies hcl"))
	ci := pick(t, secretID, r.Follow("docs/acl.md#policies sh"))
	r.Save("db.nomad.hcl", rig.Job{ID: "db", Script: "cat /secrets/password; exec sleep infinity", InTask: `template {
		destination = "secrets/password"
		data        = "{{ with nomadVar \"shared/db\" }}{{ .password }}{{ end }}"
	}`}.String())
	r.Compare("docs/acl.md#policies console", "berth job run", "berth job run -token "+ci)
	r.Type("berth job run -detach -namespace team-dev -token " + ci + " db.nomad.hcl")
	r.Until(`"Token":"ci"`, `grep '"Subject":"db"' /var/lib/berth/audit/accepted.jsonl`)

	r.Type("berth job run -detach -namespace team-prod db.nomad.hcl")
	r.Until("template-data", "berth why -namespace team-prod db")
	r.Save("db-secrets.hcl", r.Quote("docs/acl.md#variables-in-templates hcl"))
	r.Follow("docs/acl.md#variables-in-templates sh")
	r.Until("sesame", "berth alloc logs -namespace team-prod -job db")
	r.Type("for namespace in team-dev team-prod; do berth job stop -purge -namespace $namespace db; done")
}

// followKeyring loses the data directory, and gets the state back from the two backups.
func followKeyring(r reader, a *rig.Agent) {
	t := r.T
	r.Compare("docs/secrets.md#rotate-the-key console")
	r.Follow("docs/secrets.md#back-up-the-keyring sh")
	require.Equal(t, "600\n", r.Type("stat -c %a keyring.tar"))
	r.Type("berth operator snapshot save backup.snap")
	a.Stop()
	r.Type("mv /var/lib/berth /var/lib/lost")

	a.Start()
	secret := pick(t, secretID, r.Type("export FORMER=$BERTH_TOKEN; unset BERTH_TOKEN; berth acl bootstrap"))
	r.Type("export BERTH_TOKEN=" + secret)
	require.Contains(t, r.refused("berth operator snapshot restore backup.snap"), "keyring")
	r.Follow("docs/secrets.md#restore-on-a-new-cluster sh")
	password := r.Type("export BERTH_TOKEN=$FORMER; berth var get -namespace team-prod -item password shared/db")
	require.Equal(t, "sesame", strings.TrimSpace(password))
}
