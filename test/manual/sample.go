package manual

import (
	"regexp"
	"strings"
)

// varying is what differs from one run to the next: times, durations, IDs and versions.
var varying = regexp.MustCompile(`\d{4}-\d\d-\d\d[T ][\d:.]+Z?|\b(in )?[\d.hm]*\d(ms|µs|s)\b|\bnow\b|\b[0-9a-f]{8}\b|\b\d+\.\d+\.\d+( |$)`)

// steady leaves out what varies, blank lines, and the widths of columns.
func steady(text string) string {
	var kept strings.Builder
	for line := range strings.Lines(text) {
		if words := strings.Fields(line); len(words) > 0 {
			kept.WriteString(varying.ReplaceAllString(strings.Join(words, " "), "~") + "\n")
		}
	}
	return kept.String()
}

// resembles reports whether the output is the sample's, in which "…" stands for any text.
func resembles(output, sample string) bool {
	pattern := strings.ReplaceAll(regexp.QuoteMeta(steady(sample)), "…", ".*")
	return regexp.MustCompile(`(?s)^` + pattern + `$`).MatchString(steady(output))
}
