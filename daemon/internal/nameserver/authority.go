package nameserver

import (
	"net/netip"
	"strings"

	"github.com/miekg/dns"

	"holdfast.dev/holdfast/controller/zone"
)

// authority is one zone, ready for lookups. Records are made for each query, so that a change of the zone costs little.
type authority struct {
	zone.Zone
	apex string
	// parents has the names with others below them. NXDOMAIN for one would deny all of those (RFC 8020).
	parents map[string]bool
}

// node is what one name has.
type node struct {
	addresses []netip.Addr
	targets   []target
	text      string
}

// target is the content of an SRV record, and the addresses that go with it.
type target struct {
	name      string
	port      uint16
	addresses []netip.Addr
}

func newAuthority(z zone.Zone) authority {
	a := authority{Zone: z, apex: dns.CanonicalName(z.Domain), parents: map[string]bool{z.Domain: true}}
	for name := range z.Hosts {
		a.addParents(name)
	}
	for name := range z.Services {
		a.addParents(name)
	}
	for name := range z.Texts {
		a.addParents(name)
	}
	return a
}

func (a authority) addParents(name string) {
	for _, name, _ = strings.Cut(name, "."); name != "" && !a.parents[name]; _, name, _ = strings.Cut(name, ".") {
		a.parents[name] = true
	}
}

// find takes a name in lower case, without a final dot. Targets are only gathered on request, since there may be thousands.
func (a authority) find(name string, withTargets bool) (found node, exists bool) {
	for _, start := range dns.Split(name) {
		if service := a.Services[name[start:]]; service != nil {
			found, exists = findInService(service, name[start:], strings.TrimSuffix(name[:start], "."), withTargets)
			break
		}
	}
	addresses, isHost := a.Hosts[name]
	found.addresses, found.text = append(found.addresses, addresses...), a.Texts[name]
	return found, exists || isHost || found.text != "" || a.parents[name]
}

// findInService looks up the name that has these labels before the service's. The Multi-Cluster Services API
// forbids <cluster id>.<service>, so that alone is denied although it has names below it.
func findInService(service *zone.Service, name, labels string, withTargets bool) (found node, exists bool) {
	if strings.HasPrefix(labels, "_") {
		portName, protocol, named := strings.Cut(labels[1:], "._")
		if !named {
			return node{}, len(targets(service, name, func(p zone.Port) bool { return p.Name != "" && strings.EqualFold(p.Protocol, portName) })) > 0
		}
		found.targets = targets(service, name, func(p zone.Port) bool {
			return p.Name != "" && strings.EqualFold(p.Name, portName) && strings.EqualFold(p.Protocol, protocol)
		})
		return found, len(found.targets) > 0
	}
	if labels == "" && withTargets {
		found.targets = targets(service, name, func(zone.Port) bool { return true })
	}
	if labels == "" && len(service.Addresses) > 0 {
		found.addresses = append(found.addresses, service.Addresses...)
		return found, true
	}
	for _, endpoint := range service.Endpoints {
		if labels == "" || labels == endpoint.Name {
			found.addresses = append(found.addresses, endpoint.Addresses...)
		}
	}
	return found, len(found.addresses) > 0
}

// targets may have duplicates, as when TCP and UDP share a number.
func targets(service *zone.Service, name string, wanted func(zone.Port) bool) (all []target) {
	add := func(name string, addresses []netip.Addr, ports []zone.Port) {
		// A pod's name can be too long for DNS, and one such record would spoil the whole answer.
		if _, valid := dns.IsDomainName(name); !valid || len(addresses) == 0 {
			return
		}
		for _, port := range ports {
			if wanted(port) {
				all = append(all, target{name, port.Number, addresses})
			}
		}
	}
	if len(service.Addresses) > 0 {
		add(name+".", service.Addresses, service.Ports)
		return all
	}
	for _, endpoint := range service.Endpoints {
		add(endpoint.Name+"."+name+".", endpoint.Addresses, endpoint.Ports)
	}
	return all
}
