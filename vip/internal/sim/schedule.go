package sim

import (
	"math/rand/v2"
	"slices"
	"time"

	"holdfast.dev/holdfast/vip/internal/election"
)

// faultsLast is the window in which faults begin and end.
const faultsLast = 6 * time.Second

// fault starts something bad and returns how to end it, or nil if it ends by itself.
type fault func(w *world, n *node) (undo func())

// harmless faults are no cause for a move, in any combination.
var harmless = []fault{delayMessages, duplicateMessages, replayMessages, firewall, firewallOneWay, firewallUDP, hiccup, quickRestart}

var harmful = []fault{
	loseFrames, isolate, split, deafen, mute, cutCarrier, pause, crash, powerCut, terminate,
	failCheck, unsuit, editConfig, deleteAddress, refuseAdds, slowDownKernel, switchOffIPv6, renameLink, moveAddress,
}

// Run plays the schedule that the seed stands for. A broken promise comes back as a *PromiseError.
func Run(seed uint64, sabotage Sabotage) error { return play(seed, sabotage).result() }

func play(seed uint64, sabotage Sabotage) *world {
	random := rand.New(rand.NewPCG(seed, 0))
	s := shape{nodes: 2 + random.IntN(4), gateway: random.IntN(2) == 0, separateControl: random.IntN(4) == 0, settings: quick}
	if random.IntN(20) == 0 {
		s.nodes = 7
	}
	for range 1 + random.IntN(2) {
		s.pools = append(s.pools, 1+random.IntN(6))
	}
	s.families = families(random.IntN(int(dualStack) + 1))
	if random.IntN(2) == 0 {
		s.rules = randomRules(random, s.nodes)
	}
	w := newWorld(random, s, sabotage)
	w.boot()
	w.awaitRest(5 * time.Second)

	// One run in five has harmless faults only, and must see no move at all.
	faults := harmless
	if w.checks.settled = w.chance(0.2); !w.checks.settled {
		faults = slices.Concat(harmless, harmful, harmful)
	}
	for range 1 + w.rand.IntN(6) {
		start := w.between(0, faultsLast-time.Second)
		length := min(pick(w, []time.Duration{w.between(time.Millisecond, 400*time.Millisecond), w.between(0, 2*time.Second), faultsLast}), faultsLast-start)
		f, n := pick(w, faults), pick(w, w.nodes)
		w.after(start, func() {
			if undo := f(w, n); undo != nil {
				w.after(length, undo)
			}
		})
	}
	w.run(faultsLast + 10*time.Millisecond)
	w.logf("faults are over")

	// Some nodes never come back.
	for _, n := range w.nodes {
		if n.machine == nil || n.leaving {
			w.revive(n, w.checks.settled || w.chance(0.7))
		}
	}
	// One node that stays hears from the API server. The rest must learn from it.
	if i := slices.IndexFunc(w.nodes, func(n *node) bool { return n.machine != nil && !n.leaving }); i >= 0 {
		w.nodes[i].learn(w.config)
	} else {
		for _, n := range w.nodes {
			n.learn(w.config)
		}
	}
	w.await(heldBound+w.orphanedFor(), w.served)
	// A node that kept failing waits up to 16 times the delay for its share.
	w.awaitRest(w.orphanedFor() + 16*w.settings.RebalanceDelay + 8*time.Second)
	w.run(2 * time.Second)
	return w
}

func (w *world) revive(n *node, really bool) {
	if !really {
		return
	}
	if n.machine != nil {
		w.after(sampleEvery, func() { w.revive(n, n.leaving || n.machine == nil) })
		return
	}
	n.start()
}

// orphanedFor is how long copies without a daemon may still last.
func (w *world) orphanedFor() (longest time.Duration) {
	for _, n := range w.nodes {
		for _, a := range n.copies {
			if n.machine == nil || n.leaving {
				longest = max(longest, min(a.expires-w.now, election.LoneLifetime)+time.Second)
			}
		}
		if n.leaving && n.machine != nil {
			longest = election.LoneLifetime + 10*time.Second
		}
	}
	return longest
}
