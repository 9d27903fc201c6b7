package lab

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	"github.com/miekg/dns"
)

// Resolve asks one server, over "udp" or "tcp", for a name's address. It is the zero value if the name does not exist.
func (h *Host) Resolve(network string, server netip.AddrPort, name string) (netip.Addr, error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	conn, err := h.DialContext(ctx, network+"4", server.String())
	if err != nil {
		return netip.Addr{}, err
	}
	defer conn.Close()
	reply, _, err := new(dns.Client).ExchangeWithConnContext(ctx, new(dns.Msg).SetQuestion(dns.Fqdn(name), dns.TypeA), &dns.Conn{Conn: conn})
	if err != nil {
		return netip.Addr{}, err
	}
	if reply.Authoritative && reply.Rcode == dns.RcodeNameError {
		return netip.Addr{}, nil
	}
	if reply.Authoritative && len(reply.Answer) == 1 {
		if record, ok := reply.Answer[0].(*dns.A); ok {
			return netip.ParseAddr(record.A.String())
		}
	}
	return netip.Addr{}, fmt.Errorf("%s answered %s", server, reply)
}
