package cli

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"
	"github.com/urfave/cli/v3"
)

func tlsFlags() []cli.Flag {
	const category = "TLS"
	return []cli.Flag{
		&cli.StringFlag{Name: "ca-cert", Category: category, Usage: "trust the authority in `FILE` (default: $BERTH_CACERT)"},
		&cli.StringFlag{Name: "ca-path", Category: category, Usage: "trust the authorities in `DIR` (default: $BERTH_CAPATH)"},
		&cli.StringFlag{Name: "client-cert", Category: category, Usage: "show the certificate in `FILE` (default: $BERTH_CLIENT_CERT)"},
		&cli.StringFlag{Name: "client-key", Category: category, Usage: "the `FILE` of its key (default: $BERTH_CLIENT_KEY)"},
		&cli.StringFlag{Name: "tls-server-name", Category: category, Usage: "expect this `NAME` in the agent's certificate (default: $BERTH_TLS_SERVER_NAME)"},
		&cli.BoolFlag{Name: "tls-skip-verify", Category: category, Usage: "accept any certificate (default: $BERTH_SKIP_VERIFY)"},
	}
}

func tlsSettings(c *cli.Command) *api.TLSConfig {
	config := &api.TLSConfig{
		CACert: c.String("ca-cert"), CAPath: c.String("ca-path"), Insecure: c.Bool("tls-skip-verify"),
		ClientCert:    cmp.Or(c.String("client-cert"), setting("CLIENT_CERT")),
		ClientKey:     cmp.Or(c.String("client-key"), setting("CLIENT_KEY")),
		TLSServerName: cmp.Or(c.String("tls-server-name"), setting("TLS_SERVER_NAME")),
	}
	if config.CACert == "" && config.CAPath == "" {
		config.CACert, config.CAPath = setting("CACERT"), setting("CAPATH")
	}
	if !c.IsSet("tls-skip-verify") {
		config.Insecure, _ = strconv.ParseBool(setting("SKIP_VERIFY")) // What is not plainly true verifies.
	}
	return config
}

// explainTLS adds the way out to a failure of TLS. It returns nil for any other error.
func (c *client) explainTLS(err error) error {
	if invalid, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		wayOut := "name its authority with -ca-cert or BERTH_CACERT"
		if _, ok := errors.AsType[x509.HostnameError](err); ok {
			wayOut = "use one of its names in the address, or in -tls-server-name"
		} else if _, ok := errors.AsType[x509.CertificateInvalidError](err); ok {
			wayOut = "give the agent a new one"
		}
		return fmt.Errorf("the certificate of the agent at %s is not trusted: %w; %s", c.address, invalid.Err, wayOut)
	}
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" {
		return fmt.Errorf("the agent at %s refused the connection: %w; if it has verify_https_client, pass -client-cert and -client-key", c.address, alert.Err)
	}
	if errors.Is(err, http.ErrSchemeMismatch) {
		return fmt.Errorf("the agent at %s has no TLS; begin its address with http://", c.address)
	}
	// These are the words of Go's HTTP server, which has no code for the case.
	if reply, ok := errors.AsType[api.UnexpectedResponseError](err); ok && strings.HasPrefix(reply.Body(), "Client sent an HTTP request to an HTTPS server") {
		return fmt.Errorf("the agent at %s has TLS; begin its address with https://, in -address or BERTH_ADDR", c.address)
	}
	return nil
}
