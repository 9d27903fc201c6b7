package election

import (
	"cmp"
	"slices"
	"time"
)

// State says whether an address is served.
type State uint8

// The states of an address.
const (
	Vacant State = iota
	Held
	// InUse means that something other than Holdfast has it.
	InUse
	// Refused means that it is a node's own address, or one that its network reserves.
	Refused
)

// occupancy is who has an address, as far as this node can tell.
type occupancy struct {
	state State
	// holder and its claim are set when Held. A member known only from the wire has no claim.
	holder      *member
	holderClaim *remote
	watch       *watch

	// owner is the node whose own address this is, and foreignAt one where another program has added it.
	owner     string
	reserved  bool
	foreignAt *member

	// lastHolder and lastHeir stay when the address falls vacant, and loss then says why it did.
	lastHolder string
	lastHeir   string
	loss       Reason
	movedTerm  uint64
	knownSince Time
}

// locateAll works out who holds what. It reports whether the cluster is calm enough to rebalance.
func (m *Machine) locateAll() (calm bool) {
	for _, p := range m.pools {
		p.counts = append(p.counts[:0], make([]int, len(m.members))...)
	}
	calm = m.settled
	for _, p := range m.members {
		p.total = 0
		calm = calm && (!p.present || p.vouched && p.profile.Version == m.config.Version && !m.disputes(p))
	}
	for _, w := range m.watches {
		w.slots, w.eager = w.slots[:0], false
	}
	m.held = m.held[:0]
	for _, s := range m.slots {
		before := s.state
		m.locate(s)
		if s.state == InUse && before != InUse && s.loss != ReasonFreed {
			m.decideOn(s, Decision{Verb: Blocked, MAC: m.blocker(s)})
		}
		if s.state == InUse {
			s.loss, s.lastHeir = ReasonFreed, ""
		}
		if s.state != Vacant {
			s.vacancy = nil
		}
		calm = m.questionStaleClaims(s) && calm && (s.state != Vacant || s.group.best == cannotTake)
	}
	for _, p := range m.pools {
		for _, b := range p.bundles {
			m.locateBundle(b)
		}
	}
	m.watches = slices.DeleteFunc(m.watches, func(w *watch) bool {
		if len(w.slots) == 0 {
			delete(m.watchByKey, w.watchKey)
		}
		return len(w.slots) == 0
	})
	return calm
}

func (m *Machine) locate(s *slot) {
	s.state, s.holder, s.holderClaim, s.watch = Held, nil, nil, nil
	if c := s.claim; c != nil {
		s.holder, s.sighting = m.self, MAC{}
		m.held = append(m.held, s)
		return
	}
	sighted := m.memberByMAC[s.sighting]
	r := m.bestRemote(s)
	if r != nil && (r.member.vouched || r.member == sighted) || s.link() == nil || !s.link().Up {
		s.sighting = MAC{}
	}
	switch {
	case r != nil:
		s.holder, s.holderClaim = r.member, r
		s.lastHeir, s.loss = r.Heir, ReasonReleased
		m.noteHolder(s, r)
		s.lapseBefore(r)
		m.watchHolder(s, r)
	case s.owner != "" || s.reserved:
		s.state = Refused
	case s.foreignAt != nil:
		s.state = InUse
	case s.sighting == MAC{}:
		s.state = Vacant
	case sighted == nil || slices.Contains(sighted.profile.Foreign, s.addr):
		s.state = InUse
		m.watchSighting(s)
	default:
		s.holder = sighted
		m.watchSighting(s)
	}
}

// bestRemote picks the claim most likely to be serving clients.
func (m *Machine) bestRemote(s *slot) (best *remote) {
	for i := range s.remotes {
		r := &s.remotes[i]
		if !r.lapsed && !r.member.vouched && !m.canProbe(s) && m.reviewAt.due(m.now, r.expiry()) {
			r.lapsed, s.loss = true, ReasonFailover
		}
		if r.lapsed {
			continue
		}
		if best == nil || cmp.Or(
			compareBool(best.link().Hearing == CutOff, r.link().Hearing == CutOff),
			compareBool(r.member.vouched, best.member.vouched),
			cmp.Compare(r.Term, best.Term),
		) > 0 {
			best = r
		}
	}
	return best
}

// lapseBefore writes off the claims of lost members that a live one has since replaced.
// Should that one fail too, they would each cost a burst of probes, and mislead about the heir.
func (s *slot) lapseBefore(current *remote) {
	for i := range s.remotes {
		r := &s.remotes[i]
		r.lapsed = r.lapsed || current.member.vouched && !r.member.vouched && r.Term < current.Term
	}
}

func (m *Machine) canProbe(s *slot) bool {
	return m.settings.Arbiter && s.link() != nil && s.link().Up
}

// noteHolder reports a move between other members, once.
func (m *Machine) noteHolder(s *slot, r *remote) {
	if s.lastHolder == r.member.name {
		s.movedTerm = max(s.movedTerm, r.Term)
		return
	}
	witnessed := s.lastHolder != "" || r.Since+r.member.clockOffset >= s.knownSince && r.Reason != ReasonAdopted
	if r.Term > s.movedTerm && witnessed {
		m.decideOn(s, Decision{Verb: Moved, From: s.lastHolder, To: r.member.name, Reason: r.Reason})
	}
	s.movedTerm = max(s.movedTerm, r.Term)
	m.setLastHolder(s, r.member.name)
}

func (m *Machine) setLastHolder(s *slot, name string) {
	s.lastHolder = name
	// Who may take a routed address depends on who holds it.
	m.groupsStale = m.groupsStale || s.group == nil || s.group.routed
}

// questionStaleClaims pings members that claim an address which another now holds. They have most
// likely died unnoticed here, and would otherwise look like empty nodes in need of a share.
func (m *Machine) questionStaleClaims(s *slot) (none bool) {
	none = true
	for _, r := range s.remotes {
		if r.member != s.holder && r.member.present && r.Offer.To == "" {
			if s.claim == nil || s.claim.offer.To == "" {
				m.ask(r.member)
			}
			none = false
		}
	}
	return none
}

// blocker is the MAC of whatever uses an address that is InUse.
func (m *Machine) blocker(s *slot) MAC {
	if s.foreignAt != nil {
		if l, _ := s.foreignAt.linkTo(s); l != nil {
			return l.MAC
		}
	}
	return s.sighting
}

// holderHeard takes in a frame from whoever has an address that we do not.
func (m *Machine) holderHeard(s *slot, f Frame, sender *member) {
	if r := s.remoteOf(sender); r != nil {
		if r.lapsed {
			r.lapsed, m.viewStale = false, true
		}
	} else if s.sighting != f.From && (s.holderClaim == nil || !s.holder.vouched) {
		// A host with two legs answers twice. Stay with the first, unless the other announces.
		if s.sighting == (MAC{}) || f.Kind.announces() {
			// Sightings come by the hundred, and the claims that explain them follow at once.
			s.sighting, s.answeredAt = f.From, m.now
			m.holdReport()
			m.reviewAt.set(m.now + time.Duration(len(m.members))*4*time.Millisecond)
		}
	}
	if w := s.watch; w != nil && w.answeredBy(f, sender) {
		m.watchAnswered(w, s)
	}
}
