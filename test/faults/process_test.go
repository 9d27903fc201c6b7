package faults

import (
	"testing"
	"time"

	"holdfast.dev/holdfast/test/internal/lab"
	"holdfast.dev/holdfast/vip"
)

func TestDeathMovesEachAddressOnce(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		addrs := l.LAN.VIPs(6)
		c := l.StartCluster(3, lab.PoolConfig(addrs...))
		lab.Eventually(t, l.Spread(addrs, c.Hosts...))
		c.Daemons[1].WaitStatus(func(s lab.Status) error {
			heirs := map[string]bool{}
			for _, a := range s.Addresses {
				if a.Holder == c.Hosts[0].Name {
					heirs[a.Successor] = true
				}
			}
			return expect(heirs["node-2"] && heirs["node-3"], "successors: %v", heirs)
		})
		w := l.Watch()
		c.Hosts[0].PowerOff()
		lab.Eventually(t, l.Spread(addrs, c.Hosts[1:]...))
		lab.Consistently(t, quietTime, l.Spread(addrs, c.Hosts[1:]...))
		lab.Must(t, w.NeverTwo())
		if moves := w.Moves(); len(moves) != 2 {
			t.Fatalf("moves: %v", moves)
		}
	})
}

func TestFewAddressesGetANodeEach(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		addrs := l.LAN.VIPs(3)
		c := l.StartCluster(7, lab.PoolConfig(addrs...), "--rebalance-delay=1s")
		lab.Eventually(t, l.Spread(addrs, c.Hosts...))
		w := l.Watch()
		victim := l.WaitHolder(addrs[0])
		victim.PowerOff()
		lab.Eventually(t, l.Spread(addrs, c.Except(victim)...))
		lab.Consistently(t, quietTime, func() error { return expect(len(w.Moves()) == 1, "moves: %v", w.Moves()) })
	})
}

func TestLoneNodeServesEverything(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		s := newScene(t, l)
		s.holder.PowerOff()
		s.others[0].PowerOff()
		s.servedBy(s.others[1])
		lab.Eventually(t, lifetimeWithin(s.others[1], s.addr, 30*time.Second, time.Minute))
	})
}

func TestKilledDaemonIsFencedByItsKernel(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		s := newScene(t, l, "--address-lifetime=3s")
		s.daemon().Kill()
		s.servedBy(s.takenOver())
		lab.Must(t, s.watch.NeverTwo())
		s.moves(1)
	})
}

func TestRestartAdopts(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		s := newScene(t, l, "--address-lifetime=20s")
		s.daemon().Kill()
		s.cluster.On(s.others[0]).WaitWarning(vip.WarnPeerUnreachable)
		s.daemon().Start()
		s.cluster.WaitSettled()
		lab.Eventually(t, lifetimeWithin(s.holder, s.addr, 19*time.Second, 20*time.Second))
		s.undisturbed()
	})
}

func TestRestartRemovesLeftovers(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		kept, dropped := l.LAN.VIP(0), l.LAN.VIP(1)
		c := l.StartCluster(1, lab.PoolConfig(kept, dropped), "--address-lifetime=1h")
		c.Daemons[0].Kill()
		c.SetConfig(lab.PoolConfig(kept))
		w := l.Watch(kept)
		c.Start()
		lab.Eventually(t, l.HeldBy(dropped))
		lab.Must(t, w.Unchanged())
	})
}

func TestShortFreezeMovesNothing(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		s := newScene(t, l, "--address-lifetime=20s")
		for _, length := range []time.Duration{500 * time.Millisecond, 3 * time.Second} {
			s.daemon().Freeze()
			lab.Consistently(t, length, s.watch.Unchanged)
			s.daemon().Thaw()
			s.cluster.WaitSettled()
		}
		s.undisturbed()
	})
}

func TestLongFreezeNeedsAFreshClaim(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		s := newScene(t, l, "--address-lifetime=3s")
		s.daemon().Freeze()
		successor := s.takenOver()
		s.daemon().Thaw()
		s.daemon().WaitLog("reason=lapsed")
		lab.Consistently(t, quietTime, s.HeldBy(s.addr, successor))
		lab.Must(t, s.watch.NeverTwo())
	})
}

// Stopping the daemons most of the time is what a tight CPU quota does.
func TestThrottledDaemonsMoveNothing(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		s := newScene(t, l)
		for i := range 30 {
			d := s.cluster.Daemons[i%3]
			d.Freeze()
			lab.Consistently(t, time.Duration(60+17*i%200)*time.Millisecond, s.watch.Unchanged)
			s.cluster.Daemons[(i+1)%3].Thaw()
		}
		for _, d := range s.cluster.Daemons {
			d.Thaw()
		}
		s.undisturbed()
	})
}

func TestRollingRestartLosesNothing(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		s := newScene(t, l)
		for range 3 {
			d := s.cluster.On(s.WaitHolder(s.addr))
			if code := d.Stop(); code != 0 || d.Host.Holds(s.addr) {
				t.Fatalf("exit code %d, address left: %t", code, d.Host.Holds(s.addr))
			}
			d.Start()
			s.cluster.WaitSettled()
		}
		lab.Must(t, s.stream.NothingLost())
		// A node that comes back does not take the address back.
		s.moves(3)
	})
}

func TestLastNodeLeavesItsAddressesInPlace(t *testing.T) {
	lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
		s := stage(t, l, l.AddNodes(1), l.LAN)
		s.daemon().Stop()
		s.daemon().WaitLog("left address in place")
		lab.Must(t, lifetimeWithin(s.holder, s.addr, 30*time.Second, time.Minute)())
		s.daemon().Start()
		s.undisturbed()
	})
}
