package standalone

import (
	"fmt"
	"net/netip"
	"testing"

	"holdfast.dev/holdfast/daemon"
	"holdfast.dev/holdfast/healthcheck"
	"holdfast.dev/holdfast/test/internal/lab"
)

func waitVerdict(d *lab.Daemon, verdict healthcheck.Verdict) daemon.Status {
	return waitFor(d, "one check that is "+string(verdict), func(s daemon.Status) bool {
		return len(s.Checks) == 1 && s.Checks[0].Verdict == verdict
	})
}

func TestChecksMoveAddresses(t *testing.T) {
	t.Parallel()
	for failure, fail := range map[string]func(*lab.Server){
		"status 503":                   func(s *lab.Server) { s.Respond(503) },
		"connection refused":           (*lab.Server).Refuse,
		"no complete answer within 2s": (*lab.Server).Hang,
	} {
		t.Run(failure, func(t *testing.T) {
			t.Parallel()
			l := lab.New(t)
			addr, hosts := l.LAN.VIP(0), l.AddNodes(2)
			servers := map[*lab.Host]*lab.Server{hosts[0]: hosts[0].ServeHTTP(8080), hosts[1]: hosts[1].ServeHTTP(8080)}
			c := l.NewCluster(hosts, lab.Config(lab.Pool{Name: "web", Addrs: []netip.Addr{addr}, Fields: []string{lab.HTTPCheck(8080)}}), "--rebalance-delay=1s")
			c.Start()
			c.WaitSettled()
			first := l.WaitHolder(addr)

			watcher := l.Watch()
			servers[first].RespondOnce(503)
			lab.Consistently(t, quiet, watcher.Unchanged)

			fail(servers[first])
			second := l.WaitHolder(addr, first)
			waitWarning(c.On(first), daemon.WarningCheckFailing, `"web"`)
			contains(t, cli(t, c.On(first), "status"), failure)
			c.WaitSettled()
			if reason := c.On(second).Status().Address(addr).Reason; reason != "unhealthy" {
				t.Errorf("the reason for the move is %q", reason)
			}

			watcher = l.Watch()
			servers[second].Respond(500)
			waitVerdict(c.On(second), healthcheck.Unhealthy)
			lab.Consistently(t, quiet, watcher.Unchanged) // with nobody healthy, it stays up

			servers[first].Respond(302)
			lab.Eventually(t, l.HeldBy(addr, first))
		})
	}
}

func TestImplicitCheck(t *testing.T) {
	t.Parallel()
	n := newLoner(t)
	other := n.lab.LAN.VIP(1)
	write(t, n.config, lab.Config(lab.Pool{Name: "a", Addrs: []netip.Addr{n.addr}}, lab.Pool{Name: "b", Addrs: []netip.Addr{other}}))
	n.Start()
	lab.Eventually(t, holdsOnly(n.Host, n.addr, other))
	status := waitVerdict(n.Daemon, healthcheck.Unhealthy)
	if check := status.Checks[0]; check.Target != "https://127.0.0.1:443/healthz" || fmt.Sprint(check.Pools) != "[a b]" {
		t.Errorf("the check is %+v", check)
	}
	waitNoWarnings(n.Daemon)
	n.Host.ServeHTTPS(443)
	waitVerdict(n.Daemon, healthcheck.Healthy)
}

func TestChecksIgnoreAProxyInTheEnvironment(t *testing.T) {
	t.Parallel()
	n := newLoner(t)
	server, proxy := n.Host.ServeHTTP(8080), n.Host.ServeHTTP(3128)
	n.Env = []string{"HTTP_PROXY=http://127.0.0.1:3128", "NO_PROXY=", "no_proxy="}
	write(t, n.config, lab.Config(lab.Pool{Name: "web", Addrs: []netip.Addr{n.addr}, Fields: []string{lab.HTTPCheck(8080)}}))
	n.Start()
	contains(t, waitVerdict(n.Daemon, healthcheck.Healthy).Checks[0].Target, n.Host.Addr.String())
	direct, path := server.Requests()
	if proxied, _ := proxy.Requests(); proxied > 0 || direct == 0 || path != "/healthz" {
		t.Errorf("%d requests to the proxy, and %d to the server, for %q", proxied, direct, path)
	}
}
