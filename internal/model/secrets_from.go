package model

import (
	"maps"

	"github.com/berth-project/berth/internal/problem"
)

// SecretsFromParameter names, among a spec's reserved parameters, the variable that holds its secrets.
const SecretsFromParameter = "berth/secrets_from"

// SecretsFrom is the path of a variable in the volume's namespace, or "".
func (s *VolumeSpec) SecretsFrom() string { return s.Reserved[SecretsFromParameter] }

// Credentials are what a volume's calls carry at one moment.
type Credentials struct {
	Secrets Secrets
	// Index is the ModifyIndex of their variable, or zero.
	Index uint64
}

// Credentials returns the spec's own secrets on top of the items of its variable, or says that the variable is missing.
func (s State) Credentials(namespace string, spec *VolumeSpec) (Credentials, *problem.Problem) {
	path := spec.SecretsFrom()
	if path == "" {
		return Credentials{Secrets: spec.Secrets}, nil
	}
	v := s.Variable(VariableKey{Namespace: namespace, Path: path})
	if v == nil {
		return Credentials{}, problem.New(problem.SecretsMissing, "secrets_from names the variable %q, which namespace %q does not have", path, namespace).
			Fix("Write it with `berth var put -namespace %s %s KEY=VALUE`.", namespace, path)
	}
	return Credentials{Secrets: v.Items.With(spec.Secrets), Index: uint64(v.ModifyIndex)}, nil
}

// With returns a copy in which the others replace those of the same key.
func (s Secrets) With(others Secrets) Secrets {
	all := Secrets{}
	maps.Copy(all, s)
	maps.Copy(all, others)
	return all
}
