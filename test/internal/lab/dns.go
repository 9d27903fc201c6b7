package lab

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/miekg/dns"
)

// Resolve asks one server, over "udp" or "tcp", for a name's address. It is the zero value if the name does not exist.
func (h *Host) Resolve(network string, server netip.AddrPort, name string) (netip.Addr, error) {
	return h.resolveOne(network, server, name, dns.TypeA)
}

// Resolve6 is [Host.Resolve] for the IPv6 address.
func (h *Host) Resolve6(network string, server netip.AddrPort, name string) (netip.Addr, error) {
	return h.resolveOne(network, server, name, dns.TypeAAAA)
}

func (h *Host) resolveOne(network string, server netip.AddrPort, name string, kind uint16) (netip.Addr, error) {
	addrs, err := h.resolve(network, server, name, kind)
	if err != nil || len(addrs) == 0 {
		return netip.Addr{}, err
	}
	if len(addrs) > 1 {
		return netip.Addr{}, fmt.Errorf("%s answered %v for %s, want one address", server, addrs, name)
	}
	return addrs[0], nil
}

// ResolveAll is [Host.Resolve] for a name with any number of IPv4 addresses, which it sorts.
func (h *Host) ResolveAll(network string, server netip.AddrPort, name string) ([]netip.Addr, error) {
	return h.resolve(network, server, name, dns.TypeA)
}

func (h *Host) resolve(network string, server netip.AddrPort, name string, kind uint16) ([]netip.Addr, error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	conn, err := h.DialContext(ctx, network, server.String())
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	reply, _, err := new(dns.Client).ExchangeWithConnContext(ctx, new(dns.Msg).SetQuestion(dns.Fqdn(name), kind), &dns.Conn{Conn: conn})
	if err != nil {
		return nil, err
	}
	if reply.Authoritative && reply.Rcode == dns.RcodeNameError {
		return nil, nil
	}
	var addrs []netip.Addr
	for _, record := range reply.Answer {
		if record.Header().Rrtype == kind {
			addrs = append(addrs, netip.MustParseAddr(dns.Field(record, 1)))
		}
	}
	if !reply.Authoritative || reply.Truncated || len(addrs) == 0 || len(addrs) != len(reply.Answer) {
		return nil, fmt.Errorf("%s answered %s", server, reply)
	}
	slices.SortFunc(addrs, netip.Addr.Compare)
	return addrs, nil
}
