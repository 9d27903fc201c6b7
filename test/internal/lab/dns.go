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
	addrs, err := h.ResolveAll(network, server, name)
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
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	conn, err := h.DialContext(ctx, network+"4", server.String())
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	reply, _, err := new(dns.Client).ExchangeWithConnContext(ctx, new(dns.Msg).SetQuestion(dns.Fqdn(name), dns.TypeA), &dns.Conn{Conn: conn})
	if err != nil {
		return nil, err
	}
	if reply.Authoritative && reply.Rcode == dns.RcodeNameError {
		return nil, nil
	}
	var addrs []netip.Addr
	for _, record := range reply.Answer {
		if a, ok := record.(*dns.A); ok {
			addrs = append(addrs, netip.AddrFrom4([4]byte(a.A.To4())))
		}
	}
	if !reply.Authoritative || reply.Truncated || len(addrs) == 0 || len(addrs) != len(reply.Answer) {
		return nil, fmt.Errorf("%s answered %s", server, reply)
	}
	slices.SortFunc(addrs, netip.Addr.Compare)
	return addrs, nil
}
