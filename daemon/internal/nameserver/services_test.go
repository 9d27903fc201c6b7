package nameserver

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"holdfast.dev/holdfast/controller/zone"
)

const suffix = ".shop.svc.clusterset.local"

var ports = []zone.Port{{Name: "dns", Protocol: "UDP", Number: 53}, {Name: "dns-tcp", Protocol: "TCP", Number: 53}, {Protocol: "SCTP", Number: 9}}

func addresses(texts ...string) (all []netip.Addr) {
	for _, text := range texts {
		all = append(all, netip.MustParseAddr(text))
	}
	return all
}

func headless(endpoints int) *zone.Service {
	service := new(zone.Service)
	for i := range endpoints {
		address := netip.AddrFrom4([4]byte{198, 18, byte(i >> 8), byte(i)})
		service.Endpoints = append(service.Endpoints, zone.Endpoint{Name: fmt.Sprintf("p%d.east", i), Addresses: []netip.Addr{address}, Ports: ports[:1]})
	}
	return service
}

// brief gives the sorted contents of the records.
func brief(records []dns.RR) (contents []string) {
	for _, record := range records {
		contents = append(contents, strings.ReplaceAll(strings.TrimPrefix(record.String(), record.Header().String()), suffix+".", ""))
	}
	slices.Sort(contents)
	return contents
}

func TestServices(t *testing.T) {
	server, address, _ := listen(t)
	stored, err := json.Marshal([]zone.Zone{{
		Domain: "clusterset.local",
		Texts:  map[string]string{"dns-version.clusterset.local": "1.0.0"},
		Services: map[string]*zone.Service{
			"web" + suffix:  {Addresses: addresses("192.0.2.1", "2001:db8::1"), Ports: ports},
			"idle" + suffix: {Ports: ports},
			"db" + suffix: {Endpoints: []zone.Endpoint{
				{Name: "a.east", Addresses: addresses("192.0.2.2"), Ports: ports[:2]},
				{Name: "a.east", Addresses: addresses("2001:db8::2"), Ports: ports[:2]},
				{Name: "a.west.eu", Addresses: addresses("192.0.2.3"), Ports: ports[:1]},
				{Name: strings.Repeat("x", 64) + ".east", Addresses: addresses("192.0.2.3"), Ports: ports},
			}},
		},
	}, {Domain: "slice.local", Services: map[string]*zone.Service{}}})
	if err != nil {
		t.Fatal(err)
	}
	var zones []zone.Zone
	if err := json.Unmarshal(stored, &zones); err != nil {
		t.Fatal(err)
	}
	server.SetZones(zones)

	const empty, absent = "NOERROR [] []", "NXDOMAIN [] []"
	for _, test := range []struct {
		name string
		kind uint16
		want string
	}{
		{"web" + suffix, dns.TypeA, "NOERROR [192.0.2.1] []"},
		{"WEB" + suffix, dns.TypeAAAA, "NOERROR [2001:db8::1] []"},
		{"web" + suffix, dns.TypeSRV, "NOERROR [0 100 53 web 0 100 9 web] [192.0.2.1 2001:db8::1]"},
		{"_dns._UDP.web" + suffix, dns.TypeSRV, "NOERROR [0 100 53 web] [192.0.2.1 2001:db8::1]"},
		{"_dns._udp.web" + suffix, dns.TypeA, empty},
		{"_udp.web" + suffix, dns.TypeSRV, empty},
		{"_dns._tcp.web" + suffix, dns.TypeSRV, absent},
		{"_._sctp.web" + suffix, dns.TypeSRV, absent},
		{"_sctp.web" + suffix, dns.TypeSRV, absent},
		{"east.web" + suffix, dns.TypeA, absent},
		{"db" + suffix, dns.TypeA, "NOERROR [192.0.2.2 192.0.2.3] []"},
		{"db" + suffix, dns.TypeSRV, "NOERROR [0 100 53 a.east.db 0 100 53 a.west.eu.db] [192.0.2.2 192.0.2.3 2001:db8::2]"},
		{"_dns-tcp._tcp.db" + suffix, dns.TypeSRV, "NOERROR [0 100 53 a.east.db] [192.0.2.2 2001:db8::2]"},
		{"a.east.db" + suffix, dns.TypeANY, "NOERROR [192.0.2.2 2001:db8::2] []"},
		{"a.west.eu.db" + suffix, dns.TypeAAAA, empty},
		{"east.db" + suffix, dns.TypeA, absent},
		{`a\.east.db` + suffix, dns.TypeA, absent},
		{`a.east\.db` + suffix, dns.TypeA, absent},
		{"idle" + suffix, dns.TypeA, absent},
		{"_dns._udp.idle" + suffix, dns.TypeSRV, absent},
		{suffix[1:], dns.TypeA, empty},
		{"svc.clusterset.local", dns.TypeA, empty},
		{"other.svc.clusterset.local", dns.TypeA, absent},
		{"dns-version.clusterset.local", dns.TypeTXT, `NOERROR ["1.0.0"] []`},
		{"dns-version.clusterset.local", dns.TypeA, empty},
		{"web.shop.svc.slice.local", dns.TypeA, absent},
	} {
		reply := ask(t, "udp", address, new(dns.Msg).SetQuestion(test.name+".", test.kind))
		if got := fmt.Sprint(dns.RcodeToString[reply.Rcode], " ", brief(reply.Answer), brief(reply.Extra)); got != test.want {
			t.Errorf("%s %s:\n got %s\nwant %s", test.name, dns.TypeToString[test.kind], got, test.want)
		}
	}
}

func TestLargeServices(t *testing.T) {
	server, address, _ := listen(t)
	server.SetZones([]zone.Zone{{Domain: "clusterset.local", Services: map[string]*zone.Service{
		"few" + suffix: headless(7), "many" + suffix: headless(300), "huge" + suffix: headless(5000),
	}}})
	srv := func(network, name string) *dns.Msg {
		return ask(t, network, address, new(dns.Msg).SetQuestion(name+suffix+".", dns.TypeSRV))
	}
	if reply := srv("udp", "few"); reply.Truncated || len(reply.Answer) != 7 || len(reply.Extra) != 0 {
		t.Errorf("when only the addresses do not fit: %s", reply)
	}
	if reply := srv("udp", "many"); !reply.Truncated {
		t.Errorf("when the targets do not fit: %s", reply)
	}
	if reply := srv("tcp", "many"); reply.Truncated || len(reply.Answer) != 300 || len(reply.Extra) != 300 {
		t.Errorf("over TCP: %d targets and %d addresses", len(reply.Answer), len(reply.Extra))
	}
	if reply := srv("tcp", "huge"); !reply.Truncated || len(reply.Answer) < 1000 {
		t.Errorf("beyond the size of a message: %d targets", len(reply.Answer))
	}
	first := map[string]bool{}
	for range 30 {
		first[ask(t, "udp", address, new(dns.Msg).SetQuestion("few"+suffix+".", dns.TypeA)).Answer[0].String()] = true
	}
	if len(first) < 2 {
		t.Errorf("the first address is always %v", first)
	}
}

func BenchmarkOneChangeAmong1000(b *testing.B) {
	server, services := New(slog.New(slog.DiscardHandler)), map[string]*zone.Service{}
	for i := range 1000 {
		services[fmt.Sprint("s", i, suffix)] = headless(5)
	}
	query := new(dns.Msg).SetQuestion("s0"+suffix+".", dns.TypeA)
	for i := 0; b.Loop(); i++ {
		services = maps.Clone(services)
		services["s0"+suffix] = headless(1 + i%2)
		server.SetZones([]zone.Zone{{Domain: "clusterset.local", Services: services}})
		if reply := answer(*server.zones.Load(), query, true); len(reply.Answer) != 1+i%2 {
			b.Fatal(reply)
		}
	}
}
