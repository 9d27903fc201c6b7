package lab

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/vishvananda/netlink"
)

// Subnets for [NewOn] and [Lab.AddNetwork]. Labs are private, so all may use the same ones.
const (
	DefaultSubnet = "192.168.1.0/24"
	SecondSubnet  = "192.168.2.0/24"
	LargeSubnet   = "10.20.0.0/16"
)

// Offsets in a subnet: the gateway, then hosts, then virtual IPs.
const (
	gatewayOffset   = 1
	firstHostOffset = 11
	firstVIPOffset  = 100
)

// Lab is a set of hosts and the switches between them. It goes away with its test.
type Lab struct {
	// LAN is the first network, which hosts join unless told otherwise.
	LAN *Network
	// Dir is a scratch folder.
	Dir string

	t      TB
	fabric *namespace // holds the bridges and their ports

	mu       sync.Mutex
	serial   int
	hosts    []*Host
	watchers []*Watcher
	streams  []*Stream
}

// New makes a lab whose LAN is [DefaultSubnet].
func New(t TB) *Lab {
	t.Helper()
	return NewOn(t, DefaultSubnet)
}

// NewOn makes a lab whose LAN is the given subnet.
func NewOn(t TB, subnet string) *Lab {
	t.Helper()
	if errUnavailable != nil {
		Skip(t, "%v", errUnavailable)
	}
	l := &Lab{t: t}
	// Not t.TempDir, whose names are too long for Unix sockets.
	dir, err := os.MkdirTemp("", "")
	l.must("make a folder", err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	l.Dir = dir
	l.fabric = l.newNamespace()
	l.LAN = l.AddNetwork(subnet)
	return l
}

// Hosts returns the hosts in the order they were added.
func (l *Lab) Hosts() []*Host {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.hosts)
}

// Host returns the host of that name.
func (l *Lab) Host(name string) *Host {
	l.t.Helper()
	for _, h := range l.Hosts() {
		if h.Name == name {
			return h
		}
	}
	l.t.Fatalf("the lab has no host named %q", name)
	return nil
}

// WriteFile replaces a file under Dir in one step, and returns its path.
func (l *Lab) WriteFile(name, content string) string {
	l.t.Helper()
	path := filepath.Join(l.Dir, name)
	l.must("write "+name, os.WriteFile(path+".new", []byte(content), 0o600))
	l.must("write "+name, os.Rename(path+".new", path))
	return path
}

func (l *Lab) must(what string, err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatalf("lab: %s: %v", what, err)
	}
}

// next returns a number that is new to this lab.
func (l *Lab) next() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.serial++
	return l.serial
}

// Network is a switch and its subnet.
type Network struct {
	Prefix netip.Prefix

	lab     *Lab
	bridge  netlink.Link
	legs    []*Leg
	gateway *Host
}

// AddNetwork adds a switch. The subnet is IPv4, and /24 or larger.
func (l *Lab) AddNetwork(subnet string) *Network {
	l.t.Helper()
	prefix, err := netip.ParsePrefix(subnet)
	l.must("add a network", err)
	if !prefix.Addr().Is4() || prefix.Bits() > 24 {
		l.t.Fatalf("lab: subnet %s: must be IPv4, and /24 or larger", subnet)
	}
	return &Network{Prefix: prefix.Masked(), lab: l, bridge: l.addBridge()}
}

func (l *Lab) addBridge() netlink.Link {
	l.t.Helper()
	attrs := netlink.NewLinkAttrs()
	attrs.Name = fmt.Sprintf("br%d", l.next())
	bridge := &netlink.Bridge{LinkAttrs: attrs, MulticastSnooping: new(false)}
	l.must("add a bridge", l.fabric.netlink.LinkAdd(bridge))
	l.must("raise a bridge", l.fabric.netlink.LinkSetUp(bridge))
	return bridge
}

// Addr returns the address at an offset in the subnet. Hosts take 11 to 99, and the gateway 1.
func (n *Network) Addr(offset int) netip.Addr {
	n.lab.t.Helper()
	bytes := n.Prefix.Addr().As4()
	binary.BigEndian.PutUint32(bytes[:], binary.BigEndian.Uint32(bytes[:])+uint32(offset))
	addr := netip.AddrFrom4(bytes)
	if !n.Prefix.Contains(addr) {
		n.lab.t.Fatalf("lab: %s has no address at offset %d", n.Prefix, offset)
	}
	return addr
}

// VIP returns the i-th address, from 0, that no host is given.
func (n *Network) VIP(i int) netip.Addr { return n.Addr(firstVIPOffset + i) }

// VIPs returns the first count virtual IPs.
func (n *Network) VIPs(count int) []netip.Addr {
	addrs := make([]netip.Addr, count)
	for i := range addrs {
		addrs[i] = n.VIP(i)
	}
	return addrs
}

// AddGateway adds a router at .1 of each network, by default the LAN. Hosts, present and future, whose
// first leg is on one of them use it as their default route. It has no default route itself.
func (l *Lab) AddGateway(networks ...*Network) *Host {
	l.t.Helper()
	if len(networks) == 0 {
		networks = []*Network{l.LAN}
	}
	gateway := l.addHost("gateway")
	gateway.Sysctl("ipv4/ip_forward", "1")
	for _, n := range networks {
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
