package host

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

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
	slices.SortStableFunc(routes, func(a, b netlink.Route) int { return cmp.Compare(a.Priority, b.Priority) })
	k.routes = nil
	for _, r := range routes {
		if len(r.MultiPath) > 0 {
			r.LinkIndex, r.Gw = r.MultiPath[0].LinkIndex, r.MultiPath[0].Gw
		}
		route := election.Route{Link: r.LinkIndex, Destination: netip.PrefixFrom(netip.IPv4Unspecified(), 0)}
		route.Gateway, _ = netip.AddrFromSlice(r.Gw.To4())
		if r.Dst != nil {
			addr, _ := netip.AddrFromSlice(r.Dst.IP.To4())
			bits, _ := r.Dst.Mask.Size()
			route.Destination = netip.PrefixFrom(addr, bits)
		}
		k.routes = append(k.routes, route)
	}
	return nil
}

func (k *Kernel) assemble(addresses []address) election.Host {
	host := election.Host{Routes: k.routes, Copies: make([]election.Copy, len(addresses))}
	prefixes, relevant, ownFollows := map[int][]netip.Prefix{}, map[int]bool{}, map[int]bool{}
	for i, a := range addresses {
		ours := k.marker.ours(a)
		host.Copies[i] = election.Copy{Addr: a.prefix.Addr(), Link: a.link, Device: k.names[a.link], Ours: ours, Remaining: a.remaining}
		relevant[a.link] = true
		if !ours && !a.secondary {
			prefixes[a.link] = append(prefixes[a.link], a.prefix)
			ownFollows[a.link] = ownFollows[a.link] || !a.prefix.IsSingleIP()
		}
	}
	for i := range host.Copies {
		c := &host.Copies[i]
		c.Leads = c.Ours && ownFollows[c.Link]
		ownFollows[c.Link] = c.Leads
	}
	// This leaves out the hundreds of pods' veths, which have no address and only a host route.
	for _, r := range k.routes {
		relevant[r.Link] = relevant[r.Link] || !r.Destination.IsSingleIP()
	}
	allIgnore := arpIgnore("all")
	for _, l := range k.links {
		a := l.Attrs()
		if !relevant[a.Index] {
			continue
		}
		const up = unix.IFF_UP | unix.IFF_LOWER_UP
		ignore := max(allIgnore, arpIgnore(a.Name))
		host.Links = append(host.Links, election.Link{
			Index: a.Index, Name: a.Name, MAC: election.MAC(a.HardwareAddr), Up: a.RawFlags&up == up,
			Prefixes: prefixes[a.Index], AnswersForAll: ignore != 1 && ignore != 2 && ignore != 8,
		})
	}
	return host
}

// arpIgnore falls back on the kernel's default.
func arpIgnore(device string) int {
	text, _ := os.ReadFile("/proc/sys/net/ipv4/conf/" + device + "/arp_ignore")
	value, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return value
}
