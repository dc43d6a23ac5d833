package csiclient

import (
	"fmt"
	"strings"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
)

func TestAShownMessageHoldsNoSecret(t *testing.T) {
	s := subject{secrets: model.Secrets{"key": `hunter"2`}, flags: model.MountFlags{"noatime", "pass=swordfish", "v=3"}}
	request := &csi.NodeStageVolumeRequest{
		VolumeId:         "vol-1",
		Secrets:          map[string]string{"key": `hunter"2`, "unknown": "rotated"},
		VolumeCapability: capability(model.Capability{Use: model.Use{Access: model.SingleNodeWriter}, MountOptions: model.MountOptions{Flags: s.flags}}),
		VolumeContext:    map[string]string{"echo": `{"key":"hunter\"2"}`, "options": "pass=swordfish", "swordfish": "as a key", "pool": "tokens"},
		PublishContext:   map[string]string{"device": "/dev/sdb", "chapPassword": "own", "info": `{"auth_password":"own"}`},
	}
	require.JSONEq(t, `{
		"volume_id": "vol-1",
		"secrets": {"key": "[REDACTED]", "unknown": "[REDACTED]"},
		"volume_capability": {"mount": {"mount_flags": ["noatime", "pass=[REDACTED]", "v=[REDACTED]"]}, "access_mode": {"mode": "SINGLE_NODE_WRITER"}},
		"volume_context": {"echo": "{\"key\":\"[REDACTED]\"}", "options": "pass=[REDACTED]", "[REDACTED]": "as a key", "pool": "tokens"},
		"publish_context": {"device": "/dev/sdb", "chapPassword": "[REDACTED]", "info": "[REDACTED]"}
	}`, string(s.show(request)))
	require.Equal(t, "rotated", request.GetSecrets()["unknown"], "the plugin gets the real ones")
	require.Equal(t, "pass=swordfish", s.flags[1])
}

func TestAShownMessageIsBounded(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes seconds")
	}
	reply := func(entries int) string {
		pairs := map[string]string{}
		for i := range entries {
			pairs[fmt.Sprint(i)] = strings.Repeat("€", 2000)
		}
		return string(subject{}.show(&csi.ControllerPublishVolumeResponse{PublishContext: pairs}))
	}
	for entries, holds := range map[int]string{1: `€..."`, 20: `"19":"€`, 1000: "omitted"} {
		require.Contains(t, reply(entries), holds)
		require.LessOrEqual(t, len(reply(entries)), longestMessage)
	}
}
