package services

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/berth-project/berth/internal/model"
)

const (
	// mostOutput bounds what one answer adds to an allocation's status.
	mostOutput    = 1024
	mostRedirects = 10
)

// answer is the outcome of one probe.
type answer struct {
	health model.CheckHealth
	output string
	code   int
}

// probe asks once, within the check's timeout.
func probe(ctx context.Context, host Host, check *model.Check) answer {
	ctx, cancel := context.WithTimeout(ctx, check.Timeout)
	defer cancel()
	var got answer
	var err error
	switch address := net.JoinHostPort(check.Address, check.Port); check.Type {
	case model.HTTPCheck:
		got, err = probeHTTP(ctx, address, check)
	case model.TCPCheck:
		got, err = probeTCP(ctx, address)
	case model.GRPCCheck:
		got, err = probeGRPC(ctx, address, check)
	case model.ScriptCheck:
		got, err = probeScript(ctx, host, check)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		got = answer{health: model.CheckCritical, output: fmt.Sprintf("no answer within %s", check.Timeout)}
	case err != nil:
		got = answer{health: model.CheckCritical, output: err.Error()}
	}
	got.output = strings.TrimSpace(strings.ToValidUTF8(got.output[:min(len(got.output), mostOutput)], ""))
	return got
}

func tlsConfig(check *model.Check) *tls.Config {
	return &tls.Config{ServerName: check.TLSServerName, InsecureSkipVerify: check.TLSSkipVerify}
}

func probeHTTP(ctx context.Context, address string, check *model.Check) (answer, error) {
	scheme := "http://"
	if check.TLS {
		scheme = "https://"
	}
	target := scheme + address + "/" + strings.TrimPrefix(check.Path, "/")
	request, err := http.NewRequestWithContext(ctx, cmp.Or(check.Method, http.MethodGet), target, strings.NewReader(check.Body))
	if err != nil {
		return answer{}, errors.New("the check's method, address or path is malformed")
	}
	for name, values := range check.Header {
		for _, value := range values {
			request.Header.Add(name, value)
		}
	}
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	client := http.Client{
		Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: tlsConfig(check)},
		CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
			switch {
			case next.URL.Host != address:
				return http.ErrUseLastResponse
			case len(earlier) >= mostRedirects:
				return errors.New("too many redirects")
			}
			return nil
		},
	}
	reply, err := client.Do(request)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err // The path may hold a secret.
	}
	if err != nil {
		return answer{}, err
	}
	defer reply.Body.Close()
	got := answer{health: model.CheckPassing, output: reply.Status, code: reply.StatusCode}
	if reply.StatusCode >= http.StatusBadRequest {
		body, _ := io.ReadAll(io.LimitReader(reply.Body, mostOutput)) // The status is the verdict.
		got.health, got.output = model.CheckCritical, reply.Status+"\n"+string(body)
	}
	if reply.StatusCode == http.StatusTooManyRequests {
		got.health = model.CheckWarning
	}
	return got, nil
}

func probeTCP(ctx context.Context, address string) (answer, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return answer{}, err
	}
	defer conn.Close()
	return answer{health: model.CheckPassing, output: "connected to " + address}, nil
}

func probeGRPC(ctx context.Context, address string, check *model.Check) (answer, error) {
	security := insecure.NewCredentials()
	if check.TLS {
		security = credentials.NewTLS(tlsConfig(check))
	}
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(security), grpc.WithNoProxy())
	if err != nil {
		return answer{}, err
	}
	defer conn.Close()
	reply, err := health.NewHealthClient(conn).Check(ctx, &health.HealthCheckRequest{Service: check.GRPCService})
	if err != nil {
		return answer{}, err
	}
	if reply.GetStatus() != health.HealthCheckResponse_SERVING {
		return answer{}, errors.New(reply.GetStatus().String())
	}
	return answer{health: model.CheckPassing, output: reply.GetStatus().String()}, nil
}

func probeScript(ctx context.Context, host Host, check *model.Check) (answer, error) {
	var output head
	code, err := host.Exec(ctx, check.Task, check.Command, &output)
	got := answer{health: model.CheckCritical, output: cmp.Or(string(output), fmt.Sprint("exit code ", code))}
	switch code {
	case 0:
		got.health = model.CheckPassing
	case 1:
		got.health = model.CheckWarning
	}
	return got, err
}

// head keeps the beginning of what is written to it.
type head []byte

func (h *head) Write(data []byte) (int, error) {
	*h = append(*h, data[:min(len(data), mostOutput-len(*h))]...)
	return len(data), nil
}
