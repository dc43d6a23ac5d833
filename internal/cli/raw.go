package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
)

// rawRequest is for a route that streams, which the API's client cannot do.
func (c *client) rawRequest(ctx context.Context, method, path string, query url.Values, body io.Reader) (*http.Request, error) {
	query.Set("namespace", c.namespace)
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(c.address, "/")+path+"?"+query.Encode(), body)
	if err == nil && c.token != "" {
		request.Header.Set("X-Nomad-Token", c.token)
	}
	return request, err
}

func (c *client) sendRaw(request *http.Request) (*http.Response, error) {
	const longestRefusal = 64 << 10
	response, err := c.api.Raw().Do(request)
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return nil, unreachable(c.address)
	} else if err != nil {
		return nil, cmp.Or(c.explainTLS(err), fmt.Errorf("the agent gave no reply: %w", err))
	}
	if response.StatusCode == http.StatusOK {
		return response, nil
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(response.Body, longestRefusal)) // Any part of it is better than none.
	if len(text) == 0 {
		text = []byte(response.Status)
	}
	return nil, refusal{status: response.StatusCode, text: string(text)}
}

// download copies the body of a route, which is a file or a log.
func (c *client) download(ctx context.Context, w io.Writer, what, path string) error {
	body, err := c.api.Raw().Response(path, c.queryOptions(ctx))
	if err != nil {
		return c.explain(err)
	}
	defer body.Close()
	if _, err := io.Copy(w, body); err != nil {
		return fmt.Errorf("the %s broke off: %w", what, err)
	}
	return nil
}
