package doctor

import (
	"cmp"
	"maps"
	"net"
	"net/netip"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/vishvananda/netlink"

	"holdfast.dev/holdfast/daemon/internal/hostnet"
	"holdfast.dev/holdfast/daemon/internal/prose"
	"holdfast.dev/holdfast/vip"
)

// Capabilities checks this process.
func (r *Report) Capabilities() {
	if missing := hostnet.MissingCapabilities(); len(missing) > 0 {
		r.Add(Problem, "capabilities", "this process lacks %s; run the daemon as root, or grant it NET_ADMIN and NET_RAW", strings.Join(missing, " and "))
		return
	}
	r.Add(OK, "capabilities", "this process has NET_ADMIN and NET_RAW")
}

// Pool checks a pool's interface, and returns the addresses that Host should check while no daemon tells of them.
func (r *Report) Pool(pool vip.Pool) (addresses []vip.AddressStatus) {
	var named string
	if links, err := linkNames(); pool.Interface != "" && err == nil { // Host reports the error
		matches := slices.DeleteFunc(slices.Collect(maps.Values(links)), func(name string) bool {
			matched, _ := path.Match(pool.Interface, name) // the config's reader refuses a malformed pattern
			return !matched
		})
		if len(matches) == 0 {
			r.Add(Warning, "routes", "no interface matches %q, so this node holds no address of pool %q", pool.Interface, pool.Name)
			return nil
		} else if len(matches) == 1 {
			named = matches[0]
		}
	}
	for _, address := range pool.Addresses {
		addresses = append(addresses, vip.AddressStatus{Address: address, Interface: named})
	}
	return addresses
}

// Host checks the routes to the addresses, and the kernel's settings on their links.
func (r *Report) Host(addresses []vip.AddressStatus, arbiter bool) {
	own, err := hostnet.List()
	if err != nil {
		r.Add(Problem, "routes", "%v; run doctor on the node, or in the daemon's pod", err)
		return
	}
	links, err := linkNames()
	if err != nil {
		r.Add(Problem, "routes", "listing interfaces: %v; run doctor on the node, or in the daemon's pod", err)
		return
	}
	used := r.routes(addresses, own, links)
	r.ipv6(addresses, own)
	r.ipvs(links)
	if arbiter {
		r.proxyARP(addresses, used)
	}
	r.nodeAddress(addresses, own, links)
}

func linkNames() (map[int]string, error) {
	interfaces, err := net.Interfaces()
	names := map[int]string{}
	for _, i := range interfaces {
		names[i.Index] = i.Name
	}
	return names, err
}

// routes returns the links that addresses would be held on.
func (r *Report) routes(addresses []vip.AddressStatus, own hostnet.Addresses, links map[int]string) []string {
	onLink, offLink := map[string][]netip.Addr{}, map[string][]netip.Addr{}
	var unroutable []netip.Addr
	for _, a := range addresses {
		if candidates := own.OnLink(a.Address); len(candidates) > 0 {
			name := cmp.Or(a.Interface, links[candidates[0]])
			onLink[name] = append(onLink[name], a.Address)
		} else if a.Interface != "" { // while it is held, its route points at lo
			offLink[a.Interface] = append(offLink[a.Interface], a.Address)
		} else if route, ok := hostnet.RouteTo(a.Address); ok {
			offLink[links[route.Link]] = append(offLink[links[route.Link]], a.Address)
		} else {
			unroutable = append(unroutable, a.Address)
		}
	}
	used := slices.Sorted(maps.Keys(onLink))
	for _, link := range used {
		r.Add(OK, "routes", "on the network of %s: %s", link, prose.Some(onLink[link]))
	}
	for _, link := range slices.Sorted(maps.Keys(offLink)) {
		used = append(used, link)
		r.Add(Warning, "routes", "on no network of this node, so they go on %s: %s. Unless the pool names that interface, this node serves there "+
			"only if no matching node is on that network; check that clients or their router ask for it on that link", link, prose.Some(offLink[link]))
		if ipv4 := slices.DeleteFunc(offLink[link], netip.Addr.Is6); len(ipv4) > 0 && setting(link, "rp_filter") == 1 {
			r.Add(Warning, "rp-filter", "strict rp_filter on %s drops packets for %s from clients that this node has no route to through it; "+
				"add a route to the clients' network, or set net.ipv4.conf.%s.rp_filter=2", link, prose.Some(ipv4), link)
		}
	}
	if len(unroutable) > 0 {
		r.Add(Problem, "routes", "no route to %s; give this node an address on that network, or keep it out of the pool with a nodeSelector", prose.Some(unroutable))
	}
	slices.Sort(used)
	return slices.Compact(used)
}

// ipv6 names the usual cause of what routes can only call a missing route.
func (r *Report) ipv6(addresses []vip.AddressStatus, own hostnet.Addresses) {
	i := slices.IndexFunc(addresses, func(a vip.AddressStatus) bool { return a.Address.Is6() })
	if i >= 0 && !slices.ContainsFunc(own, func(a hostnet.Address) bool { return a.Prefix.Addr().Is6() && !a.Prefix.Addr().IsLoopback() }) {
		r.Add(Warning, "ipv6", "%s is an IPv6 address, but this node has none beyond its links; "+
			"give it one, and check that net.ipv6.conf.INTERFACE.disable_ipv6 is 0", addresses[i].Address)
	}
}

func (r *Report) ipvs(links map[int]string) {
	switch {
	case !slices.Contains(slices.Collect(maps.Values(links)), "kube-ipvs0"):
		r.Add(OK, "ipvs", "kube-proxy does not use IPVS here")
	case setting("all", "arp_ignore") == 0:
		r.Add(Problem, "ipvs", "kube-proxy uses IPVS without strictARP, so this node answers ARP for every Service address, virtual IPs among them; "+
			"set ipvs.strictARP: true in kube-proxy's config")
	default:
		r.Add(OK, "ipvs", "kube-proxy uses IPVS with strictARP")
	}
}

// proxyARP sends nothing: a router that answers for everybody shows as the user of the addresses.
func (r *Report) proxyARP(addresses []vip.AddressStatus, links []string) {
	const remedy = "turn proxy ARP or proxy NDP off there, or run every daemon with --arp-arbiter=false"
	before := len(*r)
	for _, link := range links {
		if setting(link, "proxy_arp") != 0 || setting(link, "proxy_arp_pvlan") != 0 {
			r.Add(Warning, "proxy-arp", "proxy ARP is on for %s, so this node may answer for a dead holder and block a failover; %s", link, remedy)
		}
	}
	for _, router := range routers() {
		var answered []netip.Addr
		for _, a := range addresses {
			if a.State == vip.StateInUse && a.Address.Is4() == (router.IP.To4() != nil) && strings.Contains(a.Detail, router.HardwareAddr.String()) {
				answered = append(answered, a.Address)
			}
		}
		if len(answered) > 0 {
			r.Add(Problem, "proxy-arp", "the router %s (%s) answers for %s; %s", router.IP, router.HardwareAddr, prose.Some(answered), remedy)
		}
	}
	if len(*r) == before {
		r.Add(OK, "proxy-arp", "no sign of proxy ARP")
	}
}

// routers returns the gateways whose MAC the kernel knows.
func routers() []netlink.Neigh {
	// A partial list only makes the check less keen.
	routes, _ := netlink.RouteList(nil, netlink.FAMILY_ALL)
	neighbours, _ := netlink.NeighList(0, netlink.FAMILY_ALL)
	return slices.DeleteFunc(neighbours, func(n netlink.Neigh) bool {
		return len(n.HardwareAddr) == 0 || !slices.ContainsFunc(routes, func(route netlink.Route) bool { return route.Gw.Equal(n.IP) })
	})
}

// nodeAddress finds a virtual IP in the place where kubelet and CNI plug-ins look for the node's address.
func (r *Report) nodeAddress(addresses []vip.AddressStatus, own hostnet.Addresses, links map[int]string) {
	before := len(*r)
	seen := map[[2]int]bool{} // by link and family
	for _, a := range own {
		ip := a.Prefix.Addr()
		list := [2]int{a.Link, ip.BitLen()}
		first := !seen[list]
		seen[list] = true
		if first && links[a.Link] != "kube-ipvs0" && !own.Owns(ip) && slices.ContainsFunc(addresses, func(s vip.AddressStatus) bool { return s.Address == ip }) {
			r.Add(Warning, "node-address", "the virtual IP %s is listed first on %s, so kubelet or the CNI may take it for the node's address; "+
				"set kubelet's --node-ip, and have the CNI use the Node's InternalIP", ip, links[a.Link])
		}
	}
	if len(*r) == before {
		r.Add(OK, "node-address", "no virtual IP comes first on an interface")
	}
}

// setting returns the larger of a link's value and that of "all", which is how the kernel combines the ones used here.
func setting(link, name string) int {
	value := 0
	for _, scope := range []string{"all", link} {
		text, _ := os.ReadFile(filepath.Join("/proc/sys/net/ipv4/conf", scope, name)) // unreadable counts as off
		number, _ := strconv.Atoi(strings.TrimSpace(string(text)))
		value = max(value, number)
	}
	return value
}
