package templates

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	consultemplate "github.com/hashicorp/consul-template/template"
	"github.com/hashicorp/go-envparse"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat/templating"
)

func execute(template model.Template, functions map[string]any) ([]byte, error) {
	// The library offers all its functions, so this check is what withholds them.
	if mistakes := templating.Check(template); mistakes != nil {
		return nil, mistakes[0]
	}
	if template.Text == "" {
		return nil, nil
	}
	parsed, err := consultemplate.NewTemplate(&consultemplate.NewTemplateInput{
		Contents:      template.Text,
		LeftDelim:     template.LeftDelimiter,
		RightDelim:    template.RightDelimiter,
		ErrMissingKey: template.ErrorOnMissingKey,
		ExtFuncMap:    functions,
	})
	if err != nil {
		return nil, fmt.Errorf("load the template: %w", err)
	}
	result, err := parsed.Execute(nil)
	if err != nil {
		return nil, withoutValues(err)
	}
	return result.Output, nil
}

// The library flattens its errors, so only their text says where they arose. These are
// compiled on use, because every start of an exec task runs the binary's initializers.
const (
	parseFailure = `^parse: template: :(\d+: .*)`
	runFailure   = `(?s)^execute: template: :(\d+):\d+: executing ".*?" at <(.*?)>: (.*)`
	// harmlessCause matches the causes that name types and parts of the template, but no value.
	harmlessCause = `^(wrong type for value|wrong number of args|can't evaluate field|map has no entry for key|` +
		`nil data; no entry for key|nil pointer evaluating|exceeded maximum template depth|template ".*" not defined)`
)

// withoutValues keeps an error's line and the action as it was written. Most causes
// go, because functions quote their arguments.
func withoutValues(err error) error {
	if match := regexp.MustCompile(parseFailure).FindStringSubmatch(err.Error()); match != nil {
		return errors.New("line " + match[1])
	}
	match := regexp.MustCompile(runFailure).FindStringSubmatch(err.Error())
	if match == nil {
		return errors.New("it failed, for a reason that is left out because it may quote a secret")
	}
	line, action, cause := match[1], match[2], match[3]
	_, said, _ := strings.Cut(cause, ": ")
	switch {
	case slices.Contains([]harmlessError{unsetVariable, otherNamespace, badNotation}, harmlessError(said)):
		cause = said
	case !regexp.MustCompile(harmlessCause).MatchString(cause):
		cause = "it cannot use the value that it was given, which is left out because it may be a secret"
	}
	return fmt.Errorf("line %s: %s: %s", line, action, cause)
}

// parseVariables drops the library's reasons, which quote what they could not read.
func parseVariables(content []byte) (map[string]string, error) {
	variables, err := envparse.Parse(bytes.NewReader(content))
	if located, ok := errors.AsType[*envparse.ParseError](err); ok && located.Line > 0 {
		return nil, fmt.Errorf(`line %d of the result is not of the form NAME=value; a value with quotes or backslashes needs toJSON`, located.Line)
	} else if err != nil {
		return nil, errors.New("the result has a line that is too long for a variable")
	}
	for _, value := range variables {
		if strings.ContainsRune(value, 0) {
			return nil, errors.New("a value in the result holds a NUL character, which a variable cannot")
		}
	}
	return variables, nil
}
