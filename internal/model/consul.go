package model

// Consul says how a node reaches its Consul agent. It never leaves the node.
type Consul struct {
	// Address is a host and a port, or "unix://" and a path.
	Address string
	Token   string
	// User and Password are for HTTP basic authentication.
	User, Password string
	Namespace      string

	TLS                       bool
	SkipVerify                bool
	CAFile, CertFile, KeyFile string
}
