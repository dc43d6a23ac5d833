package wire

import (
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/access"
)

// Subject is a kind of data that the servers hold for templates.
type Subject string

// The subjects, and what a [Query]'s name is for each.
const (
	OneVariable  Subject = "variable"  // its path
	VariableList Subject = "variables" // a prefix of their paths
	Services     Subject = "services"  // their name, or empty for all
)

// Bearer is no subject of templates: it asks what a token may do. The name is its secret's digest.
const Bearer Subject = "bearer"

// Query asks for something that a template reads. It names no namespace: that is always
// the allocation's own.
type Query struct {
	Alloc   model.AllocID
	Task    string `json:",omitempty"`
	Subject Subject
	Name    string
	// Seen is the version that the node has, if any.
	Seen string
}

// Found is the answer to a [Query]. It is empty if there is no such thing.
type Found struct {
	// Version depends on the rest alone, so it means the same to every leader.
	Version   string
	Variables []Variable    `json:",omitempty"`
	Services  []Service     `json:",omitempty"`
	Grant     *access.Grant `json:",omitempty"`
}

// Variable has no items when it is part of a list.
type Variable struct {
	Key                      model.VariableKey
	Items                    model.Secrets `json:",omitempty"`
	CreateIndex, ModifyIndex int64
	Created, Modified        time.Time
}

// Service is a registration in the built-in catalogue.
type Service struct {
	ID, Name string
	Address  string
	Port     int
	Tags     []string          `json:",omitempty"`
	Meta     map[string]string `json:",omitempty"`
	Health   model.CheckHealth

	Job                               string
	Alloc                             model.AllocID
	Node                              model.NodeID
	NodeName, NodeAddress, Datacenter string
}
