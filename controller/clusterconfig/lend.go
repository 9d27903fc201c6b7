package clusterconfig

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"holdfast.dev/holdfast/controller/api/metalk8s/v1alpha1"
	"holdfast.dev/holdfast/controller/internal/usertext"
)

const (
	lentSetting = "serviceAddresses"
	// maxLentEntries is the most entries of serviceAddresses that a config may have, over all pools.
	maxLentEntries = 1024
)

// Lender is a pool that lends addresses to Services.
type Lender struct {
	Pool   string
	Ranges Ranges
}

// Lenders is sorted by pool. No two lend the same address.
type Lenders []Lender

// Of returns the pool that lends an address, or "".
func (lenders Lenders) Of(address netip.Addr) string {
	for _, lender := range lenders {
		if lender.Ranges.Contains(address) {
			return lender.Pool
		}
	}
	return ""
}

// Named returns the one pool of that name, or none.
func (lenders Lenders) Named(pool string) Lenders {
	if i := slices.IndexFunc(lenders, func(l Lender) bool { return l.Pool == pool }); i >= 0 {
		return lenders[i : i+1]
	}
	return nil
}

func lendersOf(pools map[string]v1alpha1.VirtualIPPoolSpec) (lenders Lenders) {
	for _, name := range slices.Sorted(maps.Keys(pools)) {
		if ranges := usableRanges(pools[name].ServiceAddresses); len(ranges) > 0 {
			lenders = append(lenders, Lender{name, ranges})
		}
	}
	return lenders
}

func (lenders Lenders) all() Ranges {
	var ranges []Range
	for _, lender := range lenders {
		ranges = append(ranges, lender.Ranges...)
	}
	return union(ranges...)
}

// Lenders returns the pools that lend addresses to Services.
func (d Document) Lenders() Lenders { return lendersOf(d.Pools) }

// Lends reports whether any pool lends addresses to Services.
func (d Document) Lends() bool { return len(d.Lenders()) > 0 }

// LendsAllIntended is false if an address may be missing from Lenders only because of a fault, or because main is.
func (d Document) LendsAllIntended() bool {
	return !d.Version.Deleted && !slices.ContainsFunc(d.Problems, func(p Problem) bool {
		return p.structural() || p.Code == TooManyAddresses || p.Code != NodeAddress && p.setting() == lentSetting
	})
}

func lentField(pool string, index int) string {
	return fmt.Sprintf("%s.%s[%d]", poolField(pool), lentSetting, index)
}

// nodesInRanges finds the entries that would lend a node's own address.
func nodesInRanges(name string, pool v1alpha1.VirtualIPPoolSpec, nodes []Node) (problems []Problem) {
	for i, text := range pool.ServiceAddresses {
		entry := usableRanges([]string{text})
		for _, node := range nodes {
			if at := slices.IndexFunc(node.IPs(), entry.Contains); at >= 0 {
				problems = append(problems, Problem{
					Code: NodeAddress, Pool: name, Field: lentField(name, i), Value: text,
					Message: fmt.Sprintf("includes %s, the address of node %s, which is not lent; leave it out", node.IPs()[at], node.Name),
				})
				break
			}
		}
	}
	return problems
}

// stillLent returns what each pool lent before and still lists. A Service may be using it, so it outranks any newcomer.
func (r *resolver) stillLent(written map[string]v1alpha1.VirtualIPPoolSpec) (lenders Lenders) {
	for _, old := range r.previous.Lenders() {
		lenders = append(lenders, Lender{old.Pool, old.Ranges.within(usableRanges(written[old.Pool].ServiceAddresses))})
	}
	return lenders
}

func (r *resolver) listedAddresses() Ranges {
	singles := make([]Range, 0, len(r.owners))
	for address := range r.owners {
		singles = append(singles, Range{address, address})
	}
	return union(singles...)
}

// assignRanges has each pool lend what no pool lists in addresses, and no other pool has a better right to.
func (r *resolver) assignRanges(written map[string]v1alpha1.VirtualIPPoolSpec, senior Lenders) {
	listed := r.listedAddresses()
	r.lent = senior.all()
	for _, name := range poolOrder(written) {
		pool := r.pools[name]
		if len(pool.ServiceAddresses) == 0 {
			continue
		}
		others := r.lent.minus(senior.Named(name).all())
		for i, text := range pool.ServiceAddresses {
			entry, err := parseRange(text)
			if err != nil {
				r.report(InvalidAddress, name, lentField(name, i), text, err.Error())
			} else if both := (Ranges{entry}).within(listed); len(both) > 0 {
				r.report(DuplicateAddress, name, lentField(name, i), text,
					fmt.Sprintf("includes %s, which is also in the addresses of pool %s; list it in one place only", both[0].First, usertext.Quote(r.owners[both[0].First])))
			} else if both := (Ranges{entry}).within(others); len(both) > 0 {
				r.report(DuplicateAddress, name, lentField(name, i), text,
					fmt.Sprintf("includes %s, which pool %s also lends; list it in one pool only", both[0], usertext.Quote(senior.Of(both[0].First))))
			}
		}
		own := usableRanges(pool.ServiceAddresses).minus(listed).minus(others)
		pool.ServiceAddresses = own.texts()
		r.pools[name], r.lent, senior = pool, r.lent.plus(own), append(senior, Lender{name, own})
	}
}

// keepRanges is keepAddresses for what is lent.
func (r *resolver) keepRanges(faults faultScopes) {
	if len(faults.faulty) == 0 {
		return
	}
	taken, wasWritten := r.lent.plus(r.listedAddresses()), lendersOf(writtenPools(r.previous.Spec)).all()
	for _, old := range r.previous.Lenders() {
		kept := old.Ranges.minus(taken)
		if !faults.freshIn(old.Pool) {
			kept = kept.minus(wasWritten)
		}
		if !faults.in(old.Pool) || len(kept) == 0 {
			continue
		}
		pool := r.poolOrRemains(old.Pool)
		pool.ServiceAddresses = usableRanges(pool.ServiceAddresses).plus(kept).texts()
		r.pools[old.Pool] = pool
		r.report(Kept, old.Pool, poolField(old.Pool)+"."+lentSetting, strings.Join(kept.texts(), ", "), "is no longer listed, but is lent until the fault is fixed")
	}
}
