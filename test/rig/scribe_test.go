package rig

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheCheckerFindsLossAndOverlap(t *testing.T) {
	acked := []string{"1 a", "2 a", "3 b"}
	writers, err := checkRecords([]string{"1 a", "2 a", "3 b", "4 b"}, acked)
	require.NoError(t, err)
	require.Equal(t, []string{"a", "b"}, writers)

	for want, records := range map[string][]string{
		`"3 b" is lost`:   {"1 a", "2 a"},
		`"2 a" is lost`:   {"1 a", "2 b", "3 b"},
		`line 4 is "3 a"`: {"1 a", "2 a", "3 b", "3 a"},
	} {
		_, err := checkRecords(records, acked)
		require.ErrorContains(t, err, want)
	}
	_, err = checkRecords(nil, nil)
	require.ErrorContains(t, err, "no record")
}
