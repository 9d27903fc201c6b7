package gossip

import (
	"maps"
	"net/netip"
	"sync"
	"time"
)

const (
	// troubleLasts outlasts the slowest greeting, so that a lasting fault shows without gaps.
	troubleLasts = 15 * time.Second
	// maxSources bounds what strangers can make us remember.
	maxSources = 256
)

// Troubles is what has gone wrong on the network.
type Troubles struct {
	// Dropped counts refused messages since the start.
	Dropped map[Drop]uint64
	// Refused has the hosts whose datagrams lately could not be opened.
	Refused map[netip.Addr]Drop
	// NoStream has the peers to which TCP keeps failing.
	NoStream map[netip.AddrPort]bool
}

type troubles struct {
	mu       sync.Mutex
	dropped  map[Drop]uint64
	refusals map[netip.Addr]refusal
	dials    map[netip.AddrPort]failedDials
}

type refusal struct {
	drop Drop
	at   time.Time
}

type failedDials struct {
	count int
	at    time.Time
}

func (t *troubles) count(drop Drop) {
	if drop == "" {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.dropped == nil {
		t.dropped = map[Drop]uint64{}
	}
	t.dropped[drop]++
}

// opened notes the outcome of opening a datagram.
func (t *troubles) opened(source netip.Addr, drop Drop) {
	t.count(drop)
	t.mu.Lock()
	defer t.mu.Unlock()
	if drop == "" {
		delete(t.refusals, source)
		return
	}
	if t.refusals == nil || len(t.refusals) >= maxSources {
		t.refusals = map[netip.Addr]refusal{}
	}
	t.refusals[source] = refusal{drop, time.Now()}
}

func (t *troubles) dialled(addr netip.AddrPort, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err == nil {
		delete(t.dials, addr)
		return
	}
	if t.dials == nil {
		t.dials = map[netip.AddrPort]failedDials{}
	}
	maps.DeleteFunc(t.dials, func(_ netip.AddrPort, d failedDials) bool { return time.Since(d.at) > time.Minute })
	t.dials[addr] = failedDials{t.dials[addr].count + 1, time.Now()}
}

func (t *troubles) lastDialFailed(addr netip.AddrPort) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.dials[addr].count > 0
}

// Troubles returns a copy.
func (n *Network) Troubles() Troubles {
	t := &n.troubles
	t.mu.Lock()
	defer t.mu.Unlock()
	out := Troubles{Dropped: maps.Clone(t.dropped), Refused: map[netip.Addr]Drop{}, NoStream: map[netip.AddrPort]bool{}}
	for source, r := range t.refusals {
		if time.Since(r.at) < troubleLasts {
			out.Refused[source] = r.drop
		}
	}
	for addr, d := range t.dials {
		out.NoStream[addr] = d.count > 1
	}
	return out
}

// forgetDials drops the failures of a peer that was simply down.
func (t *troubles) forgetDials(addr netip.AddrPort) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.dials, addr)
}
