package httpapi

import (
	"github.com/berth-project/berth/internal/jsonshape"
	"github.com/berth-project/berth/internal/problem"
)

// Two bytes of JSON can stand for a struct of a thousand, so a body's size does not bound its cost.
const (
	deepestBody     = 1000
	mostBodyObjects = 50_000
	mostBodyValues  = 500_000
)

// checkShape refuses a body that would take too much to decode.
func checkShape(body []byte) error {
	switch shape := jsonshape.Of(body); {
	case shape.Depth > deepestBody:
		return problem.New(problem.Invalid, "the request body is nested more deeply than the limit of %d levels", deepestBody)
	case shape.Objects > mostBodyObjects:
		return problem.New(problem.Invalid, "the request body holds more than the limit of %d objects", mostBodyObjects)
	case shape.Values > mostBodyValues:
		return problem.New(problem.Invalid, "the request body holds more than the limit of %d values", mostBodyValues)
	default:
		return nil
	}
}
