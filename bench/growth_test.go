//go:build bench

package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/jobspec"
	"github.com/berth-project/berth/internal/nomadcompat"
)

func TestTenTimesTheSize(t *testing.T) {
	var usual time.Duration
	for _, lines := range []int{2000, 20_000} {
		source := []byte(longJob(t, lines))
		elapsed := timed(func() {
			file, err := jobspec.Parse(jobspec.Input{Name: "long.hcl", Source: source})
			require.NoError(t, err)
			_, findings := nomadcompat.ToJob(file.Job)
			require.NoError(t, findings.Err())
		})
		growth := ""
		if usual != 0 {
			growth = fmt.Sprintf("(%.1f times as long; aim: about 10)", float64(median(elapsed))/float64(usual))
		}
		report(fmt.Sprintf("parse and validate about %d lines", lines), elapsed, growth)
		usual = median(elapsed)
	}
}

func TestAServerParsesAndRefuses(t *testing.T) {
	source := longJob(t, 200)
	report("parse 200 lines in a process of its own", timed(func() {
		_, err := jobspec.Foreign{Source: source}.Parse(t.Context())
		require.NoError(t, err)
	}), "")
	for what, expression := range map[string]string{
		"a format of 1 TiB": `format("%1099511627776s", "")`,
		"loops without end": strings.Repeat("[for a in [1, 2, 3, 4] : ", 40) + "1" + strings.Repeat("]", 40),
	} {
		report("refuse "+what, timed(func() {
			_, err := jobspec.Foreign{Source: "locals { a = " + expression + " }"}.Parse(t.Context())
			require.ErrorContains(t, err, "the limit of 256 MiB")
		}), "")
	}
}
