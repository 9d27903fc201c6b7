// Package hostnet reads this host's IPv4 addresses and routes. It changes nothing.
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
}

// Addresses are in the kernel's order.
type Addresses []Address

// List returns the host's addresses.
func List() (Addresses, error) {
	list, err := netlink.AddrList(nil, netlink.FAMILY_V4)
	for retries := 5; errors.Is(err, netlink.ErrDumpInterrupted) && retries > 0; retries-- {
		list, err = netlink.AddrList(nil, netlink.FAMILY_V4)
	}
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
		return nil, fmt.Errorf("listing addresses: %w", err)
	}
	addresses := make(Addresses, 0, len(list))
	for _, a := range list {
		ip, _ := netip.AddrFromSlice(a.IP)
		bits, _ := a.Mask.Size()
		addresses = append(addresses, Address{netip.PrefixFrom(ip.Unmap(), bits), a.LinkIndex, a.Flags&unix.IFA_F_PERMANENT != 0})
	}
	return addresses, nil
}

// Has reports whether ip is on the host.
func (all Addresses) Has(ip netip.Addr) bool {
	return slices.ContainsFunc(all, func(a Address) bool { return a.Prefix.Addr() == ip })
}

// Owns reports whether ip looks like the host's own address and not like a virtual one:
// it comes with a network, or is a permanent /32 on a link that has nothing better.
func (all Addresses) Owns(ip netip.Addr) bool {
	return slices.ContainsFunc(all, func(a Address) bool {
		if a.Prefix.Addr() != ip {
			return false
		}
		return !a.Prefix.IsSingleIP() || a.Permanent &&
			!slices.ContainsFunc(all, func(b Address) bool { return b.Link == a.Link && !b.Prefix.IsSingleIP() })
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

// DefaultRoute is the route to an address that is reserved for documentation (RFC 5737), and so has none of its own.
func DefaultRoute() (Route, bool) { return RouteTo(netip.AddrFrom4([4]byte{203, 0, 113, 254})) }
