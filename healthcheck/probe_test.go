package healthcheck

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func TestProbe(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("/{$}", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("/query", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("full") != "1" {
			w.WriteHeader(http.StatusBadRequest)
		}
	})
	mux.Handle("/redirect", http.RedirectHandler("/missing", http.StatusFound))
	mux.HandleFunc("/cut", func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "10") })
	mux.HandleFunc("/hang", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })

	for _, scheme := range []Scheme{HTTP, HTTPS} {
		var connections atomic.Int64
		server := httptest.NewUnstartedServer(mux)
		server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
			if state == http.StateNew {
				connections.Add(1)
			}
		}
		if scheme == HTTPS {
			server.StartTLS()
		} else {
			server.Start()
		}
		transport := newTransport(time.Minute)
		check := func(path string, timeout time.Duration, want string) {
			t.Helper()
			target := Target{scheme, netip.MustParseAddrPort(server.Listener.Addr().String()), path}
			if got := fmt.Sprint(probe(t.Context(), transport, target, timeout)); !strings.Contains(got, want) {
				t.Errorf("%s: got %q, want %q", target, got, want)
			}
		}
		check("", time.Minute, "<nil>")
		check("query?full=1", time.Minute, "<nil>")
		check("/query", time.Minute, "status 400")
		check("/redirect", time.Minute, "<nil>")
		check("/cut", time.Minute, "incomplete response")
		if got := connections.Load(); got != 5 {
			t.Errorf("%s: 5 probes made %d connections", scheme, got)
		}
		check("/hang", 50*time.Millisecond, "no complete answer within 50ms")
		server.Close()
		check("", time.Minute, "connection refused")
	}
}
