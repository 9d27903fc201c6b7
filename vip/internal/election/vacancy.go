package election

import (
	"cmp"
	"slices"
	"time"
)

const (
	// claimProbes are broadcast before an address is taken for free (RFC 5227, much shortened).
	claimProbes     = 4
	minProbeSpacing = 5 * time.Millisecond
	// placeAfter lets the peers' reports on a new address arrive, so that all plan alike.
	// placeAfterChecks is the wait while some peer still lacks the config or a verdict.
	placeAfter       = 15 * time.Millisecond
	placeAfterChecks = 400 * time.Millisecond
	// placementTurn is the head start of the node that a first placement picked.
	placementTurn = 500 * time.Millisecond
	// replanEvery lets nodes that planned from different reports come to agree.
	replanEvery = 300 * time.Millisecond
	// claimingPatience is how long after its last probe or announcement a taker counts as at work.
	claimingPatience = time.Second
	// maxAbsentAhead bounds the wait for candidates that may be dead too. Beyond it, probes break the tie.
	maxAbsentAhead = 3
	// maxDeferral keeps a host that probes without end from holding an address back.
	maxDeferral = time.Second
	// addsPerTick keeps announcements close behind their addresses.
	addsPerTick = 64
)

// vacancy is the attempt to take an address that nobody holds.
type vacancy struct {
	since Time
	// silenced is the holder that a burst just found silent, and probed says that it asked for this very address.
	silenced *member
	probed   bool
	lastSign Time

	// taker is first in line. It is nil if this node is not in line at all.
	taker *member
	heir  bool
	// startAt is our turn once ranked, and until then the second turn.
	startAt Time
	ranked  bool
	turn    time.Duration
	// backlog is the time that the ARP budget adds to each turn.
	backlog time.Duration

	sent          int
	nextAt        Time
	repeated      bool
	deferredUntil Time
}

func (m *Machine) planVacancies() {
	vacant := 0
	for _, s := range m.slots {
		if s.state == Vacant && s.group.best != cannotTake {
			vacant++
		}
	}
	// Planning costs addresses times members, too much for every report and announcement.
	replan := vacant > 0 && m.reviewAt.due(m.now, m.replanAt)
	if replan {
		m.replanAt = m.now + replanEvery
		m.reviewAt.set(m.replanAt)
	}
	undecided := vacant > 0 && slices.ContainsFunc(m.members, func(p *member) bool {
		return p.present && (p.profile.Version != m.config.Version ||
			slices.ContainsFunc(p.profile.Pools, func(s Standing) bool { return s.Fit == Eligible && s.Health == Checking }))
	})
	for _, s := range m.slots {
		if s.state != Vacant {
			continue
		}
		if s.vacancy == nil {
			s.vacancy = &vacancy{since: m.now}
		}
		v := s.vacancy
		v.backlog = max(v.backlog, time.Duration(vacant)*3*m.budget.interval)
		if !m.settled || !m.mayClaim() || s.group.seats[m.self.index].grade == cannotTake {
			*v = vacancy{since: m.now}
			continue
		}
		m.planVacancy(s, undecided, replan)
	}
}

func (m *Machine) planVacancy(s *slot, undecided, replan bool) {
	v := s.vacancy
	switch {
	case v.sent > 0:
		s.expectAt(m.self)
		return
	case v.taker == nil:
		v.since = m.now
	case !replan:
		s.expectAt(v.taker)
		return
	}
	heir := m.livingHeir(s)
	if v.taker = cmp.Or(s.shelter(), heir); v.taker == nil {
		v.taker = m.choose(s.group, func(*member) bool { return true }, byName)
	}
	s.expectAt(v.taker)
	v.heir, v.ranked = heir == m.self && v.taker == m.self, v.taker == m.self
	v.startAt, v.turn = v.since, m.settings.turn()+v.backlog
	if s.loss == "" {
		v.startAt, v.turn = v.since+placeAfter, placementTurn+2*v.backlog
		if undecided {
			v.startAt = v.since + placeAfterChecks
		}
	}
	if !v.ranked {
		v.startAt += v.turn
	}
}

// ourTurn reports whether all who come before this node have had their chance.
func (m *Machine) ourTurn(s *slot) bool {
	v := s.vacancy
	if !m.slotWake.due(m.now, max(v.startAt, v.deferredUntil)) {
		return false
	}
	if !v.ranked {
		// Seldom needed, and so not worked out beforehand.
		v.ranked, v.startAt = true, v.startAt+time.Duration(m.ahead(s))*v.turn
		return m.ourTurn(s)
	}
	// A taker that is slow but at work keeps its turn. Stepping in would only add to the load.
	return v.taker == m.self || v.taker.claimingAt == 0 || m.slotWake.due(m.now, v.taker.claimingAt+claimingPatience)
}

// livingHeir is the successor that the last holder named, unless it has become a poor choice.
// It need not be present: a firewall between standbys must not make them race.
func (m *Machine) livingHeir(s *slot) *member {
	heir := m.memberByName[s.lastHeir]
	if heir == nil || heir.silent || s.group.seats[heir.index].grade < s.group.best {
		return nil
	}
	return heir
}

// ahead counts the members whose turn comes between the taker's and ours.
// The old holder's standbys come early, since they are the first to know.
func (m *Machine) ahead(s *slot) int {
	var standbys []string
	if last := m.memberByName[s.lastHolder]; last != nil && last.report != nil {
		standbys = last.report.Standbys
	}
	present, absent := 0, 0
	for _, p := range m.members {
		if p == s.vacancy.taker || p.silent || cmp.Or(
			cmp.Compare(s.group.seats[p.index].grade, s.group.seats[m.self.index].grade),
			compareBool(slices.Contains(standbys, p.name), slices.Contains(standbys, m.self.name)),
			cmp.Compare(s.group.seats[m.self.index].rank, s.group.seats[p.index].rank),
			cmp.Compare(m.self.index, p.index),
		) <= 0 {
			continue
		}
		if p.present {
			present++
		} else if s.loss != "" {
			absent++
		}
	}
	return present + min(absent, maxAbsentAhead)
}

// probesNeeded is small only for the heir of a kernel that has stayed silent since the burst.
func (m *Machine) probesNeeded(v *vacancy) (count int, spacing time.Duration) {
	switch {
	case !m.settings.Arbiter:
		return 0, 0
	case !v.heir || v.silenced == nil || v.silenced.wireAt > v.since:
		return claimProbes, max(m.settings.round(), minProbeSpacing)
	case v.probed:
		return 0, 0
	}
	return 1, m.settings.round()
}

func (m *Machine) tendVacancies() {
	for _, s := range m.slots {
		v := s.vacancy
		if v == nil || v.taker == nil || s.state != Vacant || s.claim != nil || s.sighting != (MAC{}) || !m.mayClaim() ||
			!m.slotWake.due(m.now, v.nextAt) || !m.ourTurn(s) {
			continue
		}
		needed, spacing := m.probesNeeded(v)
		// After a pause the answers are old, and the socket may have overflowed.
		paused := m.settings.Arbiter && !v.repeated && m.now > max(v.since, v.nextAt)+m.settings.turn()
		if v.sent < needed || paused {
			to := Broadcast
			if v.sent == 1 {
				// Members must hear the probes, but a stranger need only answer this form.
				to = Whoever(s.addr)
			}
			// Clients are waiting for an heir. Any other claim can give way.
			if v.heir && m.transmit(urgent, &m.slotWake, Probe, s.link(), to, s.addr) ||
				!v.heir && m.broadcastInTurn(urgent, Probe, s.link(), to, s.addr) {
				v.repeated = v.sent >= needed
				v.sent++
				v.nextAt = m.now + max(spacing, m.settings.round())
				if s.loss == "" && v.sent < needed {
					// Somebody is waiting for a new address, and only the last probe needs a whole round for its answer.
					v.nextAt = m.now + max(spacing/2, minProbeSpacing)
				}
				m.slotWake.set(v.nextAt)
			}
			continue
		}
		if !m.slotWake.due(m.now, m.answersDue) {
			continue
		}
		if len(m.out.Add) >= addsPerTick {
			m.slotWake.set(m.now)
			continue
		}
		c := m.take(s, cmp.Or(s.loss, ReasonPlaced))
		if v.lastSign != 0 {
			c.takeover = m.now - v.lastSign
		}
	}
}

// probeHeard reacts to another host's probe. Nodes that cannot exchange messages keep out of each other's way by it.
func (m *Machine) probeHeard(s *slot, f Frame) {
	if f.To != Broadcast {
		return
	}
	if w := s.watch; w != nil && w.member == nil && w.round == 0 && m.now > w.polledAt+m.settings.round() {
		// Its own probes to the stranger must have gone unanswered.
		w.prompted, w.audited, s.answeredAt = true, append(w.audited[:0], s), 0
	}
	v := s.vacancy
	if v == nil || v.taker == nil || m.now > v.startAt+v.backlog+maxDeferral {
		return
	}
	if needed, _ := m.probesNeeded(v); needed < claimProbes {
		return
	}
	if v.sent == 0 && v.taker != m.self || f.From.below(s.link().MAC) {
		v.sent, v.deferredUntil = 0, m.now+m.settings.turn()
	}
}
