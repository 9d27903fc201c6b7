package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"holdfast.dev/holdfast/daemon/internal/store"
	"holdfast.dev/holdfast/daemon/internal/unixsock"
)

// The local API is HTTP on a Unix socket. A success is JSON, and a failure is one line of text.
// A command of one release may meet a daemon of another, so paths and fields are only ever added.
const (
	pathStatus  = "/v1/status"
	pathHistory = "/v1/history"
	pathDrain   = "/v1/drain"
	pathUndrain = "/v1/undrain"
	pathMove    = "/v1/move"
	pathRelease = "/v1/release"
	pathLive    = "/v1/live"
	pathReady   = "/v1/ready"
)

// listen opens the status socket, the metrics port and the DNS ports.
func (s *session) listen(ctx context.Context) (closeAll func(), err error) {
	closeAPI, closeMetrics, closeDNS := func() {}, func() {}, func() {}
	listener, err := unixsock.Listen(ctx, s.options.Socket)
	switch {
	case diskRefuses(err):
		s.log.Error("running without the status socket", "reason", err)
	case errors.Is(err, unixsock.ErrInUse):
		return nil, fmt.Errorf("--socket %s: another daemon, with another --state-dir, is listening there", s.options.Socket)
	case err != nil:
		return nil, fmt.Errorf("--socket %s: %w", s.options.Socket, err)
	default:
		closeAPI = s.serve(listener, s.apiHandler())
	}
	if s.options.MetricsListen != "" {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.options.MetricsListen)
		if err != nil {
			closeAPI()
			return nil, fmt.Errorf("--metrics-listen: %w", err)
		}
		closeMetrics = s.serve(listener, s.metrics.handler())
	}
	if s.options.DNSListen != "" {
		if closeDNS, err = s.names.Listen(ctx, s.options.DNSListen); err != nil {
			closeMetrics()
			closeAPI()
			return nil, fmt.Errorf("--dns-listen: %w", err)
		}
	}
	return func() { closeDNS(); closeMetrics(); closeAPI() }, nil
}

// serve returns a function that frees the listener, and gives requests under way a moment to end.
func (p *process) serve(listener net.Listener, handler http.Handler) (stop func()) {
	server := &http.Server{
		Handler: handler, ErrorLog: slog.NewLogLogger(p.log.Handler(), slog.LevelDebug),
		ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 16 << 10,
	}
	go server.Serve(listener) //nolint:errcheck // It returns when it is closed.
	return func() {
		_ = listener.Close() // Serve may not have taken it yet
		ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			_ = server.Close()
		}
	}
}

func answer[T any](f func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		value, err := f(r)
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(value) // the client has gone
	}
}

func (s *session) apiHandler() http.Handler {
	statusAfter := func(change func(*http.Request) error) http.HandlerFunc {
		return answer(func(r *http.Request) (Status, error) {
			if err := change(r); err != nil {
				return Status{}, err
			}
			return s.status(r.Context())
		})
	}
	mux := s.probeHandler()
	mux.Handle("GET "+pathStatus, answer(func(r *http.Request) (Status, error) { return s.status(r.Context()) }))
	mux.Handle("GET "+pathHistory, answer(func(*http.Request) (any, error) { return s.history.list(), nil }))
	mux.Handle("POST "+pathDrain, statusAfter(func(r *http.Request) error {
		return s.startDrain(r.Context(), r.URL.Query().Get("force") == "true")
	}))
	mux.Handle("POST "+pathUndrain, statusAfter(func(r *http.Request) error { return s.setDrain(r.Context(), store.Drain{}) }))
	mux.Handle("POST "+pathMove, answer(func(r *http.Request) (struct{}, error) {
		return struct{}{}, s.move(r.Context(), r.URL.Query().Get("address"), r.URL.Query().Get("node"))
	}))
	mux.Handle("POST "+pathRelease, answer(func(r *http.Request) (struct{}, error) { return struct{}{}, s.releaseAll(r.Context()) }))
	return mux
}

func (s *session) releaseAll(ctx context.Context) error {
	if !s.options.fileMode() {
		return errors.New("in Kubernetes the daemon would only be restarted; uninstall Holdfast, or use `holdfast drain --force`")
	}
	s.release.raise()
	select {
	case <-s.stopped:
	case <-ctx.Done():
		return ctx.Err()
	}
	if !s.released {
		return errors.New("the daemon stopped for another reason first; try again")
	}
	return nil
}

func (p *process) probeHandler() *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle("GET "+pathLive, answer(func(r *http.Request) (role, error) { return p.role(r.Context()) }))
	mux.Handle("GET "+pathReady, answer(func(r *http.Request) (role, error) {
		role, err := p.role(r.Context())
		if role == roleStarting {
			err = errors.New("not ready: starting, or waiting for the running daemon to yield")
		}
		// The DaemonSet controller can lose its minReadySeconds timer, and only a change to a pod then wakes it.
		if limit := p.options.DormantReady; role == roleDormant && limit > 0 && time.Since(p.started)-time.Duration(p.dormantAt.Load()) > limit {
			err = fmt.Errorf("not ready: replaced by a daemon that has been running for over %s", limit)
		}
		return role, err
	}))
	return mux
}

type role string

const (
	roleStarting role = "starting"
	roleActive   role = "active"
	// A dormant daemon counts as ready at first: Kubernetes deletes an old pod that is not, and it could not resume.
	roleDormant  role = "dormant"
	roleStopping role = "stopping"
)

// role goes through the session's loop and the keeper's, so it hangs if either does.
func (p *process) role(ctx context.Context) (role, error) {
	s := p.session.Load()
	switch {
	case s == nil && p.dormant.Load():
		return roleDormant, nil
	case s == nil:
		return roleStarting, nil
	}
	if _, err := s.status(ctx); err != nil {
		select {
		case <-s.stopping:
			return roleStopping, nil
		default:
			return "", err
		}
	}
	return roleActive, nil
}
