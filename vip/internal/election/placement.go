package election

import (
	"slices"
	"time"
)

// rebalanceAfter lets the reports of a change arrive before anything is moved on account of it.
const rebalanceAfter = 200 * time.Millisecond

// rebalance brings addresses to the preferred nodes, and evens out the rest. Every node plans all moves
// alike, and makes its own. Each move is to a better rank, or from a member with at least two more
// than the taker, so moves cannot go on for ever, even while nodes disagree about who is present.
func (m *Machine) rebalance(calm bool) {
	var moves []move
	if calm && len(m.held) > 0 {
		moves = m.planMoves()
	}
	if len(moves) == 0 {
		m.unevenSince = 0
		return
	}
	if m.unevenSince == 0 {
		m.unevenSince = m.now
	}
	if !m.reviewAt.due(m.now, m.unevenSince+rebalanceAfter) {
		return
	}
	for _, mv := range moves {
		for _, s := range mv.bundle.slots {
			if s.claim != nil && m.mayOffer(s, mv.to) {
				m.offer(s, mv.to, mv.reason)
			}
		}
	}
}

type move struct {
	bundle *bundle
	to     *member
	reason Reason
}

// holding is a member's bundles in one group.
type holding struct {
	holder  *member
	group   *group
	bundles []*bundle
}

// planMoves returns this node's part of the fewest moves that even out the pools.
func (m *Machine) planMoves() (own []move) {
	founding := m.founding()
	var undo []func()
	for _, p := range m.pools {
		if p.Sticky || len(p.Preferred) == 0 && !m.uneven(p) {
			continue
		}
		holdings := m.movable(p)
		for {
			from, to := m.nextMove(holdings)
			if from == nil {
				break
			}
			b := from.bundles[len(from.bundles)-1]
			from.bundles = from.bundles[:len(from.bundles)-1]
			b.settleAt(to)
			undo = append(undo, func() { b.settleAt(from.holder) })
			reason := ReasonRebalance
			if seats := from.group.seats; seats[to.index].rank < seats[from.holder.index].rank {
				reason = ReasonPreferred
			}
			// Members that must still wait are planned for, so that their share is not moved twice.
			if waits := from.group.seats[to.index].Waiting || to.profile.Joining && !founding; from.holder == m.self && !waits {
				own = append(own, move{b, to, reason})
			}
		}
	}
	for _, f := range undo {
		f()
	}
	return own
}

// founding reports whether this is the cluster's first start, which spreads at once.
func (m *Machine) founding() bool {
	return !slices.ContainsFunc(m.members, func(p *member) bool { return p.present && !p.profile.Founding })
}

// uneven is a quick test that spares balanced pools the planning.
func (m *Machine) uneven(p *pool) bool {
	most := slices.Max(p.counts)
	return slices.ContainsFunc(p.groups, func(g *group) bool {
		return slices.ContainsFunc(m.members, func(to *member) bool {
			return g.welcomes(to) && p.counts[to.index]+2 <= most
		})
	})
}

func (g *group) welcomes(p *member) bool {
	st := &g.seats[p.index]
	return p.present && st.grade == g.best && st.grade > gradeUnreachable && !st.Flapping
}

func (m *Machine) movable(p *pool) (holdings []*holding) {
	type key struct {
		holder *member
		group  *group
	}
	byKey := map[key]*holding{}
	for _, b := range p.bundles {
		k := key{b.home, b.restingGroup()}
		if k.group == nil || b.pinned {
			continue
		}
		if byKey[k] == nil {
			byKey[k] = &holding{holder: k.holder, group: k.group}
			holdings = append(holdings, byKey[k])
		}
		byKey[k].bundles = append(byKey[k].bundles, b)
	}
	return holdings
}

// restingGroup returns one of the bundle's groups, if all that is held of it lies still on one of the best members.
func (b *bundle) restingGroup() (g *group) {
	for _, s := range b.slots {
		if s.state != Held {
			continue
		}
		still := s.claim != nil && s.claim.announced && s.claim.offer.To == "" && len(s.claim.contests) == 0 || s.holderClaim != nil && s.holderClaim.Offer.To == ""
		if g = s.group; !still || s.holder != b.home || !s.holder.present || g.seats[s.holder.index].grade != g.best {
			return nil
		}
	}
	return g
}

// nextMove takes from the fullest member that has a bundle for a preferred or much emptier one.
func (m *Machine) nextMove(holdings []*holding) (from *holding, to *member) {
	var group *group
	var taker *member
	for _, h := range holdings {
		counts := h.group.pool.counts
		if len(h.bundles) == 0 || from != nil && !fuller(counts, h.holder, from.holder) {
			continue
		}
		if h.group != group {
			group, taker = h.group, m.choose(h.group, h.group.welcomes, byName)
		}
		if taker == nil {
			continue
		}
		if gain := group.seats[h.holder.index].rank - group.seats[taker.index].rank; gain > 0 || gain == 0 && counts[taker.index]+2 <= counts[h.holder.index] {
			from, to = h, taker
		}
	}
	return from, to
}

func fuller(counts []int, a, b *member) bool {
	return slices.Compare([]int{counts[a.index], a.total, a.index}, []int{counts[b.index], b.total, b.index}) > 0
}
