package model

// Authority is the cluster's certificate authority. Every server signs with it.
type Authority struct {
	Revision
	// Certificate and Key are DER, the key in PKCS #8.
	Certificate, Key []byte
	// Secret is the part of the join token that proves the right to join.
	Secret string
}

// Path implements [Record].
func (*Authority) Path() string { return "authority/current" }

// Authority returns the cluster's authority, or nil before the first server has stored it.
func (s State) Authority() *Authority { return get[*Authority](s, (&Authority{}).Path()) }

// Identity binds a node's ID to the key with which it joined, so that the join token
// alone cannot take a node's place.
type Identity struct {
	Revision
	Node NodeID
	// Key is the SHA-256 of the public key.
	Key string
}

// Path implements [Record].
func (i *Identity) Path() string { return "identity/" + string(i.Node) }

// Identity returns the node's identity, or nil.
func (s State) Identity(id NodeID) *Identity { return get[*Identity](s, (&Identity{Node: id}).Path()) }
