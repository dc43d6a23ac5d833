package cli

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMalformedFilesAreRefusedAtTheirPlace(t *testing.T) {
	useNoAgent(t)
	for _, line := range []string{"namespace apply -", "var put -in=hcl a -"} {
		for text, says := range map[string]string{
			"\nname = \"\\777\"\npath = \"\\777\"":   ":2:8: this string is malformed",
			"meta = " + strings.Repeat("[", 900_000): "nested too deeply",
			"name = hunter2":                         ":1:8: invalid syntax",
			"path = \"a\"\nname =":                   `:2:6: a value is missing after "="`,
			"name = [1]\npath = [1]":                 "must be a single value",
			"meta = 1\nitems = 1":                    "must be a block",
		} {
			got := berth(t, text, line)
			assert.Equal(t, exitFailed, got.code, line)
			assert.Contains(t, got.err, says, line)
			assert.NotContains(t, got.err, "hunter2", line)
		}
	}
}

func TestWhatIsPrintedCanBeAppliedAgain(t *testing.T) {
	useServer(t)
	must := func(stdin, line string) string {
		got := berth(t, stdin, line)
		require.Equal(t, exitOK, got.code, got.err)
		return got.out
	}
	must("\ufeffName = \"team\"\r\ndescription = \"ours\"\r\nmeta {\r\n  floor = 3\r\n}\r\nmeta { owner = \"é\" }", "namespace apply -")
	shown := must("", "namespace status team")
	require.Regexp(t, `Description += ours\nMeta += floor=3, owner=é`, shown)
	must(must("", "namespace inspect team"), "namespace apply -")
	require.Equal(t, shown, must("", "namespace status team"))

	const value = "a \"${b\" \\ \x00\r\n"
	must(value, "var put a key=-")
	must(must("", "var get -out=hcl a"), "var put -in=hcl - more=1")
	require.Equal(t, value, must("", "var get -item=key a"))
	require.Contains(t, berth(t, "path = \"a\"\nmodify_index = 1\nitems { k = 1 }", "var put -in=hcl -").err, "not 1")
}

// endless counts what is read of it.
type endless struct{ read int }

func (e *endless) Read(p []byte) (int, error) {
	if e.read += len(p); e.read > 4*maxInput {
		return 0, io.EOF
	}
	return copy(p, strings.Repeat("y", len(p))), nil
}

func TestAnEndlessValueIsRefused(t *testing.T) {
	useNoAgent(t)
	for _, line := range []string{"var put a key=-", "var put a -"} {
		var input endless
		var complaint strings.Builder
		require.Equal(t, exitFailed, Run(t.Context(), strings.Fields("berth "+line), Streams{In: &input, Out: io.Discard, Err: &complaint}))
		assert.Contains(t, complaint.String(), "far larger than a variable may be", line)
		assert.Less(t, input.read, 2*maxInput, line)
	}
}
