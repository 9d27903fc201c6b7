package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Host is a network namespace with legs on the lab's networks.
type Host struct {
	Name string
	// Addr and Addr6 are those of the first leg.
	Addr, Addr6 netip.Addr
	// Legs are eth0, eth1 and so on.
	Legs []*Leg
	// Dir is a scratch folder.
	Dir string

	lab       *Lab
	ns        *namespace
	nsid      int // how the fabric's namespace knows this one
	processes []*Process
}

// Leg is a cable from a host to a switch.
type Leg struct {
	Host    *Host
	Network *Network
	Name    string
	MAC     net.HardwareAddr
	// Addr is in the network's first subnet, and Addr6 at the same offset in its IPv6 one, if any.
	Addr, Addr6 netip.Addr

	link, port netlink.Link
	sender     *int
	// Guarded by the lab's lock.
	bridge             netlink.Link // the network's, or one side's during a split
	unplugged, severed bool
}

// LegOption changes a leg's defaults.
type LegOption func(*Leg)

// WithMAC chooses the MAC. By default MACs rise in the order that legs are added.
func WithMAC(mac string) LegOption {
	return func(leg *Leg) {
		var err error
		leg.MAC, err = net.ParseMAC(mac)
		leg.Host.lab.must("choose a MAC", err)
	}
}

// WithAddr chooses the address. The zero address leaves the leg without one.
func WithAddr(addr netip.Addr) LegOption { return func(leg *Leg) { leg.Addr = addr } }

// AddHost adds a host with one leg on the LAN.
func (l *Lab) AddHost(name string, options ...LegOption) *Host {
	l.t.Helper()
	return l.LAN.AddHost(name, options...)
}

// AddNodes adds hosts named node-1, node-2 and so on, with a leg on the LAN and on each further network.
func (l *Lab) AddNodes(count int, further ...*Network) []*Host {
	l.t.Helper()
	hosts := make([]*Host, count)
	for i := range hosts {
		hosts[i] = l.AddHost(fmt.Sprintf("node-%d", i+1))
		for _, n := range further {
			hosts[i].AddLeg(n)
		}
	}
	return hosts
}

// AddHost adds a host with one leg on this network.
func (n *Network) AddHost(name string, options ...LegOption) *Host {
	n.lab.t.Helper()
	h := n.lab.addHost(name)
	h.AddLeg(n, options...)
	return h
}

func (l *Lab) addHost(name string) *Host {
	l.t.Helper()
	h := &Host{Name: name, Dir: filepath.Join(l.Dir, name), lab: l, ns: l.newNamespace(), nsid: l.next()}
	l.must("add host "+name, os.Mkdir(h.Dir, 0o700))
	l.must("number the namespace", l.fabric.netlink.SetNetNsIdByFd(h.ns.fd(), h.nsid))
	l.mu.Lock()
	l.hosts = append(l.hosts, h)
	streams := slices.Clone(l.streams)
	l.mu.Unlock()
	for _, s := range streams {
		s.addSink(h)
	}
	return h
}

// AddLeg connects the host to a network, which may be one that it is on already.
func (h *Host) AddLeg(n *Network, options ...LegOption) *Leg {
	l := h.lab
	l.t.Helper()
	serial := l.next()
	if firstHostOffset+len(n.legs) >= firstVIPOffset {
		l.t.Fatalf("lab: %s has no room for another host", n.Prefix)
	}
	leg := &Leg{
		Host: h, Network: n, bridge: n.bridge,
		Name: fmt.Sprintf("eth%d", len(h.Legs)),
		Addr: n.Addr(firstHostOffset + len(n.legs)),
		MAC:  net.HardwareAddr{0x02, 0, 0, 0, byte(serial >> 8), byte(serial)},
	}
	for _, option := range options {
		option(leg)
	}
	if leg.Addr.Is6() {
		leg.Addr6 = leg.Addr
	} else if n.Stack() == DualStack && leg.Addr.IsValid() {
		leg.Addr6 = n.V6.Addr(int(lastWord(leg.Addr) - lastWord(n.Prefix.Addr())))
	}

	attrs := netlink.NewLinkAttrs()
	attrs.Name = fmt.Sprintf("%sp%d", n.bridge.Attrs().Name, serial)
	attrs.MasterIndex = n.bridge.Attrs().Index
	// A veth whose ends have different indexes reports its carrier at once, not up to a second late.
	attrs.Index = 1000 + serial
	veth := netlink.NewVeth(attrs)
	veth.PeerName, veth.PeerHardwareAddr, veth.PeerNamespace = leg.Name, leg.MAC, netlink.NsFd(h.ns.fd())
	l.must("add a veth", l.fabric.netlink.LinkAdd(veth))
	link, err := h.ns.netlink.LinkByName(leg.Name)
	l.must("find the veth", err)
	leg.port, leg.link = veth, link

	l.mu.Lock()
	h.Legs = append(h.Legs, leg)
	n.legs = append(n.legs, leg)
	l.mu.Unlock()
	if leg == h.Legs[0] {
		h.Addr, h.Addr6 = leg.Addr, leg.Addr6
	}
	l.must("raise the leg", h.ns.netlink.LinkSetUp(link))
	l.must("raise the port", l.fabric.netlink.LinkSetUp(veth))
	leg.waitForwarding()
	if n.Stack() != IPv4 {
		leg.enableIPv6()
	}
	for _, prefix := range leg.Prefixes() {
		leg.AddAddr(prefix)
	}
	leg.routeByGateway()
	return leg
}

// waitForwarding waits for the kernel's deferred handling of a new carrier at both ends.
func (leg *Leg) waitForwarding() {
	l := leg.Host.lab
	l.t.Helper()
	Eventually(l.t, func() error {
		for handle, link := range map[*netlink.Handle]netlink.Link{l.fabric.netlink: leg.port, leg.Host.ns.netlink: leg.link} {
			now, err := handle.LinkByIndex(link.Attrs().Index)
			if err != nil {
				return err
			}
			if attrs := now.Attrs(); attrs.OperState != netlink.OperUp {
				return fmt.Errorf("%s of %s is %s", attrs.Name, leg.Host, attrs.OperState)
			}
		}
		return nil
	})
}

// enableIPv6 skips duplicate detection for the link-local address alone, to save a second.
func (leg *Leg) enableIPv6() {
	h := leg.Host
	h.lab.t.Helper()
	conf := "ipv6/conf/" + leg.Name + "/"
	h.Sysctl(conf+"router_solicitations", "0")
	h.Sysctl(conf+"accept_dad", "0")
	h.Sysctl(conf+"disable_ipv6", "0")
	leg.waitUsable(netip.Addr.IsLinkLocalUnicast)
	h.Sysctl(conf+"accept_dad", "1")
}

// waitUsable waits for the local route of an IPv6 address, which a kernel worker adds even without duplicate detection.
func (leg *Leg) waitUsable(wanted func(netip.Addr) bool) {
	h := leg.Host
	h.lab.t.Helper()
	filter := &netlink.Route{Table: unix.RT_TABLE_LOCAL, Type: unix.RTN_LOCAL, LinkIndex: leg.link.Attrs().Index}
	Eventually(h.lab.t, func() error {
		routes, err := h.ns.netlink.RouteListFiltered(netlink.FAMILY_V6, filter, netlink.RT_FILTER_TABLE|netlink.RT_FILTER_TYPE|netlink.RT_FILTER_OIF)
		for _, route := range routes {
			if addr, _ := netip.AddrFromSlice(route.Dst.IP); wanted(addr) {
				return nil
			}
		}
		return errors.Join(fmt.Errorf("an IPv6 address of %s is not usable", h), err)
	})
}

func (leg *Leg) routeByGateway() {
	h, gateway := leg.Host, leg.Network.gateway
	if gateway == nil || gateway == h || leg != h.Legs[0] || !leg.Addr.IsValid() {
		return
	}
	for _, subnet := range leg.Network.subnets() {
		route := &netlink.Route{LinkIndex: leg.link.Attrs().Index, Gw: subnet.Addr(gatewayOffset).AsSlice()}
		h.lab.must("add the default route", h.ns.netlink.RouteReplace(route))
	}
}

// Prefix returns the leg's own address with its network's length.
func (leg *Leg) Prefix() netip.Prefix { return netip.PrefixFrom(leg.Addr, leg.Network.Prefix.Bits()) }

// Prefixes is [Leg.Prefix] for each family that the leg has.
func (leg *Leg) Prefixes() []netip.Prefix {
	if !leg.Addr.IsValid() {
		return nil
	}
	return Pick(leg.Network.Stack(), leg.Prefix(), netip.PrefixFrom(leg.Addr6, leg.Network.V6.Prefix.Bits()))
}

// Link returns the host's end of the cable, for [Host.Netlink].
func (leg *Leg) Link() netlink.Link { return leg.link }

// Port returns the switch's end of the cable, for [Lab.Switch].
func (leg *Leg) Port() netlink.Link { return leg.port }

// AddAddr adds a permanent address, as another program would, without duplicate detection.
// [Single] makes a /32 or a /128.
func (leg *Leg) AddAddr(prefix netip.Prefix) {
	leg.Host.lab.t.Helper()
	addr := netlinkAddr(prefix)
	if prefix.Addr().Is6() {
		addr.Flags = unix.IFA_F_NODAD
	}
	leg.Host.lab.must("add "+prefix.String(), leg.Host.ns.netlink.AddrAdd(leg.link, addr))
	if prefix.Addr().Is6() {
		leg.waitUsable(func(a netip.Addr) bool { return a == prefix.Addr() })
	}
}

// DeleteAddr deletes an address, as another program would.
func (leg *Leg) DeleteAddr(prefix netip.Prefix) {
	leg.Host.lab.t.Helper()
	leg.Host.lab.must("delete "+prefix.String(), leg.TryDeleteAddr(prefix))
}

// TryDeleteAddr is DeleteAddr for an address that may be gone.
func (leg *Leg) TryDeleteAddr(prefix netip.Prefix) error {
	return leg.Host.ns.netlink.AddrDel(leg.link, netlinkAddr(prefix))
}

// Frames returns how many frames the host has sent and received on this leg.
func (leg *Leg) Frames() (sent, received uint64) {
	leg.Host.lab.t.Helper()
	link, err := leg.Host.ns.netlink.LinkByIndex(leg.link.Attrs().Index)
	leg.Host.lab.must("read link counters", err)
	return link.Attrs().Statistics.TxPackets, link.Attrs().Statistics.RxPackets
}

// Single returns the prefix that holds only addr.
func Single(addr netip.Addr) netip.Prefix { return netip.PrefixFrom(addr, addr.BitLen()) }

func netlinkAddr(p netip.Prefix) *netlink.Addr {
	return &netlink.Addr{IPNet: &net.IPNet{IP: p.Addr().AsSlice(), Mask: net.CIDRMask(p.Bits(), p.Addr().BitLen())}}
}

func (h *Host) String() string { return h.Name }

// Do runs f inside the host. Sockets that f opens and programs that it starts stay there;
// goroutines that it starts do not.
func (h *Host) Do(f func() error) error { return h.ns.do(f) }

// Netlink returns a handle on the host's links, addresses and routes.
func (h *Host) Netlink() *netlink.Handle { return h.ns.netlink }

// Sysctl writes a setting under /proc/sys/net, such as "ipv4/conf/all/arp_ignore".
func (h *Host) Sysctl(name, value string) {
	h.lab.t.Helper()
	if !filepath.IsLocal(name) {
		h.lab.t.Fatalf("lab: sysctl %q is outside /proc/sys/net", name)
	}
	h.lab.must("set "+name, h.Do(func() error { return writeSysctl(name, value) }))
}

// Listen listens inside the host until the test ends.
func (h *Host) Listen(network, address string) net.Listener {
	h.lab.t.Helper()
	var listener net.Listener
	h.lab.must("listen", h.Do(func() (err error) {
		listener, err = net.Listen(network, address)
		return err
	}))
	h.lab.t.Cleanup(func() { listener.Close() })
	return listener
}

// ListenPacket is [Host.Listen] for datagrams.
func (h *Host) ListenPacket(network, address string) net.PacketConn {
	h.lab.t.Helper()
	var conn net.PacketConn
	h.lab.must("listen", h.Do(func() (err error) {
		conn, err = net.ListenPacket(network, address)
		return err
	}))
	h.lab.t.Cleanup(func() { conn.Close() })
	return conn
}

// DialContext dials from inside the host. The address is an IP and a port, not a name.
func (h *Host) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	var conn net.Conn
	err := h.Do(func() (err error) {
		conn, err = (&net.Dialer{FallbackDelay: -1}).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// HTTPClient makes each request on a new connection from the host, and accepts any certificate.
func (h *Host) HTTPClient() *http.Client {
	return &http.Client{
		Timeout:   5 * time.Second,
		Transport: &http.Transport{DialContext: h.DialContext, DisableKeepAlives: true, TLSClientConfig: trustAnyone()},
	}
}
