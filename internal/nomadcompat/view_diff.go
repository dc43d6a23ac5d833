package nomadcompat

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
)

const (
	diffNone    = "None"
	diffAdded   = "Added"
	diffDeleted = "Deleted"
	diffEdited  = "Edited"
)

// NewJobDiff lists what differs between two versions, of which the first may be nil.
// It tells that a secret has changed, but neither of its values.
func NewJobDiff(from, to *model.JobSpec) (*api.JobDiff, error) {
	after, err := Document(to)
	var before *api.Job
	if err == nil && from != nil {
		before, err = Document(from)
	}
	if err != nil {
		return nil, err
	}
	own := diffBlock("", blockOf(reflect.ValueOf(before)), blockOf(reflect.ValueOf(after)))
	diff := &api.JobDiff{Type: own.Type, ID: to.Key.ID, Fields: own.Fields, Objects: own.Objects}
	groupName := func(g *api.TaskGroup) string { return *g.Name }
	paired(orZero(before).TaskGroups, after.TaskGroups, groupName, func(name string, was, is *api.TaskGroup) {
		own := diffBlock("", blockOf(reflect.ValueOf(was)), blockOf(reflect.ValueOf(is)))
		group := &api.TaskGroupDiff{Type: own.Type, Name: name, Fields: own.Fields, Objects: own.Objects}
		paired(orZero(was).Tasks, orZero(is).Tasks, func(t *api.Task) string { return t.Name }, func(name string, was, is *api.Task) {
			own := diffBlock("", blockOf(reflect.ValueOf(was)), blockOf(reflect.ValueOf(is)))
			group.Tasks = append(group.Tasks, &api.TaskDiff{Type: own.Type, Name: name, Fields: own.Fields, Objects: own.Objects})
			group.Type = including(group.Type, own.Type)
		})
		diff.TaskGroups, diff.Type = append(diff.TaskGroups, group), including(diff.Type, group.Type)
	})
	return diff, nil
}

func including(whole, part string) string {
	if whole == diffNone && part != diffNone {
		return diffEdited
	}
	return whole
}

// paired visits each name of either list in order, with nil for the side that lacks it.
func paired[T any](before, after []*T, name func(*T) string, visit func(name string, was, is *T)) {
	sides := map[string][2]*T{}
	for side, list := range [][]*T{before, after} {
		for _, item := range list {
			pair := sides[name(item)]
			pair[side] = item
			sides[name(item)] = pair
		}
	}
	for _, key := range sortedKeys(sides) {
		visit(key, sides[key][0], sides[key][1])
	}
}

// diffable is a block of a job, reduced to text.
type diffable struct {
	fields map[string]string
	blocks map[string][]*diffable
}

// blockOf takes a pointer to one of Nomad's structs, and returns nil for a nil one.
func blockOf(v reflect.Value) *diffable {
	if v = reflect.Indirect(v); !v.IsValid() {
		return nil
	}
	b := &diffable{fields: map[string]string{}, blocks: map[string][]*diffable{}}
	for i := range v.NumField() {
		switch field := v.Type().Field(i); {
		case !field.IsExported() || field.Name == "TaskGroups" || field.Name == "Tasks":
		case field.Name == "Config" && field.Type.Kind() == reflect.Map:
			config := &diffable{fields: map[string]string{}, blocks: map[string][]*diffable{}}
			for key, value := range v.Field(i).Seq2() {
				config.add(key.String(), value)
			}
			b.blocks["Config"] = []*diffable{config}
		default:
			b.add(field.Name, v.Field(i))
		}
	}
	return b
}

func (b *diffable) add(name string, v reflect.Value) {
	for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	switch v.Kind() {
	case reflect.Invalid:
	case reflect.Struct:
		b.blocks[name] = append(b.blocks[name], blockOf(v))
	case reflect.Map, reflect.Slice:
		elements, element := map[string]reflect.Value{}, v.Type().Elem()
		for key, value := range v.Seq2() {
			elements[fmt.Sprint(key)] = value
		}
		blocks := element.Kind() == reflect.Struct || element.Kind() == reflect.Pointer && element.Elem().Kind() == reflect.Struct
		for _, key := range sortedKeys(elements) {
			if blocks {
				b.add(strings.TrimSuffix(name, "s"), elements[key])
			} else {
				b.add(name+"["+key+"]", elements[key])
			}
		}
	default:
		if text := fmt.Sprint(v); text != "" {
			b.fields[name] = text
		}
	}
}

func diffBlock(name string, was, is *diffable) *api.ObjectDiff {
	diff, before, after := &api.ObjectDiff{Type: diffNone, Name: name}, orZero(was), orZero(is)
	for _, key := range keysOfEither(before.fields, after.fields) {
		if old, now := before.fields[key], after.fields[key]; old != now {
			diff.Fields = append(diff.Fields, &api.FieldDiff{Type: diffType(old != "", now != ""), Name: key, Old: concealed(key, old), New: concealed(key, now)})
		}
	}
	for _, key := range keysOfEither(before.blocks, after.blocks) {
		gone, come := without(before.blocks[key], after.blocks[key]), without(after.blocks[key], before.blocks[key])
		for i := range max(len(gone), len(come)) {
			diff.Objects = append(diff.Objects, diffBlock(key, nth(gone, i), nth(come, i)))
		}
	}
	if was == nil || is == nil || diff.Fields != nil || diff.Objects != nil {
		diff.Type = diffType(was != nil, is != nil)
	}
	return diff
}

func diffType(was, is bool) string {
	switch {
	case !was:
		return diffAdded
	case !is:
		return diffDeleted
	default:
		return diffEdited
	}
}

// concealed hides mount flags, the secrets of a create block, and what logs in to a registry or an artifact's source.
func concealed(field, value string) string {
	secret := strings.HasPrefix(field, "Meta["+metaPrefix) && strings.Contains(field, ".create.secrets.") ||
		slices.ContainsFunc([]string{"MountFlags[", "auth[", "GetterHeaders[", "GetterOptions[sshkey", "GetterOptions[aws_"},
			func(prefix string) bool { return strings.HasPrefix(field, prefix) })
	if secret && value != "" {
		return model.Redacted
	}
	return value
}

func keysOfEither[V any](a, b map[string]V) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b)))))
}

func without(blocks, others []*diffable) []*diffable {
	return slices.DeleteFunc(slices.Clone(blocks), func(b *diffable) bool {
		return slices.ContainsFunc(others, func(other *diffable) bool { return reflect.DeepEqual(b, other) })
	})
}

func nth(blocks []*diffable, i int) *diffable {
	if i < len(blocks) {
		return blocks[i]
	}
	return nil
}
