package election

import "slices"

// accusation is a live member's link that gives us no answers.
type accusation struct {
	LinkID
	member  *member
	link    *link
	probeAt Time
	until   Time
}

// accuse tells the others that a holder does not answer here, although its heartbeats arrive.
func (m *Machine) accuse(w *watch) {
	if slices.ContainsFunc(m.accusations, func(a *accusation) bool { return a.MAC == w.mac && a.link == w.link }) {
		return
	}
	a := &accusation{LinkID: w.slots[0].holderClaim.link().id(), member: w.member, link: w.link, probeAt: m.now + slowPoll, until: never}
	if !a.Addr.IsValid() {
		// There will be nothing left to probe once its addresses have moved.
		a.until = m.now + 10*slowPoll
	}
	m.accusations, m.profileStale = append(m.accusations, a), true
}

// reviewAccusations keeps probing the accused, whose first answer clears them.
func (m *Machine) reviewAccusations() {
	m.accusations = slices.DeleteFunc(m.accusations, func(a *accusation) bool {
		void := !a.member.present && !a.member.vouched || a.member.linkWith(a.LinkID) == nil || m.memberByMAC[a.MAC] != a.member ||
			a.link.hearing == CutOff || !a.link.Up || !m.stillPaired(a)
		if void || m.wake.due(m.now, a.until) {
			m.profileStale = true
			return true
		}
		if a.Addr.IsValid() && m.wake.due(m.now, a.probeAt) {
			a.probeAt = m.now + slowPoll/2
			m.wake.set(a.probeAt)
			m.transmit(urgent, &alarmClock{}, Probe, a.link, a.MAC, a.Addr)
		}
		return false
	})
}

// stillPaired reports whether some address belongs on both our link and the accused one. After an edit
// of a pool's interface they may be on different segments, where no answer would ever clear it.
func (m *Machine) stillPaired(a *accusation) bool {
	return slices.ContainsFunc(m.slots, func(s *slot) bool {
		if s.link() != a.link {
			return false
		}
		theirs, _ := a.member.linkTo(s)
		return theirs != nil && theirs.id() == a.LinkID
	})
}

func (p *member) linkWith(id LinkID) *LinkReport {
	for i := range p.profile.Links {
		if l := &p.profile.Links[i]; l.id() == id {
			return l
		}
	}
	return nil
}

// disputes reports whether p accuses a link that does not yet count as unreachable.
func (m *Machine) disputes(p *member) bool {
	return slices.ContainsFunc(p.profile.Unreached, func(id LinkID) bool {
		accused := m.memberByMAC[id.MAC]
		if accused == nil {
			return true
		}
		l := accused.linkWith(id)
		return l == nil || l.Up && !m.unreachable(l)
	})
}
