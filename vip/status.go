package vip

import (
	"net/netip"
	"time"

	"holdfast.dev/holdfast/vip/internal/election"
)

// Status is one node's view of the cluster.
type Status struct {
	// Version is the config that this view answers to.
	Version   Version         `json:"-"`
	Addresses []AddressStatus `json:"addresses"`
	Members   []Member        `json:"members"`
	Warnings  []Warning       `json:"warnings"`
	Counters  Counters        `json:"counters"`
}

// Reason is why a node took or gave up an address: "placed", "failover", "rebalance" and so on.
type Reason = election.Reason

// State says whether an address is served.
type State string

// The states of an address.
const (
	StateHeld    State = "held"    // a member's kernel has it
	StatePending State = "pending" // a node is about to take it
	StateInUse   State = "in-use"  // something other than a member has it
	StateNoNode  State = "no-node" // no node is eligible
	StateRefused State = "refused" // it is a node's own address, or a network's broadcast address
)

// AddressStatus says who holds an address, since when and why.
type AddressStatus struct {
	Address netip.Addr `json:"address"`
	Pool    string     `json:"pool"`
	State   State      `json:"state"`
	// Holder is empty unless State is StateHeld.
	Holder string    `json:"holder"`
	Since  time.Time `json:"since,omitzero"`
	Reason Reason    `json:"reason,omitempty"`
	// Detail explains a State other than StateHeld, with the MAC of whatever uses the address.
	Detail string `json:"detail,omitempty"`
	// Successor is first in line if the holder fails. It is empty when no other node can take the address.
	Successor string `json:"successor,omitempty"`
	// MovedTo is the Holder, while it holds the address because Keeper.Move chose it.
	MovedTo string `json:"movedTo,omitempty"`
	// Interface is where this node holds the address, or would.
	Interface string `json:"interface,omitempty"`
	// Eligible says whether this node may take the address, and Eligibility why.
	Eligible    bool   `json:"eligible"`
	Eligibility string `json:"eligibility"`
}

// MemberState says whether messages pass between this node and a member.
type MemberState string

// The states of a member.
const (
	MemberSelf        MemberState = "self"
	MemberAlive       MemberState = "alive"
	MemberUnreachable MemberState = "unreachable"
	MemberLeft        MemberState = "left"
)

// Member is this node or a peer.
type Member struct {
	Name    string         `json:"name"`
	Address netip.AddrPort `json:"address,omitzero"`
	State   MemberState    `json:"state"`
	Holds   int            `json:"holds"`
}

// WarningCode names a kind of trouble. Codes are stable; messages are not.
type WarningCode string

// Warning says what is wrong and what to do about it.
type Warning struct {
	Code    WarningCode `json:"code"`
	Message string      `json:"message"`
}

// Counters only grow while the process lives.
type Counters struct {
	// Conflicts counts rivals met for an address that this node held.
	Conflicts uint64 `json:"conflicts"`
	// Restored counts addresses put back after another program deleted them.
	Restored uint64 `json:"restored"`
	// ARPFrames counts those of neighbour discovery too.
	ARPFrames uint64 `json:"arpFrames"`
	// Dropped counts refused messages by cause. Every cause is always present.
	Dropped map[DropCause]uint64 `json:"dropped"`
}

// DropCause is why a message was refused: "replayed", "forged", "oversized" and so on.
type DropCause string

// Move is a change of holder, anywhere in the cluster, as this node saw it.
type Move struct {
	Time    time.Time  `json:"time"`
	Address netip.Addr `json:"address"`
	Pool    string     `json:"pool"`
	// From is empty for a first claim, and To when this node released the address to nobody.
	From   string `json:"from"`
	To     string `json:"to"`
	Reason Reason `json:"reason"`
	// Takeover is the time from the old holder's last sign of life to the claim.
	// Only a standby that took over after a failure knows it.
	Takeover time.Duration `json:"takeoverNanoseconds,omitempty"`
}

// Memory is what a node keeps across restarts. Its JSON form is a stored format.
type Memory struct {
	Claims []Claim          `json:"claims,omitempty"`
	Peers  []netip.AddrPort `json:"peers,omitempty"`
	// Setbacks counts this node's recent failures, which lengthen its wait for a share.
	Setbacks int `json:"setbacks,omitempty"`
}

// Claim is an address that this node held.
type Claim struct {
	Address netip.Addr `json:"address"`
	Term    uint64     `json:"term"`
	Since   time.Time  `json:"since"`
	Reason  Reason     `json:"reason"`
	// Moved means that Keeper.Move chose this node.
	Moved bool `json:"moved,omitempty"`
}
