// Package faults shows, on real daemons and kernels, the hard cases of docs/ownership.md.
// The tests assert outcomes; how long things take is the benchmark's business.
package faults

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"holdfast.dev/holdfast/test/internal/lab"
	"holdfast.dev/holdfast/vip"
)

func TestMain(m *testing.M) { lab.Main(m) }

// quietTime is many times what a failover takes, so a move that was going to happen has.
const quietTime = 2500 * time.Millisecond

// noRebalance keeps a recovered node's share from being mistaken for a fault's effect.
const noRebalance = "--rebalance-delay=10m"

// scene is a settled cluster with one address, a client that sends to it, and a record of the kernels.
type scene struct {
	*lab.Lab
	t       *testing.T
	cluster *lab.Cluster
	addr    netip.Addr
	holder  *lab.Host
	others  []*lab.Host
	client  *lab.Host
	stream  *lab.Stream
	watch   *lab.Watcher
}

func newScene(t *testing.T, flags ...string) *scene {
	t.Helper()
	t.Parallel()
	l := lab.New(t)
	return stage(t, l, l.AddNodes(3), l.LAN, flags...)
}

// twoNetworks has gossip on the nodes' first legs and the address on their second.
func twoNetworks(t *testing.T, flags ...string) *scene {
	t.Helper()
	t.Parallel()
	l := lab.New(t)
	public := l.AddNetwork(lab.SecondSubnet)
	return stage(t, l, l.AddNodes(3, public), public, flags...)
}

func stage(t *testing.T, l *lab.Lab, nodes []*lab.Host, network *lab.Network, flags ...string) *scene {
	t.Helper()
	s := &scene{Lab: l, t: t, addr: network.VIP(0)}
	s.cluster = l.NewCluster(nodes, lab.PoolConfig(s.addr), append([]string{noRebalance}, flags...)...)
	s.cluster.Start()
	s.cluster.WaitSettled()
	s.holder = l.WaitHolder(s.addr)
	s.others = s.cluster.Except(s.holder)
	if len(nodes) > 1 {
		for _, d := range s.cluster.Daemons {
			d.WaitStatus(hasSuccessor(s.addr))
		}
		lab.Eventually(t, lifetimeWithin(s.holder, s.addr, 0, 20*time.Second))
	}
	s.client = network.AddHost("client")
	s.stream = s.client.StreamEvery(s.addr, 5*time.Millisecond)
	s.watch = l.Watch(s.addr)
	return s
}

func (s *scene) daemon() *lab.Daemon { return s.cluster.On(s.holder) }

// undisturbed requires that the address has not stirred and the client has lost nothing.
func (s *scene) undisturbed() {
	s.t.Helper()
	lab.Consistently(s.t, quietTime, s.watch.Unchanged)
	must(s.t, s.stream.NothingLost())
}

// servedBy waits until h alone has the address, and the client's datagrams reach it.
func (s *scene) servedBy(h *lab.Host) {
	s.t.Helper()
	lab.Eventually(s.t, s.HeldBy(s.addr, h))
	lab.Eventually(s.t, s.reaches(h))
}

func (s *scene) reaches(h *lab.Host) func() error {
	return func() error {
		if err := s.stream.Flowing(time.Second); err != nil {
			return err
		}
		return expect(s.stream.Receiver() == h, "the client reaches %v, not %v", s.stream.Receiver(), h)
	}
}

// takenOver waits for another node to serve the client, whether or not the old holder has let go.
func (s *scene) takenOver() (successor *lab.Host) {
	s.t.Helper()
	lab.Eventually(s.t, func() error {
		i := slices.IndexFunc(s.others, func(h *lab.Host) bool { return h.Holds(s.addr) })
		if i < 0 {
			return fmt.Errorf("none of %v has %s", s.others, s.addr)
		}
		successor = s.others[i]
		return s.reaches(successor)()
	})
	return successor
}

func (s *scene) moves(want int) {
	s.t.Helper()
	if moves := s.watch.Moves(); len(moves) != want {
		s.t.Fatalf("want %d moves, got %v", want, moves)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

func hasSuccessor(addr netip.Addr) func(lab.Status) error {
	return func(s lab.Status) error { return expect(s.Address(addr).Successor != "", "%s has no successor", addr) }
}

func inState(addr netip.Addr, want vip.State) func(lab.Status) error {
	return func(s lab.Status) error { return expect(s.Address(addr).State == want, "got %+v", s.Address(addr)) }
}

func noWarnings(s lab.Status) error { return expect(len(s.Warnings) == 0, "warnings: %v", s.Warnings) }

// lifetimeWithin checks the lifetime that the kernel has left on an address.
func lifetimeWithin(h *lab.Host, addr netip.Addr, low, high time.Duration) func() error {
	return func() error {
		addrs, err := h.Netlink().AddrList(nil, 0)
		for _, a := range addrs {
			if left := time.Duration(a.ValidLft) * time.Second; a.IP.Equal(addr.AsSlice()) && a.Label != sideDevice {
				return expect(low <= left && left <= high, "%s has %s left on %s", addr, left, h)
			}
		}
		return expect(false, "%s is not on %s (%v)", addr, h, err)
	}
}
