package httpapi

import (
	"cmp"
	"net/http"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/plan/access"
)

// need says why the grant is not enough for the request, or returns nil. It is not asked of a
// management token, and may be asked again, from another goroutine, while the request is served.
type need func(model.State, access.Grant, *http.Request) error

func anyone(model.State, access.Grant, *http.Request) error { return nil }

func management(_ model.State, g access.Grant, _ *http.Request) error {
	return g.Lacks("a management token")
}

func anyToken(_ model.State, g access.Grant, _ *http.Request) error {
	if g.Token == nil {
		return g.Lacks("a token")
	}
	return nil
}

// anyRule is for a route that shows things of many kinds, each by its own right.
func anyRule(_ model.State, g access.Grant, _ *http.Request) error {
	if len(g.Rules) == 0 {
		return g.Lacks("a policy")
	}
	return nil
}

func allOf(needs ...need) need {
	return func(s model.State, g access.Grant, r *http.Request) (err error) {
		for _, n := range needs {
			err = cmp.Or(err, n(s, g, r))
		}
		return err
	}
}

// either names the first when both are lacking.
func either(first, second need) need {
	return func(s model.State, g access.Grant, r *http.Request) error {
		if second(s, g, r) == nil {
			return nil
		}
		return first(s, g, r)
	}
}

func over(scope model.Scope, right model.Right) need {
	return func(_ model.State, g access.Grant, _ *http.Request) error { return g.Check(access.Over(scope, right)) }
}

// in is a right in the namespace of the query string.
func in(right model.Right) need {
	return func(_ model.State, g access.Grant, r *http.Request) error {
		return g.Check(access.In(namespace(r), right))
	}
}

// forSome is a right over some thing of the scope. The handler checks the things themselves: by
// [allowedTarget] where a body names one, and by a [selection] where it lists them.
func forSome(scope model.Scope, right model.Right) need {
	return func(_ model.State, g access.Grant, _ *http.Request) error {
		if !g.AllowsSome(access.Need{Scope: scope, Name: everyNamespace, Right: right}) {
			return g.Lacks(map[model.Scope]string{
				access.Namespace: string(right) + " in a namespace", access.Variable: string(right) + " on a variable", access.NodePool: string(right) + " on a node_pool",
			}[scope])
		}
		return nil
	}
}

// among is [in] for a listing, which may be of every namespace.
func among(right model.Right) need {
	return func(s model.State, g access.Grant, r *http.Request) error {
		if namespace(r) == everyNamespace {
			return forSome(access.Namespace, right)(s, g, r)
		}
		return in(right)(s, g, r)
	}
}

// ofOwner is a right in the namespace of a thing that is found by its ID alone, whatever the query
// string says. Of one that does not exist, the handler tells anyone who has the right somewhere.
func ofOwner(owner func(s model.State, id string) string, right model.Right) need {
	return func(s model.State, g access.Grant, r *http.Request) error {
		if namespace := owner(s, r.PathValue("id")); namespace != "" {
			return g.Check(access.In(namespace, right))
		}
		return forSome(access.Namespace, right)(s, g, r)
	}
}

func onAlloc(right model.Right) need {
	return ofOwner(func(s model.State, id string) string {
		return cmp.Or(s.Alloc(model.AllocID(id)), &model.Alloc{}).Job.Namespace
	}, right)
}

func onEval(right model.Right) need {
	return ofOwner(func(s model.State, id string) string {
		return cmp.Or(s.Eval(model.EvalID(id)), s.Eval(nomadcompat.TwinEval(model.EvalID(id))), &model.Evaluation{}).Job.Namespace
	}, right)
}

func onDeployment(right model.Right) need {
	return ofOwner(func(s model.State, id string) string {
		return cmp.Or(s.Deployment(model.DeploymentID(id)), &model.Deployment{}).Job.Namespace
	}, right)
}

func onPool(right model.Right) need {
	return func(_ model.State, g access.Grant, r *http.Request) error {
		return g.Check(poolNeed(r.PathValue("id"), right))
	}
}

func poolNeed(name string, right model.Right) access.Need {
	return access.Need{Scope: access.NodePool, Name: name, Right: right}
}

func onVariable(right model.Right) need {
	return func(_ model.State, g access.Grant, r *http.Request) error {
		return g.Check(access.OnVariable(model.VariableKey{Namespace: namespace(r), Path: r.PathValue("path")}, right))
	}
}

func amongVariables(_ model.State, g access.Grant, r *http.Request) error {
	if n := access.OnVariable(model.VariableKey{Namespace: namespace(r)}, access.List); !g.AllowsSome(n) {
		return g.Lacks(n.String())
	}
	return nil
}

func knowsNamespace(_ model.State, g access.Grant, r *http.Request) error {
	if !g.Knows(r.PathValue("id")) {
		return g.Lacks("a rule for that namespace")
	}
	return nil
}

// jobsOwn are the rights that the job takes as it stands.
func jobsOwn(s model.State, g access.Grant, r *http.Request) error {
	if job := s.Job(jobKey(r)); job != nil {
		return g.CheckJob(s.Spec(job.Key, job.Version))
	}
	return nil
}

// deploymentsOwn are the rights of the versions that steering the deployment can start.
func deploymentsOwn(s model.State, g access.Grant, r *http.Request) error {
	if d := s.Deployment(deploymentID(r)); d != nil {
		return mayRun(s, g, s.Spec(d.Job, d.Version))
	}
	return nil
}

// mayRun checks a version of a job, and the one to which its failure would lead.
func mayRun(s model.State, g access.Grant, spec *model.JobSpec) error {
	return cmp.Or(g.CheckJob(spec), g.CheckFallback(s, spec))
}

// tasksOwn is the further right that a command takes in a task which is not confined.
func tasksOwn(s model.State, g access.Grant, r *http.Request) error {
	a := s.Alloc(model.AllocID(r.PathValue("id")))
	if a == nil {
		return nil
	}
	for _, task := range s.AllocGroup(a).Tasks {
		if task.Name == r.URL.Query().Get("task") && access.ReachesHost(&task) {
			return g.Check(access.In(a.Job.Namespace, access.AllocNodeExec))
		}
	}
	return nil
}

// sharersOwn keeps storage that several namespaces share from being deleted by one of them.
func sharersOwn(s model.State, g access.Grant, r *http.Request) error {
	if v := s.Volume(volumeKey(r)); v != nil && v.Storage != nil {
		for other := range s.HandleVolumes(v.Handle()) {
			if !g.Allows(access.In(other.Key.Namespace, access.WriteVolume)) {
				return g.Lacks(string(access.WriteVolume) + " in every namespace that shares the storage")
			}
		}
	}
	return nil
}
