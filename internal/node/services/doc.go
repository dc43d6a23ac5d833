// Package services checks the services of a node's allocations, and keeps the node's
// Consul agent in step with them.
package services
