package sim

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"holdfast.dev/holdfast/vip/internal/election"
)

var defaults = election.Settings{Heartbeat: 100 * time.Millisecond, Lifetime: 10 * time.Second, RebalanceDelay: 15 * time.Second, Arbiter: true, ARPRate: 5000}

// story plays one script, with the default settings, on clusters at rest whose MACs and timings differ.
func story(t *testing.T, s shape, script func(w *world)) {
	t.Helper()
	t.Parallel()
	s.settings = defaults
	for seed := range uint64(max(1, 60/s.nodes/s.nodes)) + 2 {
		w := newWorld(rand.New(rand.NewPCG(seed, 1)), s, Sabotage{})
		w.boot()
		w.awaitRest(5 * time.Second)
		w.run(defaults.RebalanceDelay + time.Second)
		w.checks.settled, w.checks.moves = false, 0
		if w.failure == "" {
			script(w)
		}
		if err := w.result(); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

func (w *world) expectMoves(want int) {
	if w.checks.moves != want {
		w.failf("want %d moves, got %d", want, w.checks.moves)
	}
}

func (w *world) holder() *node { return w.holders(w.families.virtualIP(0))[0] }

func (w *world) heir() *node {
	name := w.holder().machine.View().Addresses[0].Claim.Heir
	return w.nodes[slices.IndexFunc(w.nodes, func(n *node) bool { return n.name == name })]
}

func (w *world) heldBy(want *node) func() error {
	return func() error {
		if holders := w.holders(w.families.virtualIP(0)); len(holders) != 1 || holders[0] != want {
			return fmt.Errorf("%s is not the one holder", want.name)
		}
		return w.served()
	}
}

func (w *world) edit(pools ...pool) config {
	w.config = config{generation: w.config.generation + 1, pools: pools}
	w.checks.configs = append(w.checks.configs, w.config)
	return w.config
}

func TestFewAddressesGetANodeEach(t *testing.T) {
	story(t, shape{nodes: 7, pools: []int{1, 1, 1}}, func(w *world) {
		if slices.ContainsFunc(w.nodes, func(n *node) bool { return len(n.copies) > 1 }) {
			w.failf("two pools share a node while others are empty")
		}
	})
}

func TestDeathCostsTheFewestMoves(t *testing.T) {
	story(t, shape{nodes: 3, pools: []int{6}}, func(w *world) {
		w.nodes[0].powerOff()
		w.await(250*time.Millisecond, w.ideal)
		w.run(time.Minute)
		w.expectMoves(2)
	})
}

func TestLargeClusterFailsOverAtOnceAndEvenly(t *testing.T) {
	story(t, shape{nodes: 20, pools: []int{200}}, func(w *world) {
		before := w.nodes[3].frames
		w.run(10 * time.Second)
		if perSecond := (w.nodes[3].frames - before) / 10; perSecond > 45 {
			w.failf("an idle node sends %d frames a second", perSecond)
		}
		w.nodes[3].powerOff()
		w.await(300*time.Millisecond, w.ideal)
		w.run(20 * time.Second)
		w.expectMoves(10)
	})
}

func TestHolderAndHeirDieTogether(t *testing.T) {
	story(t, shape{nodes: 5, pools: []int{1}}, func(w *world) {
		holder, heir := w.holder(), w.heir()
		holder.powerOff()
		heir.powerOff()
		w.await(450*time.Millisecond, w.ideal)
		w.expectMoves(1)
	})
}

func TestPausedStandbyClaimsNothing(t *testing.T) {
	story(t, shape{nodes: 3, pools: []int{1}}, func(w *world) {
		w.checks.settled = true
		heir := w.heir()
		// With no heartbeats it is always probing, so the pauses fall in every phase of a burst.
		w.net.blocks = []*block{{from: w.holder(), to: heir}}
		for i := range 100 {
			w.run(time.Duration(i) * 700 * time.Microsecond)
			resume := pause(w, heir)
			w.run(time.Second)
			resume()
		}
	})
}

func TestLongIsolationEndsWithTheReturningNodeYielding(t *testing.T) {
	story(t, shape{nodes: 3, pools: []int{1}}, func(w *world) {
		heir := w.heir()
		mend := isolate(w, w.holder())
		w.run(2*time.Minute + w.between(0, time.Second))
		mend()
		w.await(500*time.Millisecond, w.heldBy(heir))
	})
}

func TestSwitchDownForAMinute(t *testing.T) {
	story(t, shape{nodes: 3, pools: []int{6}, gateway: true}, func(w *world) {
		var mends []func()
		for _, n := range w.nodes {
			mends = append(mends, isolate(w, n))
		}
		w.run(time.Minute)
		for _, mend := range mends {
			mend()
		}
		w.await(time.Second, w.served)
		w.awaitRest(time.Minute)
	})
}

func TestQuietHolderKeepsAnnouncing(t *testing.T) {
	story(t, shape{nodes: 1, pools: []int{1}}, func(w *world) {
		for range 10 {
			w.run(37 * time.Second)
			if silence := w.now - w.client.cache[virtualIP(0)].heardAt; silence > time.Minute {
				w.failf("no announcement for %s", silence)
			}
		}
	})
}

func TestJoiningNodeWaitsForItsShare(t *testing.T) {
	story(t, shape{nodes: 3, pools: []int{6}}, func(w *world) {
		w.nodes[0].terminate()
		w.run(time.Second)
		w.nodes[0].start()
		w.run(defaults.RebalanceDelay - time.Second)
		w.expectMoves(2)
		w.awaitRest(4 * time.Second)
		w.expectMoves(4)
	})
}

func TestFlappingNodeWaitsLongerEachTime(t *testing.T) {
	t.Parallel()
	for name, flap := range map[string]fault{
		"link":  cutCarrier,
		"power": func(_ *world, n *node) func() { n.powerOff(); return func() { n.off = false; n.start() } },
		"check": func(_ *world, n *node) func() {
			n.setHealth(election.Unhealthy)
			return func() { n.setHealth(election.Healthy) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			story(t, shape{nodes: 3, pools: []int{3}}, func(w *world) {
				n := w.nodes[0]
				for range 4 {
					mend := flap(w, n)
					w.run(2 * time.Second)
					mend()
					w.run(3 * time.Second)
				}
				w.run(4 * defaults.RebalanceDelay)
				w.expectMoves(1)
				w.awaitRest(16 * defaults.RebalanceDelay)
				w.expectMoves(2)
			})
		})
	}
}

func TestHealthOutranksStickinessButNeverTakesAnAddressDown(t *testing.T) {
	story(t, shape{nodes: 3, pools: []int{1}}, func(w *world) {
		for range w.nodes {
			w.holder().setHealth(election.Unhealthy)
			w.run(time.Second)
		}
		w.expectMoves(2)
		w.await(0, w.served)
		recovered := w.heir()
		recovered.setHealth(election.Healthy)
		w.await(100*time.Millisecond, w.heldBy(recovered))
	})
}

func TestWithoutSuccessorOnlyExclusionReleases(t *testing.T) {
	story(t, shape{nodes: 1, pools: []int{1}}, func(w *world) {
		n := w.nodes[0]
		for _, n.fit = range []election.Fit{election.Tainted, election.Drained, election.Excluded} {
			n.standingChanged()
			w.run(5 * time.Second)
			if held := len(n.copies) > 0; held != (n.fit != election.Excluded) {
				w.failf("with fit %d, held is %t", n.fit, held)
			}
		}
	})
}

func TestUninstallLeavesNothing(t *testing.T) {
	t.Parallel()
	for _, apart := range []time.Duration{0, time.Millisecond, 30 * time.Millisecond, 300 * time.Millisecond} {
		t.Run(apart.String(), func(t *testing.T) {
			story(t, shape{nodes: 3, pools: []int{3}}, func(w *world) {
				// On a busy node, the signal and the peers' goodbyes are read together.
				w.after(3*apart+10*time.Millisecond, pause(w, w.nodes[0]))
				for _, n := range w.nodes {
					w.run(w.between(0, apart))
					n.post(func(m *election.Machine, now election.Time) { m.Leave(now, true) })
				}
				w.run(3 * time.Second)
				for _, n := range w.nodes {
					if n.machine != nil || len(n.copies) > 0 {
						w.failf("%s has %d addresses left, or still runs", n.name, len(n.copies))
					}
				}
			})
		})
	}
}

func TestRefusedAddGoesToAnotherNodeAndIsExplained(t *testing.T) {
	story(t, shape{nodes: 3, pools: []int{1}}, func(w *world) {
		heir := w.heir()
		heir.refusesAdds = true
		w.holder().powerOff()
		w.await(500*time.Millisecond, w.served)
		if a := heir.machine.View().Addresses[0]; a.Bar != election.BarRejected || a.Rejection == nil || a.Holder == heir.name {
			w.failf("%s shows %+v", heir.name, a)
		}
	})
}

func TestEditKnownToOneNodeReachesAllAndTouchesNothingElse(t *testing.T) {
	story(t, shape{nodes: 3, pools: []int{6}}, func(w *world) {
		// The removed address must not come back on a node that still has the old config.
		removed, kept := virtualIP(0), w.config.pools[0].addrs[1:]
		w.holder().learn(w.edit(pool{name: "pool-0", addrs: append(slices.Clone(kept), virtualIP(9))}))
		w.awaitRest(3 * time.Second)
		w.expectMoves(1)
		if slices.ContainsFunc(w.nodes, func(n *node) bool { return n.holds(removed) }) {
			w.failf("%s is still held", removed)
		}
	})
}

func TestAnotherProgramsCopyIsNeverTouched(t *testing.T) {
	story(t, shape{nodes: 3, pools: []int{1}}, func(w *world) {
		// As when keepalived starts on the holder and replaces the address with its own.
		n := w.holder()
		n.copies[0].foreign = true
		n.hostChanged()
		w.run(time.Minute)
		w.expectMoves(0)
		n.delete(virtualIP(0))
		n.hostChanged()
		w.await(400*time.Millisecond, w.ideal)
	})
}

func TestSideCopiesCountOnlyWhileOursMayLast(t *testing.T) {
	story(t, shape{nodes: 3, pools: []int{2}}, func(w *world) {
		for _, n := range w.nodes {
			n.sideCopies = true
			n.hostChanged()
		}
		w.run(time.Second)
		w.holder().kill()
		w.run(defaults.Lifetime + 2*time.Second)
		w.await(0, w.ideal)
	})
}

func TestThousandsOfAddresses(t *testing.T) {
	t.Parallel()
	w := newWorld(rand.New(rand.NewPCG(1, 1)), shape{nodes: 3, pools: []int{0}, settings: defaults}, Sabotage{})
	w.boot()
	w.run(time.Second)
	var addrs []netip.Addr
	for i := range 1500 {
		addrs = append(addrs, virtualIP(i))
	}
	w.nodes[0].learn(w.edit(pool{name: "pool-0", addrs: addrs}))
	w.run(3 * time.Second)
	w.await(0, w.ideal)
	w.expectMoves(1500)
	w.nodes[1].terminate()
	w.run(time.Second)
	w.await(0, w.ideal)
	w.expectMoves(2000)
	if w.failure != "" {
		t.Fatal(w.failure)
	}
}

func TestRestartedHolderStillTellsTheGateway(t *testing.T) {
	story(t, shape{nodes: 2, pools: []int{1}, gateway: true}, func(w *world) {
		holder, heir := w.holder(), w.heir()
		mend := w.splitOff(w.nodes...)
		holder.setHealth(election.Unhealthy)
		w.run(time.Second)
		heir.kill()
		heir.start()
		w.run(10 * time.Second)
		mend()
		w.await(2*time.Second, w.heldBy(heir))
	})
}
