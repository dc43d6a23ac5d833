package jobspec

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/gocty"
)

// attributeInto is decodeAttribute for a pointer to a Go variable.
func attributeInto[T any](d *decoder, pointer *T, attribute *hclsyntax.Attribute, ctx *hcl.EvalContext) bool {
	return d.decodeAttribute(reflect.ValueOf(pointer).Elem(), attribute, ctx)
}

// decodeAttribute reports whether it set the target. Null leaves it as it is.
func (d *decoder) decodeAttribute(target reflect.Value, attribute *hclsyntax.Attribute, ctx *hcl.EvalContext) bool {
	value := d.eval(attribute.Expr, ctx)
	if value.IsNull() || !value.IsWhollyKnown() {
		return false
	}
	d.keep(d.weigh(value), placeOf(attribute.NameRange))
	if err := store(target, value); err != nil {
		d.fail(attribute.Expr.Range(), "%s must be %v", attribute.Name, err)
		return false
	}
	return true
}

// store converts a known value to the type of the target. Its error completes
// "… must be", and never repeats the value.
func store(target reflect.Value, value cty.Value) error {
	if value.IsNull() {
		return nil
	}
	target = allocate(target)
	switch target.Kind() {
	case reflect.String:
		return storePrimitive(target, value, cty.String, `a string; write it like "text"`)
	case reflect.Bool:
		return storePrimitive(target, value, cty.Bool, "true or false")
	case reflect.Slice:
		return storeList(target, value)
	case reflect.Map:
		return storeMap(target, value)
	case reflect.Interface:
		return storeFreely(target, value)
	default:
		if target.Type() == reflect.TypeFor[time.Duration]() {
			return storeDuration(target, value)
		}
		return storeInteger(target, value)
	}
}

func storePrimitive(target reflect.Value, value cty.Value, want cty.Type, description string) error {
	converted, err := convert.Convert(value, want)
	if err != nil || gocty.FromCtyValue(converted, target.Addr().Interface()) != nil {
		return errors.New(description)
	}
	return nil
}

func storeInteger(target reflect.Value, value cty.Value) error {
	number, err := convert.Convert(value, cty.Number)
	if err != nil || !number.AsBigFloat().IsInt() {
		return errors.New("a whole number; write it without a unit, like 2")
	}
	low, high := int64(0), uint64(math.MaxUint64)>>(64-target.Type().Bits())
	if target.CanInt() {
		high >>= 1
		low = -int64(high) - 1
	}
	return storePrimitive(target, number, cty.Number, fmt.Sprintf("a whole number from %d to %d", low, high))
}

// storeDuration takes a number as nanoseconds, as Nomad does, unless it is so small
// that another unit must have been meant.
func storeDuration(target reflect.Value, value cty.Value) error {
	switch value.Type() {
	case cty.String:
		if duration, err := time.ParseDuration(value.AsString()); err == nil {
			target.SetInt(int64(duration))
			return nil
		}
	case cty.Number:
		if n, accuracy := value.AsBigFloat().Int64(); accuracy == big.Exact && (n == 0 || n >= int64(time.Millisecond)) {
			target.SetInt(n)
			return nil
		}
	}
	return errors.New(`a duration; write it like "30s", "5m" or "1h30m"`)
}

func isMapping(t cty.Type) bool { return t.IsMapType() || t.IsObjectType() }

func storeList(target reflect.Value, value cty.Value) error {
	if !value.CanIterateElements() || isMapping(value.Type()) {
		return errors.New(`a list; write it like ["a", "b"]`)
	}
	target.Set(reflect.MakeSlice(target.Type(), value.LengthInt(), value.LengthInt()))
	for i, element := range value.AsValueSlice() {
		if err := store(target.Index(i), element); err != nil {
			return fmt.Errorf("a list in which each item is %w", err)
		}
	}
	return nil
}

func storeMap(target reflect.Value, value cty.Value) error {
	if !isMapping(value.Type()) {
		return errors.New(`a map; write it like { key = "value" }`)
	}
	target.Set(reflect.MakeMap(target.Type()))
	for key, element := range value.Elements() {
		entry := reflect.New(target.Type().Elem()).Elem()
		if err := store(entry, element); err != nil {
			return fmt.Errorf("a map in which each value is %w", err)
		}
		target.SetMapIndex(reflect.ValueOf(key.AsString()), entry)
	}
	return nil
}

// storeFreely gives a value the Go type that fits it best.
func storeFreely(target reflect.Value, value cty.Value) error {
	var t reflect.Type
	switch {
	case value.Type() == cty.String:
		t = reflect.TypeFor[string]()
	case value.Type() == cty.Bool:
		t = reflect.TypeFor[bool]()
	case value.Type() == cty.Number:
		return storeNumber(target, value.AsBigFloat())
	case isMapping(value.Type()):
		t = reflect.TypeFor[options]()
	default:
		t = reflect.TypeFor[[]any]()
	}
	typed := reflect.New(t).Elem()
	err := store(typed, value)
	target.Set(typed)
	return err
}

func storeNumber(target reflect.Value, number *big.Float) error {
	if whole, accuracy := number.Int64(); accuracy == big.Exact {
		target.Set(reflect.ValueOf(whole))
		return nil
	}
	fraction, _ := number.Float64()
	if math.IsInf(fraction, 0) {
		return errors.New("a finite number")
	}
	target.Set(reflect.ValueOf(fraction))
	return nil
}
