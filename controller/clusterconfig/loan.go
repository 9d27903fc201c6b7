package clusterconfig

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	"holdfast.dev/holdfast/vip"
)

// servicePoolPrefix begins the name of each pool of Services' addresses, and of no other.
const servicePoolPrefix = "service:"

// Loan is an address that is assigned to Services, as one node sees it. Its JSON form is stored.
type Loan struct {
	Address netip.Addr `json:"address"`
	// Local names the Services if the address follows their endpoints, and is the same on every node.
	Local string `json:"local,omitempty"`
	// Elsewhere says that this node lacks those endpoints.
	Elsewhere bool `json:"elsewhere,omitempty"`
	// Bundle is the lowest of the addresses that must share a node with this one, as a dual-stack Service's do.
	Bundle netip.Addr `json:"bundle,omitzero"`
}

// IsServicePool reports whether Plan made a pool of that name for Services' addresses.
func IsServicePool(name string) bool { return strings.HasPrefix(name, servicePoolPrefix) }

// RoomForLoans is how many addresses Services may have, given those that the pools list.
func (d Document) RoomForLoans() int {
	room := MaxAddresses
	for _, pool := range d.Pools {
		room -= len(pool.Addresses)
	}
	return room
}

// lentAddresses are the loans that a config covers, by pool and then by Loan.Local.
type lentAddresses map[string]map[string][]Loan

// sortLoans drops what no pool lends, so that writing a Service's status cannot claim just any address.
func sortLoans(d Document, loans []Loan) lentAddresses {
	lent, lenders := lentAddresses{}, d.Lenders()
	for _, lender := range lenders {
		// Even without a loan: peers then know this node's standing, and the check's verdict, before the first.
		lent[lender.Pool] = map[string][]Loan{"": nil}
	}
	room := d.RoomForLoans()
	for _, loan := range loans {
		if pool := lenders.Of(loan.Address); pool != "" && room > 0 {
			lent[pool][loan.Local] = append(lent[pool][loan.Local], loan)
			room--
		}
	}
	return lent
}

// plans returns the plan for a pool's own addresses, if it has any, and those for the addresses that it has lent.
// Keeping together spans all of them, but for an address that follows endpoints: that goes where they are.
func (lent lentAddresses) plans(own PoolPlan, together bool) (plans []PoolPlan) {
	if len(own.Pool.Addresses) > 0 {
		plans = append(plans, own)
	}
	groups := lent[own.Pool.Name]
	for _, local := range slices.Sorted(maps.Keys(groups)) {
		plan := loanPlan(own, local, groups[local])
		if together && local == "" && len(plans) > 0 { // a bundle cannot span two pools
			plans[0].Pool.Addresses = slices.Concat(own.Pool.Addresses, plan.Pool.Addresses)
		} else {
			plans = append(plans, plan)
		}
	}
	for i := range plans {
		if pool := &plans[i].Pool; together && len(pool.Addresses) > 1 {
			pool.Bundles = [][]netip.Addr{pool.Addresses}
		}
	}
	return plans
}

// loanPlan has the settings of the pool that lent the addresses, but not its implicit check.
func loanPlan(lender PoolPlan, local string, loans []Loan) PoolPlan {
	plan := PoolPlan{Pool: lender.Pool, Local: local != ""}
	if !lender.Implicit {
		plan.Check = lender.Check
	}
	plan.Pool.Name, plan.Pool.Addresses = servicePoolPrefix+lender.Pool.Name, nil
	if plan.Local {
		plan.Pool.Name += ":" + local
	}
	s := standing{lender.Pool.Fit, lender.Pool.Why}
	bundles := map[netip.Addr][]netip.Addr{}
	for _, loan := range loans {
		plan.Pool.Addresses = append(plan.Pool.Addresses, loan.Address)
		if loan.Bundle.IsValid() {
			bundles[loan.Bundle] = append(bundles[loan.Bundle], loan.Address)
		}
		if loan.Elsewhere {
			s.lower(vip.Excluded, "has no ready endpoint of "+local)
		}
	}
	for _, lowest := range slices.SortedFunc(maps.Keys(bundles), netip.Addr.Compare) {
		if len(bundles[lowest]) > 1 { // the other may be in another pool, for the moment after an edit
			plan.Pool.Bundles = append(plan.Pool.Bundles, bundles[lowest])
		}
	}
	plan.Pool.Fit, plan.Pool.Why = s.fit, s.why
	return plan
}
