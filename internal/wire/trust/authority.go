// Package trust says who is who in a cluster: its certificate authority, the join
// token, and the certificates of servers and nodes. It opens no connection.
package trust

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/berth-project/berth/internal/model"
)

const (
	// ServerName is the name in every server's certificate. Addresses are never verified.
	ServerName = "server.berth"
	// Skew is how far the clocks of a cluster may differ.
	Skew = time.Hour

	serverUnit     = "server"
	nodeUnit       = "node"
	authorityYears = 100
)

// Fingerprint is a SHA-256 in hexadecimal. That of its authority's certificate names a cluster.
type Fingerprint string

// Short is enough of it for a message.
func (f Fingerprint) Short() string { return string(f[:min(len(f), 8)]) }

func fingerprint(der []byte) Fingerprint {
	sum := sha256.Sum256(der)
	return Fingerprint(hex.EncodeToString(sum[:]))
}

// ClusterOf names the cluster whose authority has the certificate, in DER.
func ClusterOf(certificate []byte) Fingerprint { return fingerprint(certificate) }

// Authority is a [model.Authority] that is ready to sign. It never changes.
type Authority struct {
	record      model.Authority
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

// NewAuthority makes the authority of a new cluster.
func NewAuthority() (*Authority, error) {
	key, keyDER, err := newKey()
	if err != nil {
		return nil, err
	}
	now := time.Now()
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "Berth cluster " + rand.Text()},
		// The dates are wide, so that a founder's wrong clock does not spoil the cluster for good.
		NotBefore: time.Unix(0, 0), NotAfter: now.AddDate(authorityYears, 0, 0),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, fmt.Errorf("make the cluster's authority: %w", err)
	}
	return ParseAuthority(model.Authority{Certificate: der, Key: keyDER, Secret: newSecret()})
}

// ParseAuthority checks a record and readies it.
func ParseAuthority(record model.Authority) (*Authority, error) {
	certificate, badCertificate := x509.ParseCertificate(record.Certificate)
	key, err := parseKey(record.Key)
	if err = errors.Join(badCertificate, err); err == nil && (!key.PublicKey.Equal(certificate.PublicKey) || record.Secret == "") {
		err = errors.New("its parts do not belong together")
	}
	if err != nil {
		return nil, fmt.Errorf("the cluster's authority is damaged: %w", err)
	}
	record.Revision = model.Revision{}
	return &Authority{record: record, certificate: certificate, key: key}, nil
}

// Record is the authority as the store keeps it, key and secret included.
func (a *Authority) Record() model.Authority { return a.record }

// Cluster names the authority's cluster.
func (a *Authority) Cluster() Fingerprint { return fingerprint(a.record.Certificate) }

// Token is the cluster's join token.
func (a *Authority) Token() Token { return Token{Cluster: a.Cluster(), Secret: a.record.Secret} }

// Chain is a certificate and then its authority's, in DER.
type Chain [][]byte

// IssueNode makes a node's certificate, which cannot serve.
func (a *Authority) IssueNode(id model.NodeID, key crypto.PublicKey, from time.Time, ttl time.Duration) (Chain, error) {
	return a.issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: string(id), OrganizationalUnit: []string{nodeUnit}},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, key, from, ttl)
}

// IssueServer makes a server's certificate, which both serves and dials.
func (a *Authority) IssueServer(key crypto.PublicKey, from time.Time, ttl time.Duration) (Chain, error) {
	return a.issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: ServerName, OrganizationalUnit: []string{serverUnit}},
		DNSNames:    []string{ServerName},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth},
	}, key, from, ttl)
}

func (a *Authority) issue(template *x509.Certificate, key crypto.PublicKey, from time.Time, ttl time.Duration) (Chain, error) {
	template.NotBefore, template.NotAfter, template.KeyUsage = from.Add(-Skew), from.Add(ttl), x509.KeyUsageDigitalSignature
	der, err := x509.CreateCertificate(rand.Reader, template, a.certificate, key, a.key)
	if err != nil {
		return nil, fmt.Errorf("issue a certificate to %s: %w", template.Subject.CommonName, err)
	}
	return Chain{der, a.certificate.Raw}, nil
}

func newKey() (*ecdsa.PrivateKey, []byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, fmt.Errorf("make a key: %w", err)
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	return key, der, err
}

func parseKey(der []byte) (*ecdsa.PrivateKey, error) {
	parsed, err := x509.ParsePKCS8PrivateKey(der)
	if err != nil {
		return nil, err
	}
	key, ok := parsed.(*ecdsa.PrivateKey)
	if !ok {
		return nil, errors.New("it is no ECDSA key")
	}
	return key, nil
}
