package election

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"
	"time"
)

const (
	// expiryMargin allows for a kernel that expires an address 20 ms early, and for the renewal's own time.
	expiryMargin = 100 * time.Millisecond
	// retryRejected is how long an address that the kernel refused is left to others.
	retryRejected = 2 * time.Second
	// minRenewalGap bounds the extra renewals that follow a change of lifetime.
	minRenewalGap = 200 * time.Millisecond
)

// claim is this node's hold on an address.
type claim struct {
	link     *link
	term     uint64
	since    Time
	reason   Reason
	from     string
	takeover time.Duration
	// confirmed means that the kernel has taken the address.
	confirmed bool
	// adding means that an Add has no result yet. Should it fail, a renewal would re-create or capture the address.
	adding   bool
	lifetime time.Duration
	expires  Time
	heir     *member
	// pinned means that an operator chose this node.
	pinned bool

	announcing
	handover
	rivalry
}

func (c *claim) public(addr netip.Addr) Claim {
	public := Claim{Addr: addr, Term: c.term, Link: uint(max(c.link.reported, 0)), Since: c.since, Reason: c.reason, Offer: c.offer, Pinned: c.pinned}
	if c.heir != nil {
		public.Heir = c.heir.name
	}
	return public
}

func (m *Machine) take(s *slot, reason Reason) *claim {
	s.term++
	s.claim = &claim{link: s.link(), term: s.term, since: m.now, reason: reason, from: s.lastHolder}
	m.add(s)
	m.viewStale = true
	return s.claim
}

func (m *Machine) add(s *slot) {
	c := s.claim
	c.lifetime = cmp.Or(c.lifetime, m.settings.Lifetime)
	m.out.Add = append(m.out.Add, Binding{Addr: s.addr, Link: c.link.Index, Lifetime: c.lifetime})
	c.adding, c.expires = true, m.now+c.lifetime-expiryMargin
	m.renewAt = min(m.renewAt, m.now+m.settings.Lifetime/3)
}

func (m *Machine) remove(addr netip.Addr, link int) {
	m.out.Remove = append(m.out.Remove, Binding{Addr: addr, Link: link})
}

// Applied reports how an Add or a Renew went. Tick must follow.
func (m *Machine) Applied(now Time, addr netip.Addr, err error) {
	m.now = now
	s := m.slotByAddr[addr]
	if s == nil || s.claim == nil {
		return
	}
	c := s.claim
	c.adding = false
	switch {
	case errors.Is(err, ErrLapsed):
		m.release(s, Decision{Reason: ReasonLapsed})
	case err != nil:
		s.rejection, s.rejectedUntil, m.profileStale = err, now+retryRejected, true
		// Whatever is there now may not be ours. If it is, it expires.
		m.drop(s, Decision{Reason: ReasonRejected, Err: err})
	case c.confirmed:
		m.announceAnew(c)
	default:
		c.confirmed, s.rejection = true, nil
		m.announceAnew(c)
		m.noteTaken(s)
	}
}

func (m *Machine) noteTaken(s *slot) {
	c := s.claim
	m.decideOn(s, Decision{Verb: Took, Reason: c.reason, From: c.from, To: m.self.name, Link: c.link.Name, Takeover: c.takeover})
	s.movedTerm, s.lastHeir, m.viewStale = c.term, "", true
	m.setLastHolder(s, m.self.name)
	if c.inheritedUntil == 0 && c.reason != ReasonAdopted {
		m.holdReport()
	}
}

// release removes the address from the kernel and gives up the claim.
func (m *Machine) release(s *slot, why Decision) {
	m.out.Add = slices.DeleteFunc(m.out.Add, func(b Binding) bool { return b.Addr == s.addr })
	m.remove(s.addr, s.claim.link.Index)
	m.drop(s, why)
}

func (m *Machine) drop(s *slot, why Decision) {
	why.Verb, why.From = Released, m.self.name
	m.decideOn(s, why)
	if s.claim.confirmed {
		s.loss = ReasonReleased
		if s.claim.heir != nil {
			s.lastHeir = s.claim.heir.name
		}
	}
	s.claim, s.vacancy, m.viewStale = nil, nil, true
}

// setBack makes this node wait for its share again.
func (m *Machine) setBack() {
	// One fault often costs many addresses, or shows in several ways.
	if m.recovery.setbacks > 0 && m.now < m.setBackAt+time.Second {
		return
	}
	m.recovery.restart(m.now, m.settings.RebalanceDelay)
	m.setBackAt, m.profileStale = m.now, true
}

// dropLapsed gives up what expired while this process was stalled. Others may hold it by now.
func (m *Machine) dropLapsed() {
	for _, s := range m.slots {
		if s.claim != nil && m.now >= s.claim.expires {
			m.release(s, Decision{Reason: ReasonLapsed})
			m.setBack()
		}
	}
}

func (m *Machine) lifetimeFor(c *claim) time.Duration {
	if c.heir == nil {
		return max(m.settings.Lifetime, LoneLifetime)
	}
	return m.settings.Lifetime
}

// RenewNow makes the next Tick renew every address, which gives a successor process the whole lifetime to start.
func (m *Machine) RenewNow() { m.renewAt = 0 }

// renew renews all addresses together, so that they also expire together and one probe speaks for all.
func (m *Machine) renew() {
	if !m.wake.due(m.now, m.renewAt) {
		return
	}
	m.renewedAt, m.renewAt = m.now, m.now+m.settings.Lifetime/3
	m.wake.set(m.renewAt)
	for _, s := range m.held {
		if c := s.claim; c != nil && c.confirmed && !c.adding {
			c.lifetime = m.lifetimeFor(c)
			m.out.Renew = append(m.out.Renew, Binding{Addr: s.addr, Link: c.link.Index, Lifetime: c.lifetime, Deadline: c.expires})
			c.expires = m.now + c.lifetime - expiryMargin
		}
	}
}

// reconcileKernel makes the claims and the kernel's addresses agree.
func (m *Machine) reconcileKernel() {
	intact, usurped := map[*slot]Copy{}, map[*slot]bool{}
	for _, c := range m.host.Copies {
		s := m.slotByAddr[c.Addr]
		switch {
		case !c.Ours:
			usurped[s] = usurped[s] || s != nil && s.claim != nil && s.claim.link.Index == c.Link
		case s != nil && s.claim != nil && s.claim.link.Index == c.Link:
			intact[s] = c
		case s != nil && s.claim == nil && !m.tidied && m.adopt(s, c):
			intact[s] = c
		case s != nil || !m.tidied:
			m.remove(c.Addr, c.Link)
		}
	}
	m.tidied = true
	for _, s := range m.slots {
		if s.claim == nil || !s.claim.confirmed {
			continue
		}
		c, ok := intact[s]
		chosen, _ := m.linkFor(s)
		switch {
		case !ok && usurped[s]:
			m.drop(s, Decision{Reason: ReasonConflict, MAC: s.claim.link.MAC})
		case chosen != nil && chosen.Up && chosen != s.claim.link:
			m.remove(s.addr, s.claim.link.Index)
			s.claim.link = chosen
			m.add(s)
		case !s.claim.link.Up:
			m.release(s, Decision{Reason: ReasonLinkFailed})
		case !ok && s.claim.releaseAt != 0:
			m.drop(s, Decision{Reason: s.claim.offer.Reason, To: s.claim.offer.To})
		case !ok && slices.ContainsFunc(s.claim.contests, func(k *contest) bool { return k.defended }):
			m.drop(s, Decision{Reason: ReasonConflict})
		case !ok && m.resumed:
			// It may have been gone long enough for a standby to take it.
			m.drop(s, Decision{Reason: ReasonLapsed})
		case !ok:
			m.counters.Restored++
			m.decideOn(s, Decision{Verb: Restored, Link: s.claim.link.Name})
			m.add(s)
		case c.Leads:
			m.remove(s.addr, c.Link)
			m.add(s)
		}
	}
}

// adopt takes over an address that an earlier process left. Even a node that is
// no longer eligible does so, in order to hand it over without loss.
func (m *Machine) adopt(s *slot, c Copy) bool {
	l := m.linkOf(c.Link, c.Addr)
	if l == nil || !l.Up {
		return false
	}
	// What remains was rounded up. If that leaves nothing, a prompt renewal still beats any standby's burst.
	expires := m.hostAt + max(c.Remaining-time.Second, expiryMargin/2)
	s.term = max(s.term, 1)
	s.claim = &claim{link: l, term: s.term, since: m.now, reason: ReasonAdopted, confirmed: true, expires: expires}
	s.claim.announced = true
	m.noteTaken(s)
	if old, ok := m.remembered[s.addr]; ok {
		s.claim.since, s.claim.reason, s.claim.pinned = old.Since, old.Reason, old.Pinned
	}
	m.recheckClaim(s.claim)
	// The earlier process may have been waiting for the gateway to hear of it.
	l.doubtGateway(m.now)
	m.renewAt = m.now
	return true
}
