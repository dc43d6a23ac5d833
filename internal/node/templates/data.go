package templates

import (
	"context"
	"fmt"

	"github.com/hashicorp/consul-template/dependency"

	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/wire"
)

// The subjects that Consul holds. Their names are in consul-template's notation.
const (
	consulKey      wire.Subject = "consul-key"
	consulTree     wire.Subject = "consul-tree"
	consulService  wire.Subject = "consul-service"
	consulServices wire.Subject = "consul-services"
)

// need is one thing that a template reads.
type need struct {
	Subject wire.Subject
	Name    string
}

func (n need) String() string {
	switch {
	case n.Subject == wire.OneVariable:
		return fmt.Sprintf("variable %q", n.Name)
	case n.Subject == wire.VariableList:
		return fmt.Sprintf("the variables under %q", n.Name)
	case n.Subject == consulKey:
		return fmt.Sprintf("Consul's key %q", n.Name)
	case n.Subject == consulTree:
		return fmt.Sprintf("Consul's keys under %q", n.Name)
	case n.Subject == consulServices || n.Name == "":
		return "the list of services"
	default:
		return fmt.Sprintf("service %q", n.Name)
	}
}

// answer is what there is of a need, from the servers or from Consul.
type answer struct {
	wire.Found
	Pairs     []*dependency.KeyPair        `json:",omitempty"`
	Instances []*dependency.HealthService  `json:",omitempty"`
	Names     []*dependency.CatalogSnippet `json:",omitempty"`
}

// reading is the latest answer, if there has been one, and why there may be no newer.
type reading struct {
	answer  *answer
	trouble *problem.Problem
}

// Servers follows a query until ctx ends. It tells of each answer, and of each failure to get one.
type Servers func(ctx context.Context, query wire.Query, tell func(wire.Found, error))

// watch tells of the need until ctx ends.
func (t Task) watch(ctx context.Context, n need, tell func(reading)) {
	switch n.Subject {
	case wire.OneVariable, wire.VariableList, wire.Services:
		t.Servers(ctx, wire.Query{Alloc: t.Alloc, Task: t.Name, Subject: n.Subject, Name: n.Name}, func(found wire.Found, err error) {
			if problem.Is(err, problem.Denied) {
				denial := problem.From(err)
				tell(reading{trouble: problem.New(problem.TemplateData, "%s", denial.Message).Fix("%s", denial.WayOut)})
				return
			} else if err != nil {
				tell(reading{trouble: problem.New(problem.TemplateData, "the servers have not given it: %v", err)})
				return
			}
			tell(reading{answer: &answer{Found: found}})
		})
	default:
		watchConsul(ctx, t.Consul, n, tell)
	}
}

// absence says why an answered need is not enough.
func (t Task) absence(n need) *problem.Problem {
	inNamespace := ""
	if t.Namespace != "default" {
		inNamespace = "-namespace " + t.Namespace + " "
	}
	switch n.Subject {
	case wire.OneVariable:
		return problem.New(problem.TemplateData, "it does not exist").Fix("Make it with `berth var put %s%s KEY=VALUE`; the task then goes on.", inNamespace, n.Name)
	case wire.VariableList:
		return problem.New(problem.TemplateData, "there are none").Fix("Make one with `berth var put`, or use nomadVarList, which accepts an empty list.")
	case consulKey:
		return problem.New(problem.TemplateData, "it does not exist").Fix("Make it with `consul kv put`, or use keyOrDefault.")
	default:
		return problem.New(problem.TemplateData, "there are none").Fix("Make one with `consul kv put`, or use ls or tree, which accept an empty list.")
	}
}
