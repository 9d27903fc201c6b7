package standalone

import (
	"encoding/pem"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"holdfast.dev/holdfast/daemon"
	"holdfast.dev/holdfast/healthcheck"
	"holdfast.dev/holdfast/test/internal/lab"
)

func TestARequiredCheckWithdrawsTheAddress(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		hosts, addr := l.AddNodes(2), l.LAN.VIP(0)
		c := l.NewCluster(hosts, poolWith([]netip.Addr{addr}, "healthcheck: {tcpSocket: {port: 5432}, required: true}"))
		watcher := l.Watch()
		c.Start()
		waitWarning(c.Daemons[0], daemon.WarningCheckFailing, "tcp://"+netip.AddrPortFrom(hosts[0].Addr, 5432).String(), "required")
		lab.Consistently(t, quiet, watcher.Unchanged)

		server := hosts[1].ServeHTTP(5432)
		server.Respond(500) // which a TCP check does not see
		lab.Eventually(t, l.HeldBy(addr, hosts[1]))
		server.Refuse()
		lab.Eventually(t, l.HeldBy(addr))
		contains(t, cli(t, c.Daemons[1], "status"), "connection refused")
		hosts[0].ServeHTTP(5432)
		lab.Eventually(t, l.HeldBy(addr, hosts[0]))
	})
}

// Each verdict is tied to a count of probes, not to a time: the server holds back the probe that would change it.
func TestRiseFallIntervalAndTimeout(t *testing.T) {
	t.Parallel()
	n := newLoner(t)
	statuses := make(chan int)
	serve(t, n.Host, func(w http.ResponseWriter, r *http.Request) {
		select {
		case status := <-statuses:
			w.WriteHeader(status)
		case <-r.Context().Done():
		}
	}).Start()
	check := func(settings string) {
		write(t, n.config, poolWith([]netip.Addr{n.addr}, "healthcheck: {httpGet: {scheme: HTTP, port: 8443}, "+settings+"}"))
	}
	// answer gives each probe its status, once the daemon has counted the one before.
	answer := func(status, times int, want healthcheck.Verdict) {
		t.Helper()
		var last daemon.CheckStatus
		for range times {
			before := waitFor(n.Daemon, "a check", func(s daemon.Status) bool { return len(s.Checks) == 1 }).Checks[0].LastProbe
			statuses <- status
			last = waitFor(n.Daemon, "one more probe", func(s daemon.Status) bool { return s.Checks[0].LastProbe.After(before) }).Checks[0]
		}
		if last.Verdict != want {
			t.Fatalf("after %d more answers of %d the check is %+v, want it %s", times, status, last, want)
		}
	}
	check("interval: 300ms, timeout: 1h, rise: 5, fall: 4")
	n.Start()
	answer(200, 1, healthcheck.Healthy)
	answer(500, 3, healthcheck.Healthy)
	answer(500, 1, healthcheck.Unhealthy)
	answer(200, 4, healthcheck.Unhealthy)
	answer(200, 1, healthcheck.Healthy)

	check("interval: 1h, timeout: 50ms, fall: 1")
	first := waitFor(n.Daemon, "a timeout", func(s daemon.Status) bool { return s.Checks[0].Error == "no complete answer within 50ms" }).Checks[0]
	lab.Consistently(t, quiet, func() error {
		if now := waitVerdict(n.Daemon, healthcheck.Unhealthy).Checks[0]; !now.LastProbe.Equal(first.LastProbe) {
			return fmt.Errorf("with an interval of an hour, a probe at %s followed one at %s", now.LastProbe, first.LastProbe)
		}
		return nil
	})
}

// serve returns a server for port 8443 that is still to be started. With TLS, its certificate is for example.com.
func serve(t *testing.T, h *lab.Host, handler http.HandlerFunc) *httptest.Server {
	server := &httptest.Server{
		Listener: h.Listen("tcp", ":8443"),
		Config:   &http.Server{Handler: handler, ReadHeaderTimeout: lab.Patience, ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)},
	}
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server
}

func TestHeadersAndCABundle(t *testing.T) {
	t.Parallel()
	const secret = "Bearer hush-hush"
	n := newLoner(t, "--metrics-listen=[::1]:9000", "--log-level=debug")
	var passed atomic.Int64
	server := serve(t, n.Host, func(w http.ResponseWriter, r *http.Request) {
		if r.Host != "example.com" || r.TLS.ServerName != "example.com" || r.Header.Get("Authorization") != secret {
			w.WriteHeader(http.StatusForbidden)
		} else {
			passed.Add(1)
		}
	})
	server.StartTLS()
	own := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	stranger, err := os.ReadFile("testdata/other-ca.pem")
	lab.Must(t, err)

	var pools []lab.Pool
	want := map[string]string{}
	for name, c := range map[string]struct {
		host, token string
		bundle      []byte
		failure     string
	}{
		"good":      {"example.com", secret, own, ""},
		"token":     {"example.com", secret + "-old", own, "status 403"},
		"name":      {"example.org", secret, own, "not example.org"},
		"authority": {"example.com", secret, stranger, "unknown authority"},
	} {
		want[fmt.Sprintf("https://%s:8443/#%s", n.Host.Addr, name)] = c.failure
		pools = append(pools, lab.Pool{Name: name, Addrs: []netip.Addr{n.lab.LAN.VIP(len(pools))}, Fields: []string{fmt.Sprintf(
			"healthcheck: {httpGet: {port: 8443, caBundle: %q, httpHeaders: [{name: Host, value: %s}, {name: Authorization, value: %s}]}}", c.bundle, c.host, c.token)}})
	}
	write(t, n.config, lab.Config(pools...))
	n.Start()
	waitFor(n.Daemon, fmt.Sprint("the failures ", want), func(s daemon.Status) bool {
		for _, check := range s.Checks {
			failure, known := want[check.Target]
			if !known || !strings.Contains(check.Error, failure) || check.Verdict != map[bool]healthcheck.Verdict{true: "healthy", false: "unhealthy"}[failure == ""] {
				return false
			}
		}
		return len(s.Checks) == len(want) && passed.Load() > 0
	})
	metrics, err := n.Host.Get("http://[::1]:9000/metrics")
	lab.Must(t, err)
	contains(t, metrics, `#good"} 1`, `#token"} 0`)
	if shown := metrics + n.Logs() + cli(t, n.Daemon, "status", "-o", "json"); strings.Contains(shown, "hush") {
		t.Errorf("a header's value shows in:\n%s", shown)
	}
}
