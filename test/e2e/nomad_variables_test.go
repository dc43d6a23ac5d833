package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/test/rig"
)

// checkVarCommands holds for both command lines. run returns the output, and whether the command succeeded.
func checkVarCommands(t *testing.T, run func(input string, args ...string) (string, bool)) {
	must := func(input string, args ...string) string {
		t.Helper()
		output, ok := run(input, append([]string{"var"}, args...)...)
		require.True(t, ok, output)
		return output
	}
	refused := func(args ...string) string {
		t.Helper()
		output, ok := run("", append([]string{"var"}, args...)...)
		require.False(t, ok, output)
		return output
	}
	read := func(path string) (v api.Variable) {
		require.NoError(t, json.Unmarshal([]byte(must("", "get", "-out=json", path)), &v))
		return v
	}
	must("piped", "put", "app/db", "user=me", "file=@"+rig.File(t, "value", "a\nb"), "input=-")
	first := read("app/db")
	require.Equal(t, api.VariableItems{"user": "me", "file": "a\nb", "input": "piped"}, first.Items)
	index := fmt.Sprint("-check-index=", first.ModifyIndex)

	refused("put", "app/db", "user=unchecked")
	must("", "put", index, "app/db", "user=you")
	refused("put", index, "app/db", "user=late")
	refused("purge", index, "app/db")
	require.Equal(t, "you", strings.TrimSpace(must("", "get", "-item=user", "app/db")))
	must("", "put", "-force", "app/db", "user=us")
	second := read("app/db")
	require.Equal(t, api.VariableItems{"user": "us"}, second.Items)
	require.Equal(t, first.CreateTime, second.CreateTime)

	must(`{"Items": {"a": "1"}}`, "put", "-in=json", "app/json", "-")
	must("", "put", "@"+rig.File(t, "spec.nv.hcl", "path = \"nomad/jobs/web\"\nitems {\n  a = \"2\"\n}\n"), "b=3")
	require.Equal(t, api.VariableItems{"a": "2", "b": "3"}, read("nomad/jobs/web").Items)
	must(must("", "get", "-out=hcl", "app/json"), "put", "-in=hcl", "-", "c=4")
	require.Equal(t, api.VariableItems{"a": "1", "c": "4"}, read("app/json").Items)
	require.Equal(t, []string{"app/db", "app/json"}, strings.Fields(must("", "list", "-out=terse", "app")))

	require.Contains(t, refused("put", "nomad/other", "a=hunter2"), "invalid path")
	large := refused("put", "large", "a="+strings.Repeat("hunter2", 10000))
	require.Contains(t, large, "the limit is 64 KiB")
	require.NotContains(t, large, "hunter2")
	must("", "purge", fmt.Sprint("-check-index=", second.ModifyIndex), "app/db")
	require.Contains(t, refused("get", "app/db"), "not found")
}

func TestVarCommands(t *testing.T) {
	if !enter(t) {
		return
	}
	a := rig.Start(t)
	checkVarCommands(t, func(input string, args ...string) (string, bool) {
		result := a.Command(input, args...)
		return result.Output, result.Code == 0
	})
	_, _, err := a.API.Variables().AcquireLock(&api.Variable{Path: "lock"}, nil)
	require.ErrorContains(t, err, "variable locks are not supported yet")
	_, _, err = a.API.Variables().CheckedCreate(&api.Variable{Path: "app/json", Items: api.VariableItems{"a": "other"}}, nil)
	var conflict api.ErrCASConflict
	require.ErrorAs(t, err, &conflict)
	require.Equal(t, "1", conflict.Conflict.Items["a"])
}

func (n nomadCLI) variables() {
	checkVarCommands(n.T, func(input string, args ...string) (string, bool) {
		output, remarks, code := n.run(input, args...)
		if code != 0 {
			return output + remarks, false
		}
		return output, true
	})
}
