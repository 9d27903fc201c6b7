package sim

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"holdfast.dev/holdfast/vip/internal/election"
)

// allOn checks that one node has the client's traffic for every address, and no other node has any.
func (w *world) allOn(want *node) func() error {
	return func() error {
		if holder, err := w.soleHolder(w.config.addrs()); err != nil {
			return err
		} else if holder != want {
			return fmt.Errorf("the addresses are not on %s", want.name)
		}
		return w.served()
	}
}

func (n *node) setHealth(health election.Health) {
	n.health = health
	n.standingChanged()
}

func (w *world) expectOutcome(got *election.MoveOutcome, want election.MoveOutcome) {
	if w.run(500 * time.Millisecond); *got != want {
		w.failf("want outcome %d of the move, got %d", want, *got)
	}
}

func TestPreferenceIsFollowedDownTheListAndBeyond(t *testing.T) {
	story(t, shape{nodes: 5, pools: []int{6}, rules: rules{preferred: []string{"n03", "absent", "n01"}}}, func(w *world) {
		// A death soon after a start would count as flapping, and double the wait.
		w.run(5 * defaults.RebalanceDelay)
		w.await(0, w.allOn(w.nodes[3]))
		w.nodes[3].powerOff()
		w.await(250*time.Millisecond, w.allOn(w.nodes[1]))
		w.run(2 * time.Second)
		w.nodes[1].powerOff()
		w.await(250*time.Millisecond, w.ideal)
		w.expectMoves(12)
		w.nodes[3].off = false
		w.nodes[3].start()
		w.run(defaults.RebalanceDelay - time.Second)
		w.expectMoves(12)
		w.await(2*time.Second, w.allOn(w.nodes[3]))
	})
}

func TestWithoutRebalanceOnlyTroubleMovesAnAddress(t *testing.T) {
	story(t, shape{nodes: 3, pools: []int{3}, rules: rules{preferred: []string{"n00", "n02"}, sticky: true}}, func(w *world) {
		w.nodes[0].setHealth(election.Unhealthy)
		w.await(200*time.Millisecond, w.allOn(w.nodes[2]))
		w.nodes[0].setHealth(election.Healthy)
		w.run(10 * defaults.RebalanceDelay)
		w.expectMoves(3)
	})
}

func TestBundleMovesAsOneWhateverTheCause(t *testing.T) {
	t.Parallel()
	for name, cause := range map[string]func(*node){
		"death":     (*node).powerOff,
		"SIGTERM":   (*node).terminate,
		"check":     func(n *node) { n.setHealth(election.Unhealthy) },
		"IPv6 lost": func(n *node) { switchOffIPv6(n.world, n) },
	} {
		t.Run(name, func(t *testing.T) {
			story(t, shape{nodes: 4, pools: []int{6}, families: dualStack, rules: rules{together: true}}, func(w *world) {
				heir := w.heir()
				cause(w.holder())
				w.await(300*time.Millisecond, w.allOn(heir))
				w.run(time.Minute)
				w.expectMoves(6)
			})
		})
	}
}

func TestAddedAddressJoinsItsBundle(t *testing.T) {
	story(t, shape{nodes: 5, pools: []int{2}, families: dualStack, rules: rules{together: true}}, func(w *world) {
		holder, p := w.holder(), w.config.pools[0]
		p.addrs = append(slices.Clone(p.addrs), virtualIP(8), inIPv6(virtualIP(9)))
		w.heir().learn(w.edit(p))
		w.await(time.Second, w.allOn(holder))
		w.expectMoves(2)
	})
}

func TestPairsSpreadEvenly(t *testing.T) {
	story(t, shape{nodes: 4, pools: []int{24}, families: dualStack, rules: rules{paired: true}}, func(w *world) {
		w.nodes[0].powerOff()
		w.await(250*time.Millisecond, w.ideal)
		w.run(time.Minute)
		w.expectMoves(6)
	})
}

func TestAddressThatNoNodeCanHoldSparesItsBundle(t *testing.T) {
	story(t, shape{nodes: 3, pools: []int{2}, rules: rules{together: true}}, func(w *world) {
		w.checks.settled = true
		p := w.config.pools[0]
		p.addrs = append(slices.Clone(p.addrs), inIPv6(virtualIP(9)))
		w.holder().learn(w.edit(p))
		w.run(time.Minute)
	})
}

func TestRequiredCheckWithdrawsTheAddress(t *testing.T) {
	story(t, shape{nodes: 3, pools: []int{1}, rules: rules{required: true}}, func(w *world) {
		for _, n := range w.nodes {
			n.setHealth(election.Unhealthy)
		}
		w.run(2 * time.Second)
		w.nodes[1].setHealth(election.Checking)
		if w.run(time.Minute); len(w.holders(virtualIP(0))) > 0 {
			w.failf("the address is up while no check passes")
		}
		w.nodes[1].setHealth(election.Healthy)
		w.await(200*time.Millisecond, w.heldBy(w.nodes[1]))
		// As after a restart, when there is no verdict yet.
		w.checks.settled = true
		w.nodes[1].setHealth(election.Checking)
		w.run(time.Minute)
	})
}

func TestMoveOutranksPreferenceUntilUndone(t *testing.T) {
	story(t, shape{nodes: 3, pools: []int{2}, families: dualStack, rules: rules{preferred: []string{"n00"}, together: true}}, func(w *world) {
		w.expectOutcome(w.nodes[1].move(virtualIP(0), "n02"), election.MoveDone)
		w.nodes[2].kill()
		w.nodes[2].start()
		w.run(10 * defaults.RebalanceDelay)
		w.await(0, w.allOn(w.nodes[2]))
		w.expectOutcome(w.nodes[1].move(virtualIP(0), ""), election.MoveDone)
		w.await(time.Second, w.allOn(w.nodes[0]))
		w.expectMoves(4)
	})
}

func TestMoveDisturbsNoOtherAddressAndEndsWithEligibility(t *testing.T) {
	story(t, shape{nodes: 3, pools: []int{3}}, func(w *world) {
		target := w.heir()
		w.expectOutcome(target.move(virtualIP(0), target.name), election.MoveDone)
		w.run(time.Minute)
		w.expectMoves(1)
		for _, target.fit = range []election.Fit{election.Drained, election.Eligible} {
			target.standingChanged()
			w.run(time.Minute)
		}
		if slices.ContainsFunc(w.nodes, func(n *node) bool { return len(n.copies) != 1 || n.pins(w.config.addrs()) }) {
			w.failf("the move outlived the drain")
		}
	})
}

func TestMoveIsRefused(t *testing.T) {
	story(t, shape{nodes: 5, pools: []int{1}, rules: rules{preferred: []string{"n00"}, device: "eth0"}}, func(w *world) {
		w.checks.settled = true
		w.nodes[1].setHealth(election.Unhealthy)
		w.nodes[2].renamed = true
		w.nodes[2].hostChanged()
		w.nodes[3].terminate()
		w.run(time.Second)
		asker := w.nodes[4]
		w.expectOutcome(asker.move(virtualIP(0), "n01"), election.MoveOutranked)
		w.expectOutcome(asker.move(virtualIP(0), "n02"), election.MoveBarred)
		w.expectOutcome(asker.move(virtualIP(0), "n03"), election.MoveNodeAbsent)
		w.expectOutcome(asker.move(virtualIP(0), "n09"), election.MoveUnknownNode)
		w.expectOutcome(asker.move(virtualIP(1), "n04"), election.MoveUnknownAddress)
	})
}

func TestOneDeadLinkDoesNotStopRebalancing(t *testing.T) {
	story(t, shape{nodes: 4, pools: []int{4}, separateControl: true, rules: rules{preferred: []string{"n00"}}}, func(w *world) {
		w.expectOutcome(w.nodes[0].move(virtualIP(0), "n03"), election.MoveDone)
		mute(w, w.nodes[3])
		w.run(5 * time.Second)
		w.nodes[0].setHealth(election.Unhealthy)
		w.run(time.Second)
		w.nodes[0].setHealth(election.Healthy)
		w.await(defaults.RebalanceDelay+time.Second, w.allOn(w.nodes[0]))
	})
}

func TestInterfaceEditedNodeByNodeLeavesNoAccusation(t *testing.T) {
	story(t, shape{nodes: 2, pools: []int{1}, spareLink: true}, func(w *world) {
		holder, heir, p := w.holder(), w.heir(), w.config.pools[0]
		p.device = "spare0"
		// As with files, neither learns of the edit from the other. Meanwhile the heir looks for the holder on the wrong link.
		for _, n := range []*node{heir, holder} {
			n.config.pools = []pool{p}
			n.standingChanged()
			n.hostChanged()
			w.run(5 * time.Second)
		}
		w.expectMoves(0)
		// An accusation that stood would stop all rebalancing.
		p.preferred = []string{heir.name}
		holder.learn(w.edit(p))
		w.await(defaults.RebalanceDelay, w.allOn(heir))
	})
}
