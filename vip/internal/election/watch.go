package election

import (
	"slices"
	"time"
)

const (
	// slowPoll is how often a standby probes a holder whose heartbeats arrive, to learn of a dead link.
	slowPoll = time.Second
	// burstRounds take half a heartbeat. Their seven probes all go unanswered
	// once in ten million bursts on a link that loses 5% of its frames.
	burstRounds = 4
	// maxAudits bounds the extra probes of one poll.
	maxAudits = 32
	// eagerWatchers is how many members poll a stranger quickly.
	eagerWatchers = 3
)

// watch asks one kernel on one link whether it still serves its addresses.
// It probes a single one, the sentinel, since they all expire or vanish together.
type watch struct {
	watchKey
	slots []*slot
	// eager means that this node is in line for some of the addresses.
	eager bool
	// prompted starts a burst without waiting for the next poll.
	prompted bool

	sentinel *slot
	// replaced means that the sentinel has not had the whole burst.
	replaced bool
	// round counts the rounds of probes sent since the last answer.
	round            int
	polledAt, nextAt Time
	answeredAt       Time
	// strikes counts silent bursts in a row while heartbeats kept coming.
	strikes int

	// audited were probed in the last poll besides the sentinel, in case they go one at a time.
	audited   []*slot
	auditNext int
}

type watchKey struct {
	link *link
	mac  MAC
	// member is nil when the addresses were only sighted, and no claim explains them.
	member *member
}

func (m *Machine) watchHolder(s *slot, r *remote) {
	if w := m.joinWatch(s, r.link().MAC, r.member); w != nil {
		w.eager = w.eager || r.member.standby || r.Heir == m.self.name
	}
}

func (m *Machine) watchSighting(s *slot) {
	w := m.joinWatch(s, s.sighting, nil)
	// A live member's report is about to explain what was sighted.
	if w == nil || w.eager || s.holder != nil && s.holder.vouched || s.group.seats[m.self.index].grade == cannotTake {
		return
	}
	ahead := 0
	for _, p := range m.members[:m.self.index] {
		if p.present && s.group.seats[p.index].grade != cannotTake {
			ahead++
		}
	}
	w.eager = ahead < eagerWatchers
}

func (m *Machine) joinWatch(s *slot, mac MAC, p *member) *watch {
	if !m.canProbe(s) {
		if p == nil && m.reviewAt.due(m.now, s.answeredAt+m.settings.Lifetime+time.Second) {
			s.sighting, m.viewStale = MAC{}, true
		}
		return nil
	}
	key := watchKey{s.link(), mac, p}
	w := m.watchByKey[key]
	if w == nil {
		w = &watch{watchKey: key, polledAt: m.now, prompted: p != nil && !p.vouched}
		m.watches, m.watchByKey[key] = append(m.watches, w), w
	}
	s.watch, w.slots = w, append(w.slots, s)
	return w
}

func (m *Machine) promptWatches(p *member) {
	for _, w := range m.watches {
		w.prompted = w.prompted || w.member == p && w.round == 0
	}
}

func (m *Machine) alarmHeard(suspect string) {
	if p := m.memberByName[suspect]; p != nil && p != m.self {
		p.suspected = true
		m.ask(p)
		m.promptWatches(p)
		m.holdReport()
	}
}

// trusted reports whether the holder's word stands, whatever the probes say.
func (m *Machine) trusted(w *watch) bool {
	if w.member == nil || !w.member.vouched {
		return false
	}
	seats := w.slots[0].group.seats
	return !seats[w.member.index].unreachable || seats[m.self.index].unreachable
}

// pollAt is when the next burst starts. Most end with the answer to their first probe.
func (m *Machine) pollAt(w *watch) Time {
	trusted := m.trusted(w)
	switch {
	case w.prompted:
		return m.now
	case trusted && w.strikes == 1:
		// By then a holder that has died is no longer trusted, and is spared the accusation.
		return w.polledAt + 2*m.settings.Heartbeat
	case trusted && !w.member.standby:
		return never
	case trusted || !w.eager:
		return w.polledAt + slowPoll
	}
	return w.polledAt + max(m.settings.Heartbeat/2, 8*m.budget.interval)
}

func (m *Machine) tendWatches() {
	for _, w := range m.watches {
		if w.round > 0 && w.sentinel.watch != w {
			m.replaceSentinel(w)
		}
		switch {
		case w.round == 0:
			if m.wake.due(m.now, m.pollAt(w)) {
				m.poll(w)
			}
		case !m.wake.due(m.now, w.nextAt):
		case w.round < burstRounds:
			m.probeAgain(w)
		case m.wake.due(m.now, m.answersDue):
			m.concludeSilence(w)
		}
	}
}

// replaceSentinel handles a sentinel that has moved in the middle of a burst.
func (m *Machine) replaceSentinel(w *watch) {
	// If another heir has found the same kernel silent, the probes so far still count.
	if r := w.sentinel.holderClaim; r != nil && r.Reason == ReasonFailover && w.member != nil && !w.member.vouched {
		w.sentinel, w.replaced = w.pickSentinel(), true
		return
	}
	w.round, w.prompted = 0, !m.trusted(w)
}

func (m *Machine) poll(w *watch) {
	sentinel := w.pickSentinel()
	if !m.transmit(urgent, &m.wake, Probe, w.link, w.mac, sentinel.addr) {
		return
	}
	w.sentinel, w.replaced, w.prompted, w.polledAt, w.audited = sentinel, false, false, m.now, w.audited[:0]
	m.nextRound(w)
	if m.trusted(w) {
		return
	}
	audits := 1
	if w.slots[0].holder == nil {
		audits = min((len(w.slots)+1)/3, maxAudits)
	}
	for range min(audits, len(w.slots)-1) {
		w.auditNext = (w.auditNext + 1) % len(w.slots)
		if s := w.slots[w.auditNext]; s != sentinel && m.transmit(routine, &alarmClock{}, Probe, w.link, w.mac, s.addr) {
			w.audited = append(w.audited, s)
		}
	}
}

// pickSentinel prefers an address that missed its audit, then the oldest claim, which expires first.
func (w *watch) pickSentinel() *slot {
	for _, s := range w.audited {
		if s.watch == w && s.answeredAt < w.polledAt {
			return s
		}
	}
	oldest := w.slots[0]
	if w.member != nil {
		for _, s := range w.slots {
			if s.holderClaim.Since < oldest.holderClaim.Since {
				oldest = s
			}
		}
	}
	return oldest
}

func (m *Machine) nextRound(w *watch) {
	w.round++
	w.nextAt = m.now + m.settings.round()
	m.wake.set(w.nextAt)
}

// probeAgain ends with broadcasts, which get past a switch that has forgotten
// the MAC, and find a successor that was quicker.
func (m *Machine) probeAgain(w *watch) {
	targets := [burstRounds][2]MAC{1: {w.mac, w.mac}, 2: {Broadcast, w.mac}, 3: {Broadcast, Broadcast}}[w.round]
	if w.member != nil && !w.member.standby {
		// Dozens of heirs may be probing at once, and the standbys broadcast for them all.
		targets = [2]MAC{w.mac, w.mac}
	}
	if !m.transmit(urgent, &m.wake, Probe, w.link, targets[0], w.sentinel.addr) {
		return
	}
	m.transmit(urgent, &alarmClock{}, Probe, w.link, targets[1], w.sentinel.addr)
	if w.link.answeredAt < w.polledAt && w.round < 3 {
		// If these go unanswered too, the fault is more likely ours.
		m.callWitnesses(w.link, maxWitnesses)
	}
	if w.round == 2 && w.member != nil && w.member.standby && !w.member.vouched {
		m.raiseAlarm(w)
	}
	m.nextRound(w)
}

// raiseAlarm wakes the heirs, most of which get no heartbeats in a large cluster.
func (m *Machine) raiseAlarm(w *watch) {
	m.holdReport()
	var told []*member
	for _, s := range w.slots {
		if heir := m.memberByName[s.holderClaim.Heir]; heir != nil && heir != m.self && heir.boot != 0 && !slices.Contains(told, heir) {
			told = append(told, heir)
			alarm := m.message(heir, KindAlarm)
			alarm.Suspect = w.member.name
			m.send(heir, alarm, false)
		}
	}
}

// answeredBy takes any frame from a stranger, since some stacks answer a probe with an announcement.
// A member must answer, which shows that it can also receive.
func (w *watch) answeredBy(f Frame, sender *member) bool {
	if w.member == nil {
		return f.From == w.mac
	}
	return sender == w.member && f.Kind == Answer
}

func (m *Machine) watchAnswered(w *watch, s *slot) {
	s.answeredAt, w.answeredAt = m.now, m.now
	if s == w.sentinel {
		w.round, w.strikes = 0, 0
	}
}

func (m *Machine) concludeSilence(w *watch) {
	w.round = 0
	if w.link.answeredAt < w.polledAt && len(m.witnesses(w.link)) > 0 {
		m.cutOff(w.link)
	}
	if m.trusted(w) || w.member != nil && w.member.vouched && w.link.hearing == CutOff {
		if w.strikes++; w.strikes > 1 && w.link.hearing != CutOff {
			m.accuse(w)
		}
		m.wake.set(m.pollAt(w))
		return
	}
	loss, lastSign := ReasonFailover, w.answeredAt
	if p := w.member; p != nil && p.vouched {
		loss = ReasonLinkFailed
	} else if p != nil {
		if lastSign = max(lastSign, p.beatAt); !p.standby {
			lastSign = 0
		}
		p.silent, p.answered = true, false
		m.holdReport()
		m.setPresent(p, false)
		m.ask(p)
	}
	for _, s := range w.slots {
		if w.member == nil {
			s.sighting = MAC{}
			if s.holder != nil {
				s.loss = loss
			}
			continue
		}
		s.remoteOf(w.member).lapsed, s.loss = true, loss
		// The burst stands for the probes that the heir would otherwise need.
		s.vacancy = &vacancy{since: m.now, silenced: w.member, lastSign: lastSign, probed: s == w.sentinel && !w.replaced && w.member.standby}
	}
	m.viewStale = true
}
