package election

import (
	"net/netip"
	"time"
)

const (
	// mediumRate is how many broadcasts a second all members together put on the link for work that can wait.
	mediumRate  = 5000
	mediumBurst = 64
	// membersPerCharge makes a broadcast dearer in a large cluster, where it wakes more daemons.
	membersPerCharge = 12
	// trickleGap lets a node make progress however busy the link is.
	trickleGap = 50 * time.Millisecond
	maxDebt    = 100 * time.Millisecond
)

// budget caps the frames sent in any one second, bursts included.
type budget struct {
	interval time.Duration
	burst    time.Duration
	// paidUntil is when the frames sent so far would have left, had they been evenly spaced.
	paidUntil Time
}

func newBudget(rate int) budget {
	burst := max(rate/10, 3)
	interval := time.Second/time.Duration(rate-burst) + 1
	return budget{interval: interval, burst: time.Duration(burst) * interval}
}

// urgency decides who may spend the budget: routine frames leave half of it for urgent ones.
type urgency bool

const (
	routine urgency = false
	urgent  urgency = true
)

// spare is how many frames could be sent at once.
func (b *budget) spare(now Time, u urgency) int {
	burst := b.burst
	if u == routine {
		burst /= 2
	}
	return int((now + burst - max(b.paidUntil, now)) / b.interval)
}

// charge spends frames. A debt is capped, so that it ends soon after its cause.
func (b *budget) charge(now Time, frames int) {
	b.paidUntil = min(max(b.paidUntil, now)+time.Duration(frames)*b.interval, now+b.burst+maxDebt)
}

// refill is when to try again after the budget ran out.
func (b *budget) refill(now Time) Time { return now + max(b.interval, 2*time.Millisecond) }

// transmit queues a frame if the budget allows, and otherwise sets retry.
func (m *Machine) transmit(u urgency, retry *alarmClock, kind FrameKind, l *link, to MAC, addr netip.Addr) bool {
	if m.budget.spare(m.now, u) < 1 {
		retry.set(m.budget.refill(m.now))
		return false
	}
	m.budget.charge(m.now, 1)
	m.counters.Frames++
	m.out.Frames = append(m.out.Frames, Frame{Kind: kind, Link: l.Index, From: l.MAC, To: to, Addr: addr})
	return true
}

func newMedium() budget {
	const interval = time.Second / mediumRate
	return budget{interval: interval, burst: mediumBurst * interval}
}

// broadcastInTurn is transmit for work that can wait. It holds back while other members are
// broadcasting, or a large cluster could drown in its own probes and never place an address.
func (m *Machine) broadcastInTurn(u urgency, kind FrameKind, l *link, to MAC, addr netip.Addr) bool {
	if m.medium.spare(m.now, urgent) < 1 && m.now < m.trickleAt {
		m.slotWake.set(min(m.trickleAt, m.medium.paidUntil-m.medium.burst/2))
		return false
	}
	if !m.transmit(u, &m.slotWake, kind, l, to, addr) {
		return false
	}
	m.medium.charge(m.now, 1)
	m.trickleAt = m.now + trickleGap
	return true
}
