package httpapi

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/access"
	"github.com/berth-project/berth/internal/problem"
)

const (
	// maxWait is the default and the limit of a blocking query.
	maxWait        = 5 * time.Minute
	everyNamespace = "*"
	validateRoute  = "/v1/validate/job"
)

// checkParameters refuses what would otherwise be answered as if it had not been asked.
func checkParameters(r *http.Request) error {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return problem.New(problem.Invalid, "the query string is malformed")
	}
	if region := query.Get("region"); region != "" && region != api.GlobalRegion && !followsSubmission(r) {
		return problem.New(problem.Invalid, `the parameter "region" must be %s, because regions are not built yet`, api.GlobalRegion)
	}
	return nil
}

// followsSubmission reports whether the request submits a job, which draws a notice about its region,
// or reads by ID what came of that. The nomad CLI sends a job's region with all of these.
func followsSubmission(r *http.Request) bool {
	if r.Method != http.MethodGet {
		return r.Pattern == validateRoute || r.Pattern == "/v1/jobs" || strings.HasSuffix(r.Pattern, "/plan")
	}
	kind, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/v1/"), "/")
	return kind == "evaluation" || kind == "deployment" || kind == "allocation"
}

// refusePaging refuses what only a [listing] heeds.
func refusePaging(r *http.Request) error {
	unheeded := []string{"filter", "reverse"}
	if r.Pattern != volumeSnapshotRoute && r.Pattern != externalRoute {
		unheeded = append(unheeded, "per_page", "next_token")
	}
	for _, name := range unheeded {
		if value := r.URL.Query().Get(name); value != "" && value != "0" && value != "false" {
			return problem.New(problem.Invalid, "this route does not take the parameter %q", name)
		}
	}
	return nil
}

// blocking returns the index that the client has seen, or zero, and a context that ends with its wait.
func blocking(r *http.Request) (index int64, _ context.Context, _ context.CancelFunc, err error) {
	if index, err = numberParameter(r, "index"); err != nil {
		return 0, nil, nil, err
	}
	wait, err := time.ParseDuration(cmp.Or(r.URL.Query().Get("wait"), "0"))
	if err != nil || wait < 0 {
		return 0, nil, nil, problem.New(problem.Invalid, `the parameter "wait" must be a duration such as 30s`)
	}
	ctx, cancel := context.WithTimeout(r.Context(), min(cmp.Or(wait, maxWait), maxWait))
	return index, ctx, cancel, nil
}

// await returns the state, once it is past the request's index or its wait is over.
func (h *handler) await(r *http.Request) (model.State, error) {
	index, ctx, cancel, err := blocking(r)
	if err != nil {
		return model.State{}, err
	}
	defer cancel()
	if index == 0 {
		return h.server.State(), nil
	}
	return h.server.WaitPast(ctx, index), nil
}

// numberParameter is zero when the parameter is absent.
func numberParameter(r *http.Request, name string) (int64, error) {
	value, err := strconv.ParseInt(cmp.Or(r.URL.Query().Get(name), "0"), 10, 64)
	if err != nil || value < 0 {
		return 0, problem.New(problem.Invalid, "the parameter %q must be a whole number that is not negative", name)
	}
	return value, nil
}

// flagParameter is false when the parameter is absent.
func flagParameter(r *http.Request, name string) (bool, error) {
	value, err := strconv.ParseBool(cmp.Or(r.URL.Query().Get(name), "false"))
	if err != nil {
		return false, problem.New(problem.Invalid, "the parameter %q must be true or false", name)
	}
	return value, nil
}

func namespace(r *http.Request) string {
	return cmp.Or(r.URL.Query().Get("namespace"), model.DefaultNamespace)
}

// targetNamespace is where a submitted job or volume goes. Clients fill in "default"
// unasked, in the body or the query, so the other name wins over it.
func targetNamespace(r *http.Request, inBody string) (string, error) {
	switch inQuery := namespace(r); {
	case inBody == "" || inBody == model.DefaultNamespace:
		return inQuery, nil
	case inQuery == inBody || inQuery == model.DefaultNamespace:
		return inBody, nil
	default:
		return "", problem.New(problem.Invalid, "the request names the namespace %q, but its body names %q", inQuery, inBody)
	}
}

// allowedTarget is [targetNamespace], where the caller must have the right that the route could not check.
func allowedTarget(r *http.Request, inBody string, needed access.Need) (_ string, err error) {
	if needed.Name, err = targetNamespace(r, inBody); err != nil {
		return "", err
	}
	concerns(r, needed.Name, "")
	return needed.Name, grantOf(r).Check(needed)
}

// selection is what a listing asks for, of the namespaces in which the caller has the right.
type selection struct {
	namespace, prefix string
	grant             access.Grant
	right             model.Right
}

func selectionOf(r *http.Request, right model.Right) selection {
	return selection{namespace: namespace(r), prefix: prefixOf(r), grant: grantOf(r), right: right}
}

func prefixOf(r *http.Request) string { return r.URL.Query().Get("prefix") }

// covers reports whether a request for one namespace, or for all, is about the other.
func covers(asked, namespace string) bool { return asked == everyNamespace || asked == namespace }

func (s selection) spans(namespace string) bool {
	return covers(s.namespace, namespace) && s.grant.Allows(access.In(namespace, s.right))
}

func (s selection) has(namespace, id string) bool {
	return strings.HasPrefix(id, s.prefix) && s.spans(namespace)
}

// allowsStale takes the parameter without a value for true, as Nomad's clients send it.
// A write is never decided on a stale state.
func allowsStale(r *http.Request) (bool, error) {
	stale, err := flagParameter(r, "stale")
	query := r.URL.Query()
	return r.Method == http.MethodGet && (stale || query.Has("stale") && query.Get("stale") == ""), err
}

func requestSecrets(r *http.Request) (model.Secrets, error) {
	const name = "X-Nomad-CSI-Secrets"
	header := r.Header.Get(name)
	if header == "" {
		return nil, nil
	}
	secrets := model.Secrets{}
	for pair := range strings.SplitSeq(header, ",") {
		key, value, ok := strings.Cut(pair, "=")
		if !ok || key == "" {
			return nil, problem.New(problem.Invalid, "the header %s must read key=value,key=value; a value cannot hold a comma", name)
		}
		secrets[key] = value
	}
	return secrets, nil
}

// oneNamespace refuses "*" for what concerns a single namespace.
func oneNamespace(namespace, what string) error {
	if namespace == everyNamespace {
		return problem.New(problem.Invalid, "%s needs one namespace, not %q", what, everyNamespace)
	}
	return nil
}

// fromEnd reads the parameter "origin", which says from where an offset counts.
func fromEnd(r *http.Request) (bool, error) {
	origin := cmp.Or(r.URL.Query().Get("origin"), api.OriginStart)
	if origin != api.OriginStart && origin != api.OriginEnd {
		return false, problem.New(problem.Invalid, `the parameter "origin" must be start or end`)
	}
	return origin == api.OriginEnd, nil
}
