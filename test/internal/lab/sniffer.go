package lab

import (
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/mdlayher/arp"
	"github.com/mdlayher/ndp"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"
)

const (
	ethernetHeaderLen = 14
	ipv6HeaderLen     = 40
	sniffedLen        = 128
)

// Frame is ARP or neighbour discovery that a leg sent or received.
type Frame struct {
	// Time is the kernel's.
	Time                time.Time
	Source, Destination net.HardwareAddr
	Outgoing            bool
	Kind                FrameKind
	// Addr is the address that is asked about, or claimed. From is the sender's, which a probe may leave unspecified.
	Addr, From netip.Addr
	// Reply tells an ARP reply or an advertisement from a request or a solicitation.
	Reply bool
	// Router and Override are flags of an advertisement.
	Router, Override bool
}

// FrameKind is what a frame is for.
type FrameKind string

// An Announcement is gratuitous ARP in either form, or an advertisement that is not marked as solicited.
const (
	Question     FrameKind = "question"
	Answer       FrameKind = "answer"
	Announcement FrameKind = "announcement"
)

func (f *Frame) decodeARP(payload []byte) bool {
	var packet arp.Packet
	if packet.UnmarshalBinary(payload) != nil {
		return false
	}
	f.Addr, f.From, f.Reply = packet.SenderIP, packet.SenderIP, packet.Operation == arp.OperationReply
	switch {
	case packet.SenderIP == packet.TargetIP:
		f.Kind = Announcement
	case f.Reply:
		f.Kind = Answer
	default:
		f.Kind, f.Addr = Question, packet.TargetIP
	}
	return true
}

func (f *Frame) decodeND(packet []byte) bool {
	message, err := ndp.ParseMessage(packet[ipv6HeaderLen:])
	if err != nil {
		return false
	}
	f.From = netip.AddrFrom16([16]byte(packet[8:]))
	switch m := message.(type) {
	case *ndp.NeighborSolicitation:
		f.Kind, f.Addr = Question, m.TargetAddress
	case *ndp.NeighborAdvertisement:
		f.Kind, f.Addr, f.Reply, f.Router, f.Override = Announcement, m.TargetAddress, true, m.Router, m.Override
		if m.Solicited {
			f.Kind = Answer
		}
	}
	return true
}

// packetSocket opens a socket that receives nothing until it is bound.
func (leg *Leg) packetSocket() (fd int, closeOnce func()) {
	l := leg.Host.lab
	l.t.Helper()
	l.must("open a packet socket", leg.Host.Do(func() (err error) {
		fd, err = unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
		return err
	}))
	closeOnce = sync.OnceFunc(func() { unix.Close(fd) })
	l.t.Cleanup(closeOnce)
	return fd, closeOnce
}

// Sniffer records the ARP and neighbour discovery that pass a leg in either direction. Frames wait in
// the kernel until asked for, so sniffing takes no time from what is being measured.
type Sniffer struct {
	lab    *Lab
	fd     int
	close  func()
	mu     sync.Mutex
	frames []Frame
}

// Sniff records from now until the test ends.
func (leg *Leg) Sniff() *Sniffer {
	l := leg.Host.lab
	l.t.Helper()
	fd, closeOnce := leg.packetSocket()
	const loadHalf, loadByte, ifEqual = unix.BPF_LD | unix.BPF_H | unix.BPF_ABS, unix.BPF_LD | unix.BPF_B | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
	filter := []unix.SockFilter{
		{Code: loadHalf, K: ethernetHeaderLen - 2},
		{Code: ifEqual, K: unix.ETH_P_ARP, Jt: 6},
		{Code: ifEqual, K: unix.ETH_P_IPV6, Jf: 6},
		{Code: loadByte, K: ethernetHeaderLen + 6},
		{Code: ifEqual, K: unix.IPPROTO_ICMPV6, Jf: 4},
		{Code: loadByte, K: ethernetHeaderLen + ipv6HeaderLen},
		{Code: ifEqual, K: uint32(ipv6.ICMPTypeNeighborSolicitation), Jt: 1},
		{Code: ifEqual, K: uint32(ipv6.ICMPTypeNeighborAdvertisement), Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: sniffedLen},
		{Code: unix.BPF_RET | unix.BPF_K},
	}
	// Only a socket for all protocols sees outgoing frames.
	all := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ALL))
	l.must("sniff", errors.Join(
		growReceiveBuffer(fd),
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TIMESTAMPNS_NEW, 1),
		unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}),
		unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: all, Ifindex: leg.link.Attrs().Index}),
	))
	return &Sniffer{lab: l, fd: fd, close: closeOnce}
}

// Close stops the sniffer before the test ends. It cannot be asked anything afterwards.
func (s *Sniffer) Close() { s.close() }

// Frames returns the well-formed frames so far.
func (s *Sniffer) Frames() []Frame {
	s.lab.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		data, control := make([]byte, sniffedLen), make([]byte, 64)
		n, controlLen, _, from, err := unix.Recvmsg(s.fd, data, control, 0)
		if errors.Is(err, unix.EAGAIN) {
			break
		}
		if errors.Is(err, unix.ENETDOWN) {
			continue // reported once each time the link goes down
		}
		s.lab.must("read a frame", err)
		frame := Frame{Time: kernelTime(control[:controlLen]), Destination: data[:6], Source: data[6:12]}
		if link, ok := from.(*unix.SockaddrLinklayer); ok {
			frame.Outgoing = link.Pkttype == unix.PACKET_OUTGOING
		}
		decode := frame.decodeND
		if binary.BigEndian.Uint16(data[ethernetHeaderLen-2:]) == unix.ETH_P_ARP {
			decode = frame.decodeARP
		}
		if decode(data[ethernetHeaderLen:n]) {
			s.frames = append(s.frames, frame)
		}
	}
	stats, err := unix.GetsockoptTpacketStats(s.fd, unix.SOL_PACKET, unix.PACKET_STATISTICS)
	s.lab.must("read the sniffer's counters", err)
	if stats.Drops > 0 {
		s.lab.t.Fatalf("lab: the sniffer missed %d frames; call Frames more often", stats.Drops)
	}
	return slices.Clone(s.frames)
}

// Announcements returns the announcements of an address so far.
func (s *Sniffer) Announcements(addr netip.Addr) []Frame {
	s.lab.t.Helper()
	return slices.DeleteFunc(s.Frames(), func(f Frame) bool { return f.Kind != Announcement || f.Addr != addr })
}
