package node

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/node/layout"
	"github.com/berth-project/berth/internal/node/network"
)

// assumedMHz stands in where the kernel does not tell a processor's speed.
const assumedMHz = 2000

// measure describes the machine. It reads only local files.
func measure(id model.NodeID, config Config) (model.Node, error) {
	var uname unix.Utsname
	var system unix.Sysinfo_t
	if err := cmp.Or(unix.Uname(&uname), unix.Sysinfo(&system)); err != nil {
		return model.Node{}, fmt.Errorf("measure the machine: %w", err)
	}
	address, err := network.Address(config.Interface)
	if err != nil {
		return model.Node{}, err
	}
	cores, mhz, memory := runtime.NumCPU(), CoreMHz(), uint64(system.Totalram)*uint64(system.Unit) //nolint:unconvert // Totalram is 32 bits wide on some machines.
	self := model.Node{
		ID: id, Name: config.Name, Datacenter: config.Datacenter, Class: config.Class, Pool: config.Pool, Meta: config.Meta, Cores: cores,
		Capacity: model.Resources{
			CPUMHz:    cmp.Or(config.Capacity.CPUMHz, cores*mhz),
			MemoryMiB: cmp.Or(config.Capacity.MemoryMiB, int(memory>>20)),
		},
		Address: address, HostVolumes: map[string]model.HostVolume{},
	}
	self.Attributes = map[string]string{
		"berth.version":             config.Version,
		"cpu.arch":                  runtime.GOARCH,
		"cpu.frequency":             strconv.Itoa(mhz),
		"cpu.numcores":              strconv.Itoa(cores),
		"cpu.totalcompute":          strconv.Itoa(self.Capacity.CPUMHz),
		"kernel.arch":               unix.ByteSliceToString(uname.Machine[:]),
		"kernel.name":               "linux",
		"kernel.version":            unix.ByteSliceToString(uname.Release[:]),
		"memory.totalbytes":         strconv.FormatUint(memory, 10),
		"os.name":                   field("/etc/os-release", "ID", "="),
		"os.version":                field("/etc/os-release", "VERSION_ID", "="),
		"unique.network.ip-address": address,
		"unique.hostname":           unix.ByteSliceToString(uname.Nodename[:]),
	}
	// The nomad CLI picks a node's disk from its statistics by this name.
	if disk, err := diskOf(config.Dir); err == nil {
		self.Attributes["unique.storage.volume"] = disk.Device
	}
	self.HostNetworks = network.Addresses(config.HostNetworks)
	for name, volume := range config.HostVolumes {
		path, err := filepath.EvalSymlinks(string(volume.Path))
		if err != nil {
			return model.Node{}, fmt.Errorf("host_volume %q: %w", name, err)
		}
		self.HostVolumes[name] = model.HostVolume{Path: model.HostPath(path), ReadOnly: volume.ReadOnly}
	}
	return self, nil
}

// home identifies this agent among any that run on copies of its directory.
func home(dir layout.Root, start uint64) (model.Home, error) {
	boot, err := BootID()
	var journal unix.Stat_t
	if err := cmp.Or(err, unix.Stat(string(dir.Journal()), &journal)); err != nil {
		return model.Home{}, fmt.Errorf("identify the machine: %w", err)
	}
	// Either may be missing, and a cloned virtual machine keeps the first.
	system, _ := os.ReadFile("/etc/machine-id")
	firmware, _ := os.ReadFile("/sys/class/dmi/id/product_uuid")
	return model.Home{
		Machine: model.Digest(string(system), string(firmware)), Boot: boot,
		Dir: model.Digest(string(dir), strconv.FormatUint(journal.Ino, 10)), Start: start,
	}, nil
}

// BootID differs after each boot of the machine.
func BootID() (string, error) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return "", fmt.Errorf("read the boot's ID: %w", err)
	}
	return strings.TrimSpace(string(id)), nil
}

// CoreMHz is the speed of one of the machine's processors.
func CoreMHz() int {
	text, _ := os.ReadFile("/sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq") // Virtual machines have none.
	if khz, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil {
		return khz / 1000
	}
	if mhz, err := strconv.ParseFloat(field("/proc/cpuinfo", "cpu MHz", ":"), 64); err == nil {
		return int(mhz)
	}
	return assumedMHz
}

// field returns the first value of the key in a file of "key SEPARATOR value" lines, or "".
func field(path, key, separator string) string {
	text, _ := os.ReadFile(path) // A missing file has no fields.
	for line := range strings.Lines(string(text)) {
		if name, value, _ := strings.Cut(line, separator); strings.TrimSpace(name) == key {
			return strings.Trim(value, " \t\n\"")
		}
	}
	return ""
}
