package rig

import "os"

// Environ is the environment in which a command of the test's own reaches this agent.
func (a *Agent) Environ() []string { return append(os.Environ(), "BERTH_ADDR="+a.address()) }
