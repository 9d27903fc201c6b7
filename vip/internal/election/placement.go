package election

import (
	"slices"
	"time"
)

const (
	// rebalanceAfter lets the reports of a change arrive before anything is moved on account of it.
	rebalanceAfter = 200 * time.Millisecond
	// heirsEvery bounds how often another member's news changes our report, which all members receive.
	heirsEvery = time.Second
	// standbysPerGroup get heartbeats, so that the holder and two of them may fail together.
	standbysPerGroup = 3
)

// rebalance evens out each pool. Every node plans all moves alike, and makes its own.
// Each move is from a member with at least two more than the taker, so moves cannot go on for ever,
// even while nodes disagree about who is present.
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
		if m.mayOffer(mv.slot, mv.to) {
			m.offer(mv.slot, mv.to, ReasonRebalance)
		}
	}
}

type move struct {
	slot *slot
	to   *member
}

// holding is a member's addresses in one group.
type holding struct {
	holder *member
	group  *group
	slots  []*slot
}

// planMoves returns this node's part of the fewest moves that even out the pools.
func (m *Machine) planMoves() (own []move) {
	founding := m.founding()
	var undo []func()
	for _, p := range m.pools {
		if !m.uneven(p) {
			continue
		}
		holdings := m.movable(p)
		for {
			from, to := m.nextMove(holdings)
			if from == nil {
				break
			}
			s := from.slots[len(from.slots)-1]
			from.slots = from.slots[:len(from.slots)-1]
			p.count(from.holder, -1)
			p.count(to, 1)
			undo = append(undo, func() { p.count(from.holder, 1); p.count(to, -1) })
			// Members that must still wait are planned for, so that their share is not moved twice.
			if waits := from.group.seats[to.index].Waiting || to.profile.Joining && !founding; from.holder == m.self && !waits {
				own = append(own, move{s, to})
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
	for _, s := range m.slots {
		settled := s.claim != nil && s.claim.announced && s.claim.offer.To == "" && len(s.claim.contests) == 0 || s.holderClaim != nil && s.holderClaim.Offer.To == ""
		if s.pool != p || !settled || !s.holder.present || s.group.seats[s.holder.index].grade != s.group.best {
			continue
		}
		k := key{s.holder, s.group}
		if byKey[k] == nil {
			byKey[k] = &holding{holder: s.holder, group: s.group}
			holdings = append(holdings, byKey[k])
		}
		byKey[k].slots = append(byKey[k].slots, s)
	}
	return holdings
}

// nextMove takes from the fullest member that has an address for a much emptier one.
func (m *Machine) nextMove(holdings []*holding) (from *holding, to *member) {
	var group *group
	var taker *member
	for _, h := range holdings {
		counts := h.group.pool.counts
		if len(h.slots) == 0 || from != nil && !fuller(counts, h.holder, from.holder) {
			continue
		}
		if h.group != group {
			group, taker = h.group, m.choose(h.group, h.group.welcomes, byName)
		}
		if taker != nil && counts[taker.index]+2 <= counts[h.holder.index] {
			from, to = h, taker
		}
	}
	return from, to
}

func fuller(counts []int, a, b *member) bool {
	return slices.Compare([]int{counts[a.index], a.total, a.index}, []int{counts[b.index], b.total, b.index}) > 0
}

// planSuccession names an heir for each address, so that a failure leaves the pools
// even with no further move, and picks the standbys that get our heartbeats.
func (m *Machine) planSuccession() {
	if m.phase == Left {
		m.standbys = nil
		return
	}
	needsHeir := func(s *slot) bool {
		heir := s.claim.heir
		if heir == nil {
			return m.choose(s.group, m.isPeer, byName) != nil
		}
		return !heir.present || s.group.seats[heir.index].grade == cannotTake
	}
	if slices.ContainsFunc(m.held, needsHeir) || len(m.held) > 0 && m.reviewAt.due(m.now, m.heirsAt) {
		m.heirsAt = m.now + heirsEvery
		for _, s := range m.held {
			if s.claim.heir = m.choose(s.group, m.isPeer, m.ringDistance); s.claim.heir != nil {
				s.pool.count(s.claim.heir, 1)
			}
		}
	}

	m.standbys = m.standbys[:0]
	var covered []*group
	for _, s := range m.held {
		if s.claim.confirmed && s.claim.lifetime != m.lifetimeFor(s.claim) {
			m.renewAt = min(m.renewAt, max(m.now, m.renewedAt+minRenewalGap))
		}
		if s.claim.heir != nil && !slices.Contains(covered, s.group) {
			covered = append(covered, s.group)
			m.addStandbys(s.group, s.claim.heir)
		}
	}
	slices.SortFunc(m.standbys, func(a, b *member) int { return a.index - b.index })
}

func (m *Machine) isPeer(p *member) bool { return p != m.self }

// addStandbys covers a group with its first heir, then standbys already chosen, then the next members in the ring.
func (m *Machine) addStandbys(g *group, heir *member) {
	var cover []*member
	for _, p := range slices.Concat([]*member{heir}, m.standbys, m.ring()) {
		if len(cover) < standbysPerGroup && p.present && g.seats[p.index].grade != cannotTake && !slices.Contains(cover, p) {
			cover = append(cover, p)
			if !slices.Contains(m.standbys, p) {
				m.standbys = append(m.standbys, p)
			}
		}
	}
}
