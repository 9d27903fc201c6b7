package election

import (
	"net/netip"
	"slices"
)

// An operator's choice of node is a mark on the claim, and so needs no agreement, and ends with the claim.

// MoveOutcome is how far an operator's move has come.
type MoveOutcome uint8

// The outcomes. All but the first are final.
const (
	MoveUnderWay MoveOutcome = iota
	MoveDone
	MoveUnknownAddress
	MoveUnknownNode
	MoveNodeAbsent
	// MoveBarred and MoveOutranked mean that the node cannot hold the address, or that another is in better shape.
	MoveBarred
	MoveOutranked
	MoveNotHeld
	MoveHolderAbsent
)

// Move asks the holder of addr to give its bundle to a node for good, or with no node to end that.
// The caller repeats it while the move is under way. The view explains a refusal, and is about that node. Tick must follow.
func (m *Machine) Move(now Time, addr netip.Addr, node string) (MoveOutcome, AddressView) {
	m.now = now
	m.derive()
	asked, to := m.slotByAddr[addr], m.memberByName[node]
	switch {
	case asked == nil:
		return MoveUnknownAddress, AddressView{}
	case node == "":
	case to == nil:
		return MoveUnknownNode, AddressView{}
	case !to.present:
		return MoveNodeAbsent, AddressView{}
	}
	outcome := MoveDone
	var holders []*member
	for _, s := range asked.bundle.slots {
		if s != asked && s.state != Held {
			continue
		}
		switch step := m.judgeMove(s, to); {
		case step > MoveDone:
			return step, m.viewAddressFor(s, to)
		case step == MoveUnderWay:
			if outcome = step; s.holder != nil && !slices.Contains(holders, s.holder) {
				holders = append(holders, s.holder)
			}
		}
	}
	for _, holder := range holders {
		request := MoveRequest{Addr: addr, To: node}
		if holder == m.self {
			m.moveRequested(request)
			continue
		}
		msg := m.message(holder, KindMove)
		msg.Move = &request
		m.send(holder, msg, true)
	}
	return outcome, AddressView{}
}

// judgeMove takes a nil member for the end of a move.
func (m *Machine) judgeMove(s *slot, to *member) MoveOutcome {
	at, pinned := m.destination(s)
	switch {
	case to == nil && !pinned:
		return MoveDone
	case to != nil && s.group.seats[to.index].grade == cannotTake:
		return MoveBarred
	case to != nil && s.group.seats[to.index].grade < s.group.best:
		return MoveOutranked
	case s.state == Vacant:
		return MoveUnderWay
	case s.state != Held:
		return MoveNotHeld
	case at == to && s.holder == to && pinned && (s.claim == nil || s.claim.announced):
		return MoveDone
	case !s.holder.present:
		return MoveHolderAbsent
	}
	return MoveUnderWay
}

func (m *Machine) moveRequested(request MoveRequest) {
	m.moveRequests, m.viewStale = append(m.moveRequests, request), true
}

// obeyMoves acts on what it can. Whoever asked will ask again for the rest.
func (m *Machine) obeyMoves() {
	for _, request := range m.moveRequests {
		asked, to := m.slotByAddr[request.Addr], m.memberByName[request.To]
		if asked == nil || request.To != "" && (to == nil || !to.present) {
			continue
		}
		for _, s := range asked.bundle.slots {
			c := s.claim
			switch {
			case c == nil || !c.announced || c.offer.To != "" || m.judgeMove(s, to) != MoveUnderWay:
			case to == nil || to == m.self:
				c.pinned, m.viewStale = to != nil, true
			case m.mayOffer(s, to):
				m.offer(s, to, ReasonMoved)
			}
		}
	}
	m.moveRequests = nil
}
