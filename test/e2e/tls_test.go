package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/httpapi"
	"github.com/berth-project/berth/test/rig"
	"github.com/berth-project/berth/test/sandbox"
)

const (
	secureAddress                = "https://127.0.0.1:4646"
	authorityFile                = "berth-agent-ca.pem"
	serverCert, serverKey        = "global-server-berth.pem", "global-server-berth-key.pem"
	userCert, userKey            = "global-cli-berth.pem", "global-cli-berth-key.pem"
	secureConfig, markedAsSecret = `
acl { enabled = true }
tls {
  http                = true
  ca_file             = "` + authorityFile + `"
  cert_file           = "` + serverCert + `"
  key_file            = "` + serverKey + `"
  verify_https_client = true
  tls_min_version     = "tls13"
}`, "hunter2"
)

// TestAnAgentOnTheNetwork is one with ACLs and TLS, which needs no -insecure.
func TestAnAgentOnTheNetwork(t *testing.T) {
	if !enter(t, "nomad", "mkfs.ext4") {
		return
	}
	t.Chdir(sandbox.Dir(t))
	config := rig.File(t, "agent.hcl", secureConfig)
	a := rig.New(t, "-dev", "-bind", "0.0.0.0", "-config", config).At(secureAddress)
	requireSentence(t, a.Refused("", "agent", "-dev", "-config", config), "read tls.cert_file")
	require.Contains(t, a.Refused("", "tls", "cert", "create", "-server"), "`berth tls ca create`")
	a.Berth("tls", "ca", "create")
	a.Berth("tls", "cert", "create", "-server", "-additional-dnsname", "agent.test")
	a.Berth("tls", "cert", "create", "-cli")
	authority := textOf(t, authorityFile)
	require.Contains(t, a.Refused("", "tls", "ca", "create"), "exists")
	require.Equal(t, authority, textOf(t, authorityFile))
	a.Start()

	checkWhoGetsAConnection(t, a)
	var token api.ACLToken
	require.NoError(t, json.Unmarshal([]byte(a.Berth("acl", "bootstrap", "-json",
		"-ca-cert", authorityFile, "-client-cert", userCert, "-client-key", userKey, "-tls-server-name", "agent.test")), &token))
	t.Setenv("NOMAD_CACERT", authorityFile)
	t.Setenv("NOMAD_CLIENT_CERT", userCert)
	t.Setenv("NOMAD_CLIENT_KEY", userKey)
	a.Refused("", "job", "stop", "unasked")
	t.Setenv("NOMAD_TOKEN", token.SecretID)
	var err error
	a.API, err = api.NewClient(func(c *api.Config) *api.Config { c.Address = secureAddress; return c }(api.DefaultConfig()))
	require.NoError(t, err)

	a.Create(rig.Volume{ID: "v", Plugin: "local", More: "capacity_min = \"16MiB\"\nsecrets { key = \"" + markedAsSecret + "\" }"})
	a.Berth("volume", "export", "v", "v.tar")
	a.Berth("var", "put", "path/to", "key="+markedAsSecret)
	a.Berth("operator", "snapshot", "save", "state.snap")
	alloc := a.Run(rig.Job{ID: "web", Script: "echo " + markedAsSecret + "; exec sleep infinity"})
	a.Printed(alloc, markedAsSecret)
	for _, program := range []string{"nomad", rig.Binary("berth")} {
		for _, args := range [][]string{{"logs", alloc.ID}, {"exec", alloc.ID, "echo", markedAsSecret}} {
			out, err := clientOf(t, program, slices.Concat([]string{"alloc", args[0], "-address", secureAddress}, args[1:])...).CombinedOutput()
			require.NoError(t, err, "%s", out)
			require.Equal(t, markedAsSecret+"\n", string(out), "%s %s", program, args[0])
		}
	}
	a.Berth("job", "stop", "-purge", "web")
	checkTheAuditLog(t, a, token, alloc)
	checkCertificatesAreRenewed(t, a)
}

// shake asks for the agent's health with the client's certificate, and returns the agent's.
func shake(t *testing.T, address, cert, key string, version uint16) (*x509.Certificate, error) {
	config := &tls.Config{RootCAs: x509.NewCertPool(), MaxVersion: version}
	require.True(t, config.RootCAs.AppendCertsFromPEM([]byte(textOf(t, authorityFile))))
	own, err := tls.LoadX509KeyPair(cert, key)
	require.NoError(t, err)
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &own, nil }
	// etcd's certificate is not for its address.
	config.InsecureSkipVerify = !strings.HasPrefix(address, secureAddress)
	client := http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
	reply, err := client.Get(address)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	text, _ := io.ReadAll(reply.Body)
	require.Equal(t, http.StatusOK, reply.StatusCode, "%s", text)
	return reply.TLS.PeerCertificates[0], nil
}

func checkWhoGetsAConnection(t *testing.T, a *rig.Agent) {
	for want, flags := range map[string][]string{
		"begin its address with https://": {"-address", rig.Address},
		"name its authority":              nil,
		"use one of its names":            {"-ca-cert", authorityFile, "-tls-server-name", "other.test"},
	} {
		assert.Contains(t, a.Refused("", append([]string{"node", "status"}, flags...)...), want)
	}
	assert.NotContains(t, a.Refused("", "node", "status", "-ca-cert", authorityFile), "Permission denied", "it has no certificate")

	const health, etcd = secureAddress + "/v1/agent/health", "https://127.0.0.1:4647/members"
	own := filepath.Join(a.DataDir, "server", "tls")
	clusterCert, clusterKey := filepath.Join(own, "server.crt"), filepath.Join(own, "server.key")
	for _, c := range []struct {
		address, cert, key string
		version            uint16
		admitted           bool
	}{
		{health, userCert, userKey, tls.VersionTLS13, true},
		{health, userCert, userKey, tls.VersionTLS12, false},
		{health, clusterCert, clusterKey, tls.VersionTLS13, false},
		{etcd, clusterCert, clusterKey, tls.VersionTLS13, true},
		{etcd, userCert, userKey, tls.VersionTLS13, false},
	} {
		_, err := shake(t, c.address, c.cert, c.key, c.version)
		assert.Equal(t, c.admitted, err == nil, "%+v: %v", c, err)
	}
	var ports []string
	for line := range strings.Lines(textOf(t, "/proc/net/tcp") + textOf(t, "/proc/net/tcp6")) {
		if fields := strings.Fields(line); fields[3] == "0A" { // It listens.
			ports = append(ports, fields[1][len(fields[1])-4:])
		}
	}
	assert.ElementsMatch(t, []string{"1226", "1227"}, ports, "etcd has no port but 4647, in hexadecimal")
}

func checkTheAuditLog(t *testing.T, a *rig.Agent, token api.ACLToken, alloc rig.Alloc) {
	read := func(name string) (summaries []string) {
		text := textOf(t, filepath.Join(a.DataDir, "audit", name))
		assert.NotContains(t, text, markedAsSecret)
		assert.NotContains(t, text, token.SecretID)
		for line := range strings.Lines(text) {
			var e httpapi.AuditEntry
			require.NoError(t, json.Unmarshal([]byte(line), &e))
			assert.Equal(t, "CN=cli.global.berth", e.Certificate)
			assert.Contains(t, e.From, "127.0.0.1:")
			summaries = append(summaries, strings.Join(strings.Fields(strings.Join(
				[]string{e.Accessor, e.Method, e.Path, e.Subject, e.Parameters["purge"], e.Stage, string(e.Problem)}, " ")), " "))
		}
		t.Log(text)
		return summaries
	}
	assert.Equal(t, []string{"DELETE /v1/job/unasked false answered denied"}, read("refused.jsonl"))
	accepted := read("accepted.jsonl")
	for _, want := range []string{
		"PUT /v1/volume/csi/v/create answered", "GET /v1/volume/csi/v/export ended", "PUT /v1/var/path/to answered",
		"GET /v1/operator/snapshot answered", "PUT /v1/jobs web answered", "GET /v1/client/allocation/" + alloc.ID + "/exec answered",
		"DELETE /v1/job/web true answered",
	} {
		assert.Contains(t, accepted, token.AccessorID+" "+want)
	}
}

func checkCertificatesAreRenewed(t *testing.T, a *rig.Agent) {
	shown := func() []string {
		cert, err := shake(t, secureAddress+"/v1/agent/health", userCert, userKey, tls.VersionTLS13)
		require.NoError(t, err)
		return cert.DNSNames
	}
	require.NoError(t, os.Remove(serverCert))
	require.NoError(t, os.Remove(serverKey))
	require.NoError(t, syscall.Kill(a.PID(), syscall.SIGHUP))
	require.Contains(t, shown(), "agent.test")
	require.Contains(t, a.Log(), "keeps its earlier certificate")
	a.Berth("tls", "cert", "create", "-server", "-additional-dnsname", "renewed.test")
	require.Contains(t, shown(), "renewed.test")
	a.Stop()
}
