package model

import (
	"cmp"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Redacted stands in for a value that must not be shown.
const Redacted = "[REDACTED]"

// Secrets are credentials for a plugin. Printing or logging them shows the keys only.
type Secrets map[string]string

func (s Secrets) String() string { return strings.Join(slices.Sorted(maps.Keys(s)), ",") }

// LogValue implements [slog.LogValuer].
func (s Secrets) LogValue() slog.Value { return slog.StringValue(s.String()) }

// MountFlags are options for mount(8), which may hold passwords. Printing or
// logging them shows no values.
type MountFlags []string

func (f MountFlags) String() string { return strings.Join(f.Shown(), ",") }

// LogValue implements [slog.LogValuer].
func (f MountFlags) LogValue() slog.Value { return slog.StringValue(f.String()) }

// plainFlags are the flags without a value that are known to be no secret.
var plainFlags = strings.Fields(`ro rw defaults sync async dirsync atime noatime diratime nodiratime
	relatime norelatime strictatime lazytime dev nodev exec noexec suid nosuid acl noacl user_xattr
	discard nodiscard nouuid compress autodefrag ssd hard soft intr nointr lock nolock ac noac tcp udp
	resvport noresvport allow_other _netdev`)

// Shown returns the flags as they may be shown: names without their values.
func (f MountFlags) Shown() []string {
	var shown []string
	for _, flag := range f {
		shown = append(shown, showFlag(flag))
	}
	return shown
}

// showFlag hides all that follows the first "=", since a value may hold commas.
func showFlag(flag string) string {
	names, _, hasValue := strings.Cut(flag, "=")
	parts := strings.Split(names, ",")
	for i, name := range parts {
		switch {
		case hasValue && i == len(parts)-1:
			parts[i] += "=" + Redacted
		case !slices.Contains(plainFlags, name):
			parts[i] = Redacted
		}
	}
	return strings.Join(parts, ",")
}

// shortValue is the length below which a value also occurs in innocent text.
const shortValue = 4

// Scrub removes secrets and the values of mount flags from a plugin's words,
// which often quote the request or a mount command line.
func Scrub(text string, secrets Secrets, flags MountFlags) string {
	shown := map[string]string{}
	for _, value := range secrets {
		shown[value] = Redacted
	}
	for _, flag := range flags {
		for _, part := range append(strings.Split(flag, ","), flag) {
			if safe := showFlag(part); safe != part {
				shown[part] = safe
			}
			if _, value, _ := strings.Cut(part, "="); len(value) >= shortValue {
				shown[value] = Redacted
			}
		}
	}
	for hidden, safe := range maps.Clone(shown) {
		shown[escapeQuoted(hidden)] = safe
	}
	delete(shown, "")
	if len(shown) == 0 {
		return text
	}
	return anyOf(slices.Collect(maps.Keys(shown))).ReplaceAllStringFunc(text, func(match string) string {
		return cmp.Or(shown[match], Redacted)
	})
}

// escapeQuoted spells a value as it appears inside a quoted string.
var escapeQuoted = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\t", `\t`).Replace

var wordOnly = regexp.MustCompile(`^\w+$`)

// anyOf matches the longest of the values. A short word matches only on its own.
func anyOf(values []string) *regexp.Regexp {
	patterns := make([]string, len(values))
	for i, value := range values {
		patterns[i] = regexp.QuoteMeta(strings.ToValidUTF8(value, "\uFFFD"))
		if len(value) < shortValue && wordOnly.MatchString(value) {
			patterns[i] = `\b` + patterns[i] + `\b`
		}
	}
	pattern := regexp.MustCompile(strings.Join(patterns, "|"))
	pattern.Longest()
	return pattern
}
