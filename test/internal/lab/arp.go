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
	"golang.org/x/sys/unix"
)

const ethernetHeaderLen = 14

// BroadcastMAC returns the address of everybody on a link.
func BroadcastMAC() net.HardwareAddr { return net.HardwareAddr{0xff, 0xff, 0xff, 0xff, 0xff, 0xff} }

// ARPFrame is a frame that a leg sent or received.
type ARPFrame struct {
	arp.Packet
	// Time is the kernel's.
	Time        time.Time
	Destination net.HardwareAddr
	Outgoing    bool
}

// IsProbe says whether the frame asks for an address without naming a sender (RFC 5227).
func (f ARPFrame) IsProbe() bool {
	return f.Operation == arp.OperationRequest && f.SenderIP.IsUnspecified()
}

// IsAnnouncement says whether the frame is gratuitous ARP, in either form.
func (f ARPFrame) IsAnnouncement() bool { return f.SenderIP == f.TargetIP }

// SendARP sends a packet from the leg, with the packet's sender as the Ethernet source.
func (leg *Leg) SendARP(to net.HardwareAddr, packet *arp.Packet) {
	l := leg.Host.lab
	l.t.Helper()
	payload, err := packet.MarshalBinary()
	l.must("encode ARP", err)
	frame := slices.Concat(to, packet.SenderHardwareAddr, binary.BigEndian.AppendUint16(nil, unix.ETH_P_ARP), payload)
	if leg.arpSender == nil {
		fd, _ := leg.packetSocket()
		leg.arpSender = &fd
	}
	l.must("send ARP", unix.Sendto(*leg.arpSender, frame, 0, &unix.SockaddrLinklayer{Ifindex: leg.link.Attrs().Index}))
}

// Announce claims an address by gratuitous ARP, without adding it.
func (leg *Leg) Announce(addr netip.Addr) { leg.request(addr, addr) }

// Probe asks by broadcast who has an address. A [Sniffer] sees the answers.
func (leg *Leg) Probe(addr netip.Addr) { leg.request(netip.IPv4Unspecified(), addr) }

func (leg *Leg) request(sender, target netip.Addr) {
	leg.Host.lab.t.Helper()
	packet, err := arp.NewPacket(arp.OperationRequest, leg.MAC, sender, make(net.HardwareAddr, 6), target)
	leg.Host.lab.must("make an ARP request", err)
	leg.SendARP(BroadcastMAC(), packet)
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

// Sniffer records the ARP that passes a leg in either direction. Frames wait in the kernel until
// asked for, so sniffing takes no time from what is being measured.
type Sniffer struct {
	lab    *Lab
	fd     int
	close  func()
	mu     sync.Mutex
	frames []ARPFrame
}

// SniffARP records from now until the test ends.
func (leg *Leg) SniffARP() *Sniffer {
	l := leg.Host.lab
	l.t.Helper()
	fd, closeOnce := leg.packetSocket()
	onlyARP := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_H | unix.BPF_ABS, K: ethernetHeaderLen - 2},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.ETH_P_ARP, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: 128},
		{Code: unix.BPF_RET | unix.BPF_K},
	}
	// Only a socket for all protocols sees outgoing frames.
	all := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ALL))
	l.must("sniff ARP", errors.Join(
		growReceiveBuffer(fd),
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TIMESTAMPNS_NEW, 1),
		unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(onlyARP)), Filter: &onlyARP[0]}),
		unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: all, Ifindex: leg.link.Attrs().Index}),
	))
	return &Sniffer{lab: l, fd: fd, close: closeOnce}
}

// Close stops the sniffer before the test ends. It cannot be asked anything afterwards.
func (s *Sniffer) Close() { s.close() }

// Frames returns the well-formed frames so far.
func (s *Sniffer) Frames() []ARPFrame {
	s.lab.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		data, control := make([]byte, 128), make([]byte, 64)
		n, controlLen, _, from, err := unix.Recvmsg(s.fd, data, control, 0)
		if errors.Is(err, unix.EAGAIN) {
			break
		}
		if errors.Is(err, unix.ENETDOWN) {
			continue // reported once each time the link goes down
		}
		s.lab.must("read ARP", err)
		frame := ARPFrame{Time: kernelTime(control[:controlLen]), Destination: data[:6]}
		if link, ok := from.(*unix.SockaddrLinklayer); ok {
			frame.Outgoing = link.Pkttype == unix.PACKET_OUTGOING
		}
		if n > ethernetHeaderLen && frame.UnmarshalBinary(data[ethernetHeaderLen:n]) == nil {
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
