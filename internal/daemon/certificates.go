package daemon

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
)

// certificates follows the files of a tls block. It reads them at each handshake, so a
// renewal needs no signal.
type certificates struct {
	files TLSConfig
	log   *slog.Logger

	mu sync.Mutex
	// config was made of these texts.
	config *tls.Config
	texts  [3]string
	// complaint is the last failure that was logged.
	complaint string
}

// current keeps to the last good files while they are damaged or half replaced.
func (c *certificates) current(*tls.ClientHelloInfo) (*tls.Config, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.load(); err == nil {
		c.complaint = ""
	} else if c.complaint != err.Error() {
		c.complaint = err.Error()
		c.log.Warn("the API keeps its earlier certificate", "error", err)
	}
	return c.config, nil
}

func (c *certificates) load() (err error) {
	read := func(key, path string) string {
		text, failure := os.ReadFile(path)
		if failure != nil && err == nil {
			err = fmt.Errorf("read tls.%s: %w", key, failure)
		}
		return string(text)
	}
	cert, key, authority := read("cert_file", c.files.CertFile), read("key_file", c.files.KeyFile), ""
	if c.files.VerifyClient {
		authority = read("ca_file", c.files.CAFile)
	}
	texts := [3]string{cert, key, authority}
	if err != nil || c.config != nil && texts == c.texts {
		return err
	}
	pair, err := tls.X509KeyPair([]byte(cert), []byte(key))
	if err != nil {
		return fmt.Errorf("%s and %s are not a certificate and its key: %w", c.files.CertFile, c.files.KeyFile, err)
	}
	config := &tls.Config{
		Certificates: []tls.Certificate{pair}, MinVersion: cmp.Or(c.files.MinVersion, tls.VersionTLS12),
		// The WebSocket of exec needs HTTP/1.1, and a resumed session would outlast its authority.
		NextProtos: []string{"http/1.1"}, SessionTicketsDisabled: true,
	}
	if c.files.VerifyClient {
		config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
		if !config.ClientCAs.AppendCertsFromPEM([]byte(authority)) {
			return errors.New("tls.ca_file: " + c.files.CAFile + " holds no certificate")
		}
	}
	c.config, c.texts = config, texts
	c.log.Info("read the API's certificate", "file", c.files.CertFile, "expires", pair.Leaf.NotAfter)
	return nil
}
