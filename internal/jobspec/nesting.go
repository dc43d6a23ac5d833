package jobspec

import (
	"bytes"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/berth-project/berth/internal/problem/userfile"
)

// maxDepth is far more nesting than a job has, and far less than exhausts the stack.
const maxDepth = 500

// harmlessDepth is what the stack bears with ease. A file that could not nest deeper is spared
// the check of its tokens, which costs as much as a quarter of the parse.
const harmlessDepth = 4000

// closers has the token that ends each kind of bracket.
var closers = map[hclsyntax.TokenType]hclsyntax.TokenType{
	hclsyntax.TokenOBrace: hclsyntax.TokenCBrace, hclsyntax.TokenOBrack: hclsyntax.TokenCBrack, hclsyntax.TokenOParen: hclsyntax.TokenCParen,
	hclsyntax.TokenOQuote: hclsyntax.TokenCQuote, hclsyntax.TokenOHeredoc: hclsyntax.TokenCHeredoc,
	hclsyntax.TokenTemplateInterp: hclsyntax.TokenTemplateSeqEnd, hclsyntax.TokenTemplateControl: hclsyntax.TokenTemplateSeqEnd,
}

// bracket is an open one. Operators and a template's directives nest within it, from base to depth.
type bracket struct {
	closer      hclsyntax.TokenType
	base, depth int
}

// checkDepth keeps the recursive parser from overflowing its stack, which would end the process.
func checkDepth(source *userfile.Source) error {
	if nesters(source.Text) <= harmlessDepth {
		return nil
	}
	tokens, _ := hclsyntax.LexConfig(source.Text, source.Name, hcl.InitialPos)
	open := []bracket{{closer: hclsyntax.TokenNil}}
	for i, token := range tokens {
		inner := &open[len(open)-1]
		inner.depth = max(inner.depth+levelsAdded(tokens[i:]), inner.base)
		switch closer, opens := closers[token.Type]; {
		case inner.depth > maxDepth:
			return userfile.Mistakes{{Place: placeOf(token.Range), Message: tooDeep}}.Err()
		case opens:
			open = append(open, bracket{closer, inner.depth + 1, inner.depth + 1})
		case token.Type == inner.closer:
			open = open[:len(open)-1]
		case token.Type == hclsyntax.TokenComma || token.Type == hclsyntax.TokenEqual:
			inner.depth = inner.base
		}
	}
	return nil
}

// levelsAdded is how much deeper the parser is, within the same bracket, for what the tokens begin with.
func levelsAdded(tokens hclsyntax.Tokens) int {
	next := func() hclsyntax.Token {
		for _, token := range tokens[1:] {
			if token.Type != hclsyntax.TokenNewline && token.Type != hclsyntax.TokenComment {
				return token
			}
		}
		return hclsyntax.Token{}
	}
	switch tokens[0].Type {
	case hclsyntax.TokenBang, hclsyntax.TokenMinus, hclsyntax.TokenQuestion:
		return 1
	case hclsyntax.TokenOBrack:
		if next().Type == hclsyntax.TokenStar {
			return 1
		}
	case hclsyntax.TokenTemplateControl:
		return directives[string(next().Bytes)]
	default:
	}
	return 0
}

var directives = map[string]int{"if": 1, "for": 1, "endif": -1, "endfor": -1}

// nesters counts the characters that could each add a level, wherever they stand.
func nesters(text []byte) (count int) {
	for _, c := range []byte("{[(!-?") {
		count += bytes.Count(text, []byte{c})
	}
	return count
}
