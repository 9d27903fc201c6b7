package nameserver

import (
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"holdfast.dev/holdfast/controller/zone"
)

func listen(t *testing.T) (server *Server, address string, stop func()) {
	t.Helper()
	var many []netip.Addr
	for i := range 50 {
		many = append(many, netip.AddrFrom4([4]byte{192, 0, 2, byte(i)}))
	}
	server = New(slog.New(slog.DiscardHandler))
	server.SetZones([]zone.Zone{
		{Domain: "access.internal", Hosts: map[string][]netip.Addr{"web.shop.access.internal": many[1:2], "many.shop.access.internal": many}},
		{Domain: "inner.access.internal", Hosts: map[string][]netip.Addr{}},
		{Domain: "unknown.internal"},
	})
	for range 20 { // a port that is free for TCP may not be for UDP
		free, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		free.Close()
		if stop, err := server.Listen(t.Context(), free.Addr().String()); err == nil {
			t.Cleanup(stop)
			return server, free.Addr().String(), stop
		}
	}
	t.Fatal("no free port")
	return nil, "", nil
}

func ask(t *testing.T, network, address string, query *dns.Msg) *dns.Msg {
	t.Helper()
	reply, _, err := (&dns.Client{Net: network}).Exchange(query, address)
	if err != nil {
		t.Fatal(err)
	}
	return reply
}

func TestAnswers(t *testing.T) {
	_, address, _ := listen(t)
	const soa = "access.internal. 5 IN SOA access.internal. hostmaster.access.internal. 1 3600 600 86400 5"
	for _, test := range []struct {
		name string
		kind uint16
		want string
	}{
		{"web.shop.access.internal.", dns.TypeA, "NOERROR true [web.shop.access.internal. 5 IN A 192.0.2.1] []"},
		{"wEb.SHOP.Access.internal.", dns.TypeANY, "NOERROR true [wEb.SHOP.Access.internal. 5 IN A 192.0.2.1] []"},
		{"web.shop.access.internal.", dns.TypeAAAA, "NOERROR true [] [" + soa + "]"},
		{"shop.access.internal.", dns.TypeA, "NOERROR true [] [" + soa + "]"},
		{"access.internal.", dns.TypeSOA, "NOERROR true [" + soa + "] []"},
		{"access.internal.", dns.TypeNS, "NOERROR true [access.internal. 5 IN NS access.internal.] []"},
		{"db.shop.access.internal.", dns.TypeA, "NXDOMAIN true [] [" + soa + "]"},
		{"x.web.shop.access.internal.", dns.TypeA, "NXDOMAIN true [] [" + soa + "]"},
		{`web\.shop.access.internal.`, dns.TypeA, "NXDOMAIN true [] [" + soa + "]"},
		{"x.inner.access.internal.", dns.TypeA, "NXDOMAIN true [] [" + strings.ReplaceAll(soa, "access", "inner.access") + "]"},
		{"x.unknown.internal.", dns.TypeA, "SERVFAIL false [] []"},
		{"noaccess.internal.", dns.TypeA, "REFUSED false [] []"},
		{".", dns.TypeNS, "REFUSED false [] []"},
		{"access.internal.", dns.TypeAXFR, "REFUSED false [] []"},
	} {
		for _, network := range []string{"udp", "tcp"} {
			reply := ask(t, network, address, new(dns.Msg).SetQuestion(test.name, test.kind))
			got := strings.Join(strings.Fields(fmt.Sprintln(dns.RcodeToString[reply.Rcode], reply.Authoritative, reply.Answer, reply.Ns)), " ")
			if got != test.want || reply.RecursionAvailable {
				t.Errorf("%s %s over %s:\n got %s\nwant %s", test.name, dns.TypeToString[test.kind], network, got, test.want)
			}
		}
	}
}

func TestSizesAndOddQueries(t *testing.T) {
	_, address, _ := listen(t)
	query := new(dns.Msg).SetQuestion("many.shop.access.internal.", dns.TypeA)
	if reply := ask(t, "udp", address, query); !reply.Truncated || reply.IsEdns0() != nil {
		t.Errorf("without EDNS: %s", reply)
	}
	if reply := ask(t, "tcp", address, query); len(reply.Answer) != 50 {
		t.Errorf("over TCP: %s", reply)
	}
	if reply := ask(t, "udp", address, query.SetEdns0(4096, false)); len(reply.Answer) != 50 || reply.IsEdns0() == nil {
		t.Errorf("with EDNS: %s", reply)
	}
	query.IsEdns0().SetVersion(1)
	for want, odd := range map[int]*dns.Msg{
		dns.RcodeBadVers:        query,
		dns.RcodeFormatError:    {},
		dns.RcodeNotImplemented: new(dns.Msg).SetNotify("access.internal."),
		dns.RcodeRefused:        {Question: []dns.Question{{Name: "access.internal.", Qtype: dns.TypeTXT, Qclass: dns.ClassCHAOS}}},
	} {
		if reply := ask(t, "udp", address, odd); reply.Rcode != want {
			t.Errorf("want code %d, got %s", want, reply)
		}
	}
}

func TestStopFreesThePorts(t *testing.T) {
	server, address, stop := listen(t)
	if _, err := server.Listen(t.Context(), address); err == nil {
		t.Fatal("the ports were not taken")
	}
	idle, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	defer idle.Close()
	for range 20 {
		stop()
		if stop, err = server.Listen(t.Context(), address); err != nil {
			t.Fatal(err)
		}
	}
	defer stop()
	ask(t, "udp", address, new(dns.Msg).SetQuestion("access.internal.", dns.TypeSOA))
}
