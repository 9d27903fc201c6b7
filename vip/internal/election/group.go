package election

import (
	"encoding/binary"
	"net/netip"
	"slices"
)

// group is the addresses of a pool for which every member has the same prospects.
// Eligibility is worked out per group, so its cost does not grow with addresses times members.
type group struct {
	pool *pool
	// link is this node's way to the addresses, if it has one.
	link *link
	// seats has each member's prospects, by member index.
	seats []seat
	// best is the highest grade among the members that are present.
	best   grade
	routed bool
}

// seat is one member's prospects in a group.
type seat struct {
	Standing
	bar   Bar
	grade grade
	// rank is its place in Pool.Preferred. Those not listed share the last.
	rank int
	// unreachable means that its link does not carry probes and answers.
	unreachable bool
}

// grade ranks the members that could take an address.
type grade uint8

const (
	cannotTake grade = iota
	gradeUnreachable
	gradeUnhealthy
	gradeChecking
	gradeHealthy
)

func (h Health) grade() grade { return gradeUnhealthy + grade(min(h, Healthy)) }

// Bar is why a member cannot take an address.
type Bar uint8

// The bars.
const (
	NoBar Bar = iota
	BarLeaving
	// BarFit is explained by Pool.Why.
	BarFit
	BarNoLink
	BarLinkDown
	// BarOffNetwork means that it has only a route, while another member is on the address's network.
	BarOffNetwork
	// BarOtherSegment means that it has only a route, and does not hear the holder's frames there.
	BarOtherSegment
	BarRejected
	// BarUnhealthy and BarUnchecked apply where health is required. An unchecked member keeps what it holds.
	BarUnhealthy
	BarUnchecked
	// BarApart means that it cannot hold the address beside the rest of its bundle.
	BarApart
)

// groupKey holds all that sets one address's prospects apart from another's.
type groupKey struct {
	pool *pool
	// network is the longest of any member's networks that has the address. The shorter ones follow from it.
	network netip.Prefix
	// exceptions encodes the members that list the address as routed or rejected.
	exceptions string
	// anchor is the last holder, of an address that someone routes to.
	anchor *member
}

func (m *Machine) regroup() {
	var networks []netip.Prefix
	exceptions, owners, foreign := map[netip.Addr][]byte{}, map[netip.Addr]string{}, map[netip.Addr]*member{}
	m.memberByMAC = map[MAC]*member{}
	for i, p := range m.members {
		p.index = i
		except := func(addrs []netip.Addr, link int) {
			for _, addr := range addrs {
				exceptions[addr] = binary.AppendVarint(binary.AppendVarint(exceptions[addr], int64(i)), int64(link))
			}
		}
		except(p.profile.Rejected, -1)
		for j, l := range p.profile.Links {
			except(l.Routed, j)
			if other := m.memberByMAC[l.MAC]; other == nil || !other.present {
				m.memberByMAC[l.MAC] = p
			}
			for _, prefix := range l.Prefixes {
				owners[prefix.Addr()] = p.name
				if network := prefix.Masked(); !slices.Contains(networks, network) {
					networks = append(networks, network)
				}
			}
		}
		for _, addr := range p.profile.Foreign {
			if p.present {
				foreign[addr] = p
			}
		}
	}
	for _, l := range m.links {
		m.memberByMAC[l.MAC], l.inUse = m.self, false
	}

	byKey := map[groupKey]*group{}
	for _, p := range m.pools {
		p.groups = p.groups[:0]
	}
	for _, s := range m.slots {
		key := groupKey{pool: s.pool, network: covering(networks, s.addr), exceptions: string(exceptions[s.addr])}
		if key.exceptions != "" {
			key.anchor = m.memberByName[s.lastHolder]
		}
		if byKey[key] == nil {
			byKey[key] = m.newGroup(s, key.anchor)
			s.pool.groups = append(s.pool.groups, byKey[key])
		}
		s.group, s.foreignAt = byKey[key], foreign[s.addr]
		s.owner, s.reserved = owners[s.addr], isReserved(key.network, s.addr)
		// Kubelet can mistake an address that we hold for its node's own. That must not release it.
		if s.owner == "" && s.term == 0 {
			s.owner = m.config.NodeAddresses[s.addr]
		}
	}
	for _, p := range m.pools {
		if len(p.Bundles) > 0 {
			m.joinGroups(p)
		}
	}
}

func (m *Machine) newGroup(s *slot, anchor *member) *group {
	g := &group{pool: s.pool, seats: make([]seat, len(m.members))}
	if g.link, _ = m.linkFor(s); g.link != nil {
		g.link.inUse = true
	}
	// Absent members count here: an address does not stray from its network because the nodes on it are down.
	g.routed = !slices.ContainsFunc(m.members, func(p *member) bool {
		l, routed := p.linkTo(s)
		return l != nil && !routed && p.standing(s.pool).Fit != Excluded
	})
	for i, p := range m.members {
		st := &g.seats[i]
		st.Standing = p.standing(s.pool)
		if st.rank = slices.Index(s.pool.Preferred, p.name); st.rank < 0 {
			st.rank = len(s.pool.Preferred)
		}
		l, routed := p.linkTo(s)
		st.unreachable = l != nil && m.unreachable(l)
		switch {
		case p.profile.Phase != Running:
			st.bar = BarLeaving
		case st.Fit == Excluded:
			st.bar = BarFit
		case l == nil:
			st.bar = BarNoLink
		case !l.Up:
			st.bar = BarLinkDown
		case routed && !g.routed && !namesOneInterface(st.Interface):
			st.bar = BarOffNetwork
		case routed && m.settings.Arbiter && !shareSegment(p, anchor, s):
			st.bar = BarOtherSegment
		case s.pool.HealthRequired && st.Health == Unhealthy:
			st.bar = BarUnhealthy
		case st.Fit != Eligible:
			st.bar = BarFit
		case s.pool.HealthRequired && st.Health == Checking:
			st.bar = BarUnchecked
		case slices.Contains(p.profile.Rejected, s.addr):
			st.bar = BarRejected
		case st.unreachable:
			st.grade = gradeUnreachable
		default:
			st.grade = st.Health.grade()
		}
		if p.present {
			g.best = max(g.best, st.grade)
		}
	}
	return g
}

func (p *member) standing(in *pool) Standing { return p.standings[in.Name] }

// shareSegment reports whether p and anchor have heard each other on their routes to s.
// Nodes that have not could never arbitrate. A pool that names its interface is taken at its word.
func shareSegment(p, anchor *member, s *slot) bool {
	if anchor == nil || anchor == p || s.pool.Interface != "" {
		return true
	}
	ours, _ := p.linkTo(s)
	theirs, _ := anchor.linkTo(s)
	return ours == nil || theirs == nil || slices.Contains(ours.Heard, anchor.name) || slices.Contains(theirs.Heard, p.name)
}

// unreachable reports whether a link gets no answers, or gives none to two members.
func (m *Machine) unreachable(l *LinkReport) bool {
	accusers := 0
	for _, p := range m.members {
		if p.present && slices.Contains(p.profile.Unreached, l.id()) {
			accusers++
		}
	}
	return l.Hearing == CutOff || accusers >= 2
}

// choose picks the present member that should get the group's next address, among those that pass.
func (m *Machine) choose(g *group, pass func(*member) bool, tie func(*member) int) (chosen *member) {
	for _, p := range m.members {
		if !p.present || g.seats[p.index].grade == cannotTake || !pass(p) {
			continue
		}
		if chosen == nil || g.outranks(p, chosen, tie) {
			chosen = p
		}
	}
	return chosen
}

func (g *group) outranks(a, b *member, tie func(*member) int) bool {
	seatA, seatB, counts := &g.seats[a.index], &g.seats[b.index], g.pool.counts
	switch {
	case seatA.grade != seatB.grade:
		return seatA.grade > seatB.grade
	case seatA.Flapping != seatB.Flapping:
		return seatB.Flapping
	case seatA.rank != seatB.rank:
		return seatA.rank < seatB.rank
	case counts[a.index] != counts[b.index]:
		return counts[a.index] < counts[b.index]
	case a.total != b.total:
		return a.total < b.total
	}
	return tie(a) < tie(b)
}

// byName breaks ties in the same way on every node.
func byName(p *member) int { return p.index }
