package host

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"holdfast.dev/holdfast/vip/internal/election"
)

// Read returns the host's state. It fails when the state changes under it, and stays Stale then.
func (k *Kernel) Read() (election.Host, error) {
	if k.stale.links {
		if err := k.readLinks(); err != nil {
			return election.Host{}, fmt.Errorf("list links: %w", err)
		}
		k.stale.links = false
	}
	if k.stale.routes {
		if err := k.readRoutes(); err != nil {
			return election.Host{}, fmt.Errorf("list routes: %w", err)
		}
		k.stale.routes = false
	}
	k.stale.addresses = true
	addresses, err := k.listAddresses()
	if err != nil {
		return election.Host{}, fmt.Errorf("list addresses: %w", err)
	}
	k.stale.addresses = false
	return k.assemble(addresses), nil
}

func (k *Kernel) readLinks() error {
	links, err := k.handle.LinkList()
	if err != nil {
		return err
	}
	slices.SortFunc(links, func(a, b netlink.Link) int { return a.Attrs().Index - b.Attrs().Index })
	k.links, k.names, k.macs = nil, map[int]string{}, map[election.MAC]bool{}
	for _, l := range links {
		a := l.Attrs()
		k.names[a.Index] = a.Name
		if a.EncapType == "ether" && len(a.HardwareAddr) == len(election.MAC{}) && a.RawFlags&unix.IFF_NOARP == 0 {
			k.links, k.macs[election.MAC(a.HardwareAddr)] = append(k.links, l), true
		}
	}
	return nil
}

// readRoutes reads the table itself, since a lookup of an address that we hold only names the loopback.
func (k *Kernel) readRoutes() error {
	routes, err := k.handle.RouteList(nil, netlink.FAMILY_V4)
	if err != nil {
		return err
	}
	// A kernel without IPv6 answers with every other family instead.
	routes6, err := k.handle.RouteList(nil, netlink.FAMILY_V6)
	if err != nil {
		return err
	}
	routes = append(routes, slices.DeleteFunc(routes6, func(r netlink.Route) bool { return r.Family != netlink.FAMILY_V6 })...)
	slices.SortStableFunc(routes, func(a, b netlink.Route) int { return cmp.Compare(a.Priority, b.Priority) })
	k.routes = nil
	for _, r := range routes {
		if route := routeOf(r); !route.Destination.Addr().IsLinkLocalUnicast() || route.Destination.Addr().Is4() {
			k.routes = append(k.routes, route)
		}
	}
	return nil
}

func routeOf(r netlink.Route) election.Route {
	if len(r.MultiPath) > 0 {
		r.LinkIndex, r.Gw = r.MultiPath[0].LinkIndex, r.MultiPath[0].Gw
	}
	destination, inFamily := netip.IPv4Unspecified(), net.IP.To4
	if r.Family == netlink.FAMILY_V6 {
		destination, inFamily = netip.IPv6Unspecified(), net.IP.To16
	}
	bits := 0
	if r.Dst != nil {
		destination, _ = netip.AddrFromSlice(inFamily(r.Dst.IP))
		bits, _ = r.Dst.Mask.Size()
	}
	gateway, _ := netip.AddrFromSlice(inFamily(r.Gw))
	return election.Route{Link: r.LinkIndex, Destination: netip.PrefixFrom(destination, bits), Gateway: gateway}
}
