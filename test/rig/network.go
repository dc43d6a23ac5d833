package rig

import (
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// The machines hang on one bridge in the sandbox's own network, which leads nowhere else.
// All neighbours are known for good, so that a lost machine is only silent: no failed
// ARP request tells a caller to give up.
const (
	bridge = "lan"
	// testNumber is the test's own place in the subnet. The machines follow it.
	testNumber   = 1
	mostMachines = 16
)

func ipOf(number int) string  { return fmt.Sprint("10.77.0.", number) }
func macOf(number int) string { return fmt.Sprintf("02:77:00:00:00:%02x", number) }

// configure runs commands of ip in the network namespace of the process, or of the test if it is zero.
func configure(t *testing.T, pid int, format string, args ...any) {
	t.Helper()
	cmd := exec.Command("ip", "-batch", "-")
	if pid != 0 {
		cmd = exec.Command("nsenter", "--target", strconv.Itoa(pid), "--net", "ip", "-batch", "-")
	}
	cmd.Stdin = strings.NewReader(fmt.Sprintf(format, args...) + "\n")
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
}

// joinSubnet is the commands that bring a device up at its place.
func joinSubnet(device string, number int) string {
	text := fmt.Sprintf("link set %s address %s up\naddr add %s/24 dev %[1]s", device, macOf(number), ipOf(number))
	for other := testNumber; other <= testNumber+mostMachines; other++ {
		if other != number {
			text += fmt.Sprintf("\nneigh add %s lladdr %s dev %s nud permanent", ipOf(other), macOf(other), device)
		}
	}
	return text
}

func layBridge(t *testing.T) {
	t.Helper()
	configure(t, 0, "link add %s type bridge\n%s", bridge, joinSubnet(bridge, testNumber))
}

// port is the bridge's end of the machine's cable.
func (m *Machine) port() string { return fmt.Sprint("port", m.number) }

func (m *Machine) plugIn() {
	m.T.Helper()
	configure(m.T, 0, "link add %s type veth peer name eth0 netns %d\nlink set %[1]s up", m.port(), m.host)
	configure(m.T, m.host, "link set lo up\n%s\nroute add default via %s", joinSubnet("eth0", m.number), ipOf(testNumber))
	m.Heal()
}

func (m *Machine) unplug() {
	m.T.Helper()
	m.isolated.Store(true)
	configure(m.T, 0, "link del %s", m.port())
}

// Partition drops every packet to and from the machine, the test's included. Its link stays up.
func (m *Machine) Partition() {
	m.T.Helper()
	m.isolated.Store(true)
	configure(m.T, 0, "link set %s nomaster", m.port())
}

// Heal ends a partition.
func (m *Machine) Heal() {
	m.T.Helper()
	configure(m.T, 0, "link set %s master %s", m.port(), bridge)
	m.isolated.Store(false)
}
