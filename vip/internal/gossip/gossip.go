// Package gossip carries the election's messages, and runs memberlist on the same port
// to learn of members that no seed names.
package gossip

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/memberlist"
	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"

	"holdfast.dev/holdfast/vip/internal/election"
)

const (
	// memberlistLabel is the first byte of memberlist's datagrams.
	memberlistLabel = 244
	// maxDrain keeps a flood from starving everything else.
	maxDrain = 16384
)

// Options configure a Network.
type Options struct {
	Node    string
	Cluster string
	Bind    netip.AddrPort
	Keys    [][]byte
	Log     *slog.Logger
	// Wake is called, from any goroutine, when Drain has work that FD does not show.
	Wake func()
}

// Receiver is the election, as the Network sees it.
type Receiver interface {
	Receive(now election.Time, msg *election.Message, path election.Path) election.Verdict
	Discover(now election.Time, name string, addr netip.AddrPort)
	Doubt(now election.Time, name string)
}

// Network is this node's end of all gossip. Its methods are for one goroutine.
type Network struct {
	options   Options
	transport *transport
	list      *memberlist.Memberlist
	keyring   *memberlist.Keyring
	codec     atomic.Pointer[codec]
	buffer    [MaxDatagram + 1]byte
	workers   sync.WaitGroup
	troubles  troubles
	joinNow   chan struct{}
	// fallbacks keeps peers that are merely slow from being slowed further by a rush of connections.
	fallbacks *rate.Limiter

	mu sync.Mutex
	// inbox is what other goroutines have for the Receiver.
	inbox []func(Receiver, election.Time)
	// outbox has a key for each peer that a goroutine is streaming to.
	outbox    map[netip.AddrPort][]outgoing
	listed    map[netip.AddrPort]string
	reachable []netip.AddrPort
}

// Open binds the port and starts memberlist. Close must follow.
func Open(options Options) (*Network, error) {
	n := &Network{
		options: options, joinNow: make(chan struct{}, 1), fallbacks: rate.NewLimiter(20, 10),
		outbox: map[netip.AddrPort][]outgoing{}, listed: map[netip.AddrPort]string{},
	}
	var err error
	if n.keyring, err = memberlist.NewKeyring(nil, nil); err == nil {
		err = n.SetKeys(options.Keys)
	}
	if err != nil {
		return nil, err
	}
	if n.transport, err = listen(options.Bind, n.troubles.dialled); err != nil {
		return nil, err
	}
	if n.list, err = memberlist.Create(n.memberlistConfig()); err != nil {
		return nil, errors.Join(fmt.Errorf("start gossip: %w", err), n.transport.Shutdown())
	}
	n.workers.Go(n.keepJoining)
	return n, nil
}

// Close says no goodbye: the election has its own, and a successor process must find its peers undisturbed.
func (n *Network) Close() {
	_ = n.list.Shutdown() // It only logs.
	n.workers.Wait()
}

// SetKeys replaces the keys. The first is used to send.
func (n *Network) SetKeys(keys [][]byte) error {
	if len(keys) == 0 {
		return errors.New("gossip needs a key")
	}
	c, err := newCodec(n.options.Cluster, keys)
	for _, key := range keys {
		err = errors.Join(err, n.keyring.AddKey(key))
	}
	if err = errors.Join(err, n.keyring.UseKey(keys[0])); err != nil {
		return err
	}
	n.codec.Store(c)
	for _, old := range slices.Clone(n.keyring.GetKeys()) {
		if !slices.ContainsFunc(keys, func(key []byte) bool { return bytes.Equal(key, old) }) {
			err = errors.Join(err, n.keyring.RemoveKey(old))
		}
	}
	return err
}

// FD is readable when datagrams wait for Drain.
func (n *Network) FD() int { return n.transport.udp }

// Send never blocks. A message that cannot go is lost like any other, and the election repeats what matters.
func (n *Network) Send(s *election.Send) {
	sealed, err := n.codec.Load().seal(&s.Message)
	if err != nil {
		n.options.Log.Error("cannot send message", "peer", s.To, "error", err)
		return
	}
	fits := len(sealed) <= MaxDatagram
	if fits {
		_ = n.transport.write(sealed, s.To)
	}
	if !fits || s.Both && n.fallbacks.Allow() {
		n.stream(s.To, outgoing{s.Message.Kind, sealed})
	}
}

// Drain hands r everything that has arrived. Datagrams are read only if readable is set.
func (n *Network) Drain(r Receiver, now election.Time, readable bool) {
	n.mu.Lock()
	inbox := n.inbox
	n.inbox = nil
	n.mu.Unlock()
	// Datagrams go first, so that a stream's twin is never taken for lost.
	if readable || len(inbox) > 0 {
		n.drainDatagrams(r, now)
	}
	for _, deliver := range inbox {
		deliver(r, now)
	}
}

func (n *Network) drainDatagrams(r Receiver, now election.Time) {
	for range maxDrain {
		size, source, err := n.transport.read(n.buffer[:])
		if errors.Is(err, unix.EAGAIN) {
			return
		} else if err != nil {
			continue
		}
		datagram := n.buffer[:size]
		if size > 0 && size <= MaxDatagram && datagram[0] == memberlistLabel {
			select {
			case n.transport.packets <- &memberlist.Packet{Buf: slices.Clone(datagram), From: net.UDPAddrFromAddrPort(source), Timestamp: time.Now()}:
			default:
			}
			continue
		}
		msg, drop := n.codec.Load().open(datagram, MaxDatagram)
		if n.troubles.opened(source.Addr(), drop); msg != nil {
			n.troubles.count(dropFor(r.Receive(now, msg, election.Datagram)))
		}
	}
}

func dropFor(v election.Verdict) Drop {
	return [...]Drop{
		election.Accepted: "", election.Replayed: Replayed, election.Misdirected: Misdirected,
		election.Malformed: Malformed, election.UnknownKind: FutureVersion,
	}[v]
}

func (n *Network) post(deliver func(Receiver, election.Time)) {
	const maxInbox = 4096
	n.mu.Lock()
	if len(n.inbox) < maxInbox {
		n.inbox = append(n.inbox, deliver)
	}
	n.mu.Unlock()
	n.options.Wake()
}
