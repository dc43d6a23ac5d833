package httpapi

import (
	"net/http"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/nomadcompat"
	"github.com/berth-project/berth/internal/plan/access"
)

func listJobEvals(s model.State, r *http.Request) ([]*nomadcompat.EvalView, error) {
	job, err := findJob(s, r)
	if err != nil {
		return nil, err
	}
	evals := []*nomadcompat.EvalView{}
	for eval := range s.JobEvals(job.Key) {
		evals = append(evals, nomadcompat.NewEvalViews(s, eval)...)
	}
	return evals, nil
}

func listEvals(s model.State, r *http.Request) ([]*nomadcompat.EvalView, error) {
	query := r.URL.Query()
	wanted, evals := selectionOf(r, access.ReadJob), []*nomadcompat.EvalView{}
	for job := range s.Jobs() {
		if id := query.Get("job"); id != "" && id != job.Key.ID {
			continue
		}
		for eval := range s.JobEvals(job.Key) {
			if wanted.has(job.Key.Namespace, string(eval.ID)) || wanted.has(job.Key.Namespace, string(nomadcompat.TwinEval(eval.ID))) {
				evals = append(evals, nomadcompat.NewEvalViews(s, eval)...)
			}
		}
	}
	status := query.Get("status")
	return slices.DeleteFunc(evals, func(e *nomadcompat.EvalView) bool {
		return status != "" && e.Status != status || !wanted.has(e.Namespace, e.ID)
	}), nil
}

func getEval(s model.State, r *http.Request) (*nomadcompat.EvalView, error) {
	id := model.EvalID(r.PathValue("id"))
	if eval := s.Eval(id); eval != nil {
		return nomadcompat.NewEvalView(s, eval), nil
	}
	if blocked := nomadcompat.NewBlockedEvalView(s, s.Eval(nomadcompat.TwinEval(id))); blocked != nil {
		return blocked, nil
	}
	return nil, notFound("evaluation", string(id))
}

func listEvalAllocs(s model.State, r *http.Request) ([]*nomadcompat.AllocStubView, error) {
	eval, err := getEval(s, r)
	if err != nil {
		return nil, err
	}
	job := model.JobKey{Namespace: eval.Namespace, ID: eval.JobID}
	return allocStubs(s, s.JobAllocs(job), func(a *model.Alloc) bool { return string(a.Eval) == eval.ID }), nil
}

func (h *handler) evaluateJob(r *http.Request) (*api.JobRegisterResponse, error) {
	body, err := decodeOptional[api.JobEvaluateRequest](r)
	if err != nil {
		return nil, err
	}
	eval, err := h.server.EvaluateJob(r.Context(), jobKey(r), body.EvalOptions.ForceReschedule)
	if err != nil {
		return nil, err
	}
	return &api.JobRegisterResponse{EvalID: string(eval.ID), EvalCreateIndex: uint64(eval.CreateIndex)}, nil
}
