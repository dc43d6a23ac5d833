package daemon

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/netip"
	"strings"
)

// TLSConfig is the tls block. It concerns only the HTTP API: the rpc port has the
// cluster's own certificates.
type TLSConfig struct {
	HTTP                      bool
	CAFile, CertFile, KeyFile string
	// VerifyClient admits only those who show a certificate from CAFile.
	VerifyClient bool
	// MinVersion is zero for TLS 1.2.
	MinVersion uint16
}

func (r *configReader) tlsKeys() configRule {
	c := &r.config.TLS
	ownTLS := r.warn("has no effect, because the rpc port always uses the cluster's own certificates")
	return r.block(configRules{
		"http":                   r.flag(&c.HTTP),
		"ca_file":                r.text(&c.CAFile),
		"cert_file":              r.text(&c.CertFile),
		"key_file":               r.text(&c.KeyFile),
		"verify_https_client":    r.flag(&c.VerifyClient),
		"tls_min_version":        r.tlsVersion(&c.MinVersion),
		"rpc":                    ownTLS,
		"rpc_upgrade_mode":       ownTLS,
		"verify_server_hostname": ownTLS,
	}, "tls_cipher_suites tls_prefer_server_cipher_suites")
}

func (r *configReader) tlsVersion(target *uint16) configRule {
	return func(s setting) {
		configValue(r, target, func(text string) (uint16, error) {
			switch text {
			case "tls10", "tls11":
				r.warn("Berth speaks nothing older than TLS 1.2")(s)
				return tls.VersionTLS12, nil
			case "", "tls12":
				return tls.VersionTLS12, nil
			case "tls13":
				return tls.VersionTLS13, nil
			default:
				return 0, fmt.Errorf(`expected "tls12" or "tls13", not %q`, text)
			}
		})(s)
	}
}

// reviewTLS warns of a block that looks like protection and is none.
func (r *configReader) reviewTLS(c TLSConfig) {
	if !c.HTTP && (c.CertFile != "" || c.VerifyClient) {
		r.warnings = append(r.warnings, "tls: without `http = true` the API is plain HTTP, and checks no certificate")
	}
}

func (c TLSConfig) check() error {
	switch {
	case c.HTTP && (c.CertFile == "" || c.KeyFile == ""):
		return errors.New("tls.http needs cert_file and key_file: `berth tls cert create -server` makes them")
	case c.HTTP && c.VerifyClient && c.CAFile == "":
		return errors.New("tls.verify_https_client needs ca_file, the authority of the clients' certificates")
	}
	return nil
}

func (c TLSConfig) scheme() string {
	if c.HTTP {
		return "https"
	}
	return "http"
}

// unprotected names what an API beyond loopback lacks, or returns "".
func (c *Config) unprotected() string {
	if netip.MustParseAddr(c.BindAddr).IsLoopback() {
		return ""
	}
	var missing []string
	if !c.ACL.Enabled {
		missing = append(missing, "ACLs (`acl { enabled = true }`)")
	}
	if !c.TLS.HTTP {
		missing = append(missing, "TLS (`tls { http = true }`)")
	}
	return strings.Join(missing, " and ")
}

// checkExposure spares an agent without a server, whose API changes nothing.
func (c *Config) checkExposure() error {
	if missing := c.unprotected(); missing != "" && c.Server.Enabled && !c.Insecure {
		return fmt.Errorf("the HTTP API on %s lacks %s, so others on the network could run tasks as root: "+
			"add that, set `addresses { http = \"127.0.0.1\" }`, or pass -insecure", c.BindAddr, missing)
	}
	return nil
}

func parseHostName(text string) (string, error) {
	if text == "" || strings.ContainsAny(text, ":/*@ ") {
		return "", fmt.Errorf(`expected a host name without a port, such as "berth.example.com", not %q`, text)
	}
	return strings.ToLower(strings.TrimSuffix(text, ".")), nil
}
