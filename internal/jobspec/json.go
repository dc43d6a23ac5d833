package jobspec

import (
	"cmp"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"
	hcljson "github.com/hashicorp/hcl/v2/json"
	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/jsonshape"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/problem/userfile"
)

// jsonChecker walks JSON beside the API's types. It finds what encoding/json would
// drop or report without a place, and records each field under its path in HCL.
type jsonChecker struct {
	budget
	source    *userfile.Source
	positions userfile.Positions
	mistakes  userfile.Mistakes
}

// decodeJSON reads a job, bare or as {"Job": …}.
func decodeJSON(source *userfile.Source) (*api.Job, userfile.Positions, error) {
	if err := checkJSON(source); err != nil {
		return nil, nil, err
	}
	root, diags := hcljson.ParseExpression(source.Text, source.Name)
	if diags.HasErrors() {
		return nil, nil, userfile.Mistakes{mistakeOf(diags[0])}.Err()
	}
	c := &jsonChecker{source: source, positions: userfile.Positions{}}
	root = c.unwrap(root)
	c.note("", c.place(root))
	if pairs, _ := hcl.ExprMap(root); len(pairs) == 0 {
		c.mistakes.Add(c.place(root), `the file holds no job; write {"Job": {"ID": …}}`)
	} else {
		c.check(root, reflect.TypeFor[api.Job](), "Job", "")
	}
	if err := c.mistakes.Err(); err != nil {
		return nil, nil, err
	}
	job := new(api.Job)
	if err := json.Unmarshal(c.text(root), job); err != nil {
		return nil, nil, problem.New(problem.Invalid, "%s: %v", source.Name, err)
	}
	return job, c.positions, nil
}

// checkJSON refuses a text that is malformed, or past a limit.
func checkJSON(source *userfile.Source) error {
	var b budget
	shape := jsonshape.Of(source.Text)
	if !b.require(shape.Depth <= maxDepth, tooDeep) || !b.require(shape.Objects <= mostBlocks, tooManyBlocks) {
		return userfile.Mistakes{{Place: userfile.Place{File: source.Name}, Message: b.breach}}.Err()
	}
	return source.CheckJSON()
}

// note records where a field was written.
func (c *jsonChecker) note(path userfile.Path, at userfile.Place) {
	stopAfterMany(c.mistakes)
	c.keep(len(path), at)
	c.positions[path] = at
}

func (c *jsonChecker) place(expr hcl.Expression) userfile.Place {
	return c.source.Place(expr.Range().Start.Byte)
}

func (c *jsonChecker) text(expr hcl.Expression) []byte { return expr.Range().SliceBytes(c.source.Text) }

// stringOf returns "" for anything but a string.
func (c *jsonChecker) stringOf(expr hcl.Expression) (s string) {
	_ = json.Unmarshal(c.text(expr), &s)
	return s
}

// member returns the value of an object's key, or nil. Case does not count, as in encoding/json.
func (c *jsonChecker) member(object hcl.Expression, key string) hcl.Expression {
	pairs, _ := hcl.ExprMap(object)
	for _, pair := range pairs {
		if strings.EqualFold(c.stringOf(pair.Key), key) {
			return pair.Value
		}
	}
	return nil
}

func (c *jsonChecker) unwrap(root hcl.Expression) hcl.Expression {
	job := c.member(root, "Job")
	if job == nil {
		return root
	}
	pairs, _ := hcl.ExprMap(root)
	for _, pair := range pairs {
		if pair.Value.Range() != job.Range() {
			c.mistakes.Add(c.place(pair.Key), `unknown key %q beside "Job"; move it into the job, or remove it`, c.stringOf(pair.Key))
		}
	}
	return job
}

// check compares the value of the key called name with the type that it must fit.
func (c *jsonChecker) check(expr hcl.Expression, t reflect.Type, name string, at userfile.Path) {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	free := t.Kind() == reflect.Interface
	switch opening := c.text(expr)[0]; {
	case opening == '{' && t.Kind() == reflect.Struct:
		c.checkStruct(expr, t, name, at)
	case opening == '{' && free:
		c.checkMap(expr, reflect.TypeFor[options](), name, at)
	case opening == '{' && t.Kind() == reflect.Map:
		c.checkMap(expr, t, name, at)
	case opening == '[' && free:
		c.checkList(expr, t, name, at)
	case opening == '[' && t.Kind() == reflect.Slice:
		c.checkList(expr, t.Elem(), name, at)
	case json.Unmarshal(c.text(expr), reflect.New(t).Interface()) != nil:
		c.mistakes.Add(c.place(expr), "%s must be %s", name, describeJSON(t))
	}
}

// checkEntry refuses a null in a list or map of blocks, on which the API's Canonicalize panics.
func (c *jsonChecker) checkEntry(expr hcl.Expression, t reflect.Type, name string, at userfile.Path) {
	if t.Kind() == reflect.Pointer && string(c.text(expr)) == "null" {
		c.mistakes.Add(c.place(expr), "%s must not be null; remove it", name)
	}
	c.check(expr, t, name, at)
}

func (c *jsonChecker) checkStruct(object hcl.Expression, t reflect.Type, name string, at userfile.Path) {
	var known []string
	for f := range t.Fields() {
		if f.Tag.Get("json") != "-" {
			known = append(known, f.Name)
		}
	}
	seen := map[int]bool{}
	pairs, _ := hcl.ExprMap(object)
	for _, pair := range pairs {
		stopAfterMany(c.mistakes)
		key := c.stringOf(pair.Key)
		i := slices.IndexFunc(known, func(candidate string) bool { return strings.EqualFold(candidate, key) })
		switch {
		case i < 0 && t == reflect.TypeFor[api.Job]() && isRetiredToken(key):
			if text := string(c.text(pair.Value)); text != "null" && text != `""` {
				c.mistakes.Add(c.place(pair.Key), "%s is not supported; remove it", key)
			}
		case i < 0:
			c.mistakes.Add(c.place(pair.Key), "unknown key %q in %s%s", key, name, suggestJSONKey(key, t, known))
		case seen[i]:
			c.mistakes.Add(c.place(pair.Key), "%s is given twice; keep one", key)
		default:
			seen[i] = true
			f, _ := t.FieldByName(known[i])
			inner := at.Field(cmp.Or(schemaOf(t).byIndex[f.Index[0]].name, strings.ToLower(f.Name)))
			c.note(inner, c.place(pair.Key))
			c.check(pair.Value, f.Type, f.Name, inner)
		}
	}
}

// isRetiredToken knows the keys that the API has dropped, which `job inspect` of an
// older nomad prints without a value.
func isRetiredToken(key string) bool {
	return strings.EqualFold(key, "ConsulToken") || strings.EqualFold(key, "VaultToken")
}

// suggestJSONKey knows the keys by their names in HCL too, which often differ entirely.
func suggestJSONKey(key string, t reflect.Type, known []string) string {
	if f, ok := schemaOf(t).byName[strings.ToLower(key)]; ok {
		key = t.Field(f.index).Name
	}
	return problem.Suggest(key, known)
}

func (c *jsonChecker) checkMap(object hcl.Expression, t reflect.Type, name string, at userfile.Path) {
	pairs, _ := hcl.ExprMap(object)
	for _, pair := range pairs {
		key := c.stringOf(pair.Key)
		inner := at.Key(key)
		if t == reflect.TypeFor[options]() {
			inner = at.Field(key)
		}
		c.note(inner, c.place(pair.Key))
		c.checkEntry(pair.Value, t.Elem(), "each value of "+name, inner)
	}
}

func (c *jsonChecker) checkList(list hcl.Expression, element reflect.Type, name string, at userfile.Path) {
	items, _ := hcl.ExprList(list)
	for i, item := range items {
		inner := at.Index(i)
		if t := structOf(element); t != nil && schemaOf(t).label >= 0 {
			inner = at.Key("")
			if label := c.member(item, t.Field(schemaOf(t).label).Name); label != nil {
				inner = at.Key(c.stringOf(label))
			}
		}
		c.note(inner, c.place(item))
		c.checkEntry(item, element, "an item of "+name, inner)
	}
}

func describeJSON(t reflect.Type) string {
	if t == reflect.TypeFor[time.Duration]() {
		return "a number of nanoseconds; write 30 seconds as 30000000000"
	}
	switch t.Kind() {
	case reflect.String:
		return "a string; put it in double quotes"
	case reflect.Bool:
		return "true or false; write it without quotes"
	case reflect.Slice:
		return "a list; write it like […]"
	case reflect.Struct, reflect.Map:
		return "an object; write it like {…}"
	default:
		return "a whole number within range; write it without quotes"
	}
}
