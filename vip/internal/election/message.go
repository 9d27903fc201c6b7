package election

import (
	"net/netip"
	"time"
)

// The types in this file are the wire format. A field's number and meaning never change.
// Decoders skip fields that they do not know, so new ones must be optional.

// Kind is what a message is for.
type Kind uint8

const (
	// KindHello starts a session, or asks the sender of an unknown boot to prove that it is live.
	KindHello Kind = iota + 1
	// KindHeartbeat vouches for the claims in the report of revision Rev.
	KindHeartbeat
	// KindReport carries the sender's Report, and is repeated until acknowledged.
	KindReport
	// KindPing asks for a KindAck.
	KindPing
	// KindAck names the revision of the receiver's report that the sender has.
	KindAck
	// KindAlarm asks a successor to probe Suspect for itself.
	KindAlarm
	// KindConfigRequest asks for a KindConfig.
	KindConfigRequest
	// KindConfig carries the sender's config.
	KindConfig
	// KindMove carries an operator's request to a holder.
	KindMove
	kindCount
)

// Message passes between two members.
type Message struct {
	Kind Kind           `cbor:"1,keyasint"`
	From string         `cbor:"2,keyasint"`
	To   string         `cbor:"3,keyasint,omitempty"`
	Addr netip.AddrPort `cbor:"4,keyasint"`
	// Boot is random for each process, and Seq grows within it.
	Boot uint64 `cbor:"5,keyasint"`
	Seq  uint64 `cbor:"6,keyasint"`
	// Token must come back as Echo before the sender trusts a new Boot, which defeats replay without clocks.
	Token uint64 `cbor:"7,keyasint,omitempty"`
	Echo  uint64 `cbor:"8,keyasint,omitempty"`
	// Rev is the revision of the sender's report.
	Rev   uint64 `cbor:"9,keyasint,omitempty"`
	Acked uint64 `cbor:"10,keyasint,omitempty"`
	// Clock is the asker's time, which an ack returns to show how fresh it is. It also turns Claim.Since into an age.
	Clock   Time         `cbor:"11,keyasint,omitempty"`
	Report  *Report      `cbor:"12,keyasint,omitempty"`
	Suspect string       `cbor:"13,keyasint,omitempty"`
	Config  *Document    `cbor:"14,keyasint,omitempty"`
	Move    *MoveRequest `cbor:"15,keyasint,omitempty"`
	// Reunion says that the sender had lost the receiver, which may not have noticed.
	Reunion bool `cbor:"16,keyasint,omitempty"`
}

// MoveRequest pins the bundle of Addr to a member, or without one unpins it.
type MoveRequest struct {
	Addr netip.Addr `cbor:"1,keyasint"`
	To   string     `cbor:"2,keyasint,omitempty"`
}

// Document is a config as it passes between members.
type Document struct {
	Version Version `cbor:"1,keyasint"`
	Text    []byte  `cbor:"2,keyasint,omitempty"`
}

// Report is all that a member says about itself. It is never changed once built.
type Report struct {
	Profile Profile `cbor:"1,keyasint"`
	Claims  []Claim `cbor:"2,keyasint,omitempty"`
	// Standbys get the member's heartbeats.
	Standbys []string `cbor:"3,keyasint,omitempty"`
}

// Profile is what decides which addresses a member could hold.
type Profile struct {
	Version   Version       `cbor:"1,keyasint"`
	Heartbeat time.Duration `cbor:"2,keyasint"`
	Lifetime  time.Duration `cbor:"3,keyasint"`
	Phase     Phase         `cbor:"4,keyasint,omitempty"`
	// Joining means that the member has not yet run for the rebalance delay.
	Joining bool `cbor:"5,keyasint,omitempty"`
	// Founding means that it has seen nothing but a first start. While all members found, Joining does not count.
	Founding bool         `cbor:"6,keyasint,omitempty"`
	Pools    []Standing   `cbor:"7,keyasint,omitempty"`
	Links    []LinkReport `cbor:"8,keyasint,omitempty"`
	// Rejected are addresses that its kernel lately would not add.
	Rejected []netip.Addr `cbor:"9,keyasint,omitempty"`
	// Foreign are copies that another program put on a real link.
	Foreign []netip.Addr `cbor:"10,keyasint,omitempty"`
	// Side are copies on other devices, for which its kernel answers ARP all the same.
	Side []netip.Addr `cbor:"11,keyasint,omitempty"`
	// Unreached are links of live members that do not answer its probes.
	Unreached []LinkID `cbor:"12,keyasint,omitempty"`
}

// Phase is how far a member is on its way out.
type Phase uint8

// The phases of a member.
const (
	Running Phase = iota
	Leaving
	Left
)

// Standing is a member's position in one pool.
type Standing struct {
	Pool   string `cbor:"1,keyasint"`
	Fit    Fit    `cbor:"2,keyasint,omitempty"`
	Health Health `cbor:"3,keyasint,omitempty"`
	// Waiting means that it recovered lately, and gets no share yet.
	Waiting bool `cbor:"4,keyasint,omitempty"`
	// Flapping means that it did so more than once, and is the last choice for any address.
	Flapping bool `cbor:"5,keyasint,omitempty"`
	// Interface is its Pool.Interface.
	Interface string `cbor:"6,keyasint,omitempty"`
	// Why is its Pool.Why, for the first few pools that have one.
	Why string `cbor:"7,keyasint,omitempty"`
}

// LinkReport describes one of a member's links.
type LinkReport struct {
	MAC      MAC            `cbor:"1,keyasint"`
	Up       bool           `cbor:"2,keyasint,omitempty"`
	Hearing  Hearing        `cbor:"3,keyasint,omitempty"`
	Prefixes []netip.Prefix `cbor:"4,keyasint,omitempty"`
	// Routed are addresses on none of the member's networks that a route or their pool's Interface leads here.
	Routed []netip.Addr `cbor:"5,keyasint,omitempty"`
	// Heard are the members that answered here. It is filled only where something is Routed.
	Heard []string `cbor:"6,keyasint,omitempty"`
	Name  string   `cbor:"7,keyasint,omitempty"`
}

// LinkID names a member's link. The MAC is not enough, since the VLANs of one port share it.
type LinkID struct {
	MAC MAC `cbor:"1,keyasint"`
	// Addr is the link's first address, if it has one.
	Addr netip.Addr `cbor:"2,keyasint"`
}

func (l *LinkReport) id() LinkID {
	if len(l.Prefixes) == 0 {
		return LinkID{MAC: l.MAC}
	}
	return LinkID{l.MAC, l.Prefixes[0].Addr()}
}

// Hearing says whether probes on a link get answers.
type Hearing uint8

// The states of a link.
const (
	Answered Hearing = iota
	// Recovering links were cut off a moment ago, which still counts against their claims.
	Recovering
	CutOff
)

// Claim says that the member's kernel has an address.
type Claim struct {
	Addr netip.Addr `cbor:"1,keyasint"`
	// Term grows with each change of holder.
	Term uint64 `cbor:"2,keyasint"`
	// Link is an index into Profile.Links.
	Link   uint   `cbor:"3,keyasint,omitempty"`
	Since  Time   `cbor:"4,keyasint"`
	Reason Reason `cbor:"5,keyasint"`
	// Heir is first in line if the member fails.
	Heir  string `cbor:"6,keyasint,omitempty"`
	Offer Offer  `cbor:"7,keyasint,omitzero"`
	// Pinned means that an operator chose the member.
	Pinned bool `cbor:"8,keyasint,omitempty"`
}

// Offer invites a member to add an address that the holder still has.
type Offer struct {
	To string `cbor:"1,keyasint"`
	// ID tells an offer from an earlier one that was already taken up.
	ID     uint64 `cbor:"2,keyasint"`
	Reason Reason `cbor:"3,keyasint"`
}

// wellFormed reports whether the message has what its kind needs.
func (msg *Message) wellFormed() bool {
	if msg.From == "" || msg.Boot == 0 || !msg.Addr.IsValid() {
		return false
	}
	switch msg.Kind {
	case KindConfig:
		return msg.Config != nil
	case KindMove:
		return msg.Move != nil
	case KindReport:
		return msg.Report != nil && msg.Report.wellFormed()
	default:
		return true
	}
}

func (r *Report) wellFormed() bool {
	for _, c := range r.Claims {
		if c.Link >= uint(len(r.Profile.Links)) {
			return false
		}
	}
	return r.Profile.Heartbeat > 0 && r.Profile.Lifetime > 0
}
