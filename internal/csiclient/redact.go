package csiclient

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/berth-project/berth/internal/model"
)

// A message is shown in at most longestMessage bytes. If that takes it, its strings are cut to shortString.
const (
	longestMessage = 4 << 10
	shortString    = 100
)

// show returns the message as JSON that is safe to keep.
func (s subject) show(m proto.Message) []byte {
	for _, longest := range []int{longestWords, shortString} {
		safe := proto.Clone(m)
		redactor{s, longest}.message(safe.ProtoReflect())
		var compact bytes.Buffer
		encoded, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(safe)
		if err == nil && json.Compact(&compact, encoded) == nil && compact.Len() <= longestMessage {
			return compact.Bytes()
		}
	}
	return fmt.Appendf(nil, `{"omitted":"a message of %d bytes"}`, proto.Size(m))
}

// redactor goes by reflection, so that it also covers the calls of later versions of CSI.
type redactor struct {
	subject
	longest int
}

func (r redactor) message(m protoreflect.Message) {
	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case field.IsMap():
			secret, _ := proto.GetExtension(field.Options(), csi.E_CsiSecret).(bool)
			m.Set(field, r.pairs(value.Map(), m.NewField(field).Map(), secret))
		case field.IsList():
			for i, list := 0, value.List(); i < list.Len(); i++ {
				list.Set(i, r.value(field, list.Get(i)))
			}
		default:
			m.Set(field, r.value(field, value))
		}
		return true
	})
}

func (r redactor) value(field protoreflect.FieldDescriptor, value protoreflect.Value) protoreflect.Value {
	switch {
	case field.Name() == "mount_flags":
		return protoreflect.ValueOfString(r.text(model.MountFlags{value.String()}.String()))
	case field.Kind() == protoreflect.StringKind:
		return protoreflect.ValueOfString(r.text(value.String()))
	case field.Kind() == protoreflect.MessageKind:
		r.message(value.Message())
	}
	return value
}

// pairs fills to from a map of strings, which is the only kind that CSI has.
func (r redactor) pairs(from, to protoreflect.Map, secret bool) protoreflect.Value {
	from.Range(func(key protoreflect.MapKey, value protoreflect.Value) bool {
		shown := model.Redacted
		if !secret && !credential(key.String(), value.String()) {
			shown = r.text(value.String())
		}
		to.Set(protoreflect.ValueOfString(r.text(key.String())).MapKey(), protoreflect.ValueOfString(shown))
		return true
	})
	return protoreflect.ValueOfMap(to)
}

func (r redactor) text(text string) string {
	if text = scrub(text, r.secrets, r.flags); len(text) > r.longest {
		text = text[:r.longest] + "..."
	}
	return strings.ToValidUTF8(text, "")
}

// credential guesses at a secret of the plugin's own, which Berth cannot know by its value. Some put
// a target's password into a context, by itself or within a document.
func credential(key, value string) bool {
	if !strings.ContainsAny(value, "=:") {
		value = ""
	}
	return credentialName.MatchString(key + " " + value)
}

const credentialWords = `passw|passphrase|secret|token|credential|keyring|access_?key|private_?key`

var (
	credentialName   = regexp.MustCompile(`(?i)` + credentialWords)
	credentialOption = regexp.MustCompile(`(?i)((?:\bpass|(?:` + credentialWords + `)[\w-]*)=)("[^"]*"|'[^']*'|[^\s,]+)`)
)

// scrub removes the values that are known, and then those of options that look like credentials.
// Nothing else catches one that the plugin has kept since before the agent started.
func scrub(text string, secrets model.Secrets, flags model.MountFlags) string {
	if text = model.Scrub(text, secrets, flags); !strings.Contains(text, "=") {
		return text // Most strings of a message are IDs and paths, over which the pattern is slow.
	}
	return credentialOption.ReplaceAllStringFunc(text, func(option string) string {
		name, value, _ := strings.Cut(option, "=")
		if strings.HasPrefix(value, model.Redacted) {
			return option
		}
		return name + "=" + model.Redacted
	})
}
