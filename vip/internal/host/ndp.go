package host

import (
	"encoding/binary"
	"fmt"
	"net/netip"

	"github.com/mdlayher/ndp"
	"golang.org/x/net/bpf"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"

	"holdfast.dev/holdfast/vip/internal/election"
)

// Offsets in an IPv6 header. A raw ICMPv6 socket would build it for us, but can neither choose nor tell a frame's MACs.
const (
	lengthAt      = 4
	nextHeaderAt  = 6
	hopLimitAt    = 7
	sourceAt      = 8
	destinationAt = 24
)

// onLinkHops shows that no router has forwarded a packet (RFC 4861, section 7.1).
const onLinkHops = 255

var allNodesMAC = election.MAC{0x33, 0x33, 0, 0, 0, 1}

var onlyNeighbourDiscovery = []bpf.Instruction{
	bpf.LoadAbsolute{Off: nextHeaderAt, Size: 2},
	bpf.JumpIf{Cond: bpf.JumpEqual, Val: unix.IPPROTO_ICMPV6<<8 | onLinkHops, SkipFalse: 3},
	bpf.LoadAbsolute{Off: ipv6.HeaderLen, Size: 1},
	bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(ipv6.ICMPTypeNeighborSolicitation), SkipTrue: 2},
	bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(ipv6.ICMPTypeNeighborAdvertisement), SkipTrue: 1},
	bpf.RetConstant{Val: 0},
}

// sender is how this node speaks on one IPv6 link.
type sender struct {
	// source is for probes. From :: they would be duplicate detection, whose answer goes to all hosts and rewrites their caches.
	source netip.Addr
	// router must agree with the kernel's own advertisements, or neighbours drop their routes through the address.
	router bool
}

func encodeNDP(f election.Frame, from sender) ([]byte, error) {
	source, destination := f.Addr, netip.IPv6LinkLocalAllNodes()
	var message ndp.Message = &ndp.NeighborAdvertisement{
		Router: from.router, Override: true, TargetAddress: f.Addr,
		Options: []ndp.Option{&ndp.LinkLayerAddress{Direction: ndp.Target, Addr: f.From[:]}},
	}
	if f.Kind == election.Probe {
		source, message = from.source, &ndp.NeighborSolicitation{
			TargetAddress: f.Addr, Options: []ndp.Option{&ndp.LinkLayerAddress{Direction: ndp.Source, Addr: f.From[:]}},
		}
		if f.To != election.Broadcast {
			// Even to one MAC (RFC 6085): a router that has lost the address would try to forward a packet sent to it.
			destination, _ = ndp.SolicitedNodeMulticast(f.Addr) // It refuses what the message is about to.
		}
	}
	body, err := ndp.MarshalMessageChecksum(message, source, destination)
	if err != nil {
		return nil, fmt.Errorf("neighbour discovery for %s: %w", f.Addr, err)
	}
	header := make([]byte, ipv6.HeaderLen, ipv6.HeaderLen+len(body))
	header[0], header[nextHeaderAt], header[hopLimitAt] = ipv6.Version<<4, unix.IPPROTO_ICMPV6, onLinkHops
	binary.BigEndian.PutUint16(header[lengthAt:], uint16(len(body)))
	copy(header[sourceAt:], source.AsSlice())
	copy(header[destinationAt:], destination.AsSlice())
	return append(header, body...), nil
}

// decodeNDP skips the options, which anyone on the link can fill with anything. The frame itself tells the sender's MAC.
func decodeNDP(packet []byte) (f election.Frame, ok bool) {
	const end = ipv6.HeaderLen + 24
	if len(packet) < end {
		return f, false
	}
	message, err := ndp.ParseMessage(packet[ipv6.HeaderLen:end])
	if err != nil {
		return f, false
	}
	source, destination := netip.AddrFrom16([16]byte(packet[sourceAt:])), netip.AddrFrom16([16]byte(packet[destinationAt:]))
	switch m := message.(type) {
	case *ndp.NeighborSolicitation:
		// A client's question says only that the client has its own address.
		f = election.Frame{Kind: election.Use, Addr: source}
		if source.IsUnspecified() || destination == netip.IPv6LinkLocalAllNodes() {
			f.Kind, f.Addr = election.Probe, m.TargetAddress
		}
	case *ndp.NeighborAdvertisement:
		f = election.Frame{Kind: election.Use, Addr: m.TargetAddress}
		if m.Solicited {
			f.Kind = election.Answer
		} else if m.Override {
			f.Kind = election.Announcement
		}
	default:
		return f, false
	}
	return f, true
}
