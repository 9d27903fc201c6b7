package nameserver

import (
	"math/rand/v2"
	"net/netip"
	"strings"

	"github.com/miekg/dns"
)

const (
	// ttl is short for denials too, since a name is often asked for just before it exists.
	ttl = 5
	// weight is the same for every target. Zero would tell clients not to spread their load (RFC 2782).
	weight = 100
)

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
func (a authority) records(question dns.Question) (answers, additional []dns.RR, exists bool) {
	name := dns.CanonicalName(question.Name)
	wants := func(kind uint16) bool { return question.Qtype == kind || question.Qtype == dns.TypeANY }
	found, exists := a.find(strings.TrimSuffix(name, "."), wants(dns.TypeSRV))

	var set, extra recordSet
	if name == a.apex && wants(dns.TypeSOA) {
		set.records = append(set.records, a.soa(question.Name))
	}
	if name == a.apex && wants(dns.TypeNS) {
		set.records = append(set.records, &dns.NS{Hdr: header(question.Name, dns.TypeNS), Ns: a.apex})
	}
	if found.text != "" && wants(dns.TypeTXT) {
		set.records = append(set.records, &dns.TXT{Hdr: header(question.Name, dns.TypeTXT), Txt: []string{found.text}})
	}
	// Most clients take the first address, so the order spreads them.
	for _, i := range rand.Perm(len(found.addresses)) {
		if address := found.addresses[i]; address.Is4() && wants(dns.TypeA) || address.Is6() && wants(dns.TypeAAAA) {
			set.addAddress(question.Name, address)
		}
	}
	if wants(dns.TypeSRV) {
		for _, to := range found.targets {
			if set.isNew(recordKey{name: to.name, port: to.port}) {
				set.records = append(set.records, &dns.SRV{Hdr: header(question.Name, dns.TypeSRV), Weight: weight, Port: to.port, Target: to.name})
			}
			for _, address := range to.addresses {
				extra.addAddress(to.name, address)
			}
		}
	}
	return set.records, extra.records, exists
}

// recordSet is a section of a message, in which no record may be repeated (RFC 2181, section 5).
type recordSet struct {
	records []dns.RR
	seen    map[recordKey]bool
}

type recordKey struct {
	name    string
	address netip.Addr
	port    uint16
}

func (s *recordSet) isNew(key recordKey) bool {
	if s.seen[key] {
		return false
	}
	if s.seen == nil {
		s.seen = map[recordKey]bool{}
	}
	s.seen[key] = true
	return true
}

func (s *recordSet) addAddress(name string, address netip.Addr) {
	switch {
	case !s.isNew(recordKey{name: name, address: address}):
	case address.Is4():
		s.records = append(s.records, &dns.A{Hdr: header(name, dns.TypeA), A: address.AsSlice()})
	case address.Is6():
		s.records = append(s.records, &dns.AAAA{Hdr: header(name, dns.TypeAAAA), AAAA: address.AsSlice()})
	}
}
