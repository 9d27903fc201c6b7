package election

import "time"

// repeatAfter spaces the announcements that follow the first, in case one is lost.
// The last gap recurs, to keep switches and gateways from forgetting a quiet holder.
var repeatAfter = [...]time.Duration{100 * time.Millisecond, 900 * time.Millisecond, 4 * time.Second, time.Minute}

const (
	// recheckProbes look for rivals after a split, recheckGap apart.
	recheckProbes = 2
	recheckGap    = 60 * time.Millisecond
	// recheckQuiet is how long announcements wait for the outcome.
	recheckQuiet = 250 * time.Millisecond
)

// announcing is the state of telling a link that an address is here.
type announcing struct {
	// announced means that it has been told at least once.
	announced bool
	// first means that clients are waiting for the next announcement.
	first      bool
	repeats    int
	announceAt Time
	// half means that the request form is out and the reply form is not.
	half bool

	rechecks  int
	recheckAt Time
}

// announceAnew starts the announcements from the beginning.
func (m *Machine) announceAnew(c *claim) { m.announceFrom(c, m.now) }

func (m *Machine) announceFrom(c *claim, at Time) {
	c.first, c.half, c.repeats, c.announceAt = true, false, 0, at
	m.slotWake.set(at)
	c.link.doubtGateway(at)
}

// recheckClaims looks for rivals on a link after part of it was out of reach,
// and then announces the addresses that are still ours.
func (m *Machine) recheckClaims(l *link) {
	for _, s := range m.held {
		if c := s.claim; c != nil && c.link == l {
			m.recheckClaim(c)
		}
	}
}

func (m *Machine) recheckAll() {
	for _, l := range m.links {
		m.recheckClaims(l)
	}
}

func (m *Machine) recheckClaim(c *claim) {
	if c.rechecks > 0 || m.now < c.recheckAt+recheckQuiet && c.recheckAt != 0 {
		return
	}
	if m.settings.Arbiter {
		c.rechecks, c.recheckAt = recheckProbes, m.now
	}
	if !c.first {
		c.half, c.repeats, c.announceAt = false, 1, m.now+recheckQuiet
	}
	m.slotWake.set(m.now)
}

// quiet reports whether an announcement might draw clients away from a better holder.
func (m *Machine) quiet(s *slot) bool {
	c := s.claim
	if !c.announced {
		return !c.confirmed
	}
	// A deaf node still completes its first announcement, in case it is alone with silent clients.
	completing := c.first && c.half
	return c.offer.To != "" || c.link.deaf && !completing || m.expectsToLose(s)
}

// announceFirst sends the announcements that clients wait for: one form for every address, then the other.
func (m *Machine) announceFirst() {
	for _, half := range [...]bool{false, true} {
		for _, s := range m.held {
			if c := s.claim; c != nil && c.first && c.half == half && !m.announce(s, urgent) {
				return
			}
		}
	}
}

func (m *Machine) announceAgain() {
	for _, s := range m.held {
		c := s.claim
		if c == nil || c.rechecks == 0 || !m.slotWake.due(m.now, c.recheckAt) {
			continue
		}
		if !m.broadcastInTurn(routine, Probe, c.link, Broadcast, s.addr) {
			return
		}
		c.rechecks--
		c.recheckAt = m.now + recheckGap
		m.slotWake.set(c.recheckAt)
		if !c.first {
			c.announceAt = m.now + recheckQuiet - recheckGap
		}
	}
	for _, s := range m.held {
		if c := s.claim; c != nil && !c.first && c.rechecks == 0 && (!m.announce(s, routine) || c.half && !m.announce(s, routine)) {
			return
		}
	}
}

// announce sends the next form if it is due. It returns false when the budget has run out.
func (m *Machine) announce(s *slot, u urgency) bool {
	c := s.claim
	if m.quiet(s) || !m.slotWake.due(m.now, c.announceAt) {
		return true
	}
	kind := Announcement
	if c.half {
		kind = AnnouncementReply
	}
	if u == urgent && !m.transmit(u, &m.slotWake, kind, c.link, Broadcast, s.addr) || u == routine && !m.broadcastInTurn(u, kind, c.link, Broadcast, s.addr) {
		return false
	}
	// Only now may it be reported, or handed on.
	m.viewStale = m.viewStale || !c.announced
	if c.announced, c.half = true, !c.half; !c.half {
		c.first, c.announceAt = false, m.now+repeatAfter[c.repeats]
		c.repeats = min(c.repeats+1, len(repeatAfter)-1)
		m.slotWake.set(c.announceAt)
	}
	return true
}
