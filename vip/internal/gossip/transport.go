package gossip

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
	"golang.org/x/sys/unix"

	"holdfast.dev/holdfast/vip/internal/poll"
)

// transport lets memberlist share one port with the election's own messages. It also binds
// outgoing connections to the node's address, so that they never leave from a virtual IP.
type transport struct {
	addr     netip.AddrPort
	listener *net.TCPListener
	packets  chan *memberlist.Packet
	streams  chan net.Conn
	// closing ends with Shutdown, and takes dials and open connections with it.
	closing   context.Context //nolint:containedctx // memberlist's interface passes none.
	shutDown  context.CancelFunc
	accepting sync.WaitGroup
	dialled   func(netip.AddrPort, error)

	// udpMu keeps memberlist's goroutines from writing to a descriptor that was closed and reused.
	udpMu sync.RWMutex
	udp   int
}

func listen(addr netip.AddrPort, dialled func(netip.AddrPort, error)) (*transport, error) {
	family := unix.AF_INET
	if addr.Addr().Is6() {
		family = unix.AF_INET6
	}
	udp, err := unix.Socket(family, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open a UDP socket: %w", err)
	}
	// Datagrams queued for a dead neighbour count against the send buffer, and must not crowd out the rest.
	poll.Enlarge(udp)
	if err := unix.Bind(udp, sockaddr(addr)); err != nil {
		_ = unix.Close(udp)
		return nil, bindError("UDP", addr, err)
	}
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(addr))
	if err != nil {
		_ = unix.Close(udp)
		return nil, bindError("TCP", addr, err)
	}
	t := &transport{
		addr: addr, udp: udp, listener: listener, dialled: dialled,
		packets: make(chan *memberlist.Packet, 256), streams: make(chan net.Conn),
	}
	t.closing, t.shutDown = context.WithCancel(context.Background())
	t.accepting.Go(t.accept)
	return t, nil
}

func bindError(protocol string, addr netip.AddrPort, err error) error {
	if call := (*os.SyscallError)(nil); errors.As(err, &call) {
		err = call.Err
	}
	advice := "choose another --gossip-port, the same on every node"
	if errors.Is(err, unix.EADDRNOTAVAIL) {
		advice = "--bind-address must be one of this node's own addresses"
	}
	return fmt.Errorf("listen for gossip on %s %s: %w; %s", protocol, addr, err, advice)
}

func sockaddr(addr netip.AddrPort) unix.Sockaddr {
	if addr.Addr().Is4() {
		return &unix.SockaddrInet4{Addr: addr.Addr().As4(), Port: int(addr.Port())}
	}
	return &unix.SockaddrInet6{Addr: addr.Addr().As16(), Port: int(addr.Port())}
}

func (t *transport) accept() {
	for t.closing.Err() == nil {
		conn, err := t.listener.Accept()
		if err != nil {
			// Out of descriptors, or closed.
			select {
			case <-time.After(100 * time.Millisecond):
			case <-t.closing.Done():
			}
			continue
		}
		select {
		case t.streams <- conn:
		case <-t.closing.Done():
			_ = conn.Close()
		}
	}
}

func (t *transport) write(b []byte, to netip.AddrPort) error {
	t.udpMu.RLock()
	defer t.udpMu.RUnlock()
	port := poll.NetworkOrder(to.Port())
	if to.Addr().Is4() {
		return poll.Send(t.udp, b, &unix.RawSockaddrInet4{Family: unix.AF_INET, Addr: to.Addr().As4(), Port: port})
	}
	return poll.Send(t.udp, b, &unix.RawSockaddrInet6{Family: unix.AF_INET6, Addr: to.Addr().As16(), Port: port})
}

func (t *transport) read(buffer []byte) (int, netip.AddrPort, error) {
	if t.addr.Addr().Is4() {
		var from unix.RawSockaddrInet4
		n, err := poll.Receive(t.udp, buffer, &from)
		return n, netip.AddrPortFrom(netip.AddrFrom4(from.Addr), poll.NetworkOrder(from.Port)), err
	}
	var from unix.RawSockaddrInet6
	n, err := poll.Receive(t.udp, buffer, &from)
	return n, netip.AddrPortFrom(netip.AddrFrom16(from.Addr), poll.NetworkOrder(from.Port)), err
}

func (t *transport) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return t.addr.Addr().AsSlice(), int(t.addr.Port()), nil
}

func (t *transport) WriteTo(b []byte, addr string) (time.Time, error) {
	to, err := netip.ParseAddrPort(addr)
	if err == nil {
		// To memberlist a refused datagram must look like a lost one, or it would skip its TCP fallback.
		_ = t.write(b, to)
	}
	return time.Now(), err
}

func (t *transport) DialTimeout(addr string, timeout time.Duration) (net.Conn, error) {
	to, err := netip.ParseAddrPort(addr)
	if err != nil {
		return nil, err
	}
	dialer := net.Dialer{Timeout: timeout}
	conn, err := dialer.DialTCP(t.closing, "tcp", netip.AddrPortFrom(t.addr.Addr(), 0), to)
	t.dialled(to, err)
	if err != nil {
		return nil, err
	}
	return &interruptible{conn, context.AfterFunc(t.closing, func() { _ = conn.Close() })}, nil
}

// interruptible is a connection that a frozen peer cannot use to hold up our shutdown.
type interruptible struct {
	net.Conn
	detach func() bool
}

func (c *interruptible) Close() error {
	c.detach()
	return c.Conn.Close()
}

func (t *transport) PacketCh() <-chan *memberlist.Packet { return t.packets }

func (t *transport) StreamCh() <-chan net.Conn { return t.streams }

func (t *transport) Shutdown() error {
	t.shutDown()
	err := t.listener.Close()
	t.accepting.Wait()
	t.udpMu.Lock()
	defer t.udpMu.Unlock()
	err = errors.Join(err, unix.Close(t.udp))
	t.udp = -1
	return err
}
