package election

import (
	"net/netip"
	"reflect"
	"slices"
	"time"
)

// These bound what a link with very many addresses, and a pool for each of many Services, add to a report.
const (
	maxPrefixes = 32
	maxWhys     = 8
)

// publishing is the state of telling peers about this node.
type publishing struct {
	report      *Report
	rev         uint64
	reportStale bool
	reportHeld  bool
	publishAt   Time
	standbys    []*member
	beatAt      Time
}

func (m *Machine) buildProfile() Profile {
	m.profileAt.at = never
	pending := func(t Time) bool { return !m.profileAt.due(m.now, t) }
	profile := Profile{
		Version: m.config.Version, Heartbeat: m.settings.Heartbeat, Lifetime: m.settings.Lifetime,
		Phase: m.phase, Joining: pending(m.joining.until), Founding: pending(m.foundingUntil),
	}
	whys := 0
	for _, p := range m.pools {
		standing := Standing{
			Pool: p.Name, Fit: p.Fit, Health: p.Health, Interface: p.Interface,
			Waiting:  pending(max(p.recovery.until, m.recovery.until)),
			Flapping: p.recovery.flapping(m.now) || m.recovery.flapping(m.now) || m.joining.flapping(m.now),
		}
		if p.Why != "" && whys < maxWhys {
			standing.Why, whys = p.Why, whys+1
		}
		profile.Pools = append(profile.Pools, standing)
	}
	routed, holding := map[*link][]netip.Addr{}, map[*link]bool{}
	for _, s := range m.slots {
		if l, byRoute := m.linkFor(s); byRoute {
			routed[l] = append(routed[l], s.addr)
		}
		if s.claim != nil {
			holding[s.claim.link] = true
		}
		if pending(s.rejectedUntil) {
			profile.Rejected = append(profile.Rejected, s.addr)
		}
	}
	for _, l := range m.links {
		l.reported, l.routes = -1, len(routed[l]) > 0
		report := LinkReport{Name: l.Name, MAC: l.MAC, Up: l.Up, Hearing: l.hearing, Prefixes: m.ownPrefixes(l), Routed: routed[l]}
		if l.routes {
			report.Heard = slices.Clone(l.heard)
		}
		if len(report.Prefixes) > 0 || l.routes || holding[l] {
			l.reported = len(profile.Links)
			profile.Links = append(profile.Links, report)
		}
	}
	for _, c := range m.host.Copies {
		s := m.slotByAddr[c.Addr]
		if c.Ours || s == nil {
			continue
		}
		if m.onRealLink(s, c) {
			profile.Foreign = append(profile.Foreign, c.Addr)
		} else if l, _ := m.linkFor(s); l != nil && l.AnswersForAll {
			profile.Side = append(profile.Side, c.Addr)
		}
	}
	for _, a := range m.accusations {
		profile.Unreached = append(profile.Unreached, a.LinkID)
	}
	return profile
}

// ownPrefixes leaves out the single addresses that other programs add, unless the link has nothing else.
func (m *Machine) ownPrefixes(l *link) []netip.Prefix {
	own := slices.DeleteFunc(slices.Clone(l.Prefixes), netip.Prefix.IsSingleIP)
	if len(own) == 0 {
		if i := slices.IndexFunc(l.Prefixes, func(p netip.Prefix) bool { return m.slotByAddr[p.Addr()] == nil }); i >= 0 {
			return l.Prefixes[i : i+1]
		}
	}
	return own[:min(len(own), maxPrefixes)]
}

// publish sends a changed report to every peer, and heartbeats to the standbys.
func (m *Machine) publish() {
	derived := !m.profileStale && !m.groupsStale && !m.viewStale
	if m.report == nil || m.reportStale && derived && m.wake.due(m.now, m.publishAt) {
		m.reportStale, m.reportHeld = false, false
		if report := m.buildReport(); m.report == nil || !report.equal(m.report) {
			m.report = report
			m.rev++
			// Large reports cost more to send, so more changes are gathered into each.
			m.publishAt = m.now + 2*time.Millisecond + time.Duration(len(report.Claims)*len(m.members))*10*time.Microsecond
			for _, p := range m.members {
				if p.tries < streamAfterTries || p.vouched && p.tries < lostAfterTries-1 || !p.asking {
					m.askNow(p)
				}
			}
		}
	}
	if len(m.standbys) == 0 {
		return
	}
	if m.now >= m.beatAt {
		for _, p := range m.standbys {
			m.send(p, m.message(p, KindHeartbeat), false)
		}
		if m.beatAt += m.settings.Heartbeat; m.beatAt <= m.now {
			m.beatAt = m.now + m.settings.Heartbeat
		}
	}
	m.wake.set(m.beatAt)
}

// holdReport delays our next report while addresses are being claimed, for which announcements are enough.
// When all members report to all, the cost grows with the square of their number.
func (m *Machine) holdReport() {
	// A report is held only once, or a run of claims could hold it for ever.
	if m.reportHeld && (m.reportStale || m.now < m.publishAt) {
		return
	}
	wait := min(time.Duration(len(m.members)*len(m.members))*200*time.Microsecond, time.Second)
	m.reportHeld, m.publishAt = true, max(m.publishAt, m.now+wait)
}

func (m *Machine) buildReport() *Report {
	report := &Report{Profile: m.self.profile, Claims: make([]Claim, 0, len(m.held))}
	for _, s := range m.held {
		// Until the link has been told, the old holder of an offered address must keep it.
		if c := s.claim; c != nil && c.confirmed && c.announced && c.link.reported >= 0 {
			report.Claims = append(report.Claims, c.public(s.addr))
		}
	}
	for _, p := range m.standbys {
		report.Standbys = append(report.Standbys, p.name)
	}
	return report
}

func (r *Report) equal(other *Report) bool {
	return slices.Equal(r.Claims, other.Claims) && slices.Equal(r.Standbys, other.Standbys) &&
		reflect.DeepEqual(&r.Profile, &other.Profile)
}

func (m *Machine) applyReport(p *member, msg *Message) {
	p.beatAt = m.now
	if p.hasReport && msg.Rev <= p.reportRev {
		return
	}
	old := p.report
	p.report, p.reportRev, p.hasReport, p.clockOffset = msg.Report, msg.Rev, true, m.now-msg.Clock
	p.standby = slices.Contains(p.report.Standbys, m.self.name)
	m.setProfile(p, p.report.Profile)
	m.indexClaims(p, old)
	m.noticeNewerConfig(p.profile.Version)
	if p.profile.Phase == Left {
		m.setPresent(p, false)
	}
}

// remote is another member's claim.
type remote struct {
	*Claim
	member *member
	// lapsed means that the member's kernel no longer answers for the address.
	lapsed bool
}

func (r *remote) link() *LinkReport { return &r.member.profile.Links[r.Link] }

// expiry is when the address must have left a kernel whose daemon has stopped.
func (r *remote) expiry() Time {
	lifetime := r.member.profile.Lifetime
	if r.Heir == "" {
		lifetime = max(lifetime, LoneLifetime)
	}
	// The kernel checks lifetimes as much as a second late.
	return r.member.aliveAt + lifetime + time.Second
}

func (s *slot) remoteOf(p *member) *remote {
	for i := range s.remotes {
		if s.remotes[i].member == p {
			return &s.remotes[i]
		}
	}
	return nil
}

// indexClaims files p's claims under their addresses, in place of those in its old report.
// Without an old report, claims that are already filed stay as they are.
func (m *Machine) indexClaims(p *member, old *Report) {
	m.viewStale = true
	if old != nil {
		for _, c := range old.Claims {
			if s := m.slotByAddr[c.Addr]; s != nil {
				s.remotes = slices.DeleteFunc(s.remotes, func(r remote) bool { return r.member == p })
			}
		}
	}
	if p.report == nil {
		return
	}
	for i := range p.report.Claims {
		c := &p.report.Claims[i]
		if s := m.slotByAddr[c.Addr]; s != nil && s.remoteOf(p) == nil {
			s.remotes = append(s.remotes, remote{Claim: c, member: p})
			s.term = max(s.term, c.Term)
		}
	}
}
