package gossip

import (
	"log/slog"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/hashicorp/memberlist"

	"holdfast.dev/holdfast/vip/internal/election"
)

const rejoinEvery = 3 * time.Second

func (n *Network) memberlistConfig() *memberlist.Config {
	c := memberlist.DefaultLANConfig()
	c.Name, c.Label, c.Keyring, c.Transport = n.options.Node, n.options.Cluster, n.keyring, n.transport
	c.Delegate, c.Events = streamReceiver{n}, memberEvents{n}
	// Its complaints come one per packet. What matters in them is counted and shown as warnings.
	c.Logger = slog.NewLogLogger(n.options.Log.Handler(), slog.LevelDebug)
	// Its overhead is not counted in the size that it fills.
	c.UDPBufferSize = MaxDatagram - 100
	// Compression costs eight times the rest of sending.
	c.EnableCompression = false
	c.TCPTimeout = 3 * time.Second
	// A node may come back at another address.
	c.DeadNodeReclaimTime = time.Second
	// No failover waits for memberlist, so it can wake seldom. Its state sync doubles as a check of TCP.
	c.ProbeInterval, c.GossipInterval, c.PushPullInterval = 2*time.Second, time.Second, 10*time.Second
	return c
}

// SetReachable names the peers that the election is in touch with. memberlist joins through them.
func (n *Network) SetReachable(peers []netip.AddrPort) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if slices.Equal(n.reachable, peers) {
		return
	}
	if len(n.reachable) == 0 {
		select {
		case n.joinNow <- struct{}{}:
		default:
		}
	}
	for _, addr := range peers {
		if !slices.Contains(n.reachable, addr) {
			n.troubles.forgetDials(addr)
		}
	}
	n.reachable = peers
}

// keepJoining repairs memberlist, which forgets a peer after 30 s apart, and repeats to the election what it knows.
func (n *Network) keepJoining() {
	ticker := time.NewTicker(rejoinEvery)
	defer ticker.Stop()
	for {
		select {
		case <-n.transport.closing.Done():
			return
		case <-ticker.C:
		case <-n.joinNow:
		}
		n.mu.Lock()
		listed, reachable := maps.Clone(n.listed), slices.Clone(n.reachable)
		n.mu.Unlock()
		for addr, name := range listed {
			if addr != n.options.Bind && !slices.Contains(reachable, addr) {
				n.discover(name, addr)
			}
		}
		// One join brings all members, and shows whether TCP works again.
		unjoined := slices.DeleteFunc(reachable, func(addr netip.AddrPort) bool {
			return listed[addr] != "" && !n.troubles.lastDialFailed(addr)
		})
		if len(unjoined) > 0 {
			_, _ = n.list.Join([]string{unjoined[rand.IntN(len(unjoined))].String()}) // The next tick tries again.
		}
	}
}

func (n *Network) discover(name string, addr netip.AddrPort) {
	n.post(func(r Receiver, now election.Time) { r.Discover(now, name, addr) })
}

// memberEvents runs under memberlist's lock, so it only copies and signals.
type memberEvents struct{ *Network }

func addrOf(node *memberlist.Node) netip.AddrPort {
	addr, _ := netip.AddrFromSlice(node.Addr)
	return netip.AddrPortFrom(addr.Unmap(), node.Port)
}

func (n memberEvents) NotifyJoin(node *memberlist.Node) {
	n.mu.Lock()
	n.listed[addrOf(node)] = node.Name
	n.mu.Unlock()
	n.discover(node.Name, addrOf(node))
}

func (n memberEvents) NotifyLeave(node *memberlist.Node) {
	name := node.Name
	n.mu.Lock()
	delete(n.listed, addrOf(node))
	n.mu.Unlock()
	n.post(func(r Receiver, now election.Time) { r.Doubt(now, name) })
}

func (memberEvents) NotifyUpdate(*memberlist.Node) {}
