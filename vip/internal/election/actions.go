package election

import (
	"errors"
	"net/netip"
	"time"
)

// Actions is the work that a Tick asks for, to be done in the order of the fields.
// It is valid until the next Tick.
type Actions struct {
	Frames []Frame
	Remove []Binding
	// Add must be answered with Applied, address by address, once each is usable. That may be after further ticks.
	Add   []Binding
	Sends []Send
	// Renew needs Applied only for failures.
	Renew     []Binding
	Decisions []Decision
	// NewerConfig is a peer's config that should replace ours.
	NewerConfig *Document
	// Wake is when to call Tick again if nothing arrives.
	Wake Time
	// Done means that Leave has finished.
	Done bool
}

func (a *Actions) reset() {
	*a = Actions{
		Frames: a.Frames[:0], Remove: a.Remove[:0], Add: a.Add[:0],
		Sends: a.Sends[:0], Renew: a.Renew[:0], Decisions: a.Decisions[:0],
	}
}

// Binding is an address on a link.
type Binding struct {
	Addr     netip.Addr
	Link     int
	Lifetime time.Duration
	// Deadline is when the present copy may expire. A later renewal would silently
	// re-create the address, so it must be skipped and reported as ErrLapsed.
	Deadline Time
}

// ErrLapsed reports a renewal that came too late to be made.
var ErrLapsed = errors.New("its lifetime ran out before it was renewed")

// Send is a message to go out as a datagram, or as a stream if it is too large for one.
type Send struct {
	To      netip.AddrPort
	Message Message
	// Both asks for a stream as well, because datagrams seem not to arrive.
	Both bool
}

// Verb is the kind of a Decision.
type Verb string

// The decisions. Each is worth one line in the log.
const (
	Took      Verb = "took address"
	Offered   Verb = "offered address"
	Withdrew  Verb = "withdrew offer"
	Released  Verb = "released address"
	Restored  Verb = "restored address that another program deleted"
	Stranded  Verb = "left address in place, as no other node can take it"
	Contested Verb = "found a rival for address"
	Blocked   Verb = "found address in use"
	// Moved is another member's Took, as seen from here.
	Moved      Verb = "address moved"
	PeerFound  Verb = "peer is reachable"
	PeerLost   Verb = "peer is unreachable"
	LinkCutOff Verb = "nobody answers on link"
	LinkBack   Verb = "link is answered again"
)

// Decision is something the Machine did or concluded. Fields that do not apply are zero.
type Decision struct {
	Verb     Verb
	Addr     netip.Addr
	Pool     string
	Reason   Reason
	From, To string
	Peer     string
	MAC      MAC
	Link     string
	Err      error
	// Takeover is the time since the failed holder's last sign of life.
	Takeover time.Duration
}

func (m *Machine) decide(d Decision) {
	m.out.Decisions = append(m.out.Decisions, d)
	m.changes++
}

func (m *Machine) decideOn(s *slot, d Decision) {
	d.Addr, d.Pool = s.addr, s.pool.Name
	m.decide(d)
}
