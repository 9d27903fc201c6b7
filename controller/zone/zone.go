// Package zone describes the DNS names that controllers hand out.
package zone

import "net/netip"

// Zone is the names under one domain. Its JSON form is stored, and may only gain fields.
// Once it is published, nothing that it refers to is changed.
type Zone struct {
	// Domain is in lower case, without a final dot.
	Domain string `json:"domain"`
	// Hosts has full names, written like Domain.
	Hosts map[string][]netip.Addr `json:"hosts"`
	// Services is keyed like Hosts. One that did not change should keep its pointer, which makes a new Zone cheap.
	Services map[string]*Service `json:"services,omitzero"`
	// Texts has the content of TXT records, keyed like Hosts.
	Texts map[string]string `json:"texts,omitempty"`
}

// Known says that the names have been learnt, even if there are none.
func (z Zone) Known() bool { return z.Hosts != nil || z.Services != nil }

// Service is a name with ports, and with its endpoints' names below it. Without any address it does not exist.
type Service struct {
	// Addresses and Ports are the service's own. If it has no address, its name stands for all of its endpoints.
	Addresses []netip.Addr `json:"addresses,omitempty"`
	Ports     []Port       `json:"ports,omitempty"`
	// Endpoints has the ready ones.
	Endpoints []Endpoint `json:"endpoints,omitempty"`
}

// Endpoint is one backend of a Service. Several may share a name, such as one for each address family.
type Endpoint struct {
	// Name is in lower case and relative to the service's: <host>.<cluster id>.
	Name      string       `json:"name"`
	Addresses []netip.Addr `json:"addresses"`
	Ports     []Port       `json:"ports,omitempty"`
}

// Port is the subject of an SRV record.
type Port struct {
	// Name may be empty. Neither its case nor that of Protocol matters.
	Name     string `json:"name,omitempty"`
	Protocol string `json:"protocol"`
	Number   uint16 `json:"number"`
}
