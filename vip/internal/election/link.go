package election

import (
	"net/netip"
	"slices"
	"time"
)

const (
	// checkAfter is a little longer than slowPoll, whose answers usually make the check needless.
	checkAfter    = slowPoll + 50*time.Millisecond
	checkRounds   = 4
	checkGap      = 100 * time.Millisecond
	maxWitnesses  = 3
	recoveringFor = 3 * time.Second
)

// link is a Link and what this node has learnt on it.
type link struct {
	Link
	gateway netip.Addr
	// reported is its index in our profile, or -1.
	reported int
	// inUse means that some address belongs here, and routes that one does by its route alone.
	inUse, routes bool

	hearing Hearing
	// deaf means that not one frame has arrived since it was cut off.
	deaf                   bool
	answeredAt, cutOffAt   Time
	recoveredAt            Time
	checks                 int
	checkAt                Time
	witnessNext            int
	searchAt, recheckAfter Time
	searchNext             int
	heard                  []string
	surveyAt               Time
	// gatewayProbes counts those unanswered since an urgent announcement; the next is due at gatewayAt.
	gatewayProbes int
	gatewayAt     Time
}

// witness is a host whose answer shows that a link works.
type witness struct {
	addr netip.Addr
	mac  MAC
}

type linkKey struct {
	index int
	ipv6  bool
}

func (l *Link) key() linkKey { return linkKey{l.Index, l.IPv6} }

// linkOf returns a device's link for addr's family, or nil.
func (m *Machine) linkOf(index int, addr netip.Addr) *link {
	return m.linkByKey[linkKey{index, addr.Is6()}]
}

func (m *Machine) setLinks(host Host) {
	old := m.linkByKey
	m.links, m.linkByKey = nil, make(map[linkKey]*link, len(host.Links))
	for _, now := range host.Links {
		key := now.key()
		l := old[key]
		if l == nil {
			l = &link{reported: -1, gatewayAt: never, inUse: m.lostLinks[key]}
			l.MAC = now.MAC
		}
		delete(old, key)
		delete(m.lostLinks, key)
		switch {
		case now.Up && !l.Up && l.inUse:
			// The switch may take a while to forward again.
			*l = link{reported: -1, gatewayAt: never, inUse: true, hearing: Recovering, recoveredAt: m.now}
			m.setBack()
		case now.MAC != l.MAC:
			m.recheckClaims(l)
		}
		l.Link, l.gateway = now, netip.Addr{}
		for _, r := range host.Routes {
			if r.Link == l.Index && r.Destination.Bits() == 0 && r.Destination.Addr().Is6() == l.IPv6 && !l.gateway.IsValid() {
				l.gateway = r.Gateway
			}
		}
		m.links, m.linkByKey[key] = append(m.links, l), l
	}
	for key, l := range old {
		if l.Up = false; l.inUse {
			m.lostLinks[key] = true
		}
	}
}

// neighbour finds a member's address on the same network as l.
func neighbour(p *member, l *link) (witness, bool) {
	for _, theirs := range p.profile.Links {
		for _, prefix := range theirs.Prefixes {
			if theirs.Up && covering(l.Prefixes, prefix.Addr()).IsValid() {
				return witness{prefix.Addr(), theirs.MAC}, true
			}
		}
	}
	return witness{}, false
}

// witnesses lists who should answer on l, the likeliest first.
func (m *Machine) witnesses(l *link) []witness {
	var present, others []witness
	for _, p := range m.ring() {
		if w, ok := neighbour(p, l); ok && p.present {
			present = append(present, w)
		} else if ok && p.profile.Phase != Left {
			others = append(others, w)
		}
	}
	if l.gateway.IsValid() && m.slotByAddr[l.gateway] == nil {
		present = slices.Insert(present, min(len(present), 1), witness{l.gateway, Whoever(l.gateway)})
	}
	for _, seed := range m.seeds {
		if covering(l.Prefixes, seed.Addr()).IsValid() && m.memberAt(seed) == nil {
			others = append(others, witness{seed.Addr(), Whoever(seed.Addr())})
		}
	}
	return append(present, others...)
}

// callWitnesses probes the likeliest witnesses, and one of the rest in turn. It reports whether any probe left.
func (m *Machine) callWitnesses(l *link, count int) (called bool) {
	all := m.witnesses(l)
	if count > 1 && len(all) > count {
		l.witnessNext = (l.witnessNext + 1) % (len(all) - count + 1)
		all[count-1] = all[count-1+l.witnessNext]
	}
	for _, w := range all[:min(count, len(all))] {
		called = m.transmit(urgent, &m.wake, Probe, l, w.mac, w.addr) || called
	}
	return called
}

func (m *Machine) tendLinks() {
	if !m.settings.Arbiter {
		return
	}
	for _, l := range m.links {
		if l.hearing == Recovering && m.wake.due(m.now, l.recoveredAt+recoveringFor) {
			l.hearing, m.profileStale = Answered, true
		}
		if l.inUse && l.Up {
			m.check(l)
			m.search(l)
			m.survey(l)
			m.confirmGateway(l)
		}
	}
	m.reviewAccusations()
}

// check makes sure that somebody on the link answers us.
func (m *Machine) check(l *link) {
	if !m.wake.due(m.now, l.checkAt) {
		return
	}
	switch {
	case len(m.witnesses(l)) == 0:
		m.linkAnswered(l)
	case l.checks >= checkRounds && l.hearing != CutOff:
		m.cutOff(l)
	case l.hearing == CutOff:
		m.callWitnesses(l, maxWitnesses)
		l.checkAt = m.now + max(2*searchGap, 16*m.budget.interval)
	case m.callWitnesses(l, min(1+2*l.checks, maxWitnesses)):
		l.checks++
		l.checkAt = m.now + checkGap
	default:
		return
	}
	m.wake.set(l.checkAt)
}

func (m *Machine) cutOff(l *link) {
	if l.hearing == CutOff {
		return
	}
	l.hearing, l.deaf, l.cutOffAt, l.checkAt, m.profileStale = CutOff, true, m.now, m.now+checkGap, true
	l.searchAt = min(l.searchAt, m.now+searchGap)
	m.decide(Decision{Verb: LinkCutOff, Link: l.Name})
}

func (m *Machine) linkHeard(l *link, f Frame, sender *member) {
	if l.deaf {
		l.deaf = false
		m.recheckClaims(l)
		l.checkAt = m.now
	}
	if f.Kind != Answer {
		return
	}
	m.linkAnswered(l)
	l.answeredAt = m.now
	if f.Addr == l.gateway {
		if l.gatewayProbes > 1 {
			m.recheckClaims(l)
		}
		l.gatewayProbes, l.gatewayAt = 0, never
	}
	if i := slices.IndexFunc(m.accusations, func(a *accusation) bool { return a.MAC == f.From && a.link == l }); i >= 0 {
		m.accusations, m.profileStale = slices.Delete(m.accusations, i, i+1), true
	}
	if l.routes && sender != nil && !slices.Contains(l.heard, sender.name) {
		l.heard, m.profileStale = append(l.heard, sender.name), true
	}
}

func (m *Machine) linkAnswered(l *link) {
	l.checks, l.checkAt = 0, m.now+checkAfter
	if l.hearing != CutOff {
		return
	}
	// A witness that was merely slow, or not yet started, is no setback.
	if l.answeredAt != 0 && m.now > l.cutOffAt+checkGap {
		m.setBack()
	}
	l.hearing, l.deaf, l.recoveredAt, m.profileStale = Recovering, false, m.now, true
	m.decide(Decision{Verb: LinkBack, Link: l.Name})
	m.recheckClaims(l)
}

// survey finds out which members share the segment that a routed address lands on.
func (m *Machine) survey(l *link) {
	if !l.routes || !m.wake.due(m.now, l.surveyAt) {
		return
	}
	l.surveyAt = m.now + min(max((m.now-m.startedAt)/4, searchGap), 2*slowPoll)
	m.wake.set(l.surveyAt)
	for _, p := range m.ring() {
		for _, theirs := range p.profile.Links {
			if p.present && len(theirs.Routed) > 0 && len(theirs.Prefixes) > 0 && theirs.Prefixes[0].Addr().Is6() == l.IPv6 &&
				!slices.Contains(l.heard, p.name) {
				m.transmit(routine, &alarmClock{}, Probe, l, theirs.MAC, theirs.Prefixes[0].Addr())
			}
		}
	}
}
