// Package hostnet reads this host's addresses and routes. It changes nothing.
package hostnet

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Address is an address on one of the host's links.
type Address struct {
	Prefix    netip.Prefix
	Link      int
	Permanent bool
	// Deprecated is how IPv6 marks a virtual IP, so that it is not chosen as a source.
	Deprecated bool
	// Temporary addresses are soon replaced (RFC 8981).
	Temporary bool
}

// Addresses are in the kernel's order.
type Addresses []Address

// List returns the host's addresses, but for IPv6 ones that are link-local or not usable yet.
func List() (Addresses, error) {
	list, err := netlink.AddrList(nil, netlink.FAMILY_ALL)
	for retries := 5; errors.Is(err, netlink.ErrDumpInterrupted) && retries > 0; retries-- {
		list, err = netlink.AddrList(nil, netlink.FAMILY_ALL)
	}
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
		return nil, fmt.Errorf("listing addresses: %w", err)
	}
	addresses := make(Addresses, 0, len(list))
	for _, a := range list {
		ip, _ := netip.AddrFromSlice(a.IP)
		bits, _ := a.Mask.Size()
		address := Address{Prefix: netip.PrefixFrom(ip.Unmap(), bits), Link: a.LinkIndex, Permanent: a.Flags&unix.IFA_F_PERMANENT != 0}
		if ip.Unmap().Is6() {
			if ip.IsLinkLocalUnicast() || a.Flags&unix.IFA_F_TENTATIVE != 0 {
				continue
			}
			address.Deprecated, address.Temporary = a.Flags&unix.IFA_F_DEPRECATED != 0, a.Flags&unix.IFA_F_TEMPORARY != 0
		}
		addresses = append(addresses, address)
	}
	return addresses, nil
}

// Has reports whether ip is on the host.
func (all Addresses) Has(ip netip.Addr) bool {
	return slices.ContainsFunc(all, func(a Address) bool { return a.Prefix.Addr() == ip })
}

// IsTemporary reports whether ip is one of the host's temporary addresses.
func (all Addresses) IsTemporary(ip netip.Addr) bool {
	return slices.ContainsFunc(all, func(a Address) bool { return a.Prefix.Addr() == ip && a.Temporary })
}

// Owns reports whether ip looks like the host's own address and not like a virtual one: it comes with
// a network, or is a lease from DHCPv6, or is permanent on a link that has nothing better in its family.
func (all Addresses) Owns(ip netip.Addr) bool {
	return slices.ContainsFunc(all, func(a Address) bool {
		switch {
		case a.Prefix.Addr() != ip:
			return false
		case !a.Prefix.IsSingleIP():
			return true
		case a.Deprecated:
			return false
		case !a.Permanent:
			return ip.Is6()
		}
		return !slices.ContainsFunc(all, func(b Address) bool {
			return b.Link == a.Link && b.Prefix.Addr().Is4() == ip.Is4() && !b.Prefix.IsSingleIP()
		})
	})
}

// OnLink returns the links that have an address in ip's network.
func (all Addresses) OnLink(ip netip.Addr) []int {
	var links []int
	for _, a := range all {
		if !a.Prefix.IsSingleIP() && a.Prefix.Contains(ip) && !slices.Contains(links, a.Link) {
			links = append(links, a.Link)
		}
	}
	return links
}

// Route is how the host would send to an address.
type Route struct {
	Link   int
	Source netip.Addr
}

// RouteTo asks the kernel. No packet is sent.
func RouteTo(ip netip.Addr) (Route, bool) {
	routes, err := netlink.RouteGet(ip.AsSlice())
	if err != nil || len(routes) == 0 {
		return Route{}, false
	}
	source, _ := netip.AddrFromSlice(routes[0].Src)
	return Route{routes[0].LinkIndex, source.Unmap()}, true
}

// DefaultRoutes are the routes to addresses that are reserved for documentation (RFC 5737, RFC 9637),
// and so have none of their own. IPv4's comes first.
func DefaultRoutes() (routes []Route) {
	for _, nowhere := range []string{"203.0.113.254", "3fff:fff::fffe"} {
		if route, ok := RouteTo(netip.MustParseAddr(nowhere)); ok {
			routes = append(routes, route)
		}
	}
	return routes
}
