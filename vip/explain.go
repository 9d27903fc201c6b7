package vip

import (
	"cmp"
	"fmt"
	"net/netip"
	"time"

	"holdfast.dev/holdfast/vip/internal/election"
	"holdfast.dev/holdfast/vip/internal/gossip"
)

// snapshot is the raw material of a Status.
type snapshot struct {
	election.View
	troubles gossip.Troubles
	now      election.Time
	wall     calendar
}

func (l *loop) snapshot() snapshot {
	s := snapshot{now: l.now(), wall: l.calendar()}
	s.View = l.machine.View()
	if l.network != nil {
		s.troubles = l.network.Troubles()
	}
	return s
}

func (s snapshot) status() Status {
	status := Status{
		Version: s.Version, Addresses: make([]AddressStatus, 0, len(s.Addresses)), Warnings: s.warnings(),
		Counters: Counters{Conflicts: s.Counters.Conflicts, Restored: s.Counters.Restored, ARPFrames: s.Counters.Frames, Dropped: map[DropCause]uint64{}},
	}
	for _, cause := range gossip.Drops {
		status.Counters.Dropped[DropCause(cause)] = s.troubles.Dropped[cause]
	}
	for _, a := range s.Addresses {
		address := AddressStatus{
			Address: a.Addr, Pool: a.Pool.Name, Holder: a.Holder, Reason: a.Claim.Reason, Successor: a.Claim.Heir,
			Interface: a.Link, Eligible: a.Bar == election.NoBar, Eligibility: s.eligibility(a),
		}
		address.State, address.Detail = stateOf(a)
		if a.Claim.Pinned {
			address.MovedTo = a.Holder
		}
		if a.Claim.Addr.IsValid() {
			address.Since = s.wall.of(a.Claim.Since)
		}
		status.Addresses = append(status.Addresses, address)
	}
	for _, m := range s.Members {
		status.Members = append(status.Members, Member{Name: m.Name, Address: m.Addr, State: memberState(m), Holds: m.Holds})
	}
	return status
}

func stateOf(a election.AddressView) (state State, detail string) {
	switch {
	case a.State == election.Held:
		return StateHeld, ""
	case a.State == election.Refused && a.Owner != "":
		return StateRefused, "it is node " + a.Owner + "'s own address"
	case a.State == election.Refused:
		return StateRefused, "it is its network's broadcast or network address"
	case a.State == election.InUse && a.Owner != "":
		return StateInUse, fmt.Sprintf("in use by %s: another program added it on node %s", a.MAC, a.Owner)
	case a.State == election.InUse:
		return StateInUse, fmt.Sprintf("in use by %s, which is not a reachable member", a.MAC)
	case !a.Takers:
		return StateNoNode, "no reachable node is eligible"
	}
	return StatePending, "making sure that nobody uses it"
}

func whyBarred(a election.AddressView) string {
	switch a.Bar {
	case election.BarLeaving:
		return "the daemon is shutting down"
	case election.BarFit:
		return cmp.Or(a.Pool.Why, "the pool does not suit it")
	case election.BarNoLink:
		return noLink(a.Addr, a.Pool.Interface)
	case election.BarLinkDown:
		return a.Link + " is down or has no carrier"
	case election.BarOffNetwork:
		return "no interface is on its network, while other nodes have one"
	case election.BarOtherSegment:
		return "its route leads to " + a.Link + ", where the holder's " + protocol(a.Addr.Is6()) + " is not heard"
	case election.BarRejected:
		if a.Rejection == nil {
			return "the kernel would not add it"
		}
		return fmt.Sprintf("the kernel would not add it: %v", a.Rejection)
	case election.BarUnhealthy:
		return "the check fails, and the pool requires it"
	case election.BarUnchecked:
		return "the check has no verdict yet, and the pool requires it"
	case election.BarApart:
		return "it must share a node with other addresses, and cannot do so here"
	case election.NoBar:
	}
	return ""
}

func (s snapshot) eligibility(a election.AddressView) string {
	switch {
	case a.Bar != election.NoBar:
		return whyBarred(a)
	case a.Unreachable:
		return "last resort: no other node or gateway is reached on " + a.Link
	case a.Pool.Health == Unhealthy:
		return "eligible while no node passes the check"
	case a.Pool.Health == Checking:
		return "eligible; the check has no verdict yet"
	case a.WaitsUntil > s.now && !a.Pool.Sticky:
		return fmt.Sprintf("eligible; gets its share in %s", (a.WaitsUntil - s.now + time.Second).Truncate(time.Second))
	}
	return "eligible"
}

func noLink(addr netip.Addr, pattern string) string {
	switch {
	case pattern == "" && addr.Is4():
		return "no interface is on its network, and no route leads there"
	case pattern == "":
		return "no interface is on its network, and no route leads there; IPv6 may be switched off, or the interface down"
	case addr.Is4():
		return fmt.Sprintf("no interface matches %q", pattern)
	}
	return fmt.Sprintf("no interface that is up and has IPv6 matches %q", pattern)
}

// protocol names what finds a neighbour's MAC.
func protocol(ipv6 bool) string {
	if ipv6 {
		return "neighbour discovery"
	}
	return "ARP"
}

func memberState(m election.MemberView) MemberState {
	switch {
	case m.Self:
		return MemberSelf
	case m.Present:
		return MemberAlive
	case m.Phase == election.Left:
		return MemberLeft
	}
	return MemberUnreachable
}
