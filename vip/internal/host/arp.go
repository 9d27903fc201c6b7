package host

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/mdlayher/arp"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"holdfast.dev/holdfast/vip/internal/election"
	"holdfast.dev/holdfast/vip/internal/poll"
)

// maxFrames is more than the socket's buffer holds, and keeps a flood from starving everything else.
const maxFrames = 16384

const frameSize = 128

// ARP sends and hears ARP on all links through one socket, so links may come and go.
type ARP struct {
	fd     int
	buffer [frameSize]byte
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
	if err := ignoreOtherHosts(fd); err != nil {
		_ = unix.Close(fd)
		return nil, fmt.Errorf("filter the ARP socket: %w", err)
	}
	poll.Enlarge(fd)
	return &ARP{fd: fd}, nil
}

// ignoreOtherHosts drops, before they wake us, frames that a switch flooded and those of VLANs that this node is not on.
func ignoreOtherHosts(fd int) error {
	raw, err := bpf.Assemble([]bpf.Instruction{
		bpf.LoadExtension{Num: bpf.ExtType},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: unix.PACKET_OTHERHOST, SkipTrue: 1},
		bpf.RetConstant{Val: frameSize},
		bpf.RetConstant{Val: 0},
	})
	if err != nil {
		return err
	}
	var filter []unix.SockFilter
	for _, i := range raw {
		filter = append(filter, unix.SockFilter{Code: i.Op, Jt: i.Jt, Jf: i.Jf, K: i.K})
	}
	return unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]})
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
	to := unix.RawSockaddrLinklayer{Family: unix.AF_PACKET, Protocol: protocol, Ifindex: int32(f.Link), Halen: uint8(len(f.To))}
	copy(to.Addr[:], f.To[:])
	return poll.Send(a.fd, payload, &to)
}

// Drain delivers the frames that have arrived.
func (a *ARP) Drain(deliver func(election.Frame)) {
	for range maxFrames {
		var link unix.RawSockaddrLinklayer
		n, err := poll.Receive(a.fd, a.buffer[:], &link)
		if errors.Is(err, unix.EAGAIN) {
			return
		}
		if f, ok := decode(a.buffer[:n]); ok {
			f.Link = int(link.Ifindex)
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
