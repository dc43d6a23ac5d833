package nomadcompat

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/periodic"
)

const (
	mutablePrefix = "mutable/"
	cronSetting   = "snapshots.cron"
	keepSetting   = "snapshots.keep"
	mostKept      = 1000
)

// settings read Berth's own parameters of a volume, which go by these names after the prefix.
var settings = map[string]func(at field, value string, spec *model.VolumeSpec){
	"validate": func(at field, value string, spec *model.VolumeSpec) {
		spec.SkipValidation = !toSwitch(at, "validate", value)
	},
	"protect":      func(at field, value string, spec *model.VolumeSpec) { spec.Protect = toSwitch(at, "protect", value) },
	"failover":     toFailover,
	"secrets_from": checkSecretsFrom,
	"owner":        toOwnership,
	"mode":         toMode,
	cronSetting:    toCron,
	keepSetting:    toKeep,
}

func reservedParameters() reservedKeys {
	known := reservedKeys{parameterPrefix + mutablePrefix + "KEY": ""}
	for name := range settings {
		known[parameterPrefix+name] = ""
	}
	return known
}

// splitParameters keeps Berth's own parameters from the plugin.
func splitParameters(at field, parameters map[string]string, spec *model.VolumeSpec) {
	forPlugin, mutable, reserved := map[string]string{}, map[string]string{}, map[string]string{}
	for _, key := range sortedKeys(parameters) {
		value := parameters[key]
		name, ours := strings.CutPrefix(key, parameterPrefix)
		switch mutableKey, isMutable := strings.CutPrefix(name, mutablePrefix); {
		case ours && settings[name] != nil:
			settings[name](at.key(key), value, spec)
			reserved[key] = value
		case ours && isMutable && mutableKey != "":
			mutable[mutableKey], reserved[key] = value, value
		case isReserved(key):
			reservedParameters().check(at.key(key), key)
		default:
			forPlugin[key] = value
		}
	}
	spec.Parameters, spec.Mutable = toPluginMap(at, forPlugin), toPluginMap(at, mutable)
	if len(reserved) > 0 {
		spec.Reserved = reserved
	}
	_, hasCron := reserved[parameterPrefix+cronSetting]
	if _, hasKeep := reserved[parameterPrefix+keepSetting]; hasCron != hasKeep {
		at.refuse(`snapshots needs both cron and keep, like snapshots { cron = "0 3 * * *", keep = 7 }`)
	}
}

func toSwitch(at field, name, value string) bool {
	on, err := strconv.ParseBool(value)
	if err != nil {
		at.refuse("%s must be true or false", name)
	}
	return on
}

func hasDevice(uses []model.Use) bool {
	return slices.ContainsFunc(uses, func(use model.Use) bool { return use.Attachment == model.BlockDevice })
}

func needFiles(at field, name string, uses []model.Use) {
	if hasDevice(uses) && !slices.ContainsFunc(uses, func(use model.Use) bool { return use.Attachment == model.FileSystem }) {
		at.refuse("%s has no meaning for a block device, which each task gets a node of its own for", name)
	}
}

// checkSecretsFrom has nothing to set, since the spec keeps the parameter as it is written.
func checkSecretsFrom(at field, value string, spec *model.VolumeSpec) {
	// The value is not quoted, since it may be a misplaced secret.
	if checkVariablePath(value) != nil || strings.HasPrefix(value, "/") {
		at.refuse(`secrets_from must be the path of a variable in the volume's namespace, like "storage/ceph"`)
	}
	if len(spec.Secrets) > 0 {
		at.refuse("a volume takes secrets or secrets_from, not both; move the secrets into the variable")
	}
}

func toFailover(at field, value string, spec *model.VolumeSpec) {
	switch {
	case value != "lease":
		at.refuse(`failover must be "lease", or left out`)
	case hasDevice(spec.Uses):
		at.refuse(`failover = "lease" needs a filesystem to shut down; remove it, or the block-device capability`)
	}
	spec.Lease = true
}

// toOwnership takes only numbers, since a name means something else in each image.
func toOwnership(at field, value string, spec *model.VolumeSpec) {
	needFiles(at, "owner", spec.Uses)
	user, group, _ := strings.Cut(value, ":")
	valid := user != "" || group != ""
	number := func(text string) *int {
		id, err := strconv.ParseUint(text, 10, 32)
		if text == "" {
			return nil
		}
		valid = valid && err == nil && id < math.MaxUint32
		return new(int(id))
	}
	if spec.Ownership.UID, spec.Ownership.GID = number(user), number(group); !valid {
		at.refuse(`owner must be in numbers, as "UID", "UID:GID" or ":GID", like "999:999"`)
	}
}

func toMode(at field, value string, spec *model.VolumeSpec) {
	needFiles(at, "mode", spec.Uses)
	mode, err := strconv.ParseUint(strings.TrimPrefix(value, "0o"), 8, 12)
	if err != nil {
		at.refuse(`mode must be octal, like "0750"`)
	}
	spec.Ownership.Mode = new(uint32(mode))
}

func toCron(at field, value string, spec *model.VolumeSpec) {
	expression, err := periodic.ParseCron(value)
	if err == nil && expression.Next(time.Now().UTC()).IsZero() {
		err = errors.New("its last time has passed")
	}
	if err != nil {
		at.refuse(`cron names no time to come, as "0 3 * * *" does: %v`, err)
	}
	spec.Schedule.Cron = value
}

func toKeep(at field, value string, spec *model.VolumeSpec) {
	keep, err := strconv.Atoi(value)
	if err != nil || keep < 1 || keep > mostKept {
		at.refuse("keep must be a whole number from 1 to %d", mostKept)
	}
	spec.Schedule.Keep = keep
}
