package vm_test

import (
	"testing"

	"github.com/berth-project/berth/test/vm"
)

const drivers = "github.com/berth-project/berth/internal/driver"

// needEngine matches the tests and subtests that start a container engine, which takes
// many seconds under emulation.
const needEngine = `Docker|Container|HalfMadeStart|KilledLogWriter|NodevMount|./^(docker|containerd)`

func TestVMDriversOnCgroupV2(t *testing.T) {
	vm.Test(t, drivers, "-test.skip="+needEngine)
}

// Of what the engines do, only limits and usage depend on the version of cgroups.
func TestVMEnginesOnCgroupV2(t *testing.T) {
	vm.Test(t, drivers, `-test.run=MemoryLimit|CPUWeight|UsageCovers`, `-test.skip=./exec$`)
}
