package model

import "time"

// ServiceSpec is a service block of a group or of one of its tasks. Its strings may hold
// references, which the node resolves.
type ServiceSpec struct {
	// ID is unique within the group.
	ID   string
	Name string
	// Owner is the task whose block it is, or empty for the group's own.
	Owner string `json:",omitempty"`
	// Consul sends the service to Consul, on a node that has one.
	Consul bool `json:",omitempty"`
	Endpoint
	Tags []string          `json:",omitempty"`
	Meta map[string]string `json:",omitempty"`
	// CanaryTags and CanaryMeta, if there are any, replace the others while the allocation is a canary.
	CanaryTags []string          `json:",omitempty"`
	CanaryMeta map[string]string `json:",omitempty"`
	Checks     []Check           `json:",omitempty"`

	// The rest means something only to Consul.
	TagOverride     bool              `json:",omitempty"`
	TaggedAddresses map[string]string `json:",omitempty"`
	PassingWeight   int               `json:",omitempty"`
	WarningWeight   int               `json:",omitempty"`
}

// Endpoint says where a service is offered, or where a check looks.
type Endpoint struct {
	Mode AddressMode `json:",omitempty"`
	// Address replaces the one that Mode gives.
	Address string `json:",omitempty"`
	// Port is a label of the group's network, a number, or empty.
	Port string `json:",omitempty"`
}

// AddressMode chooses between the addresses that a task has.
type AddressMode string

// The address modes.
const (
	// AutoAddress is DriverAddress for a container on a network of the user's, and else HostAddress.
	AutoAddress   AddressMode = "auto"
	HostAddress   AddressMode = "host"
	AllocAddress  AddressMode = "alloc"
	DriverAddress AddressMode = "driver"
)

// CheckType is how a check asks.
type CheckType string

// The check types.
const (
	HTTPCheck   CheckType = "http"
	TCPCheck    CheckType = "tcp"
	GRPCCheck   CheckType = "grpc"
	ScriptCheck CheckType = "script"
)

// Check is a question that the node keeps putting to a service.
type Check struct {
	// ID is unique within the group.
	ID    string
	Name  string
	Notes string `json:",omitempty"`
	Type  CheckType
	// Task is the one that a script runs in, and that Restart restarts. Empty restarts all.
	Task string `json:",omitempty"`
	Endpoint
	Interval, Timeout time.Duration

	TLS           bool                `json:",omitempty"`
	TLSServerName string              `json:",omitempty"`
	TLSSkipVerify bool                `json:",omitempty"`
	Method        string              `json:",omitempty"`
	Path          string              `json:",omitempty"`
	Header        map[string][]string `json:",omitempty"`
	Body          string              `json:",omitempty"`
	GRPCService   string              `json:",omitempty"`
	// Command starts with the program.
	Command []string `json:",omitempty"`

	// Initial holds until the answers say otherwise.
	Initial CheckHealth
	// These are how many answers in a row it takes to become passing, warning and critical.
	PassAfter, WarnAfter, FailAfter int
	OnUpdate                        OnUpdate
	Restart                         CheckRestart `json:",omitzero"`
}

// OnUpdate is what a deployment demands of a check.
type OnUpdate string

// The demands.
const (
	RequireHealthy OnUpdate = "require_healthy"
	IgnoreWarnings OnUpdate = "ignore_warnings"
	IgnoreCheck    OnUpdate = "ignore"
)

// CheckRestart restarts a task whose check keeps failing. The zero value never does.
type CheckRestart struct {
	// Limit is how many failures in a row it takes. Those within Grace of a start do not count.
	Limit          int
	Grace          time.Duration
	IgnoreWarnings bool `json:",omitempty"`
}

// CheckHealth is what a check's answers amount to.
type CheckHealth string

// The healths. CheckPending is that of a check without a verdict yet.
const (
	CheckPassing  CheckHealth = "passing"
	CheckWarning  CheckHealth = "warning"
	CheckPending  CheckHealth = "pending"
	CheckCritical CheckHealth = "critical"
)

// ServiceStatus is a service that a node offers, with every reference resolved.
type ServiceStatus struct {
	// ID is that of the [ServiceSpec].
	ID    string
	Name  string
	Owner string `json:",omitempty"`
	// InConsul keeps the service out of the built-in catalogue.
	InConsul bool `json:",omitempty"`
	Address  string
	Port     int               `json:",omitempty"`
	Tags     []string          `json:",omitempty"`
	Meta     map[string]string `json:",omitempty"`
	Checks   []CheckStatus     `json:",omitempty"`
}

// CheckStatus is a check's health, and the answer that brought it about.
type CheckStatus struct {
	// ID is that of the [Check].
	ID     string
	Name   string
	Health CheckHealth
	Since  time.Time
	Output string `json:",omitempty"`
	// Code is the status of an HTTP reply.
	Code int `json:",omitempty"`
}

// Offer is what a node keeps of a service for as long as one run of its owner lasts.
type Offer struct {
	// Service has no references left, and each of its endpoints has an Address and a numeric Port.
	Service ServiceSpec
	// Source is a digest of the block that Service was resolved from.
	Source string
	// Run is when the owner started. It is zero for a group.
	Run time.Time `json:",omitzero"`
	// Checks are in the order of the service's.
	Checks []CheckStatus `json:",omitempty"`
}
