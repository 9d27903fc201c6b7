package host

import (
	"fmt"
	"net"
	"net/netip"

	"github.com/mdlayher/arp"

	"holdfast.dev/holdfast/vip/internal/election"
)

func encodeARP(f election.Frame) ([]byte, error) {
	operation, sender, target := arp.OperationRequest, f.Addr, make(net.HardwareAddr, len(f.From))
	if f.Kind == election.Probe {
		// From 0.0.0.0, it changes no cache (RFC 5227).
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

func decodeARP(payload []byte) (f election.Frame, ok bool) {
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
