package jobspec

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// maxDepth is far more nesting than a job has, and far less than exhausts the stack.
const maxDepth = 500

// harmlessDepth is what the stack bears with ease. A file that could not nest deeper is spared
// the exact check, which costs as much as a quarter of the parse.
const harmlessDepth = 4000

// parseBody reports the first syntax error only: the rest tend to follow from it.
func parseBody(source *problem.Source) (*hclsyntax.Body, error) {
	if err := checkDepth(source); err != nil {
		return nil, err
	}
	file, diags := hclsyntax.ParseConfig(source.Text, source.Name, hcl.InitialPos)
	if !diags.HasErrors() {
		return file.Body.(*hclsyntax.Body), nil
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
	return nil, problem.Mistakes{mistake}.Err()
}

// paddedHeredoc is a slip that no editor shows, and that HCL blames on something else.
var paddedHeredoc = regexp.MustCompile(`<<-?\w+[ \t]+\n`)

// checkDepth keeps the recursive parser from overflowing its stack, which would
// end a server's process.
func checkDepth(source *problem.Source) error {
	if nesters(source.Text) <= harmlessDepth {
		return nil
	}
	tokens, _ := hclsyntax.LexConfig(source.Text, source.Name, hcl.InitialPos)
	// Operators nest as brackets do, until a comma or a new attribute.
	brackets, operators := 0, 0
	for _, token := range tokens {
		switch token.Type {
		case hclsyntax.TokenOBrace, hclsyntax.TokenOBrack, hclsyntax.TokenOParen, hclsyntax.TokenTemplateInterp, hclsyntax.TokenTemplateControl:
			brackets++
		case hclsyntax.TokenCBrace, hclsyntax.TokenCBrack, hclsyntax.TokenCParen, hclsyntax.TokenTemplateSeqEnd:
			brackets = max(brackets-1, 0)
		case hclsyntax.TokenBang, hclsyntax.TokenMinus, hclsyntax.TokenQuestion:
			operators++
		case hclsyntax.TokenComma, hclsyntax.TokenEqual:
			operators = 0
		default:
		}
		if brackets+operators > maxDepth {
			return problem.Mistakes{{Place: placeOf(token.Range), Message: "this is nested too deeply"}}.Err()
		}
	}
	return nil
}

// nesters counts the characters that could each add a level, wherever they stand.
func nesters(text []byte) (count int) {
	for _, c := range []byte("{[(!-?") {
		count += bytes.Count(text, []byte{c})
	}
	return count
}

func placeOf(r hcl.Range) problem.Place {
	return problem.Place{File: r.Filename, Line: r.Start.Line, Column: r.Start.Column}
}

// quotation is the part of an error that may repeat a value, which may be a secret.
var quotation = regexp.MustCompile("(?s)[\"'`].*[\"'`]")

func mistakeOf(diag *hcl.Diagnostic) problem.Mistake {
	message := diag.Summary + "; " + diag.Detail
	call, ok := hcl.DiagnosticExtra[hclsyntax.FunctionCallDiagExtra](diag)
	switch {
	case ok && call.FunctionCallError() != nil:
		reason := call.FunctionCallError().Error()
		if _, takesPath := fileFunctions("")[call.CalledFunctionName()]; !takesPath {
			reason = quotation.ReplaceAllString(reason, model.Redacted)
		}
		message = fmt.Sprintf("%s() failed: %s", call.CalledFunctionName(), reason)
	case diag.Summary == "Duplicate object key":
		message = diag.Summary + "; two items of the 'for' expression give the same key"
	}
	mistake := problem.Mistake{Message: strings.Join(strings.Fields(message), " ")}
	if diag.Subject != nil {
		mistake.Place = placeOf(*diag.Subject)
	}
	return mistake
}
