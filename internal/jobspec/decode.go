package jobspec

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/problem/userfile"
)

// decoder fills the API's structs from blocks, guided by their hcl tags. It goes
// on after a mistake, to find the others.
type decoder struct {
	*scope
	variables map[string]*variable
	positions userfile.Positions
	sugar     sugar
}

func newDecoder(s *scope) *decoder {
	return &decoder{scope: s, variables: map[string]*variable{}, positions: userfile.Positions{}, sugar: sugar{}}
}

// note records where a field was written.
func (d *decoder) note(path userfile.Path, at userfile.Place) {
	d.keep(len(path), at)
	d.positions[path] = at
}

func (d *decoder) job(b *hclsyntax.Block) *api.Job {
	job := new(api.Job)
	if d.checkLabels(d.static(b), 1) {
		job.ID = new(b.Labels[0])
		d.decodeStruct(reflect.ValueOf(job).Elem(), d.static(b), "")
	}
	return job
}

// slot is a field of the struct that is being filled.
type slot struct {
	field
	value reflect.Value
}

// slots returns the fields that the block of a struct may set: its own, and its sugar.
func (d *decoder) slots(target reflect.Value) map[string]slot {
	slots := map[string]slot{}
	for _, holder := range []reflect.Value{target, d.sugar.attach(target)} {
		if holder.IsValid() {
			for name, f := range schemaOf(holder.Type()).byName {
				slots[name] = slot{f, holder.Field(f.index)}
			}
		}
	}
	return slots
}

func (d *decoder) decodeStruct(target reflect.Value, b block, at userfile.Path) {
	d.note(at, placeOf(b.at))
	slots := d.slots(target)
	for name, attribute := range b.body.Attributes {
		switch s, known := slots[name]; {
		case !known:
			d.fail(attribute.NameRange, "unknown attribute %q in %s%s", name, b.name, suggestKey(name, slots))
		case s.block && structOf(s.value.Type()) != nil:
			d.fail(attribute.NameRange, `%s is a block; remove the "="`, name)
		default:
			d.note(at.Field(name), placeOf(attribute.NameRange))
			d.decodeAttribute(s.value, attribute, b.ctx)
		}
	}
	for _, child := range d.children(b) {
		if s, known := slots[child.name]; known {
			d.decodeBlock(s.value, child, at.Field(child.name))
		} else {
			d.fail(child.at, "unknown block %q in %s%s", child.name, b.name, suggestKey(child.name, slots))
		}
	}
	for name, s := range slots {
		if s.required && b.body.Attributes[name] == nil {
			d.fail(b.at, "%s needs %s; add it to the block", b.name, name)
		}
	}
	d.finish(target, at)
}

// homes says where the keys that are most often misplaced belong.
var homes = map[string]string{
	"group": "job", "datacenters": "job",
	"task": "group", "count": "group", "volume": "group", "network": "group", "ephemeral_disk": "group",
	"driver": "task", "config": "task", "env": "task", "resources": "task", "volume_mount": "task", "csi_plugin": "task", "template": "task",
	"command": "config", "args": "config", "privileged": "config", "image": "config", "mount": "config",
	"cpu": "resources", "memory": "resources", "fs_type": "mount_options", "mount_flags": "mount_options", "mount_options": "volume",
}

func suggestKey(name string, slots map[string]slot) string {
	if home, ok := homes[name]; ok {
		return fmt.Sprintf("; it belongs in a %s block", home)
	}
	return problem.Suggest(name, slices.Collect(maps.Keys(slots)))
}

// decodeBlock puts one block into a field, which may hold many.
func (d *decoder) decodeBlock(target reflect.Value, b block, at userfile.Path) {
	switch t := structOf(target.Type()); {
	case t == nil && target.Kind() == reflect.Map:
		if d.checkLabels(b, 0) {
			d.decodeMap(target, b, at)
		}
	case t == nil:
		d.fail(b.at, "%s is an attribute; write %[1]s = …", b.name)
	case target.Kind() == reflect.Pointer && !target.IsNil():
		d.fail(b.at, "there is already a %s block here; merge the two", b.name)
	default:
		d.addStruct(target, reflect.New(t), b, at)
	}
}

func (d *decoder) addStruct(target, element reflect.Value, b block, at userfile.Path) {
	label := labelOf(target, element.Elem())
	labels := 0
	if label.IsValid() {
		labels = 1
	}
	if !d.checkLabels(b, labels) {
		return
	}
	if _, placed := d.positions[at]; !placed {
		d.note(at, placeOf(b.at))
	}
	switch {
	case label.IsValid():
		allocate(label).SetString(b.labels[0])
		at = at.Key(b.labels[0])
	case target.Kind() == reflect.Slice:
		at = at.Index(target.Len())
	}
	d.decodeStruct(element.Elem(), b, at)

	switch target.Kind() {
	case reflect.Slice:
		if target.Type().Elem().Kind() != reflect.Pointer {
			element = element.Elem()
		}
		target.Set(reflect.Append(target, element))
	case reflect.Map:
		d.put(target, b.labels[0], element, b.at, b.name)
	default:
		target.Set(element)
	}
}

// labelOf returns the field of a new element that takes its block's label, if any does.
func labelOf(holder, element reflect.Value) reflect.Value {
	// A task's scaling blocks are labelled and a group's is not, which no tag can say.
	if holder.Type() == reflect.TypeFor[[]*api.ScalingPolicy]() {
		return element.FieldByName("Type")
	}
	if label := schemaOf(element.Type()).label; label >= 0 {
		return element.Field(label)
	}
	return reflect.Value{}
}

// put adds an entry to a map, unless the key is taken.
func (d *decoder) put(target reflect.Value, key string, value reflect.Value, at hcl.Range, what string) {
	if target.IsNil() {
		target.Set(reflect.MakeMap(target.Type()))
	}
	if target.MapIndex(reflect.ValueOf(key)).IsValid() {
		d.fail(at, "%s %q is given twice; remove or rename one", what, key)
	}
	target.SetMapIndex(reflect.ValueOf(key), value)
}

// decodeMap reads a block whose keys are the user's, such as env or config.
func (d *decoder) decodeMap(target reflect.Value, b block, at userfile.Path) {
	d.note(at, placeOf(b.at))
	if target.Type() == reflect.TypeFor[options]() {
		if !target.IsNil() {
			d.fail(b.at, "there is already a %s block here; merge the two", b.name)
		}
		target.Set(reflect.ValueOf(d.decodeOptions(b, at)))
		return
	}
	for name, attribute := range b.body.Attributes {
		d.note(at.Key(name), placeOf(attribute.NameRange))
		if value := reflect.New(target.Type().Elem()).Elem(); d.decodeAttribute(value, attribute, b.ctx) {
			d.put(target, name, value, attribute.NameRange, b.name)
		}
	}
	for _, child := range d.children(b) {
		d.fail(child.at, `%s holds no blocks; write %s = "…"`, b.name, child.name)
	}
}

// options is a block without a schema, in the shape of JSON. Only a driver knows its keys.
type options = map[string]any

// decodeOptions turns each kind of nested block into a list, and each label into
// one more level, as Nomad does.
func (d *decoder) decodeOptions(b block, at userfile.Path) options {
	d.note(at, placeOf(b.at))
	all := options{}
	for name, attribute := range b.body.Attributes {
		d.note(at.Field(name), placeOf(attribute.NameRange))
		var value any
		if attributeInto(d, &value, attribute, b.ctx) {
			all[name] = value
		}
	}
	for _, child := range d.children(b) {
		if b.body.Attributes[child.name] != nil {
			d.fail(child.at, "%s is both an attribute and a block; keep one form", child.name)
			continue
		}
		siblings, _ := all[child.name].([]any)
		if len(siblings) == 0 {
			d.note(at.Field(child.name), placeOf(child.at))
		}
		nested := d.decodeOptions(child, at.Field(child.name).Index(len(siblings)))
		d.require(len(child.labels) <= maxDepth, tooDeep)
		for _, label := range slices.Backward(child.labels) {
			d.keep(elementCost+len(label), placeOf(child.at))
			nested = options{label: []any{nested}}
		}
		all[child.name] = append(siblings, nested)
	}
	return all
}
