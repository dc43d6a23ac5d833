package daemon

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/hashicorp/hcl/hcl/ast"
	"github.com/hashicorp/hcl/hcl/parser"
	"github.com/hashicorp/hcl/hcl/token"

	"github.com/berth-project/berth/internal/problem/userfile"
)

// settingKind is the form of a setting's value.
type settingKind int

const (
	scalarSetting settingKind = iota
	listSetting
	blockSetting
)

// setting is one key of a configuration file, whichever syntax it came in. A
// labelled block is a block that holds one block per label.
type setting struct {
	// path is the key with those of the blocks around it, such as "client.enabled".
	path string
	key  string
	// at is the place of the key.
	at   userfile.Place
	kind settingKind
	// text is a scalar's value, and items are a list's elements or a block's keys.
	text  string
	items []setting
}

func (s setting) child(key string, at userfile.Place) setting {
	if s.path == "" {
		return setting{path: key, key: key, at: at}
	}
	return setting{path: s.path + "." + key, key: key, at: at}
}

// parseSettings reads a file of HCL1 or JSON as one block.
func parseSettings(name string, data []byte) (setting, error) {
	source, err := userfile.NewSource(name, data)
	if err != nil {
		return setting{}, err
	}
	if source.LooksLikeJSON() {
		return parseJSONSettings(source)
	}
	return parseHCLSettings(source)
}

func parseHCLSettings(source *userfile.Source) (setting, error) {
	h := hclSettings{source: source}
	file, err := parser.ParseDontErrorOnDuplicateKeys(source.Text)
	if located, ok := errors.AsType[*parser.PosError](err); ok {
		return setting{}, fmt.Errorf("%s: %w", h.locate(located.Pos), located.Err)
	} else if err != nil {
		return setting{}, fmt.Errorf("%s: %w", source.Name, err)
	}
	root := h.value(setting{}, file.Node)
	return root, h.err
}

type hclSettings struct {
	source *userfile.Source
	err    error
}

func (h *hclSettings) value(s setting, node ast.Node) setting {
	switch node := node.(type) {
	case *ast.LiteralType:
		s.text = h.text(node.Token)
	case *ast.ListType:
		s.kind = listSetting
		for _, element := range node.List {
			s.items = append(s.items, h.value(setting{path: s.path, key: s.key, at: s.at}, element))
		}
	case *ast.ObjectType:
		return h.value(s, node.List)
	case *ast.ObjectList:
		s.kind = blockSetting
		for _, item := range node.Items {
			s.items = append(s.items, h.item(s, item.Keys, item.Val))
		}
	}
	return s
}

func (h *hclSettings) item(parent setting, keys []*ast.ObjectKey, node ast.Node) setting {
	s := parent.child(h.text(keys[0].Token), h.locate(keys[0].Pos()))
	if len(keys) == 1 {
		return h.value(s, node)
	}
	s.kind, s.items = blockSetting, []setting{h.item(s, keys[1:], node)}
	return s
}

func (h *hclSettings) text(t token.Token) string {
	if t.Type != token.STRING && t.Type != token.HEREDOC {
		return t.Text
	}
	// The library panics on an escape that its own scanner let through.
	defer func() {
		if recover() != nil {
			h.err = fmt.Errorf("%s: the string has an invalid escape", h.locate(t.Pos))
		}
	}()
	return fmt.Sprint(t.Value())
}

func (h *hclSettings) locate(pos token.Pos) userfile.Place { return h.source.Place(max(pos.Offset, 0)) }

// parseJSONSettings does without the HCL library, whose JSON parser keeps no positions.
func parseJSONSettings(source *userfile.Source) (setting, error) {
	if err := source.CheckJSON(); err != nil {
		return setting{}, err
	}
	j := jsonSettings{source: source, decoder: json.NewDecoder(bytes.NewReader(source.Text))}
	j.decoder.UseNumber()
	return j.value(setting{}), nil
}

// jsonSettings walks a document that is known to be valid.
type jsonSettings struct {
	source  *userfile.Source
	decoder *json.Decoder
}

func (j *jsonSettings) next() json.Token {
	t, _ := j.decoder.Token()
	return t
}

func (j *jsonSettings) value(s setting) setting {
	switch t := j.next().(type) {
	case string:
		s.text = t
	case json.Number:
		s.text = t.String()
	case bool:
		s.text = strconv.FormatBool(t)
	case json.Delim:
		if s.kind = listSetting; t == '{' {
			s.kind = blockSetting
		}
		for j.decoder.More() {
			item := setting{path: s.path, key: s.key, at: s.at}
			if s.kind == blockSetting {
				offset := int(j.decoder.InputOffset())
				item = s.child(fmt.Sprint(j.next()), j.source.Place(offset+bytes.IndexByte(j.source.Text[offset:], '"')))
			}
			s.items = append(s.items, j.value(item))
		}
		j.next()
	}
	return s
}
