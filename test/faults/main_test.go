// Package faults shows, on real daemons and kernels, the hard cases of docs/ownership.md.
// Most run twice: on nodes with only IPv4, and on nodes with only IPv6.
// The tests assert outcomes; how long things take is the benchmark's business.
package faults

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/vishvananda/netlink"

	"holdfast.dev/holdfast/test/internal/lab"
	"holdfast.dev/holdfast/vip"
)

// More labs at once would keep daemons waiting for the kernel's one lock on links and addresses.
func TestMain(m *testing.M) { lab.MainParallel(m, 24) }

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

func newScene(t *testing.T, l *lab.Lab, flags ...string) *scene {
	t.Helper()
	return stage(t, l, l.AddNodes(3), l.LAN, flags...)
}

// twoNetworks has gossip on the nodes' first legs and the address on their second.
func twoNetworks(t *testing.T, l *lab.Lab, flags ...string) *scene {
	t.Helper()
	public := l.AddSecondNetwork()
	return stage(t, l, l.AddNodes(3, public), public, flags...)
}

func stage(t *testing.T, l *lab.Lab, nodes []*lab.Host, network *lab.Network, flags ...string) *scene {
	t.Helper()
	addr := network.VIP(0)
	return watchOver(t, l, l.NewCluster(nodes, lab.PoolConfig(addr), append([]string{noRebalance}, flags...)...), network, addr)
}

// watchOver starts a cluster, and makes a scene around one of its addresses.
func watchOver(t *testing.T, l *lab.Lab, c *lab.Cluster, network *lab.Network, addr netip.Addr) *scene {
	t.Helper()
	s := &scene{Lab: l, t: t, cluster: c, addr: addr}
	s.cluster.Start()
	s.cluster.WaitSettled()
	s.holder = l.WaitHolder(s.addr)
	s.others = s.cluster.Except(s.holder)
	if len(c.Hosts) > 1 {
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
	lab.Must(s.t, s.stream.NothingLost())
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

func isEligible(addr netip.Addr) func(lab.Status) error {
	return func(s lab.Status) error { return expect(s.Address(addr).Eligible, "got %+v", s.Address(addr)) }
}

func noWarnings(s lab.Status) error { return expect(len(s.Warnings) == 0, "warnings: %v", s.Warnings) }

// lifetimeWithin checks the lifetime that the kernel has left on an address.
func lifetimeWithin(h *lab.Host, addr netip.Addr, low, high time.Duration) func() error {
	return func() error {
		a, err := onLeg(h, addr)
		if err != nil {
			return err
		}
		left := time.Duration(a.ValidLft) * time.Second
		return expect(low <= left && left <= high, "%s has %s left on %s", addr, left, h)
	}
}

// onLeg returns the kernel's entry for an address, leaving out copies on side devices.
func onLeg(h *lab.Host, addr netip.Addr) (netlink.Addr, error) {
	var err error
	for _, leg := range h.Legs {
		var addrs []netlink.Addr
		addrs, err = h.Netlink().AddrList(leg.Link(), netlink.FAMILY_ALL)
		if i := slices.IndexFunc(addrs, func(a netlink.Addr) bool { return a.IP.Equal(addr.AsSlice()) }); i >= 0 {
			return addrs[i], nil
		}
	}
	return netlink.Addr{}, errors.Join(fmt.Errorf("%s is not on %s", addr, h), err)
}

// byFamily chooses by the LAN's first family.
func byFamily[T any](l *lab.Lab, v4, v6 T) T { return lab.Pick(l.LAN.Stack(), v4, v6)[0] }

// offLink is an address on none of the lab's networks.
func offLink(l *lab.Lab) netip.Addr {
	return netip.MustParseAddr(byFamily(l, "198.18.0.5", "2001:db8:ff::5"))
}

func sentBy(frames []lab.Frame, leg *lab.Leg) []lab.Frame {
	return slices.DeleteFunc(frames, func(f lab.Frame) bool { return !slices.Equal(f.Source, leg.MAC) })
}

// cached is a check: the host's neighbour cache has the address at the holder's MAC.
func cached(h *lab.Host, addr netip.Addr, holder *lab.Host) func() error {
	return func() error {
		mac := h.Neighbour(addr)
		return expect(slices.Equal(mac, holder.Legs[0].MAC), "%s has %s at %q, not at %s", h, addr, mac, holder)
	}
}
