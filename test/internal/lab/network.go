package lab

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os/exec"

	"github.com/vishvananda/netlink"
)

// Subnets for [NewOn] and [Lab.AddNetwork]. Labs are private, so all may use the same ones.
const (
	DefaultSubnet  = "192.168.1.0/24"
	SecondSubnet   = "192.168.2.0/24"
	LargeSubnet    = "10.20.0.0/16"
	DefaultSubnet6 = "2001:db8:1::/64"
	SecondSubnet6  = "2001:db8:2::/64"
)

// Offsets in a subnet: the gateway, then hosts, then virtual IPs.
const (
	gatewayOffset   = 1
	firstHostOffset = 11
	firstVIPOffset  = 100
)

// Stack is the address families of a lab.
type Stack string

// The stacks. With DualStack, IPv4 comes first.
const (
	IPv4      Stack = "IPv4"
	IPv6      Stack = "IPv6"
	DualStack Stack = "dual-stack"
)

// Pick returns those of the two values that the stack has a use for.
func Pick[T any](s Stack, v4, v6 T) []T {
	return map[Stack][]T{IPv4: {v4}, IPv6: {v6}, DualStack: {v4, v6}}[s]
}

// Subnet hands out the addresses of one family.
type Subnet struct {
	Prefix netip.Prefix

	lab *Lab
}

// Addr returns the address at an offset in the subnet. Hosts take 11 to 99, and the gateway 1.
func (s Subnet) Addr(offset int) netip.Addr {
	s.lab.t.Helper()
	if !s.Prefix.IsValid() {
		s.lab.t.Fatalf("lab: the network has no IPv6 subnet")
	}
	bytes := s.Prefix.Addr().AsSlice()
	binary.BigEndian.PutUint32(bytes[len(bytes)-4:], lastWord(s.Prefix.Addr())+uint32(offset))
	addr, _ := netip.AddrFromSlice(bytes)
	if !s.Prefix.Contains(addr) {
		s.lab.t.Fatalf("lab: %s has no address at offset %d", s.Prefix, offset)
	}
	return addr
}

func lastWord(addr netip.Addr) uint32 {
	bytes := addr.As16()
	return binary.BigEndian.Uint32(bytes[12:])
}

// VIP returns the i-th address, from 0, that no host is given.
func (s Subnet) VIP(i int) netip.Addr { return s.Addr(firstVIPOffset + i) }

// VIPs returns the first count virtual IPs.
func (s Subnet) VIPs(count int) []netip.Addr {
	addrs := make([]netip.Addr, count)
	for i := range addrs {
		addrs[i] = s.VIP(i)
	}
	return addrs
}

// Network is a switch and its first subnet.
type Network struct {
	Subnet
	// V6 is the IPv6 subnet, if there is one. On an IPv6-only network it is also the first.
	V6 Subnet

	bridge  netlink.Link
	legs    []*Leg
	gateway *Host
}

// AddNetwork adds a switch with one subnet, or an IPv4 and then an IPv6 one. Each has 256 addresses or more.
func (l *Lab) AddNetwork(subnets ...string) *Network {
	l.t.Helper()
	n := &Network{V6: Subnet{lab: l}, bridge: l.addBridge()}
	for i, subnet := range subnets {
		prefix, err := netip.ParsePrefix(subnet)
		l.must("add a network", err)
		if prefix.Addr().BitLen()-prefix.Bits() < 8 || i > 0 && (prefix.Addr().Is4() || n.V6.Prefix.IsValid()) {
			l.t.Fatalf("lab: subnets %v: want one of each family at most, IPv4 first, with 256 addresses or more", subnets)
		}
		if i == 0 {
			n.Subnet = Subnet{prefix.Masked(), l}
		}
		if prefix.Addr().Is6() {
			n.V6.Prefix = prefix.Masked()
		}
	}
	return n
}

// AddSecondNetwork adds a switch with the same families as the LAN.
func (l *Lab) AddSecondNetwork() *Network {
	l.t.Helper()
	return l.AddNetwork(Pick(l.LAN.Stack(), SecondSubnet, SecondSubnet6)...)
}

// Stack says which families the network has.
func (n *Network) Stack() Stack {
	switch n.V6.Prefix {
	case netip.Prefix{}:
		return IPv4
	case n.Prefix:
		return IPv6
	}
	return DualStack
}

func (n *Network) subnets() []Subnet { return Pick(n.Stack(), n.Subnet, n.V6) }

func (l *Lab) addBridge() netlink.Link {
	l.t.Helper()
	attrs := netlink.NewLinkAttrs()
	attrs.Name = fmt.Sprintf("br%d", l.next())
	bridge := &netlink.Bridge{LinkAttrs: attrs, MulticastSnooping: new(false)}
	l.must("add a bridge", l.fabric.netlink.LinkAdd(bridge))
	l.must("raise a bridge", l.fabric.netlink.LinkSetUp(bridge))
	return bridge
}

// SnoopMLD makes the switch a querier that forwards an IPv6 group only to the ports that have joined it.
// That takes effect within a second or two.
func (n *Network) SnoopMLD() {
	l, name := n.lab, n.bridge.Attrs().Name
	l.t.Helper()
	// Queries need a source address.
	l.must("give the switch IPv6", l.fabric.do(func() error {
		return errors.Join(writeSysctl("ipv6/conf/"+name+"/accept_dad", "0"), writeSysctl("ipv6/conf/"+name+"/disable_ipv6", "0"))
	}))
	// Intervals are in hundredths of a second.
	_, err := l.fabric.output(exec.Command(Program(l.t, "ip"), "link", "set", name, "type", "bridge",
		"mcast_snooping", "1", "mcast_querier", "1", "mcast_mld_version", "2",
		"mcast_query_response_interval", "50", "mcast_startup_query_interval", "100"))
	l.must("snoop", err)
}

// AddGateway adds a router at offset 1 of each network, by default the LAN. Hosts, present and future, whose
// first leg is on one of them use it as their default route. It has no default route itself.
func (l *Lab) AddGateway(networks ...*Network) *Host {
	l.t.Helper()
	if len(networks) == 0 {
		networks = []*Network{l.LAN}
	}
	gateway := l.addHost("gateway")
	for _, n := range networks {
		for _, forwarding := range Pick(n.Stack(), "ipv4/ip_forward", "ipv6/conf/all/forwarding") {
			gateway.Sysctl(forwarding, "1")
		}
		gateway.AddLeg(n, WithAddr(n.Addr(gatewayOffset)))
		n.gateway = gateway
		for _, leg := range n.legs {
			leg.routeByGateway()
		}
	}
	return gateway
}

// Switch returns a netlink handle on the namespace of the bridges, for faults that the lab lacks.
// [Network.Bridge] and [Leg.Port] are its links.
func (l *Lab) Switch() *netlink.Handle { return l.fabric.netlink }

// Bridge returns the network's link in [Lab.Switch].
func (n *Network) Bridge() netlink.Link { return n.bridge }
