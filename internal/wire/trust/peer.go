package trust

import (
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/berth-project/berth/internal/model"
)

// Role is what a certificate entitles its holder to.
type Role int

// A Stranger has no certificate of this cluster, and may only ask to join.
const (
	Stranger Role = iota
	Node
	Server
)

// Peer is who dialled, as a handshake has proven.
type Peer struct {
	Role Role
	// Node is set for the role Node.
	Node model.NodeID
	// Key is nil unless the peer has shown a certificate, of whatever issuer.
	Key crypto.PublicKey

	keyPrint Fingerprint
	cluster  Fingerprint
	expires  time.Time
}

// Identify judges the certificates of a finished handshake. An expired one keeps its
// role, with which its holder may renew it; see [Peer.Current].
func (a *Authority) Identify(shown []*x509.Certificate) Peer {
	if len(shown) == 0 {
		return Peer{}
	}
	leaf := shown[0]
	peer := Peer{Key: leaf.PublicKey, keyPrint: fingerprint(leaf.RawSubjectPublicKeyInfo), cluster: a.Cluster(), expires: leaf.NotAfter}
	switch unit := leaf.Subject.OrganizationalUnit; {
	case leaf.CheckSignatureFrom(a.certificate) != nil:
	case slices.Equal(unit, []string{serverUnit}):
		peer.Role = Server
	case slices.Equal(unit, []string{nodeUnit}):
		peer.Role, peer.Node = Node, model.NodeID(leaf.Subject.CommonName)
	}
	return peer
}

// Current reports whether the peer's certificate is the authority's, and has not expired.
func (p Peer) Current(a *Authority) bool {
	return p.Role != Stranger && p.cluster == a.Cluster() && time.Now().Before(p.expires)
}

// ForeignError is the failure of a handshake with a server of another cluster.
type ForeignError struct{ Cluster Fingerprint }

func (e *ForeignError) Error() string { return "it belongs to cluster " + e.Cluster.Short() }

// Dialing is the TLS of an agent that shows own, and speaks only to the cluster's servers.
func Dialing(cluster Fingerprint, own *tls.Certificate) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, ServerName: ServerName,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return own, nil },
		// An agent that joins has only the authority's fingerprint, so the check is ours.
		InsecureSkipVerify: true,
		VerifyConnection:   func(state tls.ConnectionState) error { return verifyServer(cluster, state.PeerCertificates) },
	}
}

func verifyServer(cluster Fingerprint, shown []*x509.Certificate) error {
	if len(shown) != 2 || !slices.Contains(shown[0].DNSNames, ServerName) {
		return errors.New("it is no Berth server")
	}
	leaf, authority := shown[0], shown[1]
	if theirs := fingerprint(authority.Raw); theirs != cluster {
		return &ForeignError{Cluster: theirs}
	}
	now := time.Now()
	if now.Before(leaf.NotBefore) || now.After(leaf.NotAfter.Add(Skew)) {
		return fmt.Errorf("its certificate was issued at %s, and it is %s here: set both machines' clocks",
			leaf.NotBefore.Add(Skew).UTC().Format(time.RFC3339), now.UTC().Format(time.RFC3339))
	}
	roots := x509.NewCertPool()
	roots.AddCert(authority)
	_, err := leaf.Verify(x509.VerifyOptions{DNSName: ServerName, Roots: roots, CurrentTime: leaf.NotAfter})
	return err
}
