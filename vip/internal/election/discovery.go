package election

import (
	"net/netip"
	"slices"
	"time"
)

// SetSeeds says where peers may be found. A missing member whose address leaves the list is forgotten.
func (m *Machine) SetSeeds(now Time, seeds []netip.AddrPort) {
	m.now = now
	m.forget(func(p *member) bool { return slices.Contains(m.seeds, p.addr) && !slices.Contains(seeds, p.addr) })
	m.seeds, m.greetAt = seeds, now
}

// Discover tells of a member that gossip has found.
func (m *Machine) Discover(now Time, name string, addr netip.AddrPort) {
	m.now = now
	if p := m.memberByName[name]; p == nil || !p.present {
		m.greet(addr)
	}
}

// Doubt tells of a member that gossip takes for dead.
func (m *Machine) Doubt(now Time, name string) {
	m.now = now
	if p := m.memberByName[name]; p != nil && p != m.self {
		p.suspected = true
		m.ask(p)
	}
}

func (m *Machine) greet(addr netip.AddrPort) {
	// A greeting that goes unanswered for a second may be up against a firewall that drops UDP.
	both := m.now > m.startedAt+time.Second
	m.out.Sends = append(m.out.Sends, Send{To: addr, Message: m.message(&member{}, KindHello), Both: both})
}

func (m *Machine) greetSeeds() {
	if len(m.seeds) == 0 || !m.wake.due(m.now, m.greetAt) {
		return
	}
	// Often at first, when peers start too. Later, one that starts will greet us.
	m.greetAt = m.now + min(max((m.now-m.startedAt)/4, 2*firstRetry), 5*time.Second)
	m.wake.set(m.greetAt)
	for _, seed := range m.seeds {
		if p := m.memberAt(seed); p == nil || p.saidGoodbye() {
			m.greet(seed)
		}
	}
}

func (m *Machine) memberAt(addr netip.AddrPort) (found *member) {
	for _, p := range m.members {
		if p.addr == addr && (found == nil || p.present) {
			found = p
		}
	}
	return found
}

func (m *Machine) seedMissing() bool {
	return slices.ContainsFunc(m.seeds, func(seed netip.AddrPort) bool {
		p := m.memberAt(seed)
		return p == nil || !p.present && !p.saidGoodbye()
	})
}
