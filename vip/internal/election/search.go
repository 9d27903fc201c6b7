package election

import (
	"slices"
	"time"
)

const (
	// searchGap is how soon the repair of a split is noticed.
	searchGap = 200 * time.Millisecond
	// gatewayTries last until the slow refresh of announcements.
	gatewayTries = 60
)

func (l *link) doubtGateway(now Time) {
	l.gatewayProbes, l.gatewayAt = min(l.gatewayProbes, 2), min(l.gatewayAt, now)
}

// confirmGateway makes sure that the gateway was there to hear of a new holder. If all nodes were
// cut off from it together, nothing else would prompt an announcement before the slow refresh.
func (m *Machine) confirmGateway(l *link) {
	if !l.gateway.IsValid() || l.gatewayProbes >= gatewayTries || !m.wake.due(m.now, l.gatewayAt) {
		return
	}
	if m.transmit(routine, &m.wake, Probe, l, Whoever(l.gateway), l.gateway) {
		l.gatewayProbes++
		l.gatewayAt = m.now + slowPoll
		m.wake.set(l.gatewayAt)
	}
}

// recheckLink is recheckClaims at a bounded rate, for causes that come once per address.
func (m *Machine) recheckLink(l *link) {
	if m.now >= l.recheckAfter {
		l.recheckAfter = m.now + 2*time.Second
		m.recheckClaims(l)
	}
}

// search broadcasts a probe for one of our addresses while a peer is missing. If it has
// been serving the other side of a split, its kernel answers well before messages pass again.
func (m *Machine) search(l *link) {
	if len(m.held) == 0 {
		return
	}
	near := l.hearing == CutOff || slices.ContainsFunc(m.members, func(p *member) bool { return p.missing() && p.standby })
	gap := max(searchGap, 8*m.budget.interval)
	if near {
		l.searchAt = min(l.searchAt, m.now+gap)
	} else {
		// Broadcasts reach every member, so each sends fewer in a large cluster.
		gap = max(gap, time.Second*time.Duration(1+len(m.members)/4))
	}
	if !m.wake.due(m.now, l.searchAt) {
		return
	}
	l.searchAt = m.now + gap
	m.wake.set(l.searchAt)
	if !near && !m.seedMissing() && !slices.ContainsFunc(m.members, (*member).missing) {
		return
	}
	if s := m.searchTarget(l); s != nil {
		m.transmit(urgent, &alarmClock{}, Probe, l, Broadcast, s.addr)
	}
}

// searchTarget takes our addresses in turn, but on most turns prefers one taken from a missing member.
func (m *Machine) searchTarget(l *link) (target *slot) {
	l.searchNext++
	anyWillDo := l.searchNext%4 == 0
	for i := range m.held {
		s := m.held[(l.searchNext/4+i)%len(m.held)]
		if s.claim == nil || s.claim.link != l {
			continue
		}
		if from := m.memberByName[s.claim.from]; anyWillDo || from != nil && from.missing() {
			return s
		}
		if target == nil {
			target = s
		}
	}
	return target
}
