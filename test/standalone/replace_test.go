package standalone

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"holdfast.dev/holdfast/daemon"
	"holdfast.dev/holdfast/test/internal/lab"
	"holdfast.dev/holdfast/vip"
)

// another prepares a daemon like d on the same node, as a pod of a DaemonSet would be run.
func another(d *lab.Daemon, instance string) *lab.Daemon {
	next := d.Host.NewDaemon()
	next.Args = append(slices.Clone(d.Args), "--replace", "--instance", instance, "--probe-socket", probeSocket(d, instance))
	return next
}

func probeSocket(d *lab.Daemon, instance string) string {
	return filepath.Join(d.Host.Dir, instance+".sock")
}

func replace(t *testing.T, d *lab.Daemon, instance string) *lab.Daemon {
	t.Helper()
	next := another(d, instance)
	next.Start()
	waitRole(t, next, instance, "active")
	return next
}

// waitRole waits until both probes of an instance pass with this role.
func waitRole(t *testing.T, d *lab.Daemon, instance, want string) {
	t.Helper()
	client := daemon.Client{Socket: probeSocket(d, instance)}
	lab.Eventually(t, func() error {
		live, liveErr := client.Live(t.Context())
		ready, readyErr := client.Ready(t.Context())
		if live != want || ready != want {
			return errors.Join(fmt.Errorf("%s on %s is %q and %q, want %s", instance, d.Host, live, ready, want), liveErr, readyErr)
		}
		return nil
	})
}

func waitActive(d *lab.Daemon) {
	waitFor(d, "its own PID", func(s daemon.Status) bool { return s.PID == d.PID() })
}

// service is a cluster of first instances, with a client that would notice any move.
type service struct {
	*lab.Cluster
	t           *testing.T
	lab         *lab.Lab
	client      *lab.Host
	watcher     *lab.Watcher
	streams     []*lab.Stream
	connections []lab.Echo
}

func startService(t *testing.T, nodes int) *service {
	l := lab.New(t)
	addrs := l.LAN.VIPs(3 * nodes)
	config := lab.Config(
		lab.Pool{Name: "unchecked", Addrs: addrs[:nodes], Fields: []string{lab.NoCheck}},
		lab.Pool{Name: "passing", Addrs: addrs[nodes : 2*nodes], Fields: []string{lab.HTTPCheck(8080)}},
		lab.Pool{Name: "failing", Addrs: addrs[2*nodes:]},
	)
	c := l.NewCluster(l.AddNodes(nodes), config, "--rebalance-delay=1s", "--metrics-listen=:9000")
	for i, d := range c.Daemons {
		c.Daemons[i] = another(d, "old")
		d.Host.ServeHTTP(8080)
		d.Host.ServeEcho()
	}
	c.Start()
	for pool := range slices.Chunk(addrs, nodes) {
		lab.Eventually(t, l.Spread(pool, c.Hosts...))
	}
	c.WaitSettled()
	s := &service{Cluster: c, t: t, lab: l, client: l.AddHost("client"), watcher: l.Watch()}
	for _, addr := range addrs {
		s.connections = append(s.connections, s.client.DialEcho(addr))
	}
	for _, addr := range addrs[:nodes] {
		s.streams = append(s.streams, s.client.StreamEvery(addr, 2*time.Millisecond))
	}
	return s
}

func (s *service) undisturbed() error {
	for _, conn := range s.connections {
		if err := conn.Intact(); err != nil {
			return err
		}
	}
	return s.watcher.Unchanged()
}

// finish outlasts any address that nobody renews, and checks that the client noticed nothing.
func (s *service) finish() {
	s.t.Helper()
	s.WaitSettled()
	lab.Consistently(s.t, vip.DefaultAddressLifetime+quiet, s.undisturbed)
	for _, stream := range s.streams {
		lab.Must(s.t, stream.NothingLost())
	}
}

func TestRolloutDisturbsNothing(t *testing.T) {
	t.Parallel()
	s := startService(t, 3)
	for i, old := range s.Daemons {
		s.Daemons[i] = replace(t, old, "new")
		waitRole(t, old, "old", "dormant")
		contains(t, cli(t, old, "probe", "live", "--probe-socket", probeSocket(old, "old")), "dormant")
		waitActive(s.Daemons[i])
		lab.Must(t, s.undisturbed())
		if code := old.Stop(); code != 0 {
			t.Errorf("the dormant daemon exited with %d", code)
		}
		_, err := s.client.Get("http://" + old.Host.Addr.String() + ":9000/metrics")
		lab.Must(t, err)
	}
	s.finish()

	s.Hosts[0].PowerOff() // the successors are whole members
	lab.Eventually(t, s.lab.Spread(s.lab.LAN.VIPs(3), s.Hosts[1:]...))
}

func TestCrashLoopingSuccessor(t *testing.T) {
	t.Parallel()
	s := startService(t, 2)
	old := s.Daemons[0]
	successor := another(old, "new")
	for range 3 {
		successor.Start()
		waitActive(successor)
		successor.Kill()
		waitActive(old)
	}
	// One fails before it asks to take over, and one after, on the echo server's port.
	for _, flag := range []string{"--heartbeat=0", "--metrics-listen=:7"} {
		failing := another(old, "new")
		failing.Args = append(failing.Args, flag)
		failing.Start()
		if code := failing.Wait(); code != 1 {
			t.Errorf("with %s it exited with %d", flag, code)
		}
		waitRole(t, old, "old", "active")
	}
	s.finish()
}

func TestRollback(t *testing.T) {
	t.Parallel()
	s := startService(t, 2)
	old := s.Daemons[0]

	// Undone while the old pod is still there: the new one is stopped.
	successor := replace(t, old, "new")
	waitRole(t, old, "old", "dormant")
	successor.Stop()
	waitRole(t, old, "old", "active")

	// The old container restarts beside its successor.
	successor = replace(t, old, "newer")
	old.Kill()
	old.Start()
	waitRole(t, old, "old", "dormant")
	waitActive(successor)
	old.Stop()

	// Undone later: the old release comes back as a new pod.
	s.Daemons[0] = replace(t, old, "old-again")
	successor.Stop()
	s.finish()
}

func TestSecondDaemonNeedsReplace(t *testing.T) {
	t.Parallel()
	n := startLoner(t)
	watcher := n.lab.Watch()
	contains(t, refused(t, n.Daemon, n.Args...), "another holdfast daemon is running", "pass --replace")
	contains(t, refused(t, n.Daemon, append(slices.Clone(n.Args), "--state-dir", n.StateDir+"-2")...), "another --state-dir")
	waitActive(n.Daemon)

	successor := n.Host.NewDaemon("--config", n.config, "--replace")
	successor.Start()
	waitActive(successor)
	successor.Kill()
	waitActive(n.Daemon)
	n.waitHeld()
	lab.Must(t, watcher.Unchanged())
	if info, err := os.Stat(n.Socket); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the socket must be for root alone: %v, %v", info, err)
	}
}

func TestSuccessorIsNotReadyUntilItTakesOver(t *testing.T) {
	t.Parallel()
	n := startLoner(t)
	n.Freeze()
	successor := another(n.Daemon, "new")
	successor.Start()
	socket := probeSocket(successor, "new")
	lab.Eventually(t, func() error {
		_, err := successor.CLI("probe", "live", "--probe-socket", socket)
		return err
	})
	contains(t, refused(t, successor, "probe", "ready", "--probe-socket", socket), "not ready")
	n.Thaw()
	waitRole(t, successor, "new", "active")
}

func TestResumeOutwaitsABusyPort(t *testing.T) {
	t.Parallel()
	n := startLoner(t, "--metrics-listen=:9000")
	successor := n.Host.NewDaemon("--config", n.config, "--replace")
	successor.Start()
	waitActive(successor)
	lingering := n.Host.Listen("tcp", ":9000")
	successor.Kill()
	n.WaitLog("cannot resume yet")
	lab.Must(t, lingering.Close())
	waitActive(n.Daemon)
}

func TestDormantReadyRunsOut(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	first := l.NewCluster(l.AddNodes(1), lab.PoolConfig(l.LAN.VIP(0)), "--dormant-ready=3s").Daemons[0]
	old := replace(t, first, "old")
	client := daemon.Client{Socket: probeSocket(old, "old")}
	for range 2 { // the time counts afresh after it has resumed
		start := time.Now()
		successor := replace(t, first, "new")
		lab.Eventually(t, func() error {
			if role, err := client.Ready(t.Context()); err == nil || !strings.Contains(err.Error(), "replaced by") {
				return errors.Join(fmt.Errorf("the old daemon is %q", role), err)
			}
			return nil
		})
		if took := time.Since(start); took < 3*time.Second {
			t.Errorf("it was ready for only %s", took)
		}
		contains(t, cli(t, old, "probe", "live", "--probe-socket", client.Socket), "dormant")
		successor.Kill()
		waitRole(t, old, "old", "active")
	}
}

func TestReplacementIsNoSetback(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	c := l.StartCluster(2, lab.PoolConfig(l.LAN.VIP(0)), "--rebalance-delay=1h")
	first := c.On(c.Except(l.WaitHolder(l.LAN.VIP(0)))[0])
	for _, instance := range []string{"second", "third"} {
		successor := replace(t, first, instance)
		lab.Eventually(t, func() error {
			page := cli(t, successor, "status")
			if !strings.Contains(page, "gets its share in 59m") {
				return fmt.Errorf("want a wait of one delay, got:\n%s", page)
			}
			return nil
		})
	}
}
