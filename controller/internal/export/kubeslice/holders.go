package kubeslice

import (
	"context"
	"net/netip"
	"sync"
	"time"

	"holdfast.dev/holdfast/controller/internal/frame"
)

const (
	// holderPause spaces the readings of the status, each of which goes over every address.
	holderPause = 200 * time.Millisecond
	// settling is how long a new term may not know the holders, because its node has only just joined the others.
	settling = 10 * time.Second
)

// holders knows which node holds each export's virtual IP, and brings an export up when that changes.
type holders struct {
	options Options
	queue   func(frame.Key)
	wake    chan struct{}

	mu        sync.Mutex
	addresses map[frame.Key]netip.Addr
	nodes     map[netip.Addr]string
	settled   bool
}

func newHolders(options Options, queue func(frame.Key)) *holders {
	return &holders{options: options, queue: queue, wake: make(chan struct{}, 1), addresses: map[frame.Key]netip.Addr{}}
}

// follow returns the holder of an export's address. Until the term has settled, an empty one may only be unknown.
func (h *holders) follow(key frame.Key, address netip.Addr) (node string, settled bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.addresses[key] != address {
		h.addresses[key] = address
		select {
		case h.wake <- struct{}{}:
		default:
		}
	}
	return h.nodes[address], h.settled
}

func (h *holders) forget(key frame.Key) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if delete(h.addresses, key); len(h.addresses) == 0 {
		h.nodes = nil // it is not kept current now
	}
}

func (h *holders) queueHeldBy(node string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for key, address := range h.addresses {
		if h.nodes[address] == node {
			h.queue(key)
		}
	}
}

func (h *holders) run(ctx context.Context) {
	settle := time.After(settling)
	for {
		select {
		case <-ctx.Done():
			return
		case <-h.wake:
		case <-h.options.StatusChanged:
		case <-settle:
			h.mu.Lock()
			h.settled = true
			h.mu.Unlock()
			h.queueHeldBy("")
		}
		h.read(ctx)
		select {
		case <-ctx.Done():
		case <-time.After(holderPause):
		}
	}
}

func (h *holders) read(ctx context.Context) {
	h.mu.Lock()
	wanted := len(h.addresses) > 0
	h.mu.Unlock()
	if !wanted {
		return
	}
	status, err := h.options.Status(ctx)
	if err != nil {
		return // this node has not joined the others, and says so
	}
	nodes := map[netip.Addr]string{}
	for _, a := range status.Addresses {
		nodes[a.Address] = a.Holder
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for key, address := range h.addresses {
		if nodes[address] != h.nodes[address] {
			h.queue(key)
		}
	}
	h.nodes = nodes
}
