package httpapi

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/hashicorp/nomad/api"

	"github.com/berth-project/berth/internal/model"
	"github.com/berth-project/berth/internal/plan/access"
	"github.com/berth-project/berth/internal/problem"
)

// The types of token.
const clientToken, managementToken = "client", "management"

// showToken has a secret to show only to the caller who has just made it, or sent it.
func showToken(t *model.Token, secret string) *api.ACLToken {
	view := &api.ACLToken{
		AccessorID: t.Accessor, SecretID: secret, Name: t.Name, Type: clientToken, Policies: t.Policies, Global: t.Global, CreateTime: t.Created,
		CreateIndex: uint64(t.CreateIndex), ModifyIndex: uint64(t.ModifyIndex),
	}
	if t.Management {
		view.Type = managementToken
	}
	if !t.Expires.IsZero() {
		view.ExpirationTime, view.ExpirationTTL = new(t.Expires), t.Expires.Sub(t.Created)
	}
	return view
}

func tokenPlace(t *api.ACLToken) string { return byAge(t.CreateIndex, t.AccessorID) }

func listTokens(s model.State, r *http.Request) (all []*api.ACLToken, _ error) {
	for t := range s.Tokens() {
		if strings.HasPrefix(t.Accessor, prefixOf(r)) {
			all = append(all, showToken(t, ""))
		}
	}
	return all, nil
}

func ownToken(_ model.State, g access.Grant, r *http.Request) error {
	if g.Token == nil || g.Token.Accessor != r.PathValue("id") {
		return g.Lacks("a management token, or the token itself")
	}
	return nil
}

func getToken(s model.State, r *http.Request) (*api.ACLToken, error) {
	t := s.Token(r.PathValue("id"))
	if t == nil {
		return nil, access.NoToken()
	}
	return showToken(t, ""), nil
}

func getOwnToken(_ model.State, r *http.Request) (*api.ACLToken, error) {
	t := grantOf(r).Token
	if t == nil { // ACLs were turned off while the request waited.
		return nil, access.NoToken()
	}
	return showToken(t, secretOf(r)), nil
}

func (h *handler) bootstrap(r *http.Request) (_ *api.ACLToken, err error) {
	body := new(api.BootstrapRequest)
	if r.ContentLength != 0 {
		if body, err = decodeExactly[api.BootstrapRequest](r); err != nil {
			return nil, err
		}
	}
	secret := cmp.Or(body.BootstrapSecret, uuid.NewString())
	if parsed, err := uuid.Parse(secret); err != nil || !strings.EqualFold(parsed.String(), secret) {
		return nil, problem.New(problem.Invalid, "invalid acl token: the secret must be a random UUID")
	}
	t, err := h.server.Bootstrap(r.Context(), secret)
	if err != nil {
		return nil, err
	}
	concerns(r, "", t.Accessor)
	return showToken(t, secret), nil
}

// applyToken creates a token unless the request names one.
func (h *handler) applyToken(r *http.Request) (*api.ACLToken, error) {
	body, err := decodeExactly[api.ACLToken](r)
	if err != nil {
		return nil, err
	}
	wanted := model.Token{
		Accessor: cmp.Or(r.PathValue("id"), body.AccessorID), Digest: access.Digest(body.SecretID),
		Name: body.Name, Management: body.Type == managementToken, Policies: body.Policies, Global: body.Global, Created: time.Now().UTC(),
	}
	if stored := h.server.State().Token(wanted.Accessor); stored != nil {
		wanted.Created = stored.Created
	}
	if body.ExpirationTTL != 0 {
		wanted.Expires = wanted.Created.Add(body.ExpirationTTL)
	}
	if at := body.ExpirationTime; at != nil && !at.IsZero() {
		if body.ExpirationTTL != 0 && !at.Equal(wanted.Expires) {
			return nil, problem.New(problem.Invalid, "give a token an ExpirationTime or an ExpirationTTL, not both")
		}
		wanted.Expires = at.UTC()
	}
	var t *model.Token
	var secret string
	switch {
	case body.Type != clientToken && body.Type != managementToken:
		err = problem.New(problem.Invalid, "a token's Type must be %s or %s", clientToken, managementToken)
	case len(body.Roles) > 0:
		err = problem.New(problem.Invalid, "ACL roles are not supported yet").Fix("Give the token the role's policies.")
	case cmp.Or(body.AccessorID, wanted.Accessor) != wanted.Accessor:
		err = problem.New(problem.Invalid, "the URL and the body name different tokens")
	case wanted.Accessor != "":
		t, err = h.server.UpdateToken(r.Context(), wanted)
	case body.SecretID != "":
		err = problem.New(problem.Invalid, "a new token cannot be given its SecretID")
	default:
		secret = uuid.NewString()
		wanted.Digest = access.Digest(secret)
		t, err = h.server.CreateToken(r.Context(), wanted)
	}
	if err != nil {
		return nil, err
	}
	concerns(r, "", t.Accessor)
	return showToken(t, secret), nil
}

func (h *handler) deleteToken(r *http.Request) (done, error) {
	return done{}, h.server.DeleteToken(r.Context(), r.PathValue("id"))
}
