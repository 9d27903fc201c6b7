package faults

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"holdfast.dev/holdfast/test/internal/lab"
	"holdfast.dev/holdfast/vip"
)

func TestIsolatedNodeYieldsOnReturn(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		nodes   int
		gateway bool
	}{"three nodes": {3, false}, "two nodes and a gateway": {2, true}} {
		t.Run(name, func(t *testing.T) {
			lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
				if c.gateway {
					l.AddGateway()
				}
				s := stage(t, l, l.AddNodes(c.nodes), l.LAN)
				// Twice, so that the node with the lower MAC and the one with the higher each return once.
				for range 2 {
					s.holder.Unplug()
					successor := s.takenOver()
					s.daemon().WaitWarning(vip.WarnLinkUnreachable)
					s.holder.Plug()
					s.servedBy(successor)
					s.cluster.WaitSettled()
					lab.Consistently(t, 4*time.Second, s.HeldBy(s.addr, successor))
					s.holder, s.others = successor, s.cluster.Except(successor)
				}
			})
		})
	}
}

func TestSplitServesBothSidesAndHeals(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		s := stage(t, l, l.AddNodes(4), l.LAN)
		far := l.AddHost("far-client")
		farStream := far.StreamEvery(s.addr, 5*time.Millisecond)
		// Messages stay blocked after the repair, which leaves it to the probes alone.
		l.LAN.Split(s.holder, s.others[2], far)
		s.holder.Block(lab.Traffic{Port: lab.GossipPort})
		s.others = s.others[:2]
		s.takenOver()
		farStream.WaitFlowing()
		l.LAN.Heal()
		winner := l.WaitHolder(s.addr)
		s.servedBy(winner)
		farStream.WaitFlowing()
	})
}

func TestOneWayLossLeavesTheClientOnOneHolder(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		s := newScene(t, l)
		heir := s.Host(s.daemon().Status().Address(s.addr).Successor)
		undo := s.LAN.Filter(fmt.Sprintf("ether saddr %s ether daddr %s drop", s.holder.Legs[0].MAC, heir.Legs[0].MAC))
		lab.Eventually(t, func() error { return expect(len(s.watch.Moves()) > 0, "%s has not claimed", heir) })
		undo()
		s.cluster.WaitSettled()
		s.servedBy(s.WaitHolder(s.addr))
	})
}

func TestSwitchReboot(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		s := newScene(t, l)
		for _, h := range s.cluster.Hosts {
			h.Unplug()
		}
		for _, h := range s.cluster.Hosts {
			lab.Eventually(t, func() error { return expect(h.Holds(s.addr), "%s does not serve its side", h) })
		}
		for _, h := range s.cluster.Hosts {
			h.Plug()
		}
		s.cluster.WaitSettled()
		s.servedBy(s.WaitHolder(s.addr))
	})
}

func TestDeafStandbyDoesNotKeepTheClient(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		s := newScene(t, l)
		deaf := s.others[0]
		sniffer := s.client.Legs[0].Sniff()
		undo := deaf.Legs[0].Deafen()
		lab.Eventually(t, func() error { return expect(deaf.Holds(s.addr), "%s has not claimed", deaf) })
		lab.Eventually(t, s.reaches(s.holder))
		lab.Consistently(t, 6*time.Second, s.reaches(s.holder))
		if got := len(sentBy(sniffer.Announcements(s.addr), deaf.Legs[0])); got != 2 {
			t.Errorf("want one announcement from the deaf node, which is two frames; got %d", got)
		}
		undo()
		s.servedBy(s.holder)
	})
}

func TestDeafHolderIsReplaced(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		s := newScene(t, l)
		undo := s.holder.Legs[0].Deafen()
		successor := s.takenOver()
		// Until it has noticed, it ranks as one that kept hearing the link, and the lower MAC would win.
		s.daemon().WaitWarning(vip.WarnLinkUnreachable)
		undo()
		s.servedBy(successor)
	})
}

func TestCarrierLossReleases(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		s := newScene(t, l)
		leg := s.holder.Legs[0]
		leg.CutCarrier()
		leg.DeleteAddr(leg.Prefix())
		successor := s.takenOver()
		lab.Eventually(t, func() error { return expect(!s.holder.Holds(s.addr), "still held without carrier") })
		leg.AddAddr(leg.Prefix())
		leg.RestoreCarrier()
		s.cluster.WaitSettled()
		s.servedBy(successor)
		s.moves(1)
	})
}

func TestAddressFollowsItsOwnLink(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*lab.Leg){
		"no carrier": (*lab.Leg).CutCarrier,
		"unplugged":  (*lab.Leg).Unplug,
		"deaf":       func(leg *lab.Leg) { leg.Deafen() },
		"mute":       func(leg *lab.Leg) { leg.Mute() },
		// Its own probes are still answered, so only its peers can tell.
		"answers nobody": (*lab.Leg).IgnoreQuestions,
	} {
		t.Run(name, func(t *testing.T) {
			lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
				s := twoNetworks(t, l)
				fault(s.holder.Legs[1])
				successor := s.takenOver()
				lab.Eventually(t, func() error { return expect(!s.holder.Holds(s.addr), "%s has not let go", s.holder) })
				lab.Consistently(t, quietTime, s.HeldBy(s.addr, successor))
				s.moves(1)
			})
		})
	}
}

func TestOneVLANOfAPortFailsAlone(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		second, nodes := l.AddSecondNetwork(), l.AddNodes(3)
		for _, h := range nodes {
			h.AddLeg(second, lab.WithMAC(h.Legs[0].MAC.String()))
		}
		spared, hit := l.LAN.VIPs(3), second.VIPs(3)
		check := []string{lab.NoCheck}
		config := lab.Config(lab.Pool{Name: "spared", Addrs: spared, Fields: check}, lab.Pool{Name: "hit", Addrs: hit, Fields: check})
		// One late heartbeat would make this a plain failover, after which nobody probes the link or accuses it.
		c := l.NewCluster(nodes, config, "--heartbeat=1s")
		c.Start()
		lab.Eventually(t, l.Spread(spared, nodes...))
		lab.Eventually(t, l.Spread(hit, nodes...))
		w := l.Watch(spared...)
		nodes[0].Legs[1].IgnoreQuestions()
		lab.Eventually(t, l.Spread(hit, nodes[1:]...))
		c.Daemons[0].WaitWarning(vip.WarnLinkUnreachable)
		lab.Consistently(t, quietTime, func() error {
			s := c.Daemons[0].Status()
			onSpared, onHit := s.Address(spared[0]).Eligibility, s.Address(hit[0]).Eligibility
			return expect(strings.HasPrefix(onSpared, "eligible") && strings.HasPrefix(onHit, "last resort"), "%q and %q", onSpared, onHit)
		})
		lab.Must(t, w.Unchanged())
	})
}

func TestStandbyOffTheVLANDoesNotPromoteItself(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		s := twoNetworks(t, l)
		heir := s.Host(s.daemon().Status().Address(s.addr).Successor)
		heir.Legs[1].Unplug()
		s.cluster.On(heir).WaitWarning(vip.WarnLinkUnreachable)
		s.undisturbed()
		heir.Legs[1].Plug()
		s.cluster.On(heir).WaitStatus(noWarnings)
		s.undisturbed()
	})
}

func TestNodeOffTheNetworkIsNotElected(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		public := l.AddSecondNetwork()
		l.AddGateway(l.LAN, public)
		off, on := l.AddHost("off"), l.AddHost("on")
		on.AddLeg(public)
		addrs := public.VIPs(4)
		c := l.NewCluster([]*lab.Host{off, on}, lab.PoolConfig(addrs...))
		c.Start()
		lab.Eventually(t, l.Spread(addrs, on))
		c.On(off).WaitStatus(func(s lab.Status) error {
			a := s.Address(addrs[0])
			return expect(!a.Eligible && strings.Contains(a.Eligibility, "no interface is on its network"), "%+v", a)
		})
		on.PowerOff()
		c.On(off).WaitStatus(inState(addrs[0], vip.StateNoNode))
		lab.Consistently(t, quietTime, l.HeldBy(addrs[0]))
	})
}

func TestAddressOnNoNetworkFollowsTheRoute(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		elsewhere := l.AddSecondNetwork()
		l.AddGateway(l.LAN, elsewhere)
		addr := offLink(l)
		near, far := l.AddNodes(2), elsewhere.AddHost("far")
		c := l.NewCluster(append(near, far), lab.PoolConfig(addr))
		c.Daemons[0].Start()
		c.Daemons[1].Start()
		holder := l.WaitHolder(addr)
		c.Start()
		c.On(far).WaitStatus(func(s lab.Status) error {
			a := s.Address(addr)
			return expect(a.Holder == holder.Name && strings.Contains(a.Eligibility, "not heard"), "%+v", a)
		})
		c.On(holder).WaitStatus(hasSuccessor(addr))
		holder.PowerOff()
		successor := c.Except(holder, far)[0]
		lab.Eventually(t, l.HeldBy(addr, successor))
		lab.Consistently(t, quietTime, l.HeldBy(addr, successor))
	})
}
