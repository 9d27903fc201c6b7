package nameserver

import (
	"slices"

	"github.com/miekg/dns"
)

// maxDatagram passes any path without fragments.
const maxDatagram = 1232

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
	fit(reply, size)
	return reply
}

// fit drops the additional addresses first, which is no reason to ask again over TCP (RFC 2181, section 9).
func fit(reply *dns.Msg, size int) {
	reply.Compress = true
	if reply.Len() > max(size, dns.MinMsgSize) {
		reply.Extra = slices.DeleteFunc(reply.Extra, func(record dns.RR) bool { return record.Header().Rrtype != dns.TypeOPT })
	}
	reply.Truncate(size)
}

func resolve(zones []authority, question dns.Question, reply *dns.Msg) {
	name := dns.CanonicalName(question.Name)
	a, ours := closest(zones, name)
	switch {
	case !ours, question.Qclass != dns.ClassINET && question.Qclass != dns.ClassANY, question.Qtype == dns.TypeAXFR, question.Qtype == dns.TypeIXFR:
		reply.Rcode = dns.RcodeRefused
	case !a.Known():
		reply.Rcode = dns.RcodeServerFailure // a denial would be cached
	default:
		answers, additional, exists := a.records(question)
		reply.Authoritative, reply.Answer, reply.Extra = true, answers, append(additional, reply.Extra...)
		if len(answers) == 0 {
			reply.Ns = []dns.RR{a.soa(a.apex)}
		}
		if !exists {
			reply.Rcode = dns.RcodeNameError
		}
	}
}
