package templating_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat/templating"
)

func TestCheckFindsACallAnywhere(t *testing.T) {
	for _, shape := range []string{
		`{{ F }}`, `{{ 1 | F }}`, `{{ print F }}`, `{{ print (print (F)) }}`, `{{ (F).Data }}`, `{{ F.Data }}`, `{{ $a := F }}`,
		`{{ if F }}{{ end }}`, `{{ if 1 }}{{ F }}{{ end }}`, `{{ if 1 }}{{ else if F }}{{ end }}`,
		`{{ range F }}{{ end }}`, `{{ range 1 }}{{ F }}{{ end }}`, `{{ range 1 }}{{ break }}{{ else }}{{ F }}{{ end }}`,
		`{{ with F }}{{ end }}`, `{{ with 1 }}{{ F }}{{ end }}`, `{{ with 1 }}{{ else }}{{ F }}{{ end }}`,
		`{{ define "a" }}{{ F }}{{ end }}{{ template "a" }}`, `{{ template "a" F }}`, `{{ block "a" 1 }}{{ F }}{{ end }}`,
	} {
		calling := func(name string) []error {
			return templating.Check(model.Template{Text: "\n" + strings.ReplaceAll(shape, "F", name)})
		}
		assert.Empty(t, calling("timestamp"), shape)
		assert.EqualError(t, errors.Join(calling("secret")...), `line 2: function "secret" needs Vault, which is not supported yet`, shape)
	}
}

func TestCheckReportsEachFunctionOnce(t *testing.T) {
	mistakes := templating.Check(model.Template{
		Text:          "[[ secret 1 ]] {{ file }}\n[[ secret 2 ]] [[ toJson 1 ]]\n[[ $labels := 1 ]][[ humanize ]]",
		LeftDelimiter: "[[", RightDelimiter: "]]",
	})
	assert.EqualError(t, errors.Join(mistakes...), `line 1: function "secret" needs Vault, which is not supported yet
line 2: unknown function "toJson"; did you mean "toJSON"?
line 3: unknown function "humanize"; if the braces are meant for another program, set left_delimiter and right_delimiter`)
}

func TestATemplateMayReadOnlyThePathsThatItCanName(t *testing.T) {
	for text, want := range map[string][]string{
		`{{ with nomadVar "/app/db@default" }}{{ end }}`: {"app/db"},
		`{{ if nomadVarExists "other" }}{{ end }}`:       {"other"},
		`{{ (nomadVar (printf "app/%s" (env "A"))).a }}`: {"app/db", "app/db2"},
		`{{ env "A" | nomadVar }}`:                       {"app/db", "app/db2", "other"},
		`{{ nomadVarList }} {{ key "other" }} nomadVar`:  nil,
	} {
		var got []string
		for _, path := range []string{"app/db", "app/db2", "other"} {
			if templating.MayRead(model.Template{Text: text}, path) {
				got = append(got, path)
			}
		}
		assert.Equal(t, want, got, text)
	}
}
