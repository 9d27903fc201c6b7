package faults

import (
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"holdfast.dev/holdfast/test/internal/lab"
	"holdfast.dev/holdfast/vip"
)

// ipv6Scene is three nodes with only IPv6, and a setting of each under /proc/sys/net/ipv6/conf.
func ipv6Scene(t *testing.T, setting, value string, flags ...string) *scene {
	t.Helper()
	t.Parallel()
	l := lab.NewWith(t, lab.IPv6)
	nodes := l.AddNodes(3)
	for _, h := range nodes {
		h.Sysctl("ipv6/conf/"+setting, value)
	}
	return stage(t, l, nodes, l.LAN, flags...)
}

func TestIPv6AddressIsUsableWhileTheOldHolderHasIt(t *testing.T) {
	// Duplicate detection would outlast the test.
	s := ipv6Scene(t, "eth0/dad_transmits", "200")
	s.daemon().Stop()
	second := s.takenOver()
	lab.Must(t, s.stream.NothingLost())
	lab.Must(t, expect(len(s.watch.Overlaps()) > 0, "the handover broke before it made"))
	s.daemon().Start()
	s.cluster.WaitSettled()
	s.cluster.On(second).WaitStatus(hasSuccessor(s.addr))

	// And when the two copies meet after a split.
	s.holder, s.others = second, s.cluster.Except(second)
	second.Unplug()
	third := s.takenOver()
	s.daemon().WaitWarning(vip.WarnLinkUnreachable)
	second.Plug()
	s.servedBy(third)
	lab.Must(t, s.watch.NeverTentative())
}

func TestThirdHostsDuplicateDetectionLoses(t *testing.T) {
	s := ipv6Scene(t, "eth0/accept_dad", "1")
	s.watch.Close()
	third := s.AddHost("third")
	third.Sysctl("ipv6/conf/eth0/dad_transmits", "30")
	lab.Must(t, third.Netlink().AddrAdd(third.Legs[0].Link(), &netlink.Addr{IPNet: netlink.NewIPNet(s.addr.AsSlice())}))
	lab.Eventually(t, func() error {
		a, _ := onLeg(third, s.addr)
		return expect(a.Flags&unix.IFA_F_DADFAILED != 0, "its copy has the flags %#x", a.Flags)
	})
	s.watch = s.Watch(s.addr)
	s.undisturbed()
	s.daemon().WaitStatus(noWarnings)

	// A copy that failed answers nobody, so it is no obstacle.
	s.holder.PowerOff()
	s.takenOver()
}

// A router forwards what it gets for an address that it no longer has, and neighbours that hear
// from it without the router flag drop their routes through it.
func TestIPv6HolderIsARouterOrNot(t *testing.T) {
	t.Parallel()
	for _, forwarding := range []string{"0", "1"} {
		t.Run("forwarding="+forwarding, func(t *testing.T) {
			s := ipv6Scene(t, "all/forwarding", forwarding, "--address-lifetime=3s")
			sniffer := s.client.Legs[0].Sniff()
			s.daemon().Stop()
			second := s.takenOver()
			lab.Must(t, s.stream.NothingLost())
			s.holder, s.others = second, s.cluster.Except(second)
			s.daemon().WaitStatus(hasSuccessor(s.addr))
			lab.Eventually(t, lifetimeWithin(second, s.addr, 0, 3*time.Second))

			w := s.Watch(s.addr)
			s.daemon().Kill()
			s.servedBy(s.takenOver())
			lab.Must(t, w.NeverTwo())
			announcements := sniffer.Announcements(s.addr)
			lab.Must(t, expect(len(announcements) > 1, "announcements: %+v", announcements))
			for _, f := range announcements {
				lab.Must(t, expect(f.Override && f.Router == (forwarding == "1"), "wrong flags: %+v", f))
			}
		})
	}
}

func TestSwitchThatSnoopsMLD(t *testing.T) {
	t.Parallel()
	l := lab.NewWith(t, lab.IPv6)
	l.LAN.SnoopMLD()
	nodes, stranger, observer := l.AddNodes(3), l.AddHost("stranger").Legs[0], l.AddHost("observer").Legs[0]
	addr, used := l.LAN.VIP(0), l.LAN.VIP(1)
	stranger.AddAddr(lab.Single(used))
	// Snooping is in force once a question reaches the address's owner and nobody else.
	lab.Eventually(t, func() error {
		heard, overheard := stranger.Sniff(), nodes[0].Legs[0].Sniff()
		defer heard.Close()
		defer overheard.Close()
		observer.Ask(used)
		return expect(len(sentBy(heard.Frames(), observer)) > 0 && len(sentBy(overheard.Frames(), observer)) == 0, "the switch does not snoop yet")
	})

	strangers := l.Watch(used)
	s := watchOver(t, l, l.NewCluster(nodes, lab.PoolConfig(addr, used), noRebalance), l.LAN, addr)
	s.daemon().WaitStatus(inState(used, vip.StateInUse))

	// With messages blocked, the probes alone must keep the address in place, fail it over, and end the split.
	for _, h := range nodes {
		h.Block(lab.Traffic{Port: lab.GossipPort})
	}
	s.daemon().WaitWarning(vip.WarnPeerUnreachable)
	s.undisturbed()
	lab.Must(t, strangers.Unchanged())
	s.holder.Unplug()
	s.takenOver()
	s.holder.Plug()
	winner := l.WaitHolder(addr)
	s.servedBy(winner)
	l.AddHost("newcomer").Stream(addr)
	lab.Eventually(t, l.HeldBy(used, stranger.Host))
}
