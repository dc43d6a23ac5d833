// Package plugincheck tries a CSI plugin with a temporary volume. [Run] does all of that
// over the plugin's socket; a cluster has its own machinery, and needs only the parts.
package plugincheck

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"path/filepath"
	"strings"

	"github.com/berth-project/berth/internal/csiclient"
	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/mount"
	"github.com/berth-project/berth/internal/plan/check"
	"github.com/berth-project/berth/internal/plan/provision"
	"github.com/berth-project/berth/internal/problem"
)

const (
	// sampleSize is a whole number of blocks on any device.
	sampleSize = 64 << 10
	// labelsSize is the part of a device in which filesystems and partition tables make themselves known.
	labelsSize = 1 << 20
)

// Teller takes the events of a check.
type Teller func(model.CheckEvent)

// Oddities tells of the quirks in how a plugin describes itself.
func Oddities(ctx context.Context, client *csiclient.Client, role model.PluginType, tell Teller) {
	odd := client.Oddities(ctx, role)
	if odd.NoReady {
		tell(check.Met(model.StepProbe, check.ProbeWithoutReady, "Probe answers without the field ready"))
	}
	for _, rpc := range odd.Unknown {
		tell(check.Met(model.StepProbe, check.UnknownCapability, "%s lists UNKNOWN", rpc))
	}
	for _, rpc := range odd.Repeated {
		tell(check.Met(model.StepProbe, check.RepeatedCapability, "%s lists a capability twice", rpc))
	}
}

// Verify asks the kernel what is at the target, and tells of it unless that fails.
func Verify(ctx context.Context, target model.HostPath, c model.Capability, tell Teller, scaffolding ...model.HostPath) *problem.Problem {
	found, err := mount.Volume{FSType: "a block device"}, error(nil)
	if c.Attachment == model.BlockDevice {
		err = mount.VerifyDevice(target)
	} else {
		found, err = mount.VerifyFilesystem(ctx, target, scaffolding...)
	}
	if err != nil {
		return problem.New(problem.PhantomMount, "the plugin answered OK, but %v", err)
	}
	tell(check.Event(model.CheckPassed, model.StepVerify, "the host sees %s", found.FSType))
	if c.FSType != "" && c.FSType != found.FSType {
		tell(check.Event(model.CheckNotice, model.StepVerify, "fs_type asks for %s", c.FSType))
	}
	return nil
}

// Exercise writes to the volume at the target and reads that back, and tells of both steps.
// A volume that holds data already may be somebody's: it is not written to, and spare is called first (G7).
func Exercise(ctx context.Context, target model.HostPath, id model.ExternalID, use model.Use, tell Teller, spare func()) {
	device := use.Attachment == model.BlockDevice
	held, err := contents(ctx, target, device)
	if held != "" {
		spare()
	}
	switch {
	case use.Access.ReaderOnly():
		tell(check.Event(model.CheckSkipped, model.StepWrite, "the volume is %s", use.Access))
		tell(outcome(model.StepRead, err, "it holds "+cmp.Or(held, "nothing")))
	case err != nil:
		tell(outcome(model.StepWrite, err, ""))
	case held != "":
		tell(check.Failure(model.StepWrite, provision.NotNew(id, "it holds "+held)))
	case device:
		roundTrip(ctx, target, device, tell)
	default:
		roundTrip(ctx, model.HostPath(filepath.Join(string(target), "."+check.Prefix+strings.ToLower(rand.Text()))), device, tell)
	}
}

// contents names something that a new volume would not hold, or returns "".
func contents(ctx context.Context, target model.HostPath, device bool) (string, error) {
	if !device {
		return mount.Occupant(ctx, target)
	}
	start, err := mount.ReadThrough(ctx, target, labelsSize)
	if bytes.Count(start, []byte{0}) < len(start) {
		return "data in its first MiB", err
	}
	return "", err
}

func roundTrip(ctx context.Context, path model.HostPath, device bool, tell Teller) {
	sample := make([]byte, sampleSize)
	_, _ = rand.Read(sample) // It never fails.
	err := mount.WriteThrough(ctx, path, sample, device)
	tell(outcome(model.StepWrite, err, "64 KiB, synced"))
	var found []byte
	written := err == nil
	if written {
		found, err = mount.ReadThrough(ctx, path, sampleSize)
	}
	if !device {
		// Some plugins keep the files of a volume that they delete.
		_ = mount.Unlink(context.WithoutCancel(ctx), path)
	}
	switch {
	case !written:
	case err == nil && !bytes.Equal(found, sample):
		tell(check.Failure(model.StepRead, problem.New(problem.VolumeUnhealthy, "what was read is not what was written")))
	default:
		tell(outcome(model.StepRead, err, "the same bytes"))
	}
}

func outcome(step model.Step, err error, success string) model.CheckEvent {
	if err != nil {
		return check.Failure(step, problem.New(problem.VolumeUnhealthy, "the volume is mounted, but cannot be used: %v", err).
			Fix("Check the volume's mount flags, and that the back end lets root use it."))
	}
	return check.Event(model.CheckPassed, step, "%s", success)
}
