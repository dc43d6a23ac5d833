package cli

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"time"

	"github.com/urfave/cli/v3"
)

const authorityStem = "berth-agent-ca"

func tlsCommands() *cli.Command {
	return group("tls", "Make certificates for the HTTP API",
		group("ca", "Make a certificate authority", &cli.Command{
			Name: "create", Usage: "Write a new authority and its key to the current directory",
			Flags: []cli.Flag{daysFlag(5 * 365)}, Action: createAuthority,
		}),
		group("cert", "Make a certificate", &cli.Command{
			Name: "create", Usage: "Write a new certificate and its key to the current directory", Action: createCertificate,
			Flags: []cli.Flag{
				&cli.BoolFlag{Name: "server", Usage: "for an agent with a server"},
				&cli.BoolFlag{Name: "client", Usage: "for an agent without one"},
				&cli.BoolFlag{Name: "cli", Usage: "for a user of an agent that has verify_https_client"},
				&cli.StringSliceFlag{Name: "additional-dnsname", Usage: "a `NAME` of the agent besides localhost"},
				&cli.StringSliceFlag{Name: "additional-ipaddress", Usage: "an `IP` address of the agent besides loopback"},
				&cli.StringFlag{Name: "ca", Value: authorityStem + ".pem", Usage: "the authority's `FILE`"},
				&cli.StringFlag{Name: "key", Value: authorityStem + "-key.pem", Usage: "the `FILE` of its key"},
				daysFlag(365),
			},
		}))
}

func daysFlag(usual uint16) cli.Flag {
	return &cli.Uint16Flag{Name: "days", Value: usual, Usage: "how many `DAYS` it is valid"}
}

func createAuthority(_ context.Context, c *cli.Command) error {
	return issue(c, authorityStem, nil, &x509.Certificate{
		Subject: pkix.Name{CommonName: "Berth API authority " + rand.Text()},
		IsCA:    true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	})
}

func createCertificate(_ context.Context, c *cli.Command) error {
	var roles []string
	for _, role := range []string{"server", "client", "cli"} {
		if c.Bool(role) {
			roles = append(roles, role)
		}
	}
	if len(roles) != 1 {
		return usageError(c, "pass one of -server, -client and -cli")
	}
	name := roles[0] + ".global.berth"
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: append([]string{name}, c.StringSlice("additional-dnsname")...),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	if !c.Bool("cli") {
		template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
		template.DNSNames, template.IPAddresses = append(template.DNSNames, "localhost"), []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback}
	}
	for _, text := range c.StringSlice("additional-ipaddress") {
		ip := net.ParseIP(text)
		if ip == nil {
			return usageError(c, "%q is not an IP address", text)
		}
		template.IPAddresses = append(template.IPAddresses, ip)
	}
	authority, err := tls.LoadX509KeyPair(c.String("ca"), c.String("key"))
	if err != nil {
		return fmt.Errorf("read the authority: %w; `berth tls ca create` makes one", err)
	} else if !authority.Leaf.IsCA {
		return fmt.Errorf("%s is not an authority's certificate", c.String("ca"))
	}
	return issue(c, "global-"+roles[0]+"-berth", &authority, template)
}

// issue writes STEM.pem and STEM-key.pem. Without an authority, the certificate signs itself.
func issue(c *cli.Command, stem string, authority *tls.Certificate, template *x509.Certificate) error {
	if err := checkArgs(c, 0, 0); err != nil {
		return err
	} else if c.Uint16("days") == 0 {
		return usageError(c, "-days must be at least 1")
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return fmt.Errorf("make a key: %w", err)
	}
	if authority == nil {
		authority = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	// Another machine's clock may be behind.
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(0, 0, int(c.Uint16("days")))
	certificate, err := x509.CreateCertificate(rand.Reader, template, authority.Leaf, key.Public(), authority.PrivateKey)
	if err != nil {
		return fmt.Errorf("sign the certificate: %w", err)
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return fmt.Errorf("encode the key: %w", err)
	}
	certFile, keyFile := stem+".pem", stem+"-key.pem"
	if err := createPEM(keyFile, 0o600, "PRIVATE KEY", private); err != nil {
		return err
	}
	if err := createPEM(certFile, 0o644, "CERTIFICATE", certificate); err != nil {
		return errors.Join(err, os.Remove(keyFile))
	}
	_, err = fmt.Fprintf(c.Root().Writer, "Wrote %s and %s, valid until %s.\n", certFile, keyFile, template.NotAfter.Format(time.DateOnly))
	return err
}

func createPEM(path string, mode fs.FileMode, kind string, der []byte) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, mode)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists; move it away first", path)
	} else if err != nil {
		return err
	}
	if err := errors.Join(pem.Encode(file, &pem.Block{Type: kind, Bytes: der}), file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
