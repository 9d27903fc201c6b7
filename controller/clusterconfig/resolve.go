package clusterconfig

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"holdfast.dev/holdfast/controller/api/metalk8s/v1alpha1"
	"holdfast.dev/holdfast/controller/internal/usertext"
)

// resolved computes Pools, and the Problems that follow from Spec and the previous document.
func (d Document) resolved(previous Document) Document {
	r := resolver{previous: previous, pools: map[string]v1alpha1.VirtualIPPoolSpec{}, owners: map[netip.Addr]string{}}
	for _, p := range d.Problems {
		switch p.Code {
		case TooManyAddresses:
			d.Pools = previous.Pools
			return d
		case UnknownField, WrongType, NoMatchingNode, NodeAddress: // Spec alone does not show these
			r.problems = append(r.problems, p)
		default:
		}
	}
	r.layout = r.problems
	if external := d.Spec.ControlPlane.Ingress.ExternalIP; external != nil {
		if _, err := parseAddress(external.Address); err != nil {
			r.report(InvalidAddress, "", "spec.controlPlane.ingress.externalIP.address", external.Address, err.Error())
		}
	}
	for _, name := range slices.Sorted(maps.Keys(d.Spec.WorkloadPlane.VirtualIPPools)) {
		if err := checkPoolName(name); err != nil {
			r.report(InvalidPoolName, "", poolsField, name, err.Error())
		}
	}
	written := writtenPools(d.Spec)
	senior := r.stillLent(written)
	r.assignAddresses(written, senior)
	r.assignRanges(written, senior)
	r.repairSettings()
	faults := r.addressFaults()
	r.keepAddresses(faults)
	r.keepRanges(faults)
	maps.DeleteFunc(r.pools, func(_ string, pool v1alpha1.VirtualIPPoolSpec) bool {
		return len(pool.Addresses)+len(pool.ServiceAddresses) == 0
	})

	d.Pools, d.Problems = r.pools, r.problems
	if d.Source != nil {
		d.Version.Digest = digest(d.Pools)
	}
	return d
}

// writtenPools returns the well-named pools of a spec, with the managed virtual IP as one more.
func writtenPools(spec v1alpha1.ClusterConfigSpec) map[string]v1alpha1.VirtualIPPoolSpec {
	pools := map[string]v1alpha1.VirtualIPPoolSpec{}
	for name, pool := range spec.WorkloadPlane.VirtualIPPools {
		if checkPoolName(name) == nil {
			pools[name] = pool
		}
	}
	if managed := spec.ControlPlane.Ingress.ManagedVirtualIP; managed != nil {
		pools[ControlPlanePool] = controlPlanePool(managed.Address)
	}
	return pools
}

// poolOrder puts the control plane first, so that it wins an address listed twice.
func poolOrder(pools map[string]v1alpha1.VirtualIPPoolSpec) []string {
	names := slices.Sorted(maps.Keys(pools))
	if i := slices.Index(names, ControlPlanePool); i > 0 {
		names = slices.Insert(slices.Delete(names, i, i+1), 0, ControlPlanePool)
	}
	return names
}

// AddressesField returns the field in which a pool's addresses are written.
func AddressesField(pool string) string {
	if pool == ControlPlanePool {
		return "spec.controlPlane.ingress.managedVirtualIP.address"
	}
	return poolField(pool) + ".addresses"
}

func addressField(pool string, index int) string {
	if pool == ControlPlanePool {
		return AddressesField(pool)
	}
	return fmt.Sprintf("%s[%d]", AddressesField(pool), index)
}

type resolver struct {
	previous Document
	pools    map[string]v1alpha1.VirtualIPPoolSpec
	owners   map[netip.Addr]string // the pool that serves each address
	lent     Ranges
	problems []Problem
	// layout is the first of the problems: those that came with the document.
	layout []Problem
}

func (r *resolver) report(code ProblemCode, pool, field, value, message string) {
	r.problems = append(r.problems, Problem{Code: code, Pool: pool, Field: field, Value: value, Message: message})
}

// assignAddresses gives each usable address to one pool: the one that served it before, else the first.
func (r *resolver) assignAddresses(written map[string]v1alpha1.VirtualIPPoolSpec, senior Lenders) {
	before := map[netip.Addr]string{}
	for name, pool := range r.previous.Pools {
		for _, address := range usableAddresses(pool.Addresses) {
			before[address] = name
		}
	}
	names := poolOrder(written)
	for _, name := range names {
		for _, address := range usableAddresses(written[name].Addresses) {
			if senior.Of(address) == "" && (r.owners[address] == "" || before[address] == name) {
				r.owners[address] = name
			}
		}
	}

	for _, name := range names {
		pool := written[name]
		if len(pool.Addresses)+len(pool.ServiceAddresses) == 0 {
			r.report(NoAddresses, name, AddressesField(name), "", "needs at least one address, unless the pool has serviceAddresses")
		}
		var addresses []string
		seen := map[netip.Addr]bool{}
		for i, text := range pool.Addresses {
			address, err := parseAddress(text)
			switch {
			case err != nil:
				r.report(InvalidAddress, name, addressField(name, i), text, err.Error())
			case r.owners[address] == "":
				r.report(DuplicateAddress, name, addressField(name, i), text, "is also in the serviceAddresses of pool "+usertext.Quote(senior.Of(address))+"; list it in one place only")
			case r.owners[address] != name:
				r.report(DuplicateAddress, name, addressField(name, i), text, "is also in pool "+usertext.Quote(r.owners[address])+"; list it in one pool only")
			case !seen[address]:
				seen[address] = true
				addresses = append(addresses, address.String())
			}
		}
		pool.Addresses = addresses
		r.pools[name] = pool
		for _, p := range checkSettings(name, pool) {
			// A value of the wrong type was read as empty, which needs no second report.
			if !slices.ContainsFunc(r.layout, func(q Problem) bool { return q.Code == WrongType && q.covers(p) }) {
				r.problems = append(r.problems, p)
			}
		}
	}
}

const anyPool = ""

// faultScopes says, by pool or for anyPool, where a fault may have cost addresses, and where this edit brought it.
type faultScopes struct{ faulty, fresh map[string]bool }

func (f faultScopes) in(pool string) bool      { return f.faulty[anyPool] || f.faulty[pool] }
func (f faultScopes) freshIn(pool string) bool { return f.fresh[anyPool] || f.fresh[pool] }

func (r *resolver) addressFaults() faultScopes {
	// An address keeps its identity when its index shifts.
	identity := func(p Problem) Problem {
		if p.Message = ""; !p.structural() {
			p.Field = ""
		}
		return p
	}
	known := map[Problem]bool{}
	for _, p := range r.previous.Problems {
		known[identity(p)] = true
	}
	faulty, fresh := map[string]bool{}, map[string]bool{}
	for _, p := range r.problems {
		scope := p.Pool
		if p.structural() {
			scope = anyPool
		} else if p.Pool == "" || p.Code != InvalidAddress && p.Code != DuplicateAddress {
			continue
		}
		faulty[scope] = true
		fresh[scope] = fresh[scope] || !known[identity(p)]
	}
	return faultScopes{faulty, fresh}
}

// poolOrRemains returns a pool as resolved so far or, if it has vanished, its previous settings.
func (r *resolver) poolOrRemains(name string) v1alpha1.VirtualIPPoolSpec {
	pool, listed := r.pools[name]
	if !listed {
		pool = r.previous.Pools[name]
		pool.Addresses, pool.ServiceAddresses = nil, nil
	}
	return pool
}

// keepAddresses goes on serving the addresses that vanished in the edit that brought a fault, while a fault lasts.
// An old fault does not stop a later edit from removing an address.
func (r *resolver) keepAddresses(faults faultScopes) {
	wasWritten := map[netip.Addr]bool{}
	for _, pool := range writtenPools(r.previous.Spec) {
		for _, address := range usableAddresses(pool.Addresses) {
			wasWritten[address] = true
		}
	}

	for _, name := range poolOrder(r.previous.Pools) {
		if !faults.in(name) {
			continue
		}
		old := r.previous.Pools[name]
		var kept []string
		for _, address := range usableAddresses(old.Addresses) {
			if r.owners[address] == "" && !r.lent.Contains(address) && (faults.freshIn(name) || !wasWritten[address]) {
				kept = append(kept, address.String())
			}
		}
		if len(kept) == 0 {
			continue
		}
		pool := r.poolOrRemains(name)
		pool.Addresses = append(pool.Addresses, kept...)
		r.pools[name] = pool
		r.report(Kept, name, AddressesField(name), strings.Join(kept, ", "), "is no longer listed, but stays in service until the fault is fixed")
	}
}

// digest identifies a value by its meaning, whatever the layout of its file.
func digest(value any) string {
	data, _ := json.Marshal(value) // only API types come here
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:8])
}
