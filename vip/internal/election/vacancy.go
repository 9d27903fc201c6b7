package election

import (
	"cmp"
	"slices"
	"time"
)

const (
	// claimProbes are broadcast before an address is taken for free (RFC 5227, much shortened).
	claimProbes = 4
	// placeAfter lets the peers' reports on a new address arrive, so that all plan alike.
	// placeAfterChecks is the wait while some peer still lacks the config or a verdict.
	placeAfter       = 30 * time.Millisecond
	placeAfterChecks = 400 * time.Millisecond
	// placementTurn is the head start of the node that a first placement picked.
	placementTurn = 500 * time.Millisecond
	// maxRank bounds the wait for candidates that may be dead too. Beyond it, probes break the tie.
	maxRank = 4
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

	// inLine means that this node will take the address from startAt on, unless another does first.
	inLine  bool
	heir    bool
	startAt Time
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
		if s.state == Vacant {
			vacant++
		}
	}
	if vacant == 0 {
		return
	}
	undecided := slices.ContainsFunc(m.members, func(p *member) bool {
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
		m.planVacancy(s, undecided)
	}
}

func (m *Machine) planVacancy(s *slot, undecided bool) {
	v := s.vacancy
	if !v.inLine {
		v.inLine, v.since = true, m.now
	}
	heir := m.livingHeir(s)
	taker := heir
	switch {
	case v.sent > 0:
		taker = m.self
	case heir == nil:
		taker = m.choose(s.group, func(*member) bool { return true }, byName)
	}
	s.pool.count(taker, 1)
	if v.sent > 0 {
		return
	}
	v.heir = heir == m.self
	start, turn := v.since, m.settings.turn()+v.backlog
	if s.loss == "" {
		start, turn = start+placeAfter, placementTurn+2*v.backlog
		if undecided {
			start = v.since + placeAfterChecks
		}
	}
	v.startAt = start + time.Duration(m.rank(s, taker))*turn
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

// rank counts the members that get their turn before this one. The old holder's
// standbys come early, since they are the first to know.
func (m *Machine) rank(s *slot, taker *member) int {
	if taker == m.self {
		return 0
	}
	var standbys []string
	if last := m.memberByName[s.lastHolder]; last != nil && last.report != nil {
		standbys = last.report.Standbys
	}
	rank := 1
	for _, p := range m.members {
		if p == taker || p.silent || !p.present && s.loss == "" {
			continue
		}
		if cmp.Or(
			cmp.Compare(s.group.seats[p.index].grade, s.group.seats[m.self.index].grade),
			compareBool(slices.Contains(standbys, p.name), slices.Contains(standbys, m.self.name)),
			cmp.Compare(m.self.index, p.index),
		) > 0 {
			rank++
		}
	}
	return min(rank, maxRank)
}

// probesNeeded is small only for the heir of a kernel that has stayed silent since the burst.
func (m *Machine) probesNeeded(v *vacancy) (count int, spacing time.Duration) {
	switch {
	case !m.settings.Arbiter:
		return 0, 0
	case !v.heir || v.silenced == nil || v.silenced.wireAt > v.since:
		return claimProbes, max(m.settings.round(), 5*time.Millisecond)
	case v.probed:
		return 0, 0
	}
	return 1, m.settings.round()
}

func (m *Machine) tendVacancies() {
	for _, s := range m.slots {
		v := s.vacancy
		if v == nil || !v.inLine || s.state != Vacant || s.claim != nil || !m.mayClaim() ||
			!m.slotWake.due(m.now, max(v.startAt, v.nextAt, v.deferredUntil)) {
			continue
		}
		needed, spacing := m.probesNeeded(v)
		// After a pause the answers are old, and the socket may have overflowed.
		paused := m.settings.Arbiter && !v.repeated && m.now > max(v.since, v.nextAt)+m.settings.turn()
		if v.sent < needed || paused {
			if m.transmit(urgent, &m.slotWake, Probe, s.link(), Broadcast, s.addr) {
				v.repeated = v.sent >= needed
				v.sent++
				v.nextAt = m.now + max(spacing, m.settings.round())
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
	if v == nil || !v.inLine || m.now > v.startAt+v.backlog+maxDeferral {
		return
	}
	if needed, _ := m.probesNeeded(v); needed < claimProbes {
		return
	}
	if m.now < v.startAt || f.From.below(s.link().MAC) {
		v.sent, v.deferredUntil = 0, m.now+m.settings.turn()
	}
}
