package election

import (
	"slices"
	"time"
)

const (
	// linger keeps a handed-over address for the packets that are already on their way.
	linger = 20 * time.Millisecond
	// offerPatience is how long a member may take up none of our offers before they go to another.
	offerPatience = time.Second
	// offerFreshness is how lately the holder must have stood by an offer for it to be taken up.
	offerFreshness = 250 * time.Millisecond
	declinedFor    = 5 * time.Second
	// evictAfter gives a successor time to appear, as when a label moves from one node to another.
	evictAfter = time.Second
	// leavePatience bounds a shutdown, and goodbyePatience the wait for the last acknowledgements.
	leavePatience   = 10 * time.Second
	goodbyePatience = 250 * time.Millisecond
)

// handovers is the Machine's side of planned moves.
type handovers struct {
	offers uint64
	// takenUpAt is when a member last took one of our offers.
	takenUpAt Time
	// unevenSince is when this node was first seen to hold more than its share.
	unevenSince Time
	heirsAt     Time

	phase      Phase
	phaseUntil Time
	releaseAll bool
}

// handover is the state of moving one address. The new holder adds and announces, and only then does the old one remove.
type handover struct {
	offer     Offer
	offeredAt Time
	// releaseAt is set once the new holder has the address.
	releaseAt Time
	evictAt   Time
	// declined have let an offer time out.
	declined      []*member
	declinedUntil Time
}

// Leave starts handing everything over. Actions.Done ends it.
// What no other node takes stays in the kernel for LoneLifetime, unless release is set.
func (m *Machine) Leave(now Time, release bool) {
	m.now = now
	if m.phase == Running {
		m.phase, m.phaseUntil, m.releaseAll, m.profileStale = Leaving, now+leavePatience, release, true
	}
}

func (m *Machine) tendLeaving() {
	if m.phase == Running || m.profileStale || m.groupsStale || m.viewStale {
		return
	}
	late := m.wake.due(m.now, m.phaseUntil)
	if m.phase == Left {
		m.out.Done = late || !m.reportStale && !slices.ContainsFunc(m.members, func(p *member) bool {
			return p != m.self && p.present && p.acked != m.rev
		})
		return
	}
	if !late && slices.ContainsFunc(m.held, func(s *slot) bool { return s.claim.offer.To != "" || !s.claim.announced }) {
		return
	}
	for _, s := range m.held {
		if m.releaseAll {
			m.release(s, Decision{Reason: ReasonShutdown})
			continue
		}
		s.claim.offer, s.claim.heir = Offer{}, nil
		m.decideOn(s, Decision{Verb: Stranded, Reason: ReasonShutdown})
	}
	if m.releaseAll && !m.configured {
		for _, c := range m.host.Copies {
			if c.Ours {
				m.remove(c.Addr, c.Link)
			}
		}
	}
	m.phase, m.phaseUntil, m.renewAt, m.profileStale = Left, m.now+goodbyePatience, m.now, true
}

// planHandovers offers the addresses that should not stay here.
func (m *Machine) planHandovers(calm bool) {
	if m.phase == Left {
		return
	}
	for _, s := range m.held {
		c := s.claim
		if c.releaseAt != 0 || !c.announced {
			continue
		}
		if to := m.memberByName[c.offer.To]; c.offer.To != "" && (to == nil || !to.present || s.group.seats[to.index].grade == cannotTake) {
			m.withdraw(s)
		}
		reason, floor, evict := m.reasonToLeave(s.group)
		if evict && c.evictAt == 0 {
			c.evictAt = m.now + evictAfter
		} else if !evict {
			c.evictAt = 0
		}
		if reason == "" || c.offer.To != "" {
			continue
		}
		to := m.choose(s.group, func(p *member) bool { return m.mayOffer(s, p) && s.group.seats[p.index].grade >= floor }, m.ringDistance)
		switch {
		case to != nil:
			m.offer(s, to, reason)
			calm = false
		case evict && m.reviewAt.due(m.now, c.evictAt):
			m.release(s, Decision{Reason: reason})
		}
	}
	m.held = slices.DeleteFunc(m.held, func(s *slot) bool { return s.claim == nil })
	m.rebalance(calm && m.phase == Running)
}

// reasonToLeave says why a group's addresses should move off this node, if they should,
// the lowest grade of member to give them to, and whether they go even without one.
func (m *Machine) reasonToLeave(g *group) (reason Reason, floor grade, evict bool) {
	switch own := &g.seats[m.self.index]; {
	case own.bar == BarLeaving:
		return ReasonShutdown, gradeUnreachable, false
	case own.bar == BarFit && own.Fit == Drained:
		return ReasonDrained, gradeUnhealthy, false
	case own.bar == BarFit && own.Fit == Tainted:
		return ReasonIneligible, own.Health.grade(), false
	case own.bar != NoBar && own.bar != BarRejected:
		return ReasonIneligible, gradeUnreachable, true
	case own.Health == Unhealthy:
		return ReasonUnhealthy, gradeHealthy, false
	}
	return "", cannotTake, false
}

func (m *Machine) mayOffer(s *slot, p *member) bool {
	c := s.claim
	return p != m.self && (!slices.Contains(c.declined, p) || m.reviewAt.due(m.now, c.declinedUntil))
}

func (m *Machine) offer(s *slot, to *member, reason Reason) {
	m.offers++
	s.claim.offer, s.claim.offeredAt = Offer{To: to.name, ID: m.self.boot + m.offers, Reason: reason}, m.now
	s.pool.count(m.self, -1)
	s.pool.count(to, 1)
	m.decideOn(s, Decision{Verb: Offered, To: to.name, Reason: reason})
}

func (m *Machine) withdraw(s *slot) {
	m.decideOn(s, Decision{Verb: Withdrew, To: s.claim.offer.To})
	s.claim.offer, m.viewStale = Offer{}, true
	// The offer may have been taken up unseen.
	m.recheckClaim(s.claim)
}

// takenUp notes that the member to which an address is offered now has it.
func (m *Machine) takenUp(c *claim, after time.Duration) {
	if c.releaseAt == 0 || m.now+after < c.releaseAt {
		c.releaseAt, m.takenUpAt = m.now+after, m.now
		m.slotWake.set(c.releaseAt)
	}
}

// tendOffers completes or gives up our offers, and takes up those made to us.
func (m *Machine) tendOffers() {
	for _, s := range m.slots {
		c := s.claim
		switch {
		case c == nil:
			m.acceptOffer(s)
		case c.offer.To == "":
		case c.releaseAt != 0:
			if m.slotWake.due(m.now, c.releaseAt) {
				to := m.memberByName[c.offer.To]
				m.release(s, Decision{Reason: c.offer.Reason, To: c.offer.To})
				m.presume(s, to)
			}
		case m.slotWake.due(m.now, max(c.offeredAt, m.takenUpAt)+offerPatience):
			if m.now >= c.declinedUntil {
				c.declined = nil
			}
			c.declined, c.declinedUntil = append(c.declined, m.memberByName[c.offer.To]), m.now+declinedFor
			m.withdraw(s)
		}
	}
}

// presume records that p has an address, in case its report is slower than its announcement.
func (m *Machine) presume(s *slot, p *member) {
	if p == nil {
		return
	}
	if l, _ := p.linkTo(s); l != nil {
		s.sighting, s.answeredAt = l.MAC, m.now
	}
}

func (m *Machine) acceptOffer(s *slot) {
	r := s.holderClaim
	if r == nil || r.Offer.To != m.self.name || r.Offer.ID == s.acceptedOffer ||
		!m.mayClaim() || s.group.seats[m.self.index].grade == cannotTake || s.foreignAt != nil {
		return
	}
	// An offer that was delayed, or read after a pause, may since have gone to another.
	if p := r.member; m.now > p.confirmedAt+offerFreshness || p.confirmedAt == 0 || p.latestRev != p.reportRev {
		if p.awaited = true; p.latestRev == p.reportRev {
			m.ask(p)
		}
		return
	}
	// Two nodes hold the address until it is announced, so take no more than can be announced at once.
	if len(m.out.Add) >= min(addsPerTick, m.budget.spare(m.now, urgent)) {
		m.slotWake.set(m.budget.refill(m.now))
		return
	}
	s.acceptedOffer = r.Offer.ID
	m.take(s, r.Offer.Reason).inheritedUntil = m.now + offerPatience/2
}
