package httpapi_test

import (
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/problem"
	"github.com/berth-project/berth/internal/wire"
)

func TestANodeGetsOnlyTheVariablesThatItsTemplatesName(t *testing.T) {
	f := start(t)
	require.NoError(t, f.server.ApplyNamespace(t.Context(), model.Namespace{Name: "other"}))
	for _, key := range []model.VariableKey{{Namespace: "default", Path: "mine"}, {Namespace: "default", Path: "theirs"}, {Namespace: "other", Path: "abroad"}} {
		_, err := f.server.PutVariable(t.Context(), key, model.Secrets{"a": "1"}, nil)
		require.NoError(t, err)
	}
	job := newJob("web")
	job.TaskGroups[0].Tasks[0].Templates = []*api.Template{{DestPath: new("x"), EmbeddedTmpl: new(`{{ nomadVar "mine" }}{{ nomadVar "abroad@other" }}`)}}
	f.submit(job)
	var alloc model.AllocID
	for a := range f.server.State().Allocs() {
		alloc = a.ID
	}
	found, err := f.link.Lookup(t.Context(), wire.Query{Alloc: alloc, Subject: wire.OneVariable, Name: "mine"})
	require.NoError(t, err)
	require.Equal(t, model.Secrets{"a": "1"}, found.Variables[0].Items)
	found, err = f.link.Lookup(t.Context(), wire.Query{Alloc: alloc, Subject: wire.OneVariable, Name: "abroad"})
	require.NoError(t, err)
	require.Empty(t, found.Variables)
	for _, query := range []wire.Query{
		{Alloc: alloc, Subject: wire.OneVariable, Name: "theirs"}, {Alloc: alloc, Subject: wire.VariableList},
		{Alloc: alloc, Subject: wire.Services}, {Alloc: "another", Subject: wire.OneVariable, Name: "mine"},
	} {
		_, err := f.link.Lookup(t.Context(), query)
		require.True(t, problem.Is(err, problem.Untrusted), "%v: %v", query, err)
	}
	require.ErrorContains(t, f.server.DeleteNamespace(t.Context(), "other"), `still holds variable "abroad"`)
}
