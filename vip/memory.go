package vip

import "holdfast.dev/holdfast/vip/internal/election"

func (l *loop) recall(memory Memory) election.Memory {
	recalled := election.Memory{Setbacks: memory.Setbacks}
	for _, c := range memory.Claims {
		recalled.Claims = append(recalled.Claims, election.Claim{Addr: c.Address, Term: c.Term, Since: min(c.Since.Sub(l.started), 0), Reason: c.Reason, Pinned: c.Moved})
	}
	return recalled
}

func (l *loop) memory() Memory {
	known, wall := l.machine.Memory(), l.calendar()
	memory := Memory{Setbacks: known.Setbacks}
	memory.Peers, _ = l.machine.Peers()
	for _, c := range known.Claims {
		memory.Claims = append(memory.Claims, Claim{Address: c.Addr, Term: c.Term, Since: wall.of(c.Since), Reason: c.Reason, Moved: c.Pinned})
	}
	return memory
}
