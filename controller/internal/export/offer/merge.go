package offer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Service is what the offers of one ID form.
type Service struct {
	// Offers is not empty, and is in order of precedence.
	Offers []*Offer
	// Terms are those of the first offer, with the ports and families of all.
	Terms
}

// Compare puts the oldest offer first. Clocks give only seconds, so the cluster id breaks a tie.
func Compare(a, b *Offer) int {
	return cmp.Or(cmp.Compare(a.Created, b.Created), cmp.Compare(a.Cluster, b.Cluster))
}

// Merge gives every cluster the same result for the same offers. It is nil if there are none.
func Merge(offers []*Offer) *Service {
	if len(offers) == 0 {
		return nil
	}
	s := &Service{Offers: slices.SortedFunc(slices.Values(offers), Compare)}
	s.Terms = s.Offers[0].Terms
	s.Ports, s.Families = nil, nil
	for _, o := range s.Offers {
		for _, port := range o.Ports {
			// KubeSlice lets several ports go without a name, or share one.
			taken := func(p Port) bool { return p.Socket == port.Socket || o.Front == MCS && p.Name == port.Name }
			if len(s.Ports) < MaxPorts && !slices.ContainsFunc(s.Ports, taken) {
				s.Ports = append(s.Ports, port)
			}
		}
		for _, family := range o.Families {
			if !slices.Contains(s.Families, family) {
				s.Families = append(s.Families, family)
			}
		}
	}
	return s
}

// Named returns the ports as a Service or an EndpointSlice needs them: if there are several, each has a name of its own.
func Named(ports []Port) []Port {
	named := slices.Clone(ports)
	for i, port := range named {
		has := func(name string) func(Port) bool { return func(p Port) bool { return p.Name == name } }
		if len(named) == 1 || port.Name != "" && !slices.ContainsFunc(named[:i], has(port.Name)) {
			continue
		}
		base := fmt.Sprintf("%s-%d", strings.ToLower(string(port.Protocol)), port.Number)
		name := base
		for n := 2; slices.ContainsFunc(named, has(name)); n++ {
			name = fmt.Sprintf("%s-%d", base, n)
		}
		named[i].Name = name
	}
	return named
}
