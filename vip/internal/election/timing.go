package election

import (
	"math"
	"time"
)

// Time is a reading of this node's monotonic clock. It is never compared with another node's.
type Time = time.Duration

const never Time = math.MaxInt64

// LoneLifetime is the lifetime of an address that no other node could take.
const LoneLifetime = time.Minute

// Settings are fixed for the life of a Machine.
type Settings struct {
	Heartbeat      time.Duration
	Lifetime       time.Duration
	RebalanceDelay time.Duration
	Arbiter        bool
	ARPRate        int
}

// round is the time between the probes of a burst, and the wait for the last answer.
func (s Settings) round() time.Duration { return s.Heartbeat / 8 }

// turn is the head start that each rank of standby has on the next.
func (s Settings) turn() time.Duration { return max(s.Heartbeat, 30*time.Millisecond) }

// alarmClock gathers the earliest time at which there is work.
type alarmClock struct{ at Time }

func (a *alarmClock) set(t Time) { a.at = min(a.at, t) }

// due reports whether t has come, and otherwise asks to be woken then.
func (a *alarmClock) due(now, t Time) bool {
	if now < t {
		a.set(t)
	}
	return now >= t
}

// holdDown keeps a node that has just recovered from getting addresses back, for longer each time.
type holdDown struct {
	setbacks int
	until    Time
	// forgiven is when the setbacks stop counting.
	forgiven Time
}

func (h *holdDown) restart(now Time, delay time.Duration) {
	h.setbacks = h.recent(now)
	h.until = now + delay<<min(h.setbacks, 4)
	h.forgiven = h.until + 4*delay
	h.setbacks++
}

func (h *holdDown) recent(now Time) int {
	if now >= h.forgiven {
		return 0
	}
	return h.setbacks
}

func (h *holdDown) flapping(now Time) bool { return now < h.until && h.setbacks > 1 }
