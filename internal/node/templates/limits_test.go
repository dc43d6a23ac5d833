package templates_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/node/templates"
	"github.com/berth-project/berth/internal/wire"
	"github.com/berth-project/berth/test/capped"
)

func TestRenderingIsLimited(t *testing.T) {
	capped.Run(t, func() {
		s := newSite(t)
		repeated := func(n int) string { return fmt.Sprintf(`{{ sprig_repeat %d "x" }}`, n) }
		assert.NoError(t, s.write("x", repeated(16<<20)))
		for text, refusal := range map[string]string{
			repeated(16<<20 + 1): "larger than 16 MiB",
			repeated(2 << 30):    "more than 1024 MiB or 1m0s",
			`{{ define "a" }}{{ template "a" }}{{ end }}{{ template "a" }}`: "exceeded maximum template depth",
		} {
			assert.ErrorContains(t, s.write("x", text), refusal)
		}
	})
}

// The caps here are the product's own. Under capped.Run, the process that renders would inherit the same.
func TestARenderingEndsAtItsOwnCaps(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes seconds")
	}
	const refusal = "more than 1024 MiB or 1m0s"
	s := newSite(t)
	assert.NoError(t, s.write("x", `{{ sprig_repeat 200000000 "x" | len }}`))
	assert.ErrorContains(t, s.write("x", `{{ sprig_repeat 1100000000 "x" | len }}`), refusal)

	assert.NoError(t, s.write("x", "{{ range 100000 }}{{ end }}"))
	ended := make(chan error, 1)
	go func() { ended <- s.write("x", "{{ range 1000000000000 }}{{ end }}") }()
	capped.Hasten(t, capped.Children(t, 1, "berth-template", time.Minute))
	assert.ErrorContains(t, <-ended, refusal)
}

func TestWhatATemplateReadsIsLimited(t *testing.T) {
	capped.Run(t, func() {
		read := func(n int) templates.Result {
			text := fmt.Sprintf(`{{ range $i := %d }}{{ nomadVarExists (print "v" $i) }}{{ end }}`, n)
			task := templates.Task{
				Templates: []model.Template{{Destination: "x", Text: text}}, Namespace: "default",
				Servers: func(_ context.Context, _ wire.Query, tell func(wire.Found, error)) { tell(wire.Found{}, nil) },
			}
			for rendered := range task.Follow(t.Context(), nil) {
				return rendered.Results[0]
			}
			return templates.Result{}
		}
		most := read(1024)
		require.NoError(t, most.Err)
		assert.True(t, most.Ready)
		assert.ErrorContains(t, read(1025).Err, "it reads more than 1024 things")
	})
}
