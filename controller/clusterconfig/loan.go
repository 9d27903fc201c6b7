package clusterconfig

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	"holdfast.dev/holdfast/healthcheck"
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

// plans returns the pools of the addresses that a pool has lent, given the plan for its own.
func (lent lentAddresses) plans(lender PoolPlan) (plans []PoolPlan) {
	if lender.Implicit {
		lender.Check = healthcheck.Target{}
	}
	groups := lent[lender.Pool.Name]
	for _, local := range slices.Sorted(maps.Keys(groups)) {
		s := standing{lender.Pool.Fit, lender.Pool.Why}
		name := servicePoolPrefix + lender.Pool.Name
		if local != "" {
			name += ":" + local
		}
		var addresses []netip.Addr
		for _, loan := range groups[local] {
			addresses = append(addresses, loan.Address)
			if loan.Elsewhere {
				s.lower(vip.Excluded, "has no ready endpoint of "+local)
			}
		}
		plans = append(plans, PoolPlan{
			Pool: vip.Pool{Name: name, Addresses: addresses, Fit: s.fit, Why: s.why}, Check: lender.Check, Local: local != "",
		})
	}
	return plans
}
