package csiclient

import (
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
)

// longestWords bounds what is kept of a plugin's error, which may be a stack trace.
const longestWords = 1024

// failure describes a call's error, or returns nil if there is none.
func failure(step model.Step, err error, secrets model.Secrets, flags model.MountFlags) *problem.Problem {
	if err == nil {
		return nil
	}
	code := classify(step, status.Code(err))
	var p *problem.Problem
	switch code {
	case problem.PluginRefused:
		p = problem.New(code, "the plugin refused the call%s", grounds(step, status.Code(err)))
	case problem.PluginUnanswered:
		p = problem.New(code, "the call did not finish")
	default:
		p = problem.New(code, "the call failed")
	}
	if step.Undoes() && (code == problem.PluginRefused || code == problem.PluginNotFound) {
		p = p.Fix("If the plugin will never accept it, `berth volume detach` drops the record once nothing is mounted.")
	}
	p.PluginSaid = words(err, secrets, flags)
	return p
}

// grounds spells out the refusals that no repetition mends. Terraform goes by these words,
// and without them tries again for nine minutes.
func grounds(step model.Step, code codes.Code) string {
	switch {
	case step == model.StepCreate && code == codes.AlreadyExists:
		return ", since a different volume of that name already exists"
	case (step == model.StepCreate || step == model.StepExpand) && code == codes.OutOfRange:
		return ", since it cannot give the requested capacity"
	default:
		return ""
	}
}

// classify follows the specification's Error Scheme, and each call's own table of errors.
func classify(step model.Step, code codes.Code) problem.Code {
	switch code {
	case codes.InvalidArgument, codes.Unauthenticated, codes.PermissionDenied, codes.Unimplemented:
		return problem.PluginRefused
	case codes.AlreadyExists, codes.OutOfRange:
		if step.Undoes() {
			return problem.PluginFailed
		}
		return problem.PluginRefused
	case codes.FailedPrecondition:
		if step == model.StepStage {
			return problem.PluginRefused // The capability exceeds the volume's.
		}
		return problem.PluginPrecondition
	case codes.NotFound:
		if step == model.StepValidate {
			return problem.VolumeUnconfirmed
		}
		return problem.PluginNotFound
	case codes.DeadlineExceeded, codes.Canceled, codes.Unavailable, codes.Aborted:
		return problem.PluginUnanswered
	default:
		return problem.PluginFailed
	}
}

func words(err error, secrets model.Secrets, flags model.MountFlags) string {
	s := status.Convert(err)
	return s.Code().String() + ": " + tidy(s.Message(), secrets, flags)
}

// tidy scrubs before it cuts, so that no half of a secret is left.
func tidy(text string, secrets model.Secrets, flags model.MountFlags) string {
	text = strings.Join(strings.Fields(scrub(text, secrets, flags)), " ")
	if len(text) > longestWords {
		text = text[:longestWords] + "..."
	}
	return strings.ToValidUTF8(text, "")
}
