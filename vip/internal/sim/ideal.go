package sim

import (
	"fmt"
	"net/netip"
	"slices"

	"holdfast.dev/holdfast/vip/internal/election"
)

// prospect is the part of a bundle that some node could hold, and the nodes that should.
type prospect struct {
	addrs []netip.Addr
	nodes []*node
}

// prospectOf leaves out a bundle's IPv6 addresses if no node could hold them.
func (w *world) prospectOf(pool int, bundle []netip.Addr) prospect {
	whole := prospect{bundle, w.candidates(pool, bundle)}
	ipv4 := slices.DeleteFunc(slices.Clone(bundle), netip.Addr.Is6)
	if len(whole.nodes) > 0 || len(ipv4) == 0 {
		return whole
	}
	return prospect{ipv4, w.candidates(pool, ipv4)}
}

func (w *world) candidates(pool int, addrs []netip.Addr) (best []*node) {
	r := w.config.pools[pool].rules
	for _, want := range []election.Health{election.Healthy, election.Unhealthy} {
		for _, n := range w.nodes {
			linked := (r.device == "" || !n.renamed) && (!n.noIPv6 || !slices.ContainsFunc(addrs, netip.Addr.Is6))
			if fit, health := n.standing(pool); linked && n.working() && !n.leaving && fit == election.Eligible && health == want {
				best = append(best, n)
			}
		}
		if len(best) > 0 || r.required {
			break
		}
	}
	return best
}

func (w *world) holders(addr netip.Addr) (holders []*node) {
	for _, n := range w.nodes {
		if n.holds(addr) && n.side == 0 && n.sends() && n.receives() {
			holders = append(holders, n)
		}
	}
	return holders
}

// served checks that the client reaches every address that some node could hold.
func (w *world) served() error {
	for i, p := range w.config.pools {
		for _, bundle := range p.bundles() {
			could := w.prospectOf(i, bundle)
			for _, addr := range could.addrs {
				switch e := w.client.cache[addr]; {
				case len(could.nodes) == 0:
				case len(w.holders(addr)) == 0:
					return fmt.Errorf("nobody holds %s", addr)
				case !w.client.served(addr) && (e == nil || !e.missed):
					return fmt.Errorf("the client does not point at the holder of %s", addr)
				}
			}
		}
	}
	return nil
}

// ideal checks for one suitable holder per bundle, a placement by the rules, and no trace of removed addresses.
func (w *world) ideal() error {
	if err := w.served(); err != nil {
		return err
	}
	for _, n := range w.nodes {
		for _, a := range n.copies {
			if w.config.poolOf(a.addr) < 0 {
				return fmt.Errorf("%s still has %s, which was removed", n.name, a.addr)
			}
		}
	}
	for i := range w.config.pools {
		if err := w.idealPool(i); err != nil {
			return err
		}
	}
	return nil
}

func (w *world) idealPool(index int) error {
	p, counts := w.config.pools[index], map[*node]int{}
	// spread has the bundles that nothing but evenness places.
	var spread []prospect
	for _, bundle := range p.bundles() {
		holder, err := w.soleHolder(bundle)
		if err != nil {
			return err
		}
		if holder == nil {
			continue
		}
		could := w.prospectOf(index, bundle)
		fit, health := holder.standing(index)
		if p.required && health == election.Unhealthy {
			return fmt.Errorf("%s is on %s, although its required check fails", bundle[0], holder.name)
		}
		if !slices.Contains(could.nodes, holder) {
			// A taint moves no address from a passing check to a failing one, and no drain tears a bundle apart.
			if len(could.nodes) == 0 || holder.working() && (fit == election.Tainted && health > could.nodes[0].health ||
				fit != election.Excluded && fit != election.Eligible && len(could.addrs) < len(bundle) && !holder.noIPv6) {
				counts[holder]++
				continue
			}
			return fmt.Errorf("%s is on %s, although better nodes exist", bundle[0], holder.name)
		}
		if w.checks.moved && holder.pins(bundle) || p.sticky {
			continue
		}
		counts[holder]++
		if first := p.firstChoice(could.nodes); first == nil {
			spread = append(spread, prospect{bundle, append([]*node{holder}, could.nodes...)})
		} else if first != holder {
			return fmt.Errorf("%s is on %s, although %s is preferred", bundle[0], holder.name, first.name)
		}
	}
	for _, s := range spread {
		for _, other := range s.nodes[1:] {
			if holder := s.nodes[0]; counts[holder] > counts[other]+1 {
				return fmt.Errorf("%s has %d of %s, and %s only %d", holder.name, counts[holder], p.name, other.name, counts[other])
			}
		}
	}
	return nil
}

// soleHolder is nil if nobody holds any of the addresses.
func (w *world) soleHolder(bundle []netip.Addr) (sole *node, err error) {
	for _, addr := range bundle {
		holders := w.holders(addr)
		if len(holders) > 1 {
			return nil, fmt.Errorf("%s has %d holders", addr, len(holders))
		}
		for _, holder := range holders {
			if sole != nil && sole != holder {
				return nil, fmt.Errorf("%s is on %s, and the rest of its bundle on %s", addr, holder.name, sole.name)
			}
			sole = holder
		}
	}
	return sole, nil
}

func (r rules) firstChoice(among []*node) *node {
	for _, name := range r.preferred {
		if i := slices.IndexFunc(among, func(n *node) bool { return n.name == name }); i >= 0 {
			return among[i]
		}
	}
	return nil
}

// pins reports whether the daemon holds the bundle by an operator's choice.
func (n *node) pins(bundle []netip.Addr) bool {
	return slices.ContainsFunc(n.machine.Memory().Claims, func(c election.Claim) bool { return c.Pinned && slices.Contains(bundle, c.Addr) })
}
