package election

import (
	"cmp"
	"net/netip"
	"reflect"
	"slices"
	"time"
)

const (
	// forgetAfter is how long a missing member is looked for.
	forgetAfter = time.Hour
	// forgetStrangerAfter bounds the life of a name that never proved to be live.
	forgetStrangerAfter = 10 * time.Second
)

// member is this node or a peer.
type member struct {
	name  string
	index int
	addr  netip.AddrPort
	// boot is zero until the member has proved to be live.
	boot uint64
	session

	profile Profile
	// standings indexes profile.Pools, of which there may be one for each address.
	standings map[string]Standing
	// report is nil for self and until one arrives. It outlives the boot that sent it, as the addresses do.
	report    *Report
	reportRev uint64
	// clockOffset turns its times into ours, for display.
	clockOffset time.Duration
	side        map[netip.Addr]bool
	// standby means that its heartbeats should come here.
	standby bool

	// present means that messages pass both ways.
	present bool
	// vouched means that its daemon is known to stand by its claims, so its kernel need not be asked.
	vouched bool
	// suspected means that others report it missing, and it has not answered since.
	suspected bool
	// silent means that its kernel stopped answering too.
	silent bool

	// beatAt is its last heartbeat or report, heardAt its last message, and wireAt its last frame.
	beatAt, heardAt, wireAt Time
	// aliveAt is the latest time at which its daemon may have been running.
	aliveAt Time
	// lostAt is when it last became absent, or restarted.
	lostAt Time
	// claimingAt is when it was last heard going for a vacant address.
	claimingAt Time
	// total counts its addresses in all pools.
	total int
}

// missing reports whether the member vanished without a goodbye.
func (p *member) missing() bool { return p.report != nil && !p.present && p.profile.Phase != Left }

func (m *Machine) addMember(name string) *member {
	p := &member{name: name, aliveAt: m.now}
	p.token = m.newToken()
	at, _ := slices.BinarySearchFunc(m.members, name, func(p *member, name string) int { return cmp.Compare(p.name, name) })
	m.members, m.memberByName[name] = slices.Insert(m.members, at, p), p
	m.groupsStale = true
	return p
}

func (m *Machine) forget(gone func(*member) bool) {
	m.members = slices.DeleteFunc(m.members, func(p *member) bool {
		if p.present || p.vouched || !gone(p) {
			return false
		}
		old := p.report
		p.report, p.index = nil, -1
		m.indexClaims(p, old)
		delete(m.memberByName, p.name)
		m.groupsStale = true
		return true
	})
}

// tendMembers notices what time alone changes: late heartbeats, and members long gone.
func (m *Machine) tendMembers() {
	m.forget(func(p *member) bool {
		return m.now > p.aliveAt+forgetAfter || p.boot == 0 && m.now > p.aliveAt+forgetStrangerAfter
	})
	for _, p := range m.members {
		if p == m.self || p.report == nil {
			continue
		}
		vouched := p.present && !p.suspected
		if p.standby {
			vouched = !m.wake.due(m.now, p.beatAt+p.profile.Heartbeat*5/4)
		}
		vouched = vouched && p.profile.Phase != Left
		if vouched == p.vouched {
			continue
		}
		p.vouched, m.viewStale = vouched, true
		if vouched {
			m.indexClaims(p, p.report)
			continue
		}
		if !p.standby {
			p.aliveAt = m.now
		}
		m.promptWatches(p)
		m.ask(p)
	}
}

func (m *Machine) setPresent(p *member, present bool) {
	if p.present == present {
		return
	}
	p.present, m.groupsStale = present, true
	if !present {
		if p.profile.Phase != Left {
			m.decide(Decision{Verb: PeerLost, Peer: p.name})
		}
		p.lostAt = m.now
		return
	}
	p.silent, m.arrivalAt = false, m.now
	m.decide(Decision{Verb: PeerFound, Peer: p.name})
	if p.lostAt != 0 {
		// While we were apart, either may have drawn the other's clients to itself.
		m.recheckAll()
		p.reunitedAt = m.now
		m.askNow(p)
	}
}

// memberHeard notes a frame from p. After a split, that is the first sign of repair.
func (m *Machine) memberHeard(p *member, l *link) {
	p.wireAt = m.now
	if p.silent {
		p.silent = false
		m.recheckClaims(l)
		m.askNow(p)
	}
}

func (m *Machine) setProfile(p *member, profile Profile) {
	if reflect.DeepEqual(p.profile, profile) {
		return
	}
	// An IPv6 link that is down is not listed at all.
	if profile.linkFaults() < p.profile.linkFaults() || len(p.profile.Pools) > 0 && len(profile.Links) > len(p.profile.Links) {
		// Clients behind the mended fault may have missed announcements.
		m.recheckAll()
	}
	p.profile, m.groupsStale = profile, true
	p.standings = make(map[string]Standing, len(profile.Pools))
	for _, s := range profile.Pools {
		p.standings[s.Pool] = s
	}
	p.side = nil
	if len(profile.Side) > 0 {
		p.side = make(map[netip.Addr]bool, len(profile.Side))
		for _, addr := range profile.Side {
			p.side[addr] = true
		}
	}
}

func (p *Profile) linkFaults() int {
	faults := len(p.Unreached)
	for _, l := range p.Links {
		if l.Hearing == CutOff || !l.Up {
			faults++
		}
	}
	return faults
}

// ringDistance orders members from just after self, so that each node favours different ones.
func (m *Machine) ringDistance(p *member) int {
	return (p.index - m.self.index + len(m.members)) % len(m.members)
}

// ring lists the peers by ringDistance.
func (m *Machine) ring() []*member {
	at := slices.Index(m.members, m.self)
	return slices.Concat(m.members[at+1:], m.members[:at])
}
