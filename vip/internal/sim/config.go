package sim

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
)

// config is a ClusterConfig, as far as the election cares.
type config struct {
	generation int64
	pools      []pool
}

type pool struct {
	name  string
	addrs []netip.Addr
	rules
}

// rules are a pool's placement settings.
type rules struct {
	device           string
	preferred        []string
	sticky, required bool
	// together bundles all addresses, and paired every two, as for dual-stack Services.
	together, paired bool
}

func randomRules(random *rand.Rand, nodes int) (r rules) {
	oneIn := func(n int) bool { return random.IntN(n) == 0 }
	if oneIn(3) {
		r.device = "eth*"
	}
	if oneIn(2) {
		// One of the names is no node's.
		for _, i := range random.Perm(nodes + 1)[:1+random.IntN(2)] {
			r.preferred = append(r.preferred, nodeName(i))
		}
	}
	r.sticky, r.required, r.together = oneIn(4), oneIn(3), oneIn(3)
	r.paired = !r.together && oneIn(2)
	return r
}

// bundles lists the sets of addresses that share a node, single ones too.
func (p pool) bundles() [][]netip.Addr {
	size := 1
	if p.together {
		size = max(len(p.addrs), 1)
	} else if p.paired {
		size = 2
	}
	return slices.Collect(slices.Chunk(p.addrs, size))
}

func (c config) String() (text string) {
	for _, p := range c.pools {
		text += fmt.Sprint(p.addrs)
	}
	return fmt.Sprintf("%s, the first with %+v", text, c.pools[0].rules)
}

func (c config) addrs() (all []netip.Addr) {
	for _, p := range c.pools {
		all = append(all, p.addrs...)
	}
	return all
}

func (c config) poolOf(addr netip.Addr) int {
	return slices.IndexFunc(c.pools, func(p pool) bool { return slices.Contains(p.addrs, addr) })
}

// families are those of the virtual IPs and the links. Messages do not depend on them.
type families uint8

const (
	onlyIPv4 families = iota
	onlyIPv6
	dualStack
)

func (f families) virtualIP(i int) netip.Addr {
	if f == onlyIPv6 || f == dualStack && i%2 == 1 {
		return inIPv6(virtualIP(i))
	}
	return virtualIP(i)
}

func (f families) gateways() []netip.Addr {
	return [][]netip.Addr{onlyIPv4: {gatewayAddr}, onlyIPv6: {gatewayAddr6}, dualStack: {gatewayAddr, gatewayAddr6}}[f]
}

func hostAddr(i int) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}) }

func virtualIP(i int) netip.Addr { return hostAddr(256 + i) }

func inIPv6(addr netip.Addr) netip.Addr {
	a := addr.As4()
	return netip.AddrFrom16([16]byte{0: 0xfd, 14: a[2], 15: a[3]})
}
