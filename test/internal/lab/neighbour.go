package lab

import (
	"encoding/binary"
	"net"
	"net/netip"
	"slices"

	"github.com/mdlayher/arp"
	"github.com/mdlayher/ndp"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Announce claims an address without adding it, by gratuitous ARP or an unsolicited advertisement.
func (leg *Leg) Announce(addr netip.Addr) {
	leg.Host.lab.t.Helper()
	if addr.Is4() {
		leg.sendARP(addr, addr)
		return
	}
	leg.sendND(addr, netip.IPv6LinkLocalAllNodes(), &ndp.NeighborAdvertisement{
		Override: true, TargetAddress: addr,
		Options: []ndp.Option{&ndp.LinkLayerAddress{Direction: ndp.Target, Addr: leg.MAC}},
	})
}

// Ask asks everybody who has an address, as a client would. A [Sniffer] sees the answers.
func (leg *Leg) Ask(addr netip.Addr) {
	leg.Host.lab.t.Helper()
	if addr.Is4() {
		leg.sendARP(leg.Addr, addr)
		return
	}
	group, err := ndp.SolicitedNodeMulticast(addr)
	leg.Host.lab.must("find the address's group", err)
	leg.sendND(leg.Addr6, group, &ndp.NeighborSolicitation{
		TargetAddress: addr,
		Options:       []ndp.Option{&ndp.LinkLayerAddress{Direction: ndp.Source, Addr: leg.MAC}},
	})
}

func (leg *Leg) sendARP(sender, target netip.Addr) {
	l := leg.Host.lab
	l.t.Helper()
	packet, err := arp.NewPacket(arp.OperationRequest, leg.MAC, sender, make(net.HardwareAddr, 6), target)
	l.must("make an ARP request", err)
	payload, err := packet.MarshalBinary()
	l.must("encode ARP", err)
	leg.send([]byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}, unix.ETH_P_ARP, payload)
}

func (leg *Leg) sendND(source, group netip.Addr, message ndp.Message) {
	l := leg.Host.lab
	l.t.Helper()
	payload, err := ndp.MarshalMessageChecksum(message, source, group)
	l.must("encode neighbour discovery", err)
	header := []byte{6 << 4, 0, 0, 0, 0, byte(len(payload)), unix.IPPROTO_ICMPV6, ndp.HopLimit}
	to := binary.BigEndian.AppendUint32([]byte{0x33, 0x33}, lastWord(group)) // RFC 2464, section 7
	leg.send(to, unix.ETH_P_IPV6, slices.Concat(header, source.AsSlice(), group.AsSlice(), payload))
}

func (leg *Leg) send(to net.HardwareAddr, etherType uint16, payload []byte) {
	l := leg.Host.lab
	l.t.Helper()
	if leg.sender == nil {
		fd, _ := leg.packetSocket()
		leg.sender = &fd
	}
	frame := slices.Concat(to, leg.MAC, binary.BigEndian.AppendUint16(nil, etherType), payload)
	l.must("send a frame", unix.Sendto(*leg.sender, frame, 0, &unix.SockaddrLinklayer{Ifindex: leg.link.Attrs().Index}))
}

// Neighbour returns the MAC in the host's ARP or neighbour cache for addr, or nil.
func (h *Host) Neighbour(addr netip.Addr) net.HardwareAddr {
	h.lab.t.Helper()
	entries, err := dump(func() ([]netlink.Neigh, error) { return h.ns.netlink.NeighList(0, netlink.FAMILY_ALL) })
	h.lab.must("read the neighbour cache", err)
	for _, entry := range entries {
		if entry.IP.Equal(addr.AsSlice()) {
			return entry.HardwareAddr
		}
	}
	return nil
}
