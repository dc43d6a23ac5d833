package daemon

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBeyondLoopbackAServerNeedsACLsAndTLS(t *testing.T) {
	const (
		server = "data_dir = \"/d\"\nbind_addr = \"10.77.0.1\"\nserver { enabled = true }\n"
		acl    = "acl { enabled = true }\n"
		tls    = "tls { http = true, cert_file = \"c\", key_file = \"k\" }\n"
	)
	for text, want := range map[string]string{
		server:       "lacks ACLs (`acl { enabled = true }`) and TLS (`tls { http = true }`), so",
		server + acl: "lacks TLS (`tls { http = true }`), so",
		server + tls: "lacks ACLs (`acl { enabled = true }`), so",
		server + acl + `tls { cert_file = "c", key_file = "k" }`: "lacks TLS",
	} {
		_, _, err := loadConfigText(t, ConfigFlags{}, text)
		assert.ErrorContains(t, err, want)
		_, _, err = loadConfigText(t, ConfigFlags{Insecure: true}, text)
		assert.NoError(t, err)
	}
	_, warnings, err := loadConfigText(t, ConfigFlags{}, server+acl+tls)
	require.NoError(t, err)
	require.Empty(t, warnings)
}

func TestMistakesAboutTLSAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		`tls { http = true, cert_file = "c" }`:                                             "needs cert_file and key_file",
		`tls { tls_min_version = "1.3" }`:                                                  `1:7: tls.tls_min_version: expected "tls12" or "tls13"`,
		`http_names = ["a.test:4646"]`:                                                     "without a port",
		`tls { http = true, cert_file = "c", key_file = "k", verify_https_client = true }`: "needs ca_file",
	} {
		_, _, err := loadConfigText(t, ConfigFlags{Dev: true}, text)
		assert.ErrorContains(t, err, want)
	}
	for text, want := range map[string]string{
		`tls { verify_https_client = true }`: "without `http = true` the API is plain HTTP",
		`tls { tls_min_version = "tls10" }`:  "nothing older than TLS 1.2",
	} {
		_, warnings, err := loadConfigText(t, ConfigFlags{Dev: true}, text)
		require.NoError(t, err)
		require.Len(t, warnings, 1)
		assert.Contains(t, warnings[0], want)
	}
}
