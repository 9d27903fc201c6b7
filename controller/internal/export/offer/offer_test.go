package offer

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func tcp(name string, number int32) Port {
	return Port{Name: name, Socket: Socket{corev1.ProtocolTCP, number}}
}

func sample() *Offer {
	http := tcp("http", 80)
	return &Offer{
		ID: ID{MCS, "shop", "web"}, Cluster: "east", Created: 100,
		Terms: Terms{Ports: []Port{http}, Families: []corev1.IPFamily{corev1.IPv4Protocol}},
		Groups: []Group{{
			Family: corev1.IPv4Protocol, Routes: []Route{{http.Socket, 8080}},
			Endpoints: []Endpoint{{Address: netip.MustParseAddr("10.1.0.1"), Host: "web-0", Ready: true, Node: "node-1"}},
		}},
	}
}

func TestTheOldestWinsAndTheClusterIDBreaksATie(t *testing.T) {
	from := func(cluster string, created int64, ports ...Port) *Offer {
		o := sample()
		o.Cluster, o.Created, o.Ports, o.Labels = cluster, created, ports, map[string]string{"from": cluster}
		return o
	}
	a := from("a", 101, tcp("http", 82), tcp("admin", 90))
	b := from("b", 100, tcp("http", 80))
	c := from("c", 100, tcp("web", 80), tcp("", 70), tcp("admin", 91))
	for _, offers := range [][]*Offer{{a, b, c}, {c, b, a}, {a, c, b}} {
		s := Merge(offers)
		if got, want := fmt.Sprint(s.Labels, s.Ports), fmt.Sprint(b.Labels, []Port{tcp("http", 80), tcp("", 70), tcp("admin", 91)}); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestSeveralPortsEachGetANameOfTheirOwn(t *testing.T) {
	var names []string
	for _, port := range Named([]Port{tcp("", 80), tcp("tcp-80", 81), tcp("web", 82), tcp("web", 83)}) {
		names = append(names, port.Name)
	}
	if got := fmt.Sprint(names); got != "[tcp-80-2 tcp-80 web tcp-83]" {
		t.Error(got)
	}
}

func TestAPeersOfferIsChecked(t *testing.T) {
	object, _ := sample().ConfigMap("holdfast-system")
	good := object.Data[field]
	if o, err := FromConfigMap("west", object); err != nil || o.Cluster != "west" || o.Text() != good || strings.Contains(good, "node-1") {
		t.Fatalf("%s gives %+v, %v", good, o, err)
	}
	for _, test := range []struct{ old, new, want string }{
		{`{`, `[`, "not an offer"},
		{`"shop"`, `"kube-system"`, "another service's"},
		{`"shop"`, `"../x"`, "name or namespace"},
		{`"web"`, `"a.b"`, "name or namespace"},
		{`"created":100`, `"created":-1`, "time of creation"},
		{`"created"`, `"slice":"red","created"`, "slice or type"},
		{`"port":80`, `"port":0`, "a port is not"},
		{`"TCP"`, `"HTTP"`, "a port is not"},
		{`"target":8080`, `"target":65536`, "endpoint's port"},
		{`["IPv4"]`, `[]`, "IP families"},
		{`"created"`, `"affinitySeconds":5,"created"`, "session affinity"},
		{`"created"`, `"trafficPolicy":"Far","created"`, "traffic policy"},
		{`"created"`, `"labels":{"a b":""},"created"`, "labels or annotations"},
		{`"web-0"`, `"*"`, "endpoint's name"},
		{`10.1.0.1`, `127.0.0.1`, "routable"},
		{`10.1.0.1`, `169.254.0.7`, "routable"},
		{`10.1.0.1`, `224.0.0.1`, "routable"},
		{`10.1.0.1`, `fd00::1`, "routable"},
		{`10.1.0.1`, ``, "routable"},
	} {
		object.Data[field] = strings.Replace(good, test.old, test.new, 1)
		if _, err := FromConfigMap("west", object); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s in place of %s: %v, want %q", test.new, test.old, err, test.want)
		}
	}
}

func TestEqualOffersHaveEqualText(t *testing.T) {
	group := func(endpoints ...Endpoint) Group { return Group{Family: corev1.IPv4Protocol, Endpoints: endpoints} }
	ready, other := Endpoint{Address: netip.MustParseAddr("10.1.0.1"), Ready: true}, Endpoint{Address: netip.MustParseAddr("10.1.0.2")}
	a := &Offer{Groups: []Group{group(other, Endpoint{Address: ready.Address}), group(), group(ready)}}
	b := &Offer{Groups: []Group{group(ready, other)}}
	if a.Normalize(); a.Text() != b.Text() {
		t.Errorf("got %s, want %s", a.Text(), b.Text())
	}
}

func TestAHugeOfferIsCutToFit(t *testing.T) {
	const count = 30000
	o, address := sample(), netip.MustParseAddr("10.2.0.0")
	for range count - 1 {
		address = address.Next()
		o.Groups[0].Endpoints = append(o.Groups[0].Endpoints, Endpoint{Address: address, Ready: true, Serving: true})
	}
	object, omitted := o.ConfigMap("holdfast-system")
	read, err := FromConfigMap("east", object)
	if err != nil {
		t.Fatal(err)
	}
	if kept := len(read.Groups[0].Endpoints); len(object.Data[field]) > 1<<20 || kept < 15000 || kept+omitted != count || len(o.Groups[0].Endpoints) != count {
		t.Errorf("%d bytes hold %d endpoints, and %d are omitted", len(object.Data[field]), kept, omitted)
	}
}
