package faults

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/vishvananda/netlink"

	"holdfast.dev/holdfast/test/internal/lab"
	"holdfast.dev/holdfast/vip"
)

const (
	sideDevice = "kube-ipvs0"
	permanent  = 24 * time.Hour
	forever    = time.Duration(1<<63 - 1)
)

func TestDeletedAddressIsRestored(t *testing.T) {
	// The slow heartbeat keeps a busy test machine from losing the race against a standby's poll.
	s := newScene(t, "--heartbeat=1s")
	const deletions = 5
	for range deletions {
		s.holder.Legs[0].DeleteAddr(lab.Single(s.addr))
		lab.Eventually(t, s.HeldBy(s.addr, s.holder))
	}
	s.daemon().WaitStatus(func(st lab.Status) error { return expect(st.Counters.Restored == deletions, "%+v", st.Counters) })
	s.servedBy(s.holder)
	s.moves(0)
}

func TestRenamedInterfaceKeepsItsAddress(t *testing.T) {
	s := newScene(t, "--address-lifetime=20s")
	if err := s.holder.Netlink().LinkSetName(s.holder.Legs[0].Link(), "public"); err != nil {
		lab.Skip(t, "this kernel cannot rename a link that is up: %v", err)
	}
	renamed := func(st lab.Status) error {
		return expect(st.Address(s.addr).Interface == "public" && st.Address(s.addr).Holder == s.holder.Name, "%+v", st.Address(s.addr))
	}
	s.daemon().WaitStatus(renamed)
	s.daemon().Kill()
	s.daemon().Start()
	s.daemon().WaitStatus(renamed)
	s.undisturbed()
}

func TestLinkLossIsNoticedAfterAFloodOfEvents(t *testing.T) {
	s := twoNetworks(t, "--address-lifetime=20s")
	s.daemon().Freeze()
	handle := s.holder.Netlink()
	veth := &netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: "noise"}, PeerName: "noise-peer"}
	must(t, handle.LinkAdd(veth))
	// Each change is an event of some 2 KiB, and together they overflow the daemon's 8 MiB buffer.
	for i := range 6000 {
		must(t, handle.LinkSetAlias(veth, fmt.Sprint(i)))
		if i == 0 {
			must(t, handle.LinkSetUp(veth))
		}
		must(t, handle.LinkSetMTU(veth, 1400+i%2))
	}
	s.holder.Legs[1].CutCarrier()
	s.daemon().Thaw()
	s.daemon().WaitStatus(func(st lab.Status) error {
		return expect(strings.Contains(st.Address(s.addr).Eligibility, "no carrier"), "%+v", st.Address(s.addr))
	})
	must(t, expect(!s.holder.Holds(s.addr), "still held without carrier"))
	s.takenOver()
}

func TestOwnAddressStaysFirstAndIsTheSource(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	l.AddGateway()
	s := stage(t, l, l.AddNodes(1), l.LAN)
	leg, handle := s.holder.Legs[0], s.holder.Netlink()
	for _, target := range []netip.Addr{s.client.Addr, netip.MustParseAddr("198.18.0.1")} {
		routes, err := handle.RouteGet(target.AsSlice())
		must(t, err)
		must(t, expect(routes[0].Src.Equal(leg.Addr.AsSlice()), "the source towards %s is %s", target, routes[0].Src))
	}
	leg.DeleteAddr(leg.Prefix())
	leg.AddAddr(leg.Prefix())
	lab.Eventually(t, func() error {
		addrs, _ := handle.AddrList(leg.Link(), netlink.FAMILY_V4)
		return expect(len(addrs) == 2 && addrs[0].IP.Equal(leg.Addr.AsSlice()), "addresses: %v", addrs)
	})
	s.servedBy(s.holder)
}

func TestNodesOwnAddressesAreRefused(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	nodes := l.AddNodes(2)
	good, broadcast := l.LAN.VIP(0), l.LAN.Addr(255)
	c := l.NewCluster(nodes, lab.PoolConfig(good, nodes[0].Addr, nodes[1].Addr, broadcast))
	c.Start()
	l.WaitHolder(good)
	refused := func() {
		for _, addr := range []netip.Addr{nodes[0].Addr, nodes[1].Addr, broadcast} {
			c.Daemons[0].WaitStatus(inState(addr, vip.StateRefused))
		}
	}
	refused()
	for _, h := range nodes {
		must(t, lifetimeWithin(h, h.Addr, permanent, forever)())
	}
	// Nor does a node's address become free when the node dies.
	nodes[1].PowerOff()
	c.Daemons[0].WaitWarning(vip.WarnPeerUnreachable)
	lab.Consistently(t, quietTime, func() error { return expect(len(nodes[0].Addrs()) == 1, "node-1 has %v", nodes[0].Addrs()) })
	refused()
}

func TestAddressInUseIsLeftAloneUntilFreed(t *testing.T) {
	t.Parallel()
	for _, where := range []string{"stranger", "node-1"} {
		t.Run(where, func(t *testing.T) {
			t.Parallel()
			l := lab.New(t)
			nodes, _ := l.AddNodes(3), l.AddHost("stranger")
			user, addrs := l.Host(where).Legs[0], l.LAN.VIPs(4)
			for _, addr := range addrs {
				user.AddAddr(lab.Single(addr))
			}
			w := l.Watch()
			c := l.NewCluster(nodes, lab.PoolConfig(addrs...))
			c.Start()
			for _, d := range c.Daemons {
				if warning := d.WaitWarning(vip.WarnAddressInUse); !strings.Contains(warning.Message, user.MAC.String()) {
					t.Fatal(warning.Message)
				}
			}
			lab.Consistently(t, quietTime, w.Unchanged)
			must(t, lifetimeWithin(user.Host, addrs[0], permanent, forever)())

			user.DeleteAddr(lab.Single(addrs[2]))
			c.Daemons[1].WaitStatus(inState(addrs[2], vip.StateHeld))
			c.Daemons[1].WaitStatus(inState(addrs[0], vip.StateInUse))
			must(t, l.HeldBy(addrs[0], user.Host)())
		})
	}
}

func TestTakesOverFromKeepalived(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	nodes, addr := l.AddNodes(3), l.LAN.VIP(0)
	keepalived := nodes[0].StartKeepalived(lab.Keepalived{Addrs: []netip.Addr{addr}, Priority: 150, Master: true, Interval: 100 * time.Millisecond})
	lab.Eventually(t, l.HeldBy(addr, nodes[0]))
	w := l.Watch(addr)
	c := l.NewCluster(nodes, lab.PoolConfig(addr))
	c.Start()
	for _, d := range c.Daemons {
		d.WaitStatus(inState(addr, vip.StateInUse))
	}
	c.Daemons[0].Restart()
	lab.Consistently(t, quietTime, w.Unchanged)
	must(t, lifetimeWithin(nodes[0], addr, permanent, forever)())
	keepalived.Stop()
	c.Daemons[1].WaitStatus(inState(addr, vip.StateHeld))
	l.WaitHolder(addr)
	must(t, w.NeverTwo())
}

func TestForeignAnnouncementIsAnswered(t *testing.T) {
	s := newScene(t)
	sniffer := s.client.Legs[0].Sniff()
	liar := s.AddHost("liar").Legs[0]
	const lies = 200
	for range lies {
		liar.Announce(s.addr)
	}
	s.servedBy(s.holder)
	lab.Consistently(t, quietTime, s.watch.Unchanged)
	answers := 0
	for _, f := range sniffer.Frames() {
		if f.Kind == lab.Announcement && f.Source.String() != liar.MAC.String() {
			answers++
		}
	}
	must(t, expect(answers > 0 && answers < lies/4, "%d answers to %d announcements", answers, lies))
}

func TestSideCopiesDoNotBlockTakeover(t *testing.T) {
	t.Parallel()
	for _, ignore := range []string{"0", "1"} {
		t.Run("arp_ignore="+ignore, func(t *testing.T) {
			t.Parallel()
			l := lab.New(t)
			nodes, addr := l.AddNodes(3), l.LAN.VIP(0)
			for _, h := range nodes {
				h.Sysctl("ipv4/conf/all/arp_ignore", ignore)
				device := &netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: sideDevice}}
				must(t, h.Netlink().LinkAdd(device))
				must(t, h.Netlink().AddrAdd(device, &netlink.Addr{IPNet: netlink.NewIPNet(addr.AsSlice())}))
			}
			s := stage(t, l, nodes, l.LAN, "--address-lifetime=3s")
			s.daemon().WaitWarning(vip.WarnSideCopy)
			// Its kernel answers for ever after, but counts only until our copy must have expired.
			s.daemon().Kill()
			s.takenOver()
			must(t, s.watch.NeverTwo())
			for _, h := range nodes {
				device, err := h.Netlink().LinkByName(sideDevice)
				must(t, err)
				copies, err := h.Netlink().AddrList(device, netlink.FAMILY_V4)
				must(t, expect(err == nil && len(copies) == 1 && time.Duration(copies[0].ValidLft)*time.Second > permanent, "%s has %v (%v)", h, copies, err))
			}
		})
	}
}
