package host

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/mdlayher/arp"
	"golang.org/x/sys/unix"

	"holdfast.dev/holdfast/vip/internal/election"
	"holdfast.dev/holdfast/vip/internal/poll"
)

// maxFrames is more than the socket's buffer holds, and keeps a flood from starving everything else.
const maxFrames = 16384

// ARP sends and hears ARP on all links through one socket, so links may come and go.
type ARP struct {
	fd     int
	buffer [128]byte
}

// protocol is ETH_P_ARP in network byte order.
var protocol = binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ARP))

// OpenARP needs CAP_NET_RAW.
func OpenARP() (*ARP, error) {
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, int(protocol))
	if errors.Is(err, unix.EPERM) {
		return nil, fmt.Errorf("open an ARP socket: %w; run as root, or grant CAP_NET_RAW and CAP_NET_ADMIN", err)
	} else if err != nil {
		return nil, fmt.Errorf("open an ARP socket: %w", err)
	}
	poll.Enlarge(fd)
	return &ARP{fd: fd}, nil
}

// FD is readable when Drain has work.
func (a *ARP) FD() int { return a.fd }

// Close closes the socket.
func (a *ARP) Close() { _ = unix.Close(a.fd) }

// Send never blocks.
func (a *ARP) Send(f election.Frame) error {
	payload, err := encode(f)
	if err != nil {
		return err
	}
	to := &unix.SockaddrLinklayer{Protocol: protocol, Ifindex: f.Link, Halen: uint8(len(f.To))}
	copy(to.Addr[:], f.To[:])
	return unix.Sendto(a.fd, payload, 0, to)
}

// Drain delivers the frames that have arrived.
func (a *ARP) Drain(deliver func(election.Frame)) {
	for range maxFrames {
		n, from, err := unix.Recvfrom(a.fd, a.buffer[:], 0)
		if errors.Is(err, unix.EAGAIN) {
			return
		}
		link, ok := from.(*unix.SockaddrLinklayer)
		// Frames for other hosts include those of VLANs that this node is not on.
		if err != nil || !ok || link.Pkttype == unix.PACKET_OTHERHOST {
			continue
		}
		if f, ok := decode(a.buffer[:n]); ok {
			f.Link = link.Ifindex
			if link.Pkttype != unix.PACKET_HOST {
				f.To = election.Broadcast
			}
			deliver(f)
		}
	}
}

func encode(f election.Frame) ([]byte, error) {
	operation, sender, target := arp.OperationRequest, f.Addr, make(net.HardwareAddr, len(f.From))
	if f.Kind == election.Probe {
		sender = netip.IPv4Unspecified()
	}
	if f.Kind == election.AnnouncementReply {
		// Linux takes a reply for gratuitous only if both MACs are the sender's.
		operation, target = arp.OperationReply, f.From[:]
	}
	packet, err := arp.NewPacket(operation, f.From[:], sender, target, f.Addr)
	if err != nil {
		return nil, fmt.Errorf("ARP for %s: %w", f.Addr, err)
	}
	return packet.MarshalBinary()
}

func decode(payload []byte) (f election.Frame, ok bool) {
	var p arp.Packet
	if p.UnmarshalBinary(payload) != nil || len(p.SenderHardwareAddr) != len(f.From) || !p.SenderIP.Is4() {
		return f, false
	}
	f.From, f.Addr = election.MAC(p.SenderHardwareAddr), p.SenderIP
	switch reply := p.Operation == arp.OperationReply; {
	case p.SenderIP.IsUnspecified():
		f.Kind, f.Addr = election.Probe, p.TargetIP
	case reply && p.TargetIP.IsUnspecified():
		f.Kind = election.Answer
	case p.SenderIP != p.TargetIP:
		f.Kind = election.Use
	case reply:
		f.Kind = election.AnnouncementReply
	default:
		f.Kind = election.Announcement
	}
	return f, true
}
