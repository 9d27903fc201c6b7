package gossip

import (
	"net/netip"
	"slices"

	"github.com/hashicorp/memberlist"

	"holdfast.dev/holdfast/vip/internal/election"
)

type outgoing struct {
	kind   election.Kind
	sealed []byte
}

// stream sends over TCP, one message at a time per peer. A message replaces a waiting one
// of its kind, so a dead peer costs one goroutine and no backlog.
func (n *Network) stream(to netip.AddrPort, o outgoing) {
	n.mu.Lock()
	defer n.mu.Unlock()
	queue, busy := n.outbox[to]
	n.outbox[to] = append(slices.DeleteFunc(queue, func(old outgoing) bool { return old.kind == o.kind }), o)
	if !busy {
		n.workers.Go(func() { n.flush(to) })
	}
}

func (n *Network) flush(to netip.AddrPort) {
	peer := &memberlist.Node{Addr: to.Addr().AsSlice(), Port: to.Port()}
	for {
		n.mu.Lock()
		queue := n.outbox[to]
		if len(queue) == 0 {
			delete(n.outbox, to)
			n.mu.Unlock()
			return
		}
		n.outbox[to] = queue[1:]
		next := queue[0]
		n.mu.Unlock()
		_ = n.list.SendReliable(peer, next.sealed) // The transport notes failed dials.
	}
}

// streamReceiver is memberlist's Delegate. Of its duties it needs only to take messages.
type streamReceiver struct{ *Network }

func (n streamReceiver) NotifyMsg(sealed []byte) {
	msg, drop := n.codec.Load().open(sealed, maxStream)
	if msg == nil {
		n.troubles.count(drop)
		return
	}
	path := election.Stream
	if len(sealed) <= MaxDatagram {
		path = election.Fallback
	}
	n.post(func(r Receiver, now election.Time) { n.troubles.count(dropFor(r.Receive(now, msg, path))) })
}

func (streamReceiver) NodeMeta(int) []byte             { return nil }
func (streamReceiver) GetBroadcasts(_, _ int) [][]byte { return nil }
func (streamReceiver) LocalState(bool) []byte          { return nil }
func (streamReceiver) MergeRemoteState([]byte, bool)   {}
