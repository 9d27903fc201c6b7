package cluster

import (
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"

	"holdfast.dev/holdfast/test/internal/lab"
)

// masquerade hides a pod's address from all but other pods, as network plugins do.
const masquerade = `add table ip pods
add chain ip pods leaving { type nat hook postrouting priority srcnat + 1; }
add rule ip pods leaving ip saddr %s ip daddr != 10.128.0.0/9 masquerade
`

func route(to netip.Prefix, gateway netip.Addr) *netlink.Route {
	return &netlink.Route{Gw: gateway.AsSlice(), Dst: &net.IPNet{IP: to.Addr().AsSlice(), Mask: net.CIDRMask(to.Bits(), 32)}}
}

// addRoutes stands in for a default route and for a network plugin's agent.
func (c *Cluster) addRoutes(n *Node) {
	c.t.Helper()
	add := func(r *netlink.Route) {
		r.LinkIndex = n.Legs[0].Link().Attrs().Index
		must(c.t, "add a route", n.Netlink().RouteAdd(r))
	}
	n.Sysctl("ipv4/ip_forward", "1")
	n.Nft(fmt.Sprintf(masquerade, n.PodRange))
	add(route(ServiceRange, netip.Addr{}))
	for _, other := range c.Nodes {
		if other != n {
			add(route(other.PodRange, other.Addr))
		}
	}
}

// Pair is two clusters, on two subnets with a router between them. Their hosts always reach each other, and their
// pods reach the other's hosts. At first no route leads from one pod network to the other.
type Pair struct {
	East, West *Cluster

	router *lab.Host
}

// StartPair starts two clusters with the same options, but for their names and networks. East is on the lab's LAN.
func StartPair(t lab.TB, l *lab.Lab, o Options) *Pair {
	t.Helper()
	second := l.AddNetwork(lab.SecondSubnet)
	p := &Pair{router: l.AddGateway(l.LAN, second)}
	o.Prefix, o.Network, o.PodRange = "east-", l.LAN, netip.MustParsePrefix("10.244.0.0/16")
	p.East = Start(t, l, o)
	o.Prefix, o.Network, o.PodRange = "west-", second, netip.MustParsePrefix("10.245.0.0/16")
	p.West = Start(t, l, o)
	return p
}

// ConnectPods tells the router where the pods of both clusters are.
func (p *Pair) ConnectPods() { p.changeRoutes(p.router.Netlink().RouteAdd) }

// DisconnectPods undoes ConnectPods.
func (p *Pair) DisconnectPods() { p.changeRoutes(p.router.Netlink().RouteDel) }

func (p *Pair) changeRoutes(change func(*netlink.Route) error) {
	for _, c := range []*Cluster{p.East, p.West} {
		for _, n := range c.Nodes {
			must(c.t, "change the route to the pods of "+n.Name, change(route(n.PodRange, n.Addr)))
		}
	}
}
