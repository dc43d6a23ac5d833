package oci

import (
	"fmt"
	"slices"
	"strings"

	"github.com/moby/sys/capability"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/model"
)

// everything is the canonical spelling of "all".
const everything = "CAP_ALL"

// Capabilities are those of one task.
type Capabilities struct {
	// Bounding is what root has, and what no process of the task can exceed.
	Bounding []string
	// Requested is what any other user has: only what the job asked for. The
	// defaults would let every user override file permissions and become root.
	Requested []string
}

func (p Policy) capabilities(config model.TaskConfig) (Capabilities, error) {
	held, err := heldCapabilities()
	if err != nil {
		return Capabilities{}, err
	}
	add, drop := canonical(config.CapAdd), canonical(config.CapDrop)
	allowed := model.DefaultCapabilities
	if config.Privileged {
		allowed = []string{everything}
	} else if p.AllowCaps != nil {
		allowed = canonical(p.AllowCaps)
	}
	for _, name := range add {
		if !covers(allowed, name) {
			return Capabilities{}, fmt.Errorf("%w: cap_add needs %q in `allow_caps` in the driver's plugin block",
				driver.ErrForbidden, strings.ToLower(strings.TrimPrefix(name, "CAP_")))
		}
		if name != everything && !config.Privileged && !slices.Contains(held, name) {
			return Capabilities{}, fmt.Errorf("%w: cap_add asks for %s, which the agent does not hold", driver.ErrForbidden, name)
		}
	}

	var granted Capabilities
	for _, name := range held {
		dropped := covers(drop, name)
		switch {
		case slices.Contains(add, name), !dropped && (config.Privileged || covers(add, name)):
			granted.Requested = append(granted.Requested, name)
			granted.Bounding = append(granted.Bounding, name)
		case !dropped && covers(allowed, name) && slices.Contains(model.DefaultCapabilities, name):
			granted.Bounding = append(granted.Bounding, name)
		}
	}
	return granted, nil
}

func (c Capabilities) forUser(uid int) *specs.LinuxCapabilities {
	if uid == 0 {
		return &specs.LinuxCapabilities{Bounding: c.Bounding, Permitted: c.Bounding, Effective: c.Bounding}
	}
	// Only ambient capabilities survive an exec by a user other than root.
	return &specs.LinuxCapabilities{
		Bounding:  c.Bounding,
		Permitted: c.Requested, Effective: c.Requested, Inheritable: c.Requested, Ambient: c.Requested,
	}
}

// heldCapabilities returns those that this process can pass on.
func heldCapabilities() ([]string, error) {
	own, err := capability.NewPid2(0)
	if err == nil {
		err = own.Load()
	}
	if err != nil {
		return nil, fmt.Errorf("read the agent's capabilities: %w", err)
	}
	var held []string
	for _, c := range capability.ListKnown() {
		if own.Get(capability.PERMITTED, c) && own.Get(capability.BOUNDING, c) {
			held = append(held, c.String())
		}
	}
	return canonical(held), nil
}

func canonical(names []string) []string {
	spelt := make([]string, len(names))
	for i, name := range names {
		spelt[i] = "CAP_" + strings.TrimPrefix(strings.ToUpper(strings.TrimSpace(name)), "CAP_")
	}
	return spelt
}

func covers(set []string, name string) bool {
	return slices.Contains(set, name) || slices.Contains(set, everything)
}
