package faults

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"holdfast.dev/holdfast/test/internal/lab"
	"holdfast.dev/holdfast/vip"
)

const (
	sideDevice = "kube-ipvs0"
	permanent  = 24 * time.Hour
	forever    = time.Duration(1<<63 - 1)
)

func TestDeletedAddressIsRestored(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		// The slow heartbeat keeps a busy test machine from losing the race against a standby's poll.
		s := newScene(t, l, "--heartbeat=1s")
		const deletions = 5
		sniffer := s.client.Legs[0].Sniff()
		for range deletions {
			before := len(sniffer.Announcements(s.addr))
			s.holder.Legs[0].DeleteAddr(lab.Single(s.addr))
			lab.Eventually(t, s.HeldBy(s.addr, s.holder))
			lab.Eventually(t, func() error { return expect(len(sniffer.Announcements(s.addr)) > before, "no announcement") })
		}
		s.daemon().WaitStatus(func(st lab.Status) error { return expect(st.Counters.Restored == deletions, "%+v", st.Counters) })
		s.servedBy(s.holder)
		s.moves(0)
	})
}

func TestRenamedInterfaceKeepsItsAddress(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		s := newScene(t, l, "--address-lifetime=20s")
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
	})
}

func TestLinkLossIsNoticedAfterAFloodOfEvents(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		s := twoNetworks(t, l, "--address-lifetime=20s")
		s.daemon().Freeze()
		handle := s.holder.Netlink()
		veth := &netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: "noise"}, PeerName: "noise-peer"}
		lab.Must(t, handle.LinkAdd(veth))
		// Each change is an event of some 2 KiB, and together they overflow the daemon's 8 MiB buffer.
		for i := range 6000 {
			lab.Must(t, handle.LinkSetAlias(veth, fmt.Sprint(i)))
			if i == 0 {
				lab.Must(t, handle.LinkSetUp(veth))
			}
			lab.Must(t, handle.LinkSetMTU(veth, 1400+i%2))
		}
		s.holder.Legs[1].CutCarrier()
		s.daemon().Thaw()
		s.daemon().WaitStatus(func(st lab.Status) error {
			return expect(strings.Contains(st.Address(s.addr).Eligibility, "no carrier"), "%+v", st.Address(s.addr))
		})
		// A status is answered before that turn's decisions are carried out, and the next one after.
		s.daemon().Status()
		lab.Must(t, expect(!s.holder.Holds(s.addr), "still held without carrier"))
		s.takenOver()
	})
}

func TestAddressIsNeverTheSource(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		l.AddGateway()
		s := stage(t, l, l.AddNodes(2), l.LAN, "--address-lifetime=3s")
		// Long enough for renewals. IPv6 favours the longest common prefix, so one target is next to the address.
		lab.Consistently(t, quietTime, func() error {
			for _, target := range []netip.Addr{s.client.Addr, s.addr.Next(), offLink(l)} {
				routes, err := s.holder.Netlink().RouteGet(target.AsSlice())
				if err != nil || !routes[0].Src.Equal(s.holder.Addr.AsSlice()) {
					return errors.Join(fmt.Errorf("the route to %s is %v", target, routes), err)
				}
			}
			return nil
		})
		lab.Must(t, s.watch.Unchanged())
	})
}

// Programs that detect a node's address take the first in IPv4, and pass over deprecated ones in IPv6.
func TestOwnAddressStaysTheNodesAfterBeingAddedAgain(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		s := stage(t, l, l.AddNodes(1), l.LAN)
		leg := s.holder.Legs[0]
		leg.DeleteAddr(leg.Prefix())
		leg.AddAddr(leg.Prefix())
		lab.Eventually(t, func() error {
			addrs, _ := s.holder.Netlink().AddrList(leg.Link(), netlink.FAMILY_ALL)
			first := slices.IndexFunc(addrs, func(a netlink.Addr) bool { return a.Flags&unix.IFA_F_DEPRECATED == 0 })
			return expect(s.holder.Holds(s.addr) && first >= 0 && addrs[first].IP.Equal(leg.Addr.AsSlice()), "addresses: %v", addrs)
		})
		s.servedBy(s.holder)
	})
}

func TestLinkThatGoesDownComesBackEligible(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		s := twoNetworks(t, l)
		leg := s.holder.Legs[1]
		lab.Must(t, s.holder.Netlink().LinkSetDown(leg.Link()))
		successor := s.takenOver()
		lab.Eventually(t, s.HeldBy(s.addr, successor))
		lab.Must(t, s.holder.Netlink().LinkSetUp(leg.Link()))
		if s.addr.Is6() { // the kernel has flushed all its IPv6 addresses
			leg.AddAddr(leg.Prefix())
		}
		s.daemon().WaitStatus(isEligible(s.addr))
		s.moves(1)
		for _, h := range s.others {
			s.cluster.On(h).Stop()
		}
		s.servedBy(s.holder)
	})
}

func TestRefusedAddGoesToAnotherNodeAndIsExplained(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		addr := l.LAN.VIP(0)
		c := l.NewCluster(l.AddNodes(2), lab.PoolConfig(addr), noRebalance)
		refused := c.Daemons[0]
		refused.ForbidAddingAddresses()
		refused.Start()
		if w := refused.WaitWarning(vip.WarnAddressRejected); !strings.Contains(w.Message, addr.String()) || !strings.Contains(w.Message, "permission denied") {
			t.Error(w.Message)
		}
		if a := refused.Status().Address(addr); a.State == vip.StateHeld {
			t.Errorf("no kernel has the address, but status says %+v", a)
		}
		c.Start()
		lab.Eventually(t, l.HeldBy(addr, c.Hosts[1]))
		c.WaitSettled()

		// Nor does a handover to that node lose the address.
		stream := l.AddHost("client").StreamEvery(addr, 5*time.Millisecond)
		c.Daemons[1].Stop()
		lab.Consistently(t, quietTime, l.HeldBy(addr, c.Hosts[1]))
		lab.Must(t, stream.NothingLost())
	})
}

func TestNodesOwnAddressesAreRefused(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		nodes := l.AddNodes(2)
		// The broadcast address, or that of every router on the link.
		good, shared := l.LAN.VIP(0), l.LAN.Addr(byFamily(l, 255, 0))
		c := l.NewCluster(nodes, lab.PoolConfig(good, nodes[0].Addr, nodes[1].Addr, shared))
		c.Start()
		l.WaitHolder(good)
		refused := func() {
			for _, addr := range []netip.Addr{nodes[0].Addr, nodes[1].Addr, shared} {
				c.Daemons[0].WaitStatus(inState(addr, vip.StateRefused))
			}
		}
		refused()
		for _, h := range nodes {
			lab.Must(t, lifetimeWithin(h, h.Addr, permanent, forever)())
		}
		// Nor does a node's address become free when the node dies.
		nodes[1].PowerOff()
		c.Daemons[0].WaitWarning(vip.WarnPeerUnreachable)
		lab.Consistently(t, quietTime, func() error { return expect(len(nodes[0].Addrs()) == 1, "node-1 has %v", nodes[0].Addrs()) })
		refused()
	})
}

func TestAddressInUseIsLeftAloneUntilFreed(t *testing.T) {
	t.Parallel()
	for _, where := range []string{"stranger", "node-1"} {
		t.Run(where, func(t *testing.T) {
			lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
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
				lab.Must(t, lifetimeWithin(user.Host, addrs[0], permanent, forever)())

				user.DeleteAddr(lab.Single(addrs[2]))
				c.Daemons[1].WaitStatus(inState(addrs[2], vip.StateHeld))
				c.Daemons[1].WaitStatus(inState(addrs[0], vip.StateInUse))
				lab.Must(t, l.HeldBy(addrs[0], user.Host)())
			})
		})
	}
}

func TestTakesOverFromKeepalived(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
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
		lab.Must(t, lifetimeWithin(nodes[0], addr, permanent, forever)())
		keepalived.Stop()
		c.Daemons[1].WaitStatus(inState(addr, vip.StateHeld))
		l.WaitHolder(addr)
		lab.Must(t, w.NeverTwo())
	})
}

func TestForeignAnnouncementIsAnswered(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		s := newScene(t, l)
		sniffer := s.client.Legs[0].Sniff()
		liar := s.AddHost("liar").Legs[0]
		const lies = 200
		for range lies {
			liar.Announce(s.addr)
		}
		s.servedBy(s.holder)
		lab.Consistently(t, quietTime, s.watch.Unchanged)
		answers := len(sentBy(sniffer.Announcements(s.addr), s.holder.Legs[0]))
		lab.Must(t, expect(answers > 0 && answers < lies/4, "%d answers to %d announcements", answers, lies))
	})
}

func TestSideCopiesDoNotBlockTakeover(t *testing.T) {
	t.Parallel()
	for _, ignore := range []string{"0", "1"} {
		t.Run("arp_ignore="+ignore, func(t *testing.T) {
			lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
				nodes, addr := l.AddNodes(3), l.LAN.VIP(0)
				for _, h := range nodes {
					h.Sysctl("ipv4/conf/all/arp_ignore", ignore)
					device := &netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: sideDevice}}
					lab.Must(t, h.Netlink().LinkAdd(device))
					h.Sysctl("ipv6/conf/"+sideDevice+"/disable_ipv6", byFamily(l, "1", "0"))
					lab.Must(t, h.Netlink().AddrAdd(device, &netlink.Addr{IPNet: netlink.NewIPNet(addr.AsSlice())}))
				}
				s := stage(t, l, nodes, l.LAN, "--address-lifetime=3s")
				if addr.Is4() { // an interface answers solicitations for its own addresses only
					s.daemon().WaitWarning(vip.WarnSideCopy)
				}
				// Its kernel may answer for ever after, but counts only until our copy must have expired.
				s.daemon().Kill()
				s.takenOver()
				lab.Must(t, s.watch.NeverTwo())
				for _, h := range nodes {
					device, err := h.Netlink().LinkByName(sideDevice)
					lab.Must(t, err)
					copies, err := h.Netlink().AddrList(device, netlink.FAMILY_ALL)
					lab.Must(t, expect(err == nil && len(copies) == 1 && time.Duration(copies[0].ValidLft)*time.Second > permanent, "%s has %v (%v)", h, copies, err))
				}
			})
		})
	}
}
