package jobspec

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem/userfile"
)

// parseBody reports the first syntax error only: the rest tend to follow from it.
func (b *budget) parseBody(source *userfile.Source) (*hclsyntax.Body, error) {
	if err := checkDepth(source); err != nil {
		return nil, err
	}
	file, diags := hclsyntax.ParseConfig(source.Text, source.Name, hcl.InitialPos)
	if !diags.HasErrors() {
		body := file.Body.(*hclsyntax.Body)
		b.meter(body)
		return body, nil
	}
	mistake := mistakeOf(diags[0])
	if marker := paddedHeredoc.FindIndex(source.Text); marker != nil {
		// The heredoc's text is then read as code, and the complaints about that may come first.
		at := source.Place(marker[0])
		if i := slices.IndexFunc(diags, func(d *hcl.Diagnostic) bool { return d.Subject != nil && d.Subject.Start.Line == at.Line }); i >= 0 {
			mistake = mistakeOf(diags[i])
			mistake.Message = "a heredoc's marker must end its line; remove the spaces after it"
		}
	}
	return nil, userfile.Mistakes{mistake}.Err()
}

// paddedHeredoc is a slip that no editor shows, and that HCL blames on something else.
var paddedHeredoc = regexp.MustCompile(`<<-?\w+[ \t]+\n`)

func placeOf(r hcl.Range) userfile.Place {
	return userfile.Place{File: r.Filename, Line: r.Start.Line, Column: r.Start.Column}
}

// quotation is the part of an error that may repeat a value, which may be a secret.
var quotation = regexp.MustCompile("(?s)[\"'`].*[\"'`]")

func mistakeOf(diag *hcl.Diagnostic) userfile.Mistake {
	message := diag.Summary + "; " + diag.Detail
	call, ok := hcl.DiagnosticExtra[hclsyntax.FunctionCallDiagExtra](diag)
	switch {
	case ok && call.FunctionCallError() != nil:
		reason := call.FunctionCallError().Error()
		if _, panicked := errors.AsType[function.PanicError](call.FunctionCallError()); panicked {
			reason = "it cannot use these arguments"
		}
		if _, takesPath := fileFunctions("")[call.CalledFunctionName()]; !takesPath {
			reason = quotation.ReplaceAllString(reason, model.Redacted)
		}
		message = fmt.Sprintf("%s() failed: %s", call.CalledFunctionName(), reason)
	case diag.Summary == "Duplicate object key":
		message = diag.Summary + "; two items of the 'for' expression give the same key"
	}
	mistake := userfile.Mistake{Message: strings.Join(strings.Fields(message), " ")}
	if diag.Subject != nil {
		mistake.Place = placeOf(*diag.Subject)
	}
	return mistake
}
