package nameserver

import (
	"net/netip"
	"strings"

	"github.com/miekg/dns"

	"holdfast.dev/holdfast/controller/zone"
)

const (
	// ttl is short for denials too, since a name is often asked for just before it exists.
	ttl = 5
	// maxDatagram passes any path without fragments.
	maxDatagram = 1232
)

// authority is one zone, ready for lookups.
type authority struct {
	apex string
	// names also has those that merely have names below them, without addresses. It is nil while they are unknown.
	names map[string][]netip.Addr
}

func newAuthority(z zone.Zone) authority {
	a := authority{apex: dns.CanonicalName(z.Domain)}
	if z.Hosts == nil {
		return a
	}
	a.names = map[string][]netip.Addr{a.apex: nil}
	for host, addresses := range z.Hosts {
		name := dns.CanonicalName(host)
		if !dns.IsSubDomain(a.apex, name) {
			continue
		}
		a.names[name] = addresses
		// NXDOMAIN for a parent would deny all that is below it (RFC 8020).
		for len(name) > len(a.apex) {
			_, name, _ = strings.Cut(name, ".")
			if _, known := a.names[name]; !known {
				a.names[name] = nil
			}
		}
	}
	return a
}

func header(name string, kind uint16) dns.RR_Header {
	return dns.RR_Header{Name: name, Rrtype: kind, Class: dns.ClassINET, Ttl: ttl}
}

// soa has a fixed serial, because the zone is never transferred.
func (a authority) soa(name string) dns.RR {
	return &dns.SOA{
		Hdr: header(name, dns.TypeSOA), Ns: a.apex, Mbox: "hostmaster." + a.apex,
		Serial: 1, Refresh: 3600, Retry: 600, Expire: 86400, Minttl: ttl,
	}
}

// records repeats the name as it was asked, since resolvers vary its case to detect forgeries.
func (a authority) records(question dns.Question) (records []dns.RR) {
	name := dns.CanonicalName(question.Name)
	wants := func(kind uint16) bool { return question.Qtype == kind || question.Qtype == dns.TypeANY }
	if name == a.apex && wants(dns.TypeSOA) {
		records = append(records, a.soa(question.Name))
	}
	if name == a.apex && wants(dns.TypeNS) {
		records = append(records, &dns.NS{Hdr: header(question.Name, dns.TypeNS), Ns: a.apex})
	}
	for _, address := range a.names[name] {
		switch {
		case address.Is4() && wants(dns.TypeA):
			records = append(records, &dns.A{Hdr: header(question.Name, dns.TypeA), A: address.AsSlice()})
		case address.Is6() && wants(dns.TypeAAAA):
			records = append(records, &dns.AAAA{Hdr: header(question.Name, dns.TypeAAAA), AAAA: address.AsSlice()})
		}
	}
	return records
}

// closest returns the innermost zone that holds the name.
func closest(zones []authority, name string) (best authority, found bool) {
	for _, a := range zones {
		if dns.IsSubDomain(a.apex, name) && len(a.apex) > len(best.apex) {
			best, found = a, true
		}
	}
	return best, found
}

func answer(zones []authority, query *dns.Msg, datagram bool) *dns.Msg {
	reply, size := new(dns.Msg).SetReply(query), dns.MinMsgSize
	edns := query.IsEdns0()
	if edns != nil {
		reply.SetEdns0(maxDatagram, edns.Do())
		size = min(int(edns.UDPSize()), maxDatagram)
	}
	switch {
	case edns != nil && edns.Version() != 0:
		reply.Rcode = dns.RcodeBadVers
	case query.Opcode != dns.OpcodeQuery:
		reply.Rcode = dns.RcodeNotImplemented
	case len(query.Question) != 1:
		reply.Rcode = dns.RcodeFormatError
	default:
		resolve(zones, query.Question[0], reply)
	}
	if !datagram {
		size = dns.MaxMsgSize
	}
	reply.Truncate(size)
	return reply
}

func resolve(zones []authority, question dns.Question, reply *dns.Msg) {
	name := dns.CanonicalName(question.Name)
	a, ours := closest(zones, name)
	switch {
	case !ours, question.Qclass != dns.ClassINET && question.Qclass != dns.ClassANY, question.Qtype == dns.TypeAXFR, question.Qtype == dns.TypeIXFR:
		reply.Rcode = dns.RcodeRefused
	case a.names == nil:
		reply.Rcode = dns.RcodeServerFailure // a denial would be cached
	default:
		reply.Authoritative = true
		if reply.Answer = a.records(question); len(reply.Answer) == 0 {
			reply.Ns = []dns.RR{a.soa(a.apex)}
		}
		if _, exists := a.names[name]; !exists {
			reply.Rcode = dns.RcodeNameError
		}
	}
}
