package election

import (
	"net/netip"
	"slices"
	"time"
)

// View is what the Machine knows, for people to read.
type View struct {
	Version   Version
	Addresses []AddressView
	Members   []MemberView
	Links     []LinkView
	// SideCopies are our addresses on devices such as kube-ipvs0.
	SideCopies []SideCopy
	// Twin is where another node runs under this one's name.
	Twin netip.AddrPort
	// Strangers are seeds at which no member was ever found.
	Strangers []netip.AddrPort
	Counters  Counters
}

// Counters only grow.
type Counters struct{ Conflicts, Restored, Frames uint64 }

// AddressView describes one address.
type AddressView struct {
	Addr  netip.Addr
	Pool  *Pool
	State State
	// Holder is set when Held. Claim is zero if only the wire has told of it; its Since is on our clock.
	Holder string
	Claim  Claim
	// Owner is the node that has the address as its own (Refused), or where another program added it (InUse).
	Owner string
	// MAC is what uses the address (InUse), or contests our hold.
	MAC MAC
	// PublishedBy is a node that gives this address as its own, although we hold it.
	PublishedBy string
	// Takers says whether any member could take the address.
	Takers bool

	// The rest is about this node.
	Link        string
	Bar         Bar
	Unreachable bool
	Rejection   error
	// WaitsUntil is when it will get a share again.
	WaitsUntil Time
}

// MemberView describes one member.
type MemberView struct {
	Name          string
	Addr          netip.AddrPort
	Self, Present bool
	Phase         Phase
	Version       Version
	Holds         int
	// Answers means that its kernel still answers probes, and Heard that its messages arrive.
	Answers, Heard bool
	// DatagramsLost means that its messages arrive over TCP only, and LargeDatagramsLost that its larger ones do.
	DatagramsLost, LargeDatagramsLost bool
}

// LinkView describes a link that some address belongs on.
type LinkView struct {
	Name    string
	IPv6    bool
	CutOff  bool
	Accused bool
	// SecondLeg is another link on the same network that answers ARP for this one's addresses.
	SecondLeg string
}

// SideCopy is a copy on a device that serves no clients.
type SideCopy struct {
	Addr   netip.Addr
	Device string
	// Answered means that the kernel answers ARP for it all the same.
	Answered bool
}

// Changes grows whenever View or Memory may have changed.
func (m *Machine) Changes() uint64 { return m.changes }

// View describes the present state. Tick must follow.
func (m *Machine) View() View {
	m.derive()
	view := View{Version: m.config.Version, Counters: m.counters, Addresses: make([]AddressView, 0, len(m.slots))}
	holds := map[string]int{}
	for _, s := range m.slots {
		a := m.viewAddress(s)
		view.Addresses = append(view.Addresses, a)
		holds[a.Holder]++
	}
	for _, p := range m.members {
		if p.report != nil || p == m.self {
			view.Members = append(view.Members, m.viewMember(p, holds[p.name]))
		}
	}
	for _, l := range m.links {
		if l.inUse && l.Up && l.reported >= 0 {
			view.Links = append(view.Links, m.viewLink(l))
		}
	}
	for _, c := range m.host.Copies {
		if s := m.slotByAddr[c.Addr]; !c.Ours && s != nil && !m.onRealLink(s, c) {
			view.SideCopies = append(view.SideCopies, SideCopy{c.Addr, c.Device, m.self.side[c.Addr]})
		}
	}
	if m.now < m.twinAt+time.Minute {
		view.Twin = m.twin
	}
	for _, seed := range m.seeds {
		if m.settled && m.memberAt(seed) == nil {
			view.Strangers = append(view.Strangers, seed)
		}
	}
	return view
}

func (m *Machine) viewAddress(s *slot) AddressView {
	own := s.group.seats[m.self.index]
	a := AddressView{
		Addr: s.addr, Pool: &m.config.Pools[s.pool.index], State: s.state, Holder: nameOf(s.holder), Takers: s.group.best != cannotTake,
		Bar: own.bar, Unreachable: own.unreachable, Rejection: s.rejection,
		WaitsUntil: max(s.pool.recovery.until, m.recovery.until),
	}
	if !m.founding() {
		a.WaitsUntil = max(a.WaitsUntil, m.joining.until)
	}
	if l := s.link(); l != nil {
		a.Link = l.Name
	}
	switch {
	case s.claim != nil:
		a.Claim = s.claim.public(s.addr)
		if i := slices.IndexFunc(s.claim.contests, func(k *contest) bool { return k.everHere }); i >= 0 {
			a.MAC = s.claim.contests[i].mac
		}
	case s.holderClaim != nil:
		a.Claim = *s.holderClaim.Claim
		a.Claim.Since += s.holder.clockOffset
	case s.state == Refused:
		a.Owner = s.owner
	case s.state == InUse:
		a.Owner, a.MAC = nameOf(s.foreignAt), m.blocker(s)
	}
	if s.state == Held {
		a.PublishedBy = m.config.NodeAddresses[s.addr]
	}
	return a
}

// viewAddressFor tells of another member's prospects in place of this node's.
func (m *Machine) viewAddressFor(s *slot, p *member) AddressView {
	a := m.viewAddress(s)
	if p == nil || p == m.self {
		return a
	}
	st, pool := s.group.seats[p.index], s.pool.Pool
	pool.Fit, pool.Why, pool.Health, pool.Interface = st.Fit, st.Why, st.Health, st.Interface
	a.Pool, a.Bar, a.Unreachable, a.Rejection, a.Link = &pool, st.bar, st.unreachable, nil, ""
	if l, _ := p.linkTo(s); l != nil {
		a.Link = l.Name
	}
	return a
}

func (m *Machine) viewMember(p *member, holds int) MemberView {
	return MemberView{
		Name: p.name, Addr: p.addr, Self: p == m.self, Present: p.present,
		Phase: p.profile.Phase, Version: p.profile.Version, Holds: holds,
		Answers: p.wireAt > p.lostAt && m.now < p.wireAt+3*slowPoll, Heard: p.heardAt > p.lostAt && m.now < p.heardAt+3*slowRetry,
		DatagramsLost: p.pingMissed, LargeDatagramsLost: p.reportMissed && !p.pingMissed,
	}
}

func (m *Machine) viewLink(l *link) LinkView {
	view := LinkView{Name: l.Name, IPv6: l.IPv6, CutOff: l.hearing == CutOff}
	view.Accused = !view.CutOff && m.unreachable(&m.self.profile.Links[l.reported])
	for _, other := range m.links {
		if other != l && other.Up && other.AnswersForAll && slices.ContainsFunc(other.Prefixes, func(p netip.Prefix) bool {
			return !p.IsSingleIP() && covering(l.Prefixes, p.Addr()).IsValid()
		}) {
			view.SecondLeg = other.Name
		}
	}
	return view
}

// Peers lists the other members, and which of them are reachable.
func (m *Machine) Peers() (known, present []netip.AddrPort) {
	for _, p := range m.members {
		if p.report != nil {
			known = append(known, p.addr)
		}
		if p.present && p != m.self {
			present = append(present, p.addr)
		}
	}
	return known, present
}

// Memory returns what the next process on this node should know.
func (m *Machine) Memory() Memory {
	var memory Memory
	// A planned stop is no setback.
	if m.phase == Running {
		memory.Setbacks = m.joining.recent(m.now)
	}
	for _, s := range m.slots {
		if s.claim != nil && s.claim.confirmed {
			memory.Claims = append(memory.Claims, s.claim.public(s.addr))
		}
	}
	if !m.configured {
		for _, c := range m.remembered {
			memory.Claims = append(memory.Claims, c)
		}
		slices.SortFunc(memory.Claims, func(a, b Claim) int { return a.Addr.Compare(b.Addr) })
	}
	return memory
}
