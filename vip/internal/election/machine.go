package election

import (
	"net/netip"
	"slices"
	"time"
)

// Identity is how peers know this process.
type Identity struct {
	Name string
	Addr netip.AddrPort
	// Boot must be random and not zero.
	Boot uint64
}

// Memory is what the previous process on this node knew.
type Memory struct {
	Claims   []Claim
	Setbacks int
}

// Machine is one node's part in the election. It is not safe for concurrent use.
type Machine struct {
	settings Settings
	now      Time
	// out collects actions, also between ticks; spent is the batch that the caller last got.
	out, spent *Actions
	// wake is when anything is next due, and slotWake when an address is.
	// Addresses are visited only then, so an idle tick does not depend on their number.
	wake, slotWake alarmClock
	// budget limits our own frames, and medium counts everybody's broadcasts.
	budget, medium budget
	trickleAt      Time
	// answersDue is the earliest time at which a probe may count as unanswered.
	answersDue Time
	counters   Counters
	changes    uint64

	// What must be derived again. Each implies those after it.
	profileStale, groupsStale, viewStale bool

	config       Config
	configured   bool
	configuredAt Time
	pools        []*pool
	slots        []*slot
	slotByAddr   map[netip.Addr]*slot
	held         []*slot
	watches      []*watch
	watchByKey   map[watchKey]*watch
	remembered   map[netip.Addr]Claim

	host        Host
	hostAt      Time
	hostChanged bool
	tidied      bool
	links       []*link
	linkByKey   map[linkKey]*link
	// lostLinks were in use when they vanished, as an IPv6 one does while it is down.
	lostLinks   map[linkKey]bool
	accusations []*accusation

	self *member
	// members are sorted by name, and include self.
	members      []*member
	memberByName map[string]*member
	memberByMAC  map[MAC]*member

	sessions
	publishing
	catchingUp
	handovers

	// resumed means that this tick comes much later than was asked for: the process was paused.
	resumed bool
	settled bool
	// arrivalAt is when a peer last became present.
	arrivalAt Time
	renewedAt Time
	renewAt   Time
	joining   holdDown
	recovery  holdDown
	setBackAt Time
	// foundingUntil ends the first start.
	foundingUntil Time
	// profileAt is when the profile next changes by time alone.
	profileAt alarmClock
	// reviewAt is when the view does.
	reviewAt alarmClock
	// replanAt is when vacancies next get new takers.
	replanAt Time
}

// pool is a configured Pool and what this node has derived for it.
type pool struct {
	Pool
	// index is its place in the config.
	index       int
	groups      []*group
	bundles     []*bundle
	everHealthy bool
	recovery    holdDown
	// counts has the bundles that each member holds or is about to, by member index.
	counts []int
}

// slot is all that is known about one configured address.
type slot struct {
	addr   netip.Addr
	pool   *pool
	bundle *bundle
	group  *group
	// term is the highest seen.
	term uint64
	// claim is ours, and remotes are other members'.
	claim   *claim
	remotes []remote
	// sighting is a MAC that was heard using the address without a claim.
	sighting MAC
	// announcer last announced the address, of the members that have it on a side device.
	announcer   *member
	announcedAt Time
	answeredAt  Time

	occupancy
	vacancy *vacancy

	acceptedOffer uint64
	rejection     error
	rejectedUntil Time
}

// link is where this node holds the address, or would.
func (s *slot) link() *link {
	switch {
	case s.claim != nil:
		return s.claim.link
	case s.group != nil:
		return s.group.link
	}
	return nil
}

// New returns a Machine that does nothing to addresses until it has a Host and a Config.
func New(now Time, id Identity, settings Settings, memory Memory) *Machine {
	self := &member{name: id.Name, addr: id.Addr, boot: id.Boot, present: true, vouched: true}
	m := &Machine{
		settings: settings, now: now, out: &Actions{}, spent: &Actions{},
		budget: newBudget(settings.ARPRate), medium: newMedium(),
		self: self, members: []*member{self}, memberByName: map[string]*member{id.Name: self},
		watchByKey:    map[watchKey]*watch{},
		lostLinks:     map[linkKey]bool{},
		remembered:    make(map[netip.Addr]Claim, len(memory.Claims)),
		joining:       holdDown{setbacks: memory.Setbacks, forgiven: never},
		foundingUntil: now + settings.RebalanceDelay,
		profileStale:  true,
	}
	m.startedAt = now
	m.joining.restart(now, settings.RebalanceDelay)
	for _, c := range memory.Claims {
		m.remembered[c.Addr] = c
	}
	return m
}

// Configure replaces the config. The first call must closely follow a SetHost, whose addresses it adopts.
func (m *Machine) Configure(now Time, config Config) {
	m.now = now
	if !m.configured {
		m.configured, m.configuredAt = true, now
	}
	m.config = config
	oldPools, oldSlots, oldByAddr := make(map[string]*pool, len(m.pools)), m.slots, m.slotByAddr
	for _, p := range m.pools {
		oldPools[p.Name] = p
	}
	m.pools, m.slots, m.slotByAddr = nil, nil, make(map[netip.Addr]*slot, len(oldSlots))
	for i, spec := range config.Pools {
		p := oldPools[spec.Name]
		if p == nil {
			p = &pool{Pool: spec}
		}
		p.index = i
		m.updatePool(p, spec)
		m.pools = append(m.pools, p)
		for _, addr := range spec.Addresses {
			if m.slotByAddr[addr] != nil {
				continue
			}
			s := oldByAddr[addr]
			if s == nil {
				s = &slot{addr: addr, term: m.remembered[addr].Term}
				s.knownSince = now
			}
			s.pool, s.bundle = p, nil
			m.slots, m.slotByAddr[addr] = append(m.slots, s), s
		}
	}
	slices.SortFunc(m.slots, func(a, b *slot) int { return a.addr.Compare(b.addr) })
	m.formBundles()
	for _, s := range oldSlots {
		if s.claim != nil && m.slotByAddr[s.addr] == nil {
			m.release(s, Decision{Reason: ReasonRemoved})
		}
	}
	for _, p := range m.members {
		m.indexClaims(p, nil)
	}
	m.hostChanged = m.hostChanged || !m.tidied
	m.profileStale, m.groupsStale = true, true
}

func (m *Machine) updatePool(p *pool, spec Pool) {
	recovered := p.Health == Unhealthy && spec.Health == Healthy
	// A service that first comes up with the cluster has not recovered from anything.
	if recovered && (p.everHealthy || m.now >= m.foundingUntil) {
		p.recovery.restart(m.now, m.settings.RebalanceDelay)
	}
	p.Pool = spec
	p.everHealthy = p.everHealthy || spec.Health == Healthy
}

// Tick decides what to do now. Everything that has arrived must be fed in first:
// only then does an unanswered probe mean silence.
func (m *Machine) Tick(now Time) *Actions {
	m.resumed = now-m.settings.turn() > m.wake.at
	m.now, m.wake.at = now, never
	m.tendMembers()
	m.derive()

	// The order is the priority in the ARP budget.
	visit := m.wake.due(now, m.slotWake.at)
	if visit {
		m.slotWake.at = never
		m.announceFirst()
	}
	m.tendWatches()
	if visit {
		m.tendContests()
		m.tendOffers()
		m.tendVacancies()
	}
	m.tendLinks()
	if visit {
		m.announceAgain()
	}
	m.tendLeaving()
	// After all that can release an address, since a renewal would bring it back.
	m.renew()
	m.publish()
	m.tendSessions()
	m.catchUp()

	m.wake.set(m.slotWake.at)
	m.wake.set(m.profileAt.at)
	m.wake.set(m.reviewAt.at)
	if m.profileStale || m.groupsStale || m.viewStale {
		m.wake.set(now)
	}
	m.out.Wake = m.wake.at
	m.spent.reset()
	m.out, m.spent = m.spent, m.out
	return m.spent
}

// derive brings what follows from the inputs up to date.
func (m *Machine) derive() {
	if m.now >= m.renewAt {
		m.dropLapsed()
	}
	if m.hostChanged && m.configured {
		m.hostChanged = false
		m.reconcileKernel()
	}
	if m.profileStale || m.now >= m.profileAt.at {
		m.profileStale = false
		m.setProfile(m.self, m.buildProfile())
	}
	if m.groupsStale {
		m.groupsStale, m.viewStale = false, true
		m.regroup()
		m.replanAt = m.now
	}
	m.settle()
	if m.viewStale || m.now >= m.reviewAt.at {
		m.viewStale, m.reviewAt.at = false, never
		calm := m.locateAll()
		m.planVacancies()
		m.planHandovers(calm)
		m.planSuccession()
		m.slotWake.set(m.now)
		m.reportStale = true
		m.changes++
	}
}

// settle ends the wait, after a start, for the peers that should share the first addresses.
func (m *Machine) settle() {
	if m.settled || !m.configured {
		return
	}
	patience := time.Second + time.Duration(len(m.seeds))*20*time.Millisecond
	if !m.settings.Arbiter {
		// Nothing else would reveal the copies of a peer that has just died.
		patience += m.settings.Lifetime
	}
	// While peers keep arriving, more are likely to.
	since := min(max(m.configuredAt, m.arrivalAt), m.configuredAt+time.Duration(len(m.seeds))*time.Second/2)
	if !m.seedMissing() || m.wake.due(m.now, since+patience) {
		m.settled, m.viewStale = true, true
	}
}

// mayClaim reports whether this node knows enough to take on an address.
func (m *Machine) mayClaim() bool { return m.phase == Running && m.now >= m.behindUntil }
