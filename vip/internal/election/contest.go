package election

import (
	"cmp"
	"slices"
	"time"
)

const (
	contestRound = 40 * time.Millisecond
	// contestMisses unanswered rounds show that the rival is gone.
	contestMisses = 3
	// standoffAfter is when a contest that nobody has yielded slows down.
	standoffAfter = 600 * time.Millisecond
	standoffRound = 400 * time.Millisecond
	// maxDefenceGap bounds the rate at which two stubborn hosts announce at each other.
	minDefenceGap = 20 * time.Millisecond
	maxDefenceGap = time.Second
	maxContests   = 8
)

// Rivals rank alike on both sides: the one that kept hearing the link, then the higher term, then the
// lower MAC. When only frames pass, neither knows the other's standing. So each waits by its own, and
// yields if the other is still there. The waits differ, so the two never yield together.
const (
	yieldByReport        = 0
	yieldCutOffHigherMAC = 2 * contestRound
	yieldCutOffLowerMAC  = 4 * contestRound
	yieldHigherMAC       = 8 * contestRound
)

// rivalry is the state of defending one address.
type rivalry struct {
	contests []*contest
	// inheritedUntil ends the time in which the previous holder's copy is expected.
	inheritedUntil Time
	// reportedRival identifies the last rival claim known from a report, to be probed again at rivalAt.
	reportedRival Claim
	rivalAt       Time
	defendAt      Time
	defenceGap    time.Duration
}

// contest is the repair of one double hold.
type contest struct {
	mac   MAC
	since Time
	// wasCutOff is our standing when it began.
	wasCutOff bool
	// real means that clients may have been drawn away, so it ends with an announcement.
	real bool
	// defended means that the rival's daemon has shown itself.
	defended           bool
	probedAt, nextAt   Time
	answered, everHere bool
	misses             int
}

// rivalHeard takes in a frame from another host that has one of our addresses.
func (m *Machine) rivalHeard(s *slot, f Frame, sender *member) {
	c := s.claim
	if sender != nil && sender.name == c.offer.To {
		if f.Kind.announces() {
			m.takenUp(c, linger)
		}
		return
	}
	if sender != nil && sender.name == c.from && m.now < c.inheritedUntil || c.releaseAt != 0 {
		return
	}
	k := m.contest(s, f.From)
	if k == nil {
		return
	}
	m.slotWake.set(m.now)
	if !k.everHere {
		k.everHere, k.real = true, true
		m.counters.Conflicts++
		m.decideOn(s, Decision{Verb: Contested, MAC: f.From, Peer: nameOf(sender)})
		// One double hold is rarely alone.
		m.recheckLink(c.link)
		m.defend(c)
	} else if f.To == Broadcast {
		m.defend(c)
	}
	k.misses = 0
	k.answered = k.answered || f.Kind == Answer && k.probedAt != 0
	if f.Kind.announces() && !k.defended {
		k.defended = true
		if sender != nil {
			// Both sides' waits must start together.
			k.since, k.nextAt, k.answered = m.now, min(k.nextAt, m.now+contestRound), k.answered && m.now < k.probedAt+contestRound
		}
	}
}

func nameOf(p *member) string {
	if p == nil {
		return ""
	}
	return p.name
}

func (m *Machine) contest(s *slot, mac MAC) *contest {
	c := s.claim
	if i := slices.IndexFunc(c.contests, func(k *contest) bool { return k.mac == mac }); i >= 0 {
		return c.contests[i]
	}
	if len(c.contests) >= maxContests {
		return nil
	}
	c.contests = append(c.contests, &contest{mac: mac, since: m.now, wasCutOff: c.link.hearing != Answered})
	return c.contests[len(c.contests)-1]
}

// defend answers a foreign announcement with our own. A bounded rate delays the answer but
// never drops it, since clients follow whoever spoke last.
func (m *Machine) defend(c *claim) {
	if c.first && !c.half {
		return
	}
	if m.now > c.defendAt+2*maxDefenceGap {
		c.defenceGap = 0
	}
	c.defendAt = max(m.now, c.defendAt+c.defenceGap)
	c.defenceGap = min(max(2*c.defenceGap, minDefenceGap), maxDefenceGap)
	m.announceFrom(c, c.defendAt)
}

// losesTo compares our claim with a member's, by their reports.
func (m *Machine) losesTo(c *claim, r *remote) bool {
	return cmp.Or(
		compareBool(c.link.hearing != Answered, r.link().Hearing != Answered),
		cmp.Compare(r.Term, c.term),
		compareBool(r.link().MAC.below(c.link.MAC), c.link.MAC.below(r.link().MAC)),
	) > 0
}

// yieldAfter is how long the rival must outlast us.
func (m *Machine) yieldAfter(s *slot, k *contest) time.Duration {
	c := s.claim
	if p := m.memberByMAC[k.mac]; p != nil {
		// Reports count only if each side has the other's latest.
		current := p.present && p.acked == m.rev && p.reportRev == p.latestRev
		if r := s.remoteOf(p); r != nil && current && m.losesTo(c, r) || s.foreignAt == p {
			return yieldByReport
		}
	}
	switch higher := k.mac.below(c.link.MAC); {
	case k.wasCutOff && higher:
		return yieldCutOffHigherMAC
	case k.wasCutOff:
		return yieldCutOffLowerMAC
	case higher:
		return yieldHigherMAC
	}
	return never
}

// expectsToLose keeps the likely loser from drawing clients to itself just before it yields.
func (m *Machine) expectsToLose(s *slot) bool {
	return slices.ContainsFunc(s.claim.contests, func(k *contest) bool {
		return m.now < k.since+standoffAfter && m.yieldAfter(s, k) < yieldHigherMAC
	})
}

func (m *Machine) tendContests() {
	for _, s := range m.held {
		if s.claim != nil && s.claim.confirmed && len(s.remotes) > 0 {
			m.weighReports(s)
		}
		if c := s.claim; c != nil && len(c.contests) > 0 {
			c.contests = slices.DeleteFunc(c.contests, func(k *contest) bool { return s.claim == nil || m.pursue(s, k) })
		}
	}
}

// weighReports acts on other members' claims to an address that we hold.
func (m *Machine) weighReports(s *slot) {
	c := s.claim
	for i := range s.remotes {
		r := &s.remotes[i]
		switch {
		case r.member.name == c.offer.To && r.Term > c.term:
			// Its announcement was not heard here, so allow it longer to reach the clients.
			m.takenUp(c, 2*linger)
		case r.lapsed || !r.member.vouched || c.releaseAt != 0:
		case r.Offer.To == m.self.name && r.Term < c.term:
		case c.link.hearing == CutOff && !m.unreachable(r.link()):
			// No probe could confirm this one.
			m.release(s, Decision{Reason: ReasonLinkFailed, To: r.member.name})
			m.setBack()
			return
		case !m.settings.Arbiter || s.group.routed && !shareSegment(m.self, r.member, s):
			if m.losesTo(c, r) {
				m.release(s, Decision{Reason: ReasonConflict, To: r.member.name})
				return
			}
			if c.meet(r) {
				m.defend(c)
			}
		default:
			if fresh := c.meet(r); fresh || m.slotWake.due(m.now, c.rivalAt) {
				c.rivalAt = m.now + standoffRound
				m.slotWake.set(c.rivalAt)
				if k := m.contest(s, r.link().MAC); k != nil {
					k.real = k.real || fresh
				}
			}
		}
	}
}

// meet reports whether a rival claim is news.
func (c *claim) meet(r *remote) bool {
	if r.Term < c.reportedRival.Term || r.Term == c.reportedRival.Term && r.Since <= c.reportedRival.Since {
		return false
	}
	c.reportedRival = *r.Claim
	return true
}

// pursue runs a contest's next round, and reports whether it is over.
func (m *Machine) pursue(s *slot, k *contest) (over bool) {
	c := s.claim
	if !m.settings.Arbiter || c.releaseAt != 0 {
		return true
	}
	if m.mustYield(s, k) {
		// The winner must announce again, and may not have noticed the contest yet.
		m.transmit(urgent, &alarmClock{}, AnnouncementReply, c.link, k.mac, s.addr)
		m.release(s, Decision{Reason: ReasonConflict, MAC: k.mac, To: nameOf(m.memberByMAC[k.mac])})
		s.sighting, s.answeredAt = k.mac, m.now
		return true
	}
	if !m.slotWake.due(m.now, k.nextAt) {
		return false
	}
	if k.misses >= contestMisses {
		if k.real {
			m.announceAnew(c)
		}
		m.viewStale = true
		return true
	}
	if m.budget.spare(m.now, urgent) < 2 {
		m.slotWake.set(m.budget.refill(m.now))
		return false
	}
	m.transmit(urgent, &m.slotWake, Probe, c.link, k.mac, s.addr)
	// An announcement to the rival alone starts its side of the contest, and disturbs no client.
	if k.misses == 0 {
		m.transmit(urgent, &alarmClock{}, AnnouncementReply, c.link, k.mac, s.addr)
	} else if k.misses == 1 && k.everHere {
		m.defend(c)
	}
	k.probedAt, k.nextAt, k.answered = m.now, m.now+contestRound, false
	if k.misses == 0 && m.now > k.since+standoffAfter {
		k.nextAt = m.now + standoffRound
	}
	k.misses++
	m.slotWake.set(k.nextAt)
	return false
}

// mustYield needs an answer to a probe sent after our wait ran out.
func (m *Machine) mustYield(s *slot, k *contest) bool {
	if !k.answered || m.now > k.probedAt+2*contestRound {
		return false
	}
	// A member's copy that no daemon stands behind is about to expire, and nobody would announce it.
	if p := m.memberByMAC[k.mac]; p != nil && !k.defended && s.foreignAt != p {
		return false
	}
	return max(k.probedAt-k.since, 0) >= m.yieldAfter(s, k)
}
