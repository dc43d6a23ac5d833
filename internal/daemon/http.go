package daemon

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"

	"github.com/berth-project/berth/internal/httpapi"
	"github.com/berth-project/berth/internal/httpapi/admit"
	"github.com/berth-project/berth/internal/ui"
)

// listenHTTP opens the API's port, with TLS if that is asked for.
func (a *agent) listenHTTP(ctx context.Context) (net.Listener, error) {
	c := a.config
	if missing := c.unprotected(); missing != "" {
		a.log.Warn("the HTTP API is open to the network without "+missing, "address", c.BindAddr)
	}
	if !c.TLS.HTTP {
		return listen(ctx, "http", c.BindAddr, c.HTTPPort)
	}
	certs := &certificates{files: c.TLS, log: a.log}
	if err := certs.load(); err != nil {
		return nil, err
	}
	listener, err := listen(ctx, "http", c.BindAddr, c.HTTPPort)
	if err != nil {
		return nil, err
	}
	// Whatever renews Nomad's certificates sends this signal, which must not end the agent.
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	a.onStop(func() { signal.Stop(hangUps) })
	return tls.NewListener(listener, &tls.Config{GetConfigForClient: certs.current}), nil
}

// front is all that the port serves, from the moment that it is open.
func (a *agent) front() http.Handler {
	trail := &auditTrail{dir: a.dir.audit(), fileBytes: auditFileBytes, log: a.log}
	return httpapi.Audit(httpapi.Shield(ui.Before(a.gate), a.config.HTTPNames), trail.record)
}

// serve answers requests until ctx ends. Those under way are cut off, which loses
// nothing: what they asked for is either stored or not.
func serve(ctx context.Context, listener net.Listener, handler http.Handler, log *slog.Logger) error {
	api := &http.Server{Handler: handler, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn)}
	admit.Usual().Apply(api)
	defer context.AfterFunc(ctx, func() { _ = api.Close() })() // Serve reports what matters.
	if err := api.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve the HTTP API: %w", err)
	}
	return nil
}
