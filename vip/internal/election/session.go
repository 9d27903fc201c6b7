package election

import (
	"net/netip"
	"time"
)

const (
	firstRetry = 100 * time.Millisecond
	slowRetry  = time.Second
	// lostAfterTries is how many unanswered messages make a member absent. Like probes,
	// they are counted and not timed, so that a pause here accuses nobody.
	lostAfterTries = 4
	// streamAfterTries is how many datagrams go unanswered before a stream is tried too.
	streamAfterTries = 2
	// rollCall is how often one peer, in turn, is pinged.
	rollCall = 2 * time.Second
)

// sessions is the Machine's side of all conversations.
type sessions struct {
	startedAt Time
	seq       uint64
	tokens    uint64
	seeds     []netip.AddrPort
	greetAt   Time
	rollAt    Time
	rollNext  int
	// twin is the address of another live process that uses our name.
	twin   netip.AddrPort
	twinAt Time
}

// session is the conversation with one member.
type session struct {
	// token is our challenge to it, and echo its challenge to us.
	token, echo uint64
	// challenged is the last token that an unknown boot sent, to be answered again from challengeAt on.
	challenged  uint64
	challengeAt Time
	// seen has the highest Seq of each kind. One kind may overtake another.
	seen [kindCount]uint64
	// hasReport means that its report is from this boot, and latestRev is the newest it has mentioned.
	hasReport bool
	latestRev uint64
	// acked is the revision of ours that it has, and confirmedAt when the question that it last answered was asked.
	acked       uint64
	answered    bool
	confirmedAt Time
	// reunitedAt is when it was found again. It is told so until it answers.
	reunitedAt Time
	// awaited means that an offer waits for its answer.
	awaited bool
	asking  bool
	tries   int
	retryAt Time
	// pingMissed and reportMissed mean that the last of that kind came over TCP only.
	pingMissed, reportMissed bool
}

// Path is how a message arrived.
type Path uint8

const (
	// Datagram is UDP.
	Datagram Path = iota
	// Stream is TCP, for a message too large for a datagram.
	Stream
	// Fallback is TCP, for a message that was also sent as a datagram.
	Fallback
)

// Verdict says what became of a message.
type Verdict uint8

// The verdicts. Only an accepted message changes anything.
const (
	Accepted Verdict = iota
	Replayed
	Misdirected
	Malformed
	UnknownKind
)

func (m *Machine) newToken() uint64 {
	m.tokens++
	return m.self.boot + m.tokens
}

// Receive takes in a message that is known to come from a holder of the key.
func (m *Machine) Receive(now Time, msg *Message, path Path) Verdict {
	m.now = now
	switch {
	case msg.Kind == 0 || msg.Kind >= kindCount:
		return UnknownKind
	case !msg.wellFormed():
		return Malformed
	case msg.From == m.self.name:
		if msg.Addr != m.self.addr {
			m.twin, m.twinAt = msg.Addr, now
		}
		return Misdirected
	case msg.To != m.self.name && (msg.To != "" || msg.Kind != KindHello):
		return Misdirected
	}
	p := m.memberByName[msg.From]
	if p == nil {
		p = m.addMember(msg.From)
	}
	if msg.Boot != p.boot {
		if msg.Echo != p.token {
			return m.challenge(p, msg, path)
		}
		m.startSession(p, msg)
	}
	if msg.Seq <= p.seen[msg.Kind] {
		if path != Fallback || msg.Seq != p.seen[msg.Kind] {
			return Replayed
		}
		// The datagram did arrive, so it is our answer that gets lost.
		if msg.Kind == KindReport || msg.Kind == KindPing {
			m.acknowledge(p, msg, true)
		}
		return Accepted
	}
	p.seen[msg.Kind], p.echo, p.heardAt, p.aliveAt = msg.Seq, msg.Token, now, now
	p.latestRev = max(p.latestRev, msg.Rev)
	m.dispatch(p, msg, path)
	return Accepted
}

// challenge answers a boot that is either new or replayed. Only a live one can echo the token.
func (m *Machine) challenge(p *member, msg *Message, path Path) Verdict {
	// A new token is always answered, or two that greet at once would each wait for the other.
	if m.now >= p.challengeAt || msg.Token != p.challenged || path == Fallback {
		p.challengeAt, p.challenged = m.now+20*time.Millisecond, msg.Token
		hello := m.message(p, KindHello)
		hello.Echo = msg.Token
		m.out.Sends = append(m.out.Sends, Send{To: msg.Addr, Message: hello, Both: path != Datagram})
	}
	if msg.Kind == KindHello && p.boot == 0 {
		return Accepted
	}
	return Replayed
}

func (m *Machine) startSession(p *member, msg *Message) {
	if p.boot != 0 {
		m.foundingUntil, m.profileStale = m.now, true
		p.lostAt = m.now
	}
	p.boot, p.addr = msg.Boot, msg.Addr
	p.session = session{token: m.newToken()}
	// Whatever it sent before this may have been meant for our previous process.
	for kind := range p.seen {
		p.seen[kind] = msg.Seq - 1
	}
	p.present, p.standby, m.groupsStale = false, false, true
	m.askNow(p)
}

func (m *Machine) dispatch(p *member, msg *Message, path Path) {
	switch msg.Kind {
	case KindHello:
		m.askNow(p)
	case KindHeartbeat:
		if p.hasReport && msg.Rev == p.reportRev {
			p.beatAt = m.now
		}
	case KindReport:
		again := p.hasReport && msg.Rev == p.reportRev
		p.reportMissed = path == Fallback
		m.applyReport(p, msg)
		m.acknowledge(p, msg, path == Fallback || again && path == Stream)
	case KindPing:
		p.pingMissed = path == Fallback
		m.acknowledge(p, msg, path == Fallback)
	case KindAck:
		p.acked, p.answered, p.suspected, p.tries = msg.Acked, true, false, 0
		p.asking, p.confirmedAt = p.acked != m.rev || msg.Clock < p.reunitedAt, msg.Clock
		if p.awaited {
			p.awaited = false
			m.slotWake.set(m.now)
		}
		p.retryAt = min(p.retryAt, m.now+firstRetry)
	case KindAlarm:
		m.alarmHeard(msg.Suspect)
	case KindConfigRequest:
		m.sendConfig(p)
	case KindConfig:
		m.configHeard(msg.Config)
	case KindMove:
		m.moveRequested(*msg.Move)
	case kindCount:
	}
	if msg.Reunion {
		m.recheckAll()
	}
	if p.answered && p.hasReport {
		m.setPresent(p, p.profile.Phase != Left)
	} else if p.tries > lostAfterTries && msg.Kind != KindHeartbeat {
		// It is back: do not wait for the slow retry.
		p.retryAt = min(p.retryAt, m.now+firstRetry)
	}
}

func (m *Machine) message(p *member, kind Kind) Message {
	m.seq++
	return Message{
		Kind: kind, From: m.self.name, To: p.name, Addr: m.self.addr,
		Boot: m.self.boot, Seq: m.seq, Token: p.token, Echo: p.echo, Rev: m.rev,
	}
}

func (m *Machine) send(p *member, msg Message, both bool) {
	m.out.Sends = append(m.out.Sends, Send{To: p.addr, Message: msg, Both: both})
}

func (m *Machine) acknowledge(p *member, question *Message, both bool) {
	ack := m.message(p, KindAck)
	ack.Clock = question.Clock
	if p.hasReport {
		ack.Acked = p.reportRev
	}
	m.send(p, ack, both)
}

// ask makes p answer, unless a question is already on its way.
func (m *Machine) ask(p *member) {
	if !p.asking {
		m.askNow(p)
	}
}

func (m *Machine) askNow(p *member) { p.asking, p.retryAt = true, m.now }

// tendSessions repeats what was not answered, and looks for peers.
func (m *Machine) tendSessions() {
	if m.wake.due(m.now, m.rollAt) {
		m.rollAt = m.now + rollCall
		m.wake.set(m.rollAt)
		if peers := m.ring(); len(peers) > 0 {
			m.rollNext = (m.rollNext + 1) % len(peers)
			m.ask(peers[m.rollNext])
		}
	}
	for _, p := range m.members {
		if p.asking && p.boot != 0 && p != m.self && !p.saidGoodbye() && m.wake.due(m.now, p.retryAt) {
			m.question(p)
		}
	}
	m.greetSeeds()
}

func (p *member) saidGoodbye() bool { return p.hasReport && p.profile.Phase == Left }

// question sends p our report if it lacks it, and otherwise a ping.
func (m *Machine) question(p *member) {
	if p.tries >= lostAfterTries {
		p.answered = false
	}
	if p.present && !p.answered {
		// Send nothing until the report is rebuilt: it may hold offers to p that are now withdrawn.
		m.setPresent(p, false)
		p.retryAt = m.now + firstRetry
		return
	}
	msg := m.message(p, KindPing)
	msg.Clock, msg.Reunion = m.now, p.confirmedAt < p.reunitedAt
	if p.acked != m.rev {
		msg.Kind, msg.Report = KindReport, m.report
	}
	m.send(p, msg, p.tries >= streamAfterTries)
	p.retryAt = m.now + min(firstRetry<<min(p.tries, 4), slowRetry)
	p.tries++
	m.wake.set(p.retryAt)
}
