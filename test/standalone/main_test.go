// Package standalone tests the built binary in file mode, as an operator uses it.
package standalone

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"holdfast.dev/holdfast/daemon"
	"holdfast.dev/holdfast/test/internal/lab"
	"holdfast.dev/holdfast/vip"
)

func TestMain(m *testing.M) { lab.Main(m) }

// quiet is how long a test watches to see that nothing happens: many heartbeats, and two rounds of checks.
const quiet = 1500 * time.Millisecond

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func write(t *testing.T, path, text string) {
	t.Helper()
	lab.Must(t, os.WriteFile(path, []byte(text), 0o600))
}

func cli(t *testing.T, d *lab.Daemon, args ...string) string {
	t.Helper()
	out, err := d.CLI(args...)
	lab.Must(t, err)
	return out
}

// refused returns all that a failing command printed.
func refused(t *testing.T, d *lab.Daemon, args ...string) string {
	t.Helper()
	out, err := d.CLI(args...)
	if err == nil {
		t.Fatalf("holdfast %v succeeded: %s", args, out)
	}
	return out + err.Error()
}

// waitFor waits until the daemon's whole status meets a condition.
func waitFor(d *lab.Daemon, what string, condition func(daemon.Status) bool) (status daemon.Status) {
	d.WaitStatus(func(s lab.Status) error {
		status = daemon.Status{}
		if err := json.Unmarshal(s.JSON, &status); err != nil || !condition(status) {
			return errors.Join(fmt.Errorf("want %s, got %.3000s", what, s.JSON), err)
		}
		return nil
	})
	return status
}

func waitNoWarnings(d *lab.Daemon) daemon.Status {
	return waitFor(d, "no warnings", func(s daemon.Status) bool { return len(s.Warnings) == 0 })
}

// waitWarning waits for a warning that mentions all the parts.
func waitWarning(d *lab.Daemon, code vip.WarningCode, parts ...string) daemon.Status {
	return waitFor(d, fmt.Sprintf("the warning %s about %q", code, parts), func(s daemon.Status) bool {
		return slices.ContainsFunc(s.Warnings, func(w vip.Warning) bool {
			return w.Code == code && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(w.Message, part) })
		})
	})
}

// holdsOnly is a check of what a host's kernel has.
func holdsOnly(h *lab.Host, want ...netip.Addr) func() error {
	return func() error {
		if got := h.Addrs(); !slices.Equal(got, want) {
			return fmt.Errorf("%s holds %v, want %v", h, got, want)
		}
		return nil
	}
}

// loner is one daemon without gossip, which holds one address.
type loner struct {
	*lab.Daemon
	lab    *lab.Lab
	config string
	addr   netip.Addr
}

func newLoner(t *testing.T, flags ...string) *loner {
	l := lab.New(t)
	n := &loner{lab: l, addr: l.LAN.VIP(0)}
	n.config = l.WriteFile("config.yaml", lab.PoolConfig(n.addr))
	n.Daemon = l.AddHost("node").NewDaemon(append([]string{"--config", n.config}, flags...)...)
	return n
}

func startLoner(t *testing.T, flags ...string) *loner {
	n := newLoner(t, flags...)
	n.Start()
	n.waitHeld()
	return n
}

func (n *loner) waitHeld() {
	n.lab.WaitHolder(n.addr)
	waitFor(n.Daemon, "the address held", func(s daemon.Status) bool { return len(s.Addresses) > 0 && s.Addresses[0].Holder == s.Node })
}

// waitStored waits until the store has a move, and so also the config that led to it.
func waitStored(t *testing.T, d *lab.Daemon) {
	t.Helper()
	lab.Eventually(t, func() error {
		if moves, err := daemon.StoredHistory(d.StateDir); len(moves) == 0 {
			return errors.Join(errors.New("the store has no move"), err)
		}
		return nil
	})
}

// startSpread starts a cluster and waits until each node holds its share of the addresses.
func startSpread(t *testing.T, nodes, addresses int, flags ...string) (*lab.Lab, *lab.Cluster, []netip.Addr) {
	l := lab.New(t)
	addrs := l.LAN.VIPs(addresses)
	c := l.StartCluster(nodes, lab.PoolConfig(addrs...), append([]string{"--rebalance-delay=1s"}, flags...)...)
	lab.Eventually(t, l.Spread(addrs, c.Hosts...))
	c.WaitSettled()
	return l, c, addrs
}
