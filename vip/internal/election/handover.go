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
	unevenSince  Time
	heirsAt      Time
	moveRequests []MoveRequest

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
	// apartSince is when the rest of its bundle was first seen elsewhere.
	apartSince Time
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
	offers := m.offers
	for _, s := range m.held {
		if c := s.claim; c.releaseAt == 0 && c.announced {
			m.planHandover(s)
		}
	}
	m.held = slices.DeleteFunc(m.held, func(s *slot) bool { return s.claim == nil })
	m.obeyMoves()
	m.rebalance(calm && m.offers == offers && m.phase == Running)
}

func (m *Machine) planHandover(s *slot) {
	c, seats := s.claim, s.group.seats
	if to := m.memberByName[c.offer.To]; c.offer.To != "" && (to == nil || !to.present || seats[to.index].grade == cannotTake) {
		m.withdraw(s)
	}
	reason, floor, evict := m.reasonToLeave(s)
	if evict && c.evictAt == 0 {
		c.evictAt = m.now + evictAfter
	} else if !evict {
		c.evictAt = 0
	}
	if c.offer.To != "" {
		return
	}
	var to *member
	if reason != "" {
		// Only a failing check leaves this node eligible.
		c.pinned = c.pinned && reason == ReasonUnhealthy
		suits := func(p *member) bool { return m.mayOffer(s, p) && seats[p.index].grade >= floor }
		to = m.choose(s.group, suits, m.ringDistance)
		if home := s.shelter(); to != nil && home != nil && suits(home) && seats[home.index].grade == seats[to.index].grade {
			to = home
		}
	}
	switch {
	case to != nil:
		m.offer(s, to, reason)
	case evict && m.reviewAt.due(m.now, c.evictAt):
		m.release(s, Decision{Reason: reason})
	default:
		m.gather(s)
	}
}

// reasonToLeave says why an address should move off this node, if it should,
// the lowest grade of member to give it to, and whether it goes even without one.
func (m *Machine) reasonToLeave(s *slot) (reason Reason, floor grade, evict bool) {
	switch own := &s.group.seats[m.self.index]; {
	case own.bar == BarLeaving:
		return ReasonShutdown, gradeUnreachable, false
	case own.bar == BarUnhealthy:
		return ReasonUnhealthy, gradeUnreachable, true
	case own.bar == BarApart || m.leftBehind(s):
		return ReasonTogether, gradeUnreachable, true
	case own.bar == BarFit && own.Fit == Drained:
		return ReasonDrained, gradeUnhealthy, false
	case own.bar == BarFit && own.Fit == Tainted:
		return ReasonIneligible, own.Health.grade(), false
	case own.bar != NoBar && own.bar != BarRejected && own.bar != BarUnchecked:
		return ReasonIneligible, gradeUnreachable, true
	case own.Health == Unhealthy:
		return ReasonUnhealthy, gradeHealthy, false
	}
	return "", cannotTake, false
}

// mayOffer refuses a member that has just declined, or that would leave part of the bundle behind.
func (m *Machine) mayOffer(s *slot, p *member) bool {
	c := s.claim
	return p != m.self && (!slices.Contains(c.declined, p) || m.reviewAt.due(m.now, c.declinedUntil)) &&
		!slices.ContainsFunc(s.bundle.heldHere, func(g *group) bool { return g.seats[p.index].grade == cannotTake })
}

func (m *Machine) offer(s *slot, to *member, reason Reason) {
	m.offers++
	c := s.claim
	c.offer, c.offeredAt = Offer{To: to.name, ID: m.self.boot + m.offers, Reason: reason}, m.now
	c.pinned = c.pinned && reason == ReasonMoved
	s.bundle.settleAt(to)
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
	// An offer dies with the process that made it, although its report stays until the next one's arrives.
	if !r.member.hasReport {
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
	c := m.take(s, r.Offer.Reason)
	c.inheritedUntil, c.pinned = m.now+offerPatience/2, c.reason == ReasonMoved
}
