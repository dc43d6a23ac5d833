package jobspec

import (
	"fmt"
	"math/bits"

	"github.com/zclconf/go-cty/cty"

	"github.com/berth-project/berth/internal/problem/userfile"
)

// The limits on what a file may expand to.
const (
	// mostWork bounds all that a file's expressions read and compute. Time is counted as bytes too,
	// so that a file passes or fails alike on every machine.
	mostWork = 256 << 20
	// mostKept bounds the job itself, with the paths of its fields.
	mostKept   = 32 << 20
	mostBlocks = 50_000
	// mostMistakes ends the search for more.
	mostMistakes = 100
	// largestExponent is decimal. Writing a number out takes time in the square of its exponent.
	largestExponent = 1000
)

// What things count as, in bytes.
const (
	elementCost = 64
	stepCost    = 192
	hashCost    = 512
	errorCost   = 1024
	// readingCost is for each byte of an expression, whose references are sought before it is evaluated.
	readingCost = 4
)

var (
	tooMuchWork   = fmt.Sprintf("the file's expressions compute more than the limit of %d MiB; make fewer or smaller values", mostWork>>20)
	tooMuchKept   = fmt.Sprintf("the job expands to more than the limit of %d MiB; split it", mostKept>>20)
	tooManyBlocks = fmt.Sprintf("the job expands to more than the limit of %d blocks; split it", mostBlocks)
	tooDeep       = fmt.Sprintf("this is nested too deeply; the limit is %d levels", maxDepth)
	tooManyDigits = fmt.Sprintf("a number's exponent is beyond the limit of %d", largestExponent)
)

// budget is what the reading of one file has used.
type budget struct {
	work, kept, blocks int
	// breach says which limit was passed. It stays, so try() and can() cannot hide it.
	breach string
}

// overrun is the panic that ends a reading, since HCL has no other way out of a loop.
type overrun userfile.Mistakes

// stopAfterMany ends a reading that has found more mistakes than anyone would read.
func stopAfterMany(found userfile.Mistakes) {
	if len(found) > mostMistakes {
		last := found[len(found)-1].Place
		found = found[:mostMistakes]
		found.Add(last, "reading stopped here, at the limit of %d mistakes", mostMistakes)
		panic(overrun(found))
	}
}

// catchOverrun turns an overrun into the error of the function that defers it.
func catchOverrun(err *error) {
	switch caught := recover().(type) {
	case nil:
	case overrun:
		*err = userfile.Mistakes(caught).Err()
	default:
		panic(caught)
	}
}

// require notes the first breach, and reports whether there has been none.
func (b *budget) require(holds bool, otherwise string) bool {
	if !holds && b.breach == "" {
		b.breach = otherwise
	}
	return b.breach == ""
}

// settle ends the reading at that place, if a limit has been passed.
func (b *budget) settle(at userfile.Place) {
	if b.breach != "" {
		panic(overrun{{Place: at, Message: b.breach}})
	}
}

func (b *budget) spend(work int) bool {
	b.work += min(work, mostWork+1)
	return b.require(b.work <= mostWork, tooMuchWork)
}

// keep counts bytes that stay in the job.
func (b *budget) keep(bytes int, at userfile.Place) {
	b.kept += bytes
	b.require(b.kept <= mostKept, tooMuchKept)
	b.settle(at)
}

func (b *budget) addBlocks(count int, at userfile.Place) {
	b.blocks += count
	b.require(b.blocks <= mostBlocks, tooManyBlocks)
	b.settle(at)
}

// weigh spends what the value would take if its parts shared nothing, and returns that.
func (b *budget) weigh(value cty.Value) int {
	before := b.work
	b.weighValue(value, 0)
	return b.work - before
}

// weighToConvert adds the comparison of each element's type with every other's.
func (b *budget) weighToConvert(value cty.Value) {
	b.weigh(value)
	if t := value.Type(); t.IsTupleType() || t.IsObjectType() {
		b.spend(times(lengthOf(value), lengthOf(value)))
	}
}

func (b *budget) weighValue(value cty.Value, depth int) bool {
	switch t := value.Type(); {
	case !b.require(depth <= maxDepth, tooDeep) || !b.spend(elementCost):
		return false
	case !value.IsKnown() || value.IsNull():
		return b.weighType(t, depth)
	case t == cty.String:
		return b.spend(len(value.AsString()))
	case t == cty.Number:
		const mostBits = largestExponent*3322/1000 + 2
		exponent := value.AsBigFloat().MantExp(nil)
		return b.require(max(exponent, -exponent) <= mostBits, tooManyDigits)
	case !value.CanIterateElements():
		return true
	case value.LengthInt() == 0:
		return b.weighType(t, depth)
	case t.IsSetType() && !t.ElementType().IsPrimitiveType():
		// Each walk sorts such a set, and each comparison hashes both sides.
		if n := value.LengthInt(); !b.spend(n * bits.Len(uint(n)) * hashCost) {
			return false
		}
	}
	for key, element := range value.Elements() {
		if isMapping(value.Type()) {
			b.spend(len(key.AsString()))
		}
		if !b.weighValue(element, depth+1) {
			return false
		}
	}
	return true
}

// weighType is for a value without parts, whose type may still have any number.
func (b *budget) weighType(t cty.Type, depth int) bool {
	weighPart := func(part cty.Type) bool {
		return b.require(depth < maxDepth, tooDeep) && b.spend(elementCost) && b.weighType(part, depth+1)
	}
	switch {
	case t.IsCollectionType():
		return weighPart(t.ElementType())
	case t.IsTupleType():
		for _, part := range t.TupleElementTypes() {
			if !weighPart(part) {
				return false
			}
		}
	case t.IsObjectType():
		for _, part := range t.AttributeTypes() {
			if !weighPart(part) {
				return false
			}
		}
	}
	return true
}

// times multiplies costs without overflowing.
func times(a, b int) int { return min(min(a, mostWork+1)*min(b, mostWork+1), mostWork+1) }
