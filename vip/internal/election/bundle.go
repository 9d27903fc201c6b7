package election

import (
	"cmp"
	"fmt"
	"slices"
)

// bundle is the unit of placement: one address, or several that share a node.
// Claims, probes and contests stay per address, so a bundle that they tear apart is gathered again.
type bundle struct {
	pool  *pool
	slots []*slot

	// home is where the addresses are, or are going. If they are apart, it is where they should meet.
	home *member
	// pinned means that an operator chose home.
	pinned bool
	// heldHere has the groups of those that this node holds, and heir is first in line for them.
	heldHere []*group
	heir     *member
}

// formBundles gives every address one. It must follow the sorting of the slots.
func (m *Machine) formBundles() {
	for _, p := range m.pools {
		p.bundles = nil
		for _, addrs := range p.Bundles {
			b := &bundle{pool: p}
			for _, addr := range addrs {
				if s := m.slotByAddr[addr]; s != nil && s.pool == p {
					s.bundle = b
				}
			}
		}
	}
	for _, s := range m.slots {
		if s.bundle == nil {
			s.bundle = &bundle{pool: s.pool}
		}
		if s.bundle.slots = append(s.bundle.slots, s); len(s.bundle.slots) == 1 {
			s.pool.bundles = append(s.pool.bundles, s.bundle)
		}
	}
}

// joinGroups gives the addresses of each bundle groups in which only members that suit them all have a seat.
func (m *Machine) joinGroups(p *pool) {
	byKey := map[string][]*group{}
	for _, b := range p.bundles {
		var apart []*group
		for _, s := range b.slots {
			if !slices.Contains(apart, s.group) {
				apart = append(apart, s.group)
			}
		}
		if len(apart) < 2 {
			continue
		}
		var key []byte
		for _, g := range apart {
			key = fmt.Append(key, slices.Index(p.groups, g), ",")
		}
		if byKey[string(key)] == nil {
			byKey[string(key)] = m.join(apart)
			p.groups = append(p.groups, byKey[string(key)]...)
		}
		for _, s := range b.slots {
			s.group = byKey[string(key)][slices.Index(apart, s.group)]
		}
	}
}

// join leaves out a group that no member could hold beside those before it. Its addresses
// then go unserved, instead of taking the whole bundle down.
func (m *Machine) join(apart []*group) (joined []*group) {
	common := slices.Repeat([]grade{gradeHealthy}, len(m.members))
	for _, g := range apart {
		if slices.ContainsFunc(m.members, func(p *member) bool {
			return p.present && min(common[p.index], g.seats[p.index].grade) != cannotTake
		}) {
			for i := range common {
				common[i] = min(common[i], g.seats[i].grade)
			}
		}
	}
	for _, g := range apart {
		j := &group{pool: g.pool, link: g.link, seats: slices.Clone(g.seats), routed: g.routed}
		for i, p := range m.members {
			st := &j.seats[i]
			if st.grade = min(st.grade, common[i]); st.grade == cannotTake && st.bar == NoBar {
				st.bar = BarApart
			}
			if p.present {
				j.best = max(j.best, st.grade)
			}
		}
		joined = append(joined, j)
	}
	return joined
}

// part is the addresses of a bundle that one member has, or is being offered.
type part struct {
	member *member
	grade  grade
	pinned bool
	size   int
}

// locateBundle finds its home: the best of its holders, then the operator's choice, then the fewest moves.
func (m *Machine) locateBundle(b *bundle) {
	var few [2]part
	parts := few[:0]
	b.home, b.pinned, b.heldHere, b.heir = nil, false, b.heldHere[:0], nil
	for _, s := range b.slots {
		if s.claim != nil && !slices.Contains(b.heldHere, s.group) {
			b.heldHere = append(b.heldHere, s.group)
		}
		at, pinned := m.destination(s)
		if at == nil {
			continue
		}
		i := slices.IndexFunc(parts, func(p part) bool { return p.member == at })
		if i < 0 {
			i, parts = len(parts), append(parts, part{member: at})
		}
		p := &parts[i]
		if p.size, p.pinned = p.size+1, p.pinned || pinned; at.present {
			p.grade = max(p.grade, s.group.seats[at.index].grade)
		}
	}
	if len(parts) == 0 {
		return
	}
	best := slices.MaxFunc(parts, func(a, b part) int {
		return cmp.Or(cmp.Compare(a.grade, b.grade), compareBool(a.pinned, b.pinned), cmp.Compare(a.size, b.size), cmp.Compare(b.member.index, a.member.index))
	})
	b.pinned = best.pinned
	b.settleAt(best.member)
}

// destination takes an address that is on offer for already moved. It is nil unless the address is Held.
func (m *Machine) destination(s *slot) (at *member, pinned bool) {
	var offer Offer
	if c := s.claim; c != nil {
		offer, pinned = c.offer, c.pinned
	} else if r := s.holderClaim; r != nil {
		offer, pinned = r.Offer, r.Pinned
	}
	if to := m.memberByName[offer.To]; to != nil {
		return to, offer.Reason == ReasonMoved
	}
	return s.holder, pinned
}

// settleAt changes the home, and the counts with it.
func (b *bundle) settleAt(home *member) {
	// A pinned bundle stands outside the spread, or pinning one would push another away.
	if !b.pinned {
		if b.home != nil {
			b.count(b.home, -1)
		}
		b.count(home, 1)
	}
	b.home = home
}

func (b *bundle) count(at *member, n int) {
	b.pool.counts[at.index] += n
	at.total += n * len(b.slots)
}

// shelter is the home of an address's bundle, if the address may join it there.
func (s *slot) shelter() *member {
	home := s.bundle.home
	if home == nil || !home.present {
		return nil
	}
	if g := s.group.seats[home.index].grade; g == cannotTake || g == gradeUnreachable && g < s.group.best {
		return nil
	}
	return home
}

// expectAt notes who is about to take a vacant address, so that the rest of its bundle follows.
func (s *slot) expectAt(taker *member) {
	if s.shelter() == nil {
		s.bundle.settleAt(taker)
	}
}

// leftBehind reports whether an address's bundle has gone where the address cannot follow.
func (m *Machine) leftBehind(s *slot) bool {
	home := s.bundle.home
	return home != m.self && home.present && s.group.best == cannotTake && s.claim.offer.To == "" &&
		slices.ContainsFunc(s.bundle.slots, func(other *slot) bool { return other.holder == home && other.group.best != cannotTake })
}

// gather offers an address to the node that has the rest of its bundle.
func (m *Machine) gather(s *slot) {
	c, home := s.claim, s.shelter()
	if home == nil || home == m.self {
		c.apartSince = 0
		return
	}
	c.apartSince = cmp.Or(c.apartSince, m.now)
	if m.reviewAt.due(m.now, c.apartSince+rebalanceAfter) && m.mayOffer(s, home) {
		m.offer(s, home, ReasonTogether)
	}
}
