package election

import (
	"slices"
	"time"
)

const (
	// heirsEvery bounds how often another member's news changes our report, which all members receive.
	heirsEvery = time.Second
	// standbysPerGroup get heartbeats, so that the holder and two of them may fail together.
	standbysPerGroup = 3
)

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
			s.claim.heir = m.nameHeir(s)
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

// nameHeir gives all of a bundle the same one.
func (m *Machine) nameHeir(s *slot) *member {
	b := s.bundle
	if b.heir != nil && s.group.seats[b.heir.index].grade != cannotTake {
		return b.heir
	}
	if b.heir = m.choose(s.group, m.isPeer, m.ringDistance); b.heir != nil {
		b.count(b.heir, 1)
	}
	return b.heir
}

func (m *Machine) isPeer(p *member) bool { return p != m.self }

// addStandbys covers a group with its first heir, then preferred members, standbys already chosen, and the next in the ring.
func (m *Machine) addStandbys(g *group, heir *member) {
	var cover []*member
	first := []*member{heir}
	for _, name := range g.pool.Preferred {
		if p := m.memberByName[name]; p != nil && p != m.self {
			first = append(first, p)
		}
	}
	for _, p := range slices.Concat(first, m.standbys, m.ring()) {
		if len(cover) < standbysPerGroup && p.present && g.seats[p.index].grade != cannotTake && !slices.Contains(cover, p) {
			cover = append(cover, p)
			if !slices.Contains(m.standbys, p) {
				m.standbys = append(m.standbys, p)
			}
		}
	}
}
