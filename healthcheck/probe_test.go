package healthcheck

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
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
		check := func(path string, timeout time.Duration, want string) {
			t.Helper()
			target := Target{Scheme: scheme, Addr: netip.MustParseAddrPort(server.Listener.Addr().String()), Path: path, Timeout: timeout}
			if got := fmt.Sprint(newProbe(target)(t.Context())); !strings.Contains(got, want) {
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

func TestSwitchOfProtocolIsACompleteResponse(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(10 * time.Second))
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		if _, err := io.Copy(io.Discard, conn); err != nil {
			t.Errorf("the probe did not hang up: %v", err)
		}
	}))
	defer server.Close()
	target := Target{
		Scheme: HTTP, Addr: netip.MustParseAddrPort(server.Listener.Addr().String()), Timeout: time.Minute,
		Headers: Headers{}.With("Connection", "Upgrade").With("Upgrade", "websocket"),
	}
	if err := newProbe(target)(t.Context()); err != nil {
		t.Error(err)
	}
}

func TestHeadersAndCertificates(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if got := fmt.Sprint(r.Host, " ", r.TLS.ServerName, " ", r.Header["User-Agent"], r.Header["X-Key"]); r.URL.Path == "/strict" && got != "example.com:8443 example.com [me] [a b]" {
			t.Errorf("the server got %s", got)
		}
	}))
	defer server.Close()
	own := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	host := func(name string) Headers { return Headers{}.With("host", name) }
	for _, test := range []struct {
		target Target
		want   string
	}{
		{Target{Path: "strict", Label: "web", CABundle: own, Headers: host("example.com:8443").With("user-agent", "me").With("X-Key", "a").With("X-Key", "b")}, "<nil>"},
		{Target{CABundle: base64.StdEncoding.EncodeToString([]byte("# ours\n" + own))}, "<nil>"},
		{Target{CABundle: own, Headers: host("example.org")}, "not example.org"},
		{Target{Headers: host("example.org")}, "<nil>"},
		{Target{CABundle: "/etc/ca.crt"}, "has no certificate"},
		{Target{CABundle: own + own[:100]}, "cut off"},
		{Target{CABundle: strings.ReplaceAll(own, "\n", " ")}, "line breaks"},
		{Target{CABundle: own + strings.ReplaceAll(own, "CERTIFICATE", "PRIVATE KEY")}, "leave keys out"},
		{Target{CABundle: strings.Replace(own, "MII", "AAA", 1)}, "damaged"},
	} {
		test.target.Scheme, test.target.Addr, test.target.Timeout = HTTPS, netip.MustParseAddrPort(server.Listener.Addr().String()), time.Minute
		if got := fmt.Sprint(newProbe(test.target)(t.Context())); !strings.Contains(got, test.want) {
			t.Errorf("%#v: got %q, want %q", test.target, got, test.want)
		}
	}
}

func TestHeaderValuesAreNotPrinted(t *testing.T) {
	target := sample
	target.Headers, target.Label = Headers{}.With("Authorization", "secret"), "web"
	if got := fmt.Sprintf("%v %+v", target, target.Headers); got != "http://127.0.0.1:80/#web Authorization" {
		t.Errorf("got %s", got)
	}
}
