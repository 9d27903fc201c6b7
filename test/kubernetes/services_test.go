package kubernetes

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"holdfast.dev/holdfast/test/internal/lab"
)

const (
	balancedPath = "/api/v1/namespaces/default/services/"
	ourClass     = `"loadBalancerClass":"holdfast.dev/vip"`
	localPolicy  = `"externalTrafficPolicy":"Local"`
)

// balancing is a cluster in which the test makes LoadBalancer Services.
type balancing struct{ *cluster }

func span(addrs []netip.Addr) string { return fmt.Sprintf("%s-%s", addrs[0], addrs[len(addrs)-1]) }

func lendingConfig(pools ...string) string {
	return lab.ConfigHeader + "spec: {workloadPlane: {virtualIPPools: {" + strings.Join(pools, ", ") + "}}}\n"
}

// asks returns annotations from pairs of a name after holdfast.dev/ and a value.
func asks(pairs ...any) map[string]any {
	annotations := map[string]any{}
	for pair := range slices.Chunk(pairs, 2) {
		annotations[fmt.Sprint("holdfast.dev/", pair[0])] = pair[1]
	}
	return annotations
}

// create makes a Service. Further fields of its spec are given as JSON.
func (b balancing) create(name string, port int, annotations map[string]any, fields ...string) {
	b.t.Helper()
	spec := strings.Join(append(fields, fmt.Sprintf(`"type":"LoadBalancer","ports":[{"port":%d}]`, port)), ",")
	b.must(b.api.Request(http.MethodPost, balancedPath, map[string]any{
		"metadata": map[string]any{"name": name, "annotations": annotations}, "spec": json.RawMessage("{" + spec + "}"),
	}, nil))
}

func (b balancing) annotate(name string, pairs ...any) {
	b.t.Helper()
	b.must(b.api.Request(http.MethodPatch, balancedPath+name, map[string]any{"metadata": map[string]any{"annotations": asks(pairs...)}}, nil))
}

func (b balancing) remove(names ...string) {
	b.t.Helper()
	for _, name := range names {
		b.must(b.api.Request(http.MethodDelete, balancedPath+name, nil, nil))
	}
}

func ingressOf(service corev1.Service) (addrs []netip.Addr) {
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		addrs = append(addrs, netip.MustParseAddr(ingress.IP))
	}
	return addrs
}

// says checks a Service's addresses and our condition, which is absent if the reason is empty.
func (b balancing) says(name, reason, text string, addrs ...netip.Addr) func() error {
	return func() error {
		var service corev1.Service
		if err := b.api.Get(balancedPath+name, &service); err != nil {
			return err
		}
		got := meta.FindStatusCondition(service.Status.Conditions, "holdfast.dev/Assigned")
		if !slices.Equal(ingressOf(service), addrs) || (got == nil) != (reason == "") ||
			got != nil && (got.Reason != reason || !strings.Contains(got.Message, text) || (got.Status == "True") != (reason == "Assigned")) {
			return fmt.Errorf("%s has %v and %+v, want %v and %s with %q", name, ingressOf(service), got, addrs, reason, text)
		}
		return nil
	}
}

func (b balancing) told(name, reason, text string) func() error {
	return func() error {
		var events corev1.EventList
		err := b.api.Get("/api/v1/namespaces/default/events?fieldSelector=involvedObject.name="+name+",reason="+reason, &events)
		if err == nil && !slices.ContainsFunc(events.Items, func(e corev1.Event) bool { return strings.Contains(e.Message, text) }) {
			return fmt.Errorf("%s has no %s Event with %q among %v", name, reason, text, events.Items)
		}
		return err
	}
}

// serves checks that a Service has these addresses, and that the client reaches each one's holder.
func (b balancing) serves(name string, addrs ...netip.Addr) func() error {
	return all(b.says(name, "Assigned", "", addrs...), b.reached(addrs...))
}

func (b balancing) reached(addrs ...netip.Addr) func() error {
	return func() error {
		for _, addr := range addrs {
			if holders := b.Holders(addr); len(holders) != 1 { // asking sooner would only wait for ARP
				return fmt.Errorf("%s is held by %v", addr, holders)
			}
		}
		return b.answer("http://%s/", addrs...)()
	}
}

func (b balancing) refuses(name, reason, text string, keeps ...netip.Addr) func() error {
	return all(b.says(name, reason, text, keeps...), b.told(name, reason, text))
}

// endpoints writes a Service's slice: a ready endpoint on each node given, and one that is not ready on the others.
func (b balancing) endpoints(name string, ready ...*lab.Host) {
	b.t.Helper()
	b.endpointsIn("IPv4", name, ready...)
}

func (b balancing) endpointsIn(family, service string, ready ...*lab.Host) {
	b.t.Helper()
	type object = map[string]any
	name, pod := service+"-"+strings.ToLower(family), map[string]string{"IPv4": "10.244.%d.2", "IPv6": "fd00:244::1%d"}[family]
	var endpoints []object
	for i, node := range b.nodes {
		endpoints = append(endpoints, object{
			"addresses": []string{fmt.Sprintf(pod, i)}, "nodeName": node.Name, "conditions": object{"ready": slices.Contains(ready, node)},
		})
	}
	const path = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/"
	slice := object{
		"metadata":    object{"name": name, "labels": object{"kubernetes.io/service-name": service}},
		"addressType": family, "endpoints": endpoints,
	}
	if b.api.Get(path+name, nil) != nil {
		b.must(b.api.Request(http.MethodPost, path, slice, nil))
	} else {
		b.must(b.api.Request(http.MethodPatch, path+name, slice, nil))
	}
}

func startBalancing(t *testing.T) balancing {
	b := balancing{startCluster(t, ourCRD(t))}
	for _, node := range b.nodes {
		node.ServeHTTP(80)
	}
	return b
}

func (b balancing) restartWith(flags ...string) {
	for _, d := range b.Daemons {
		d.Args = append(d.Args, flags...)
		d.Restart()
		d.Status()
	}
}

func TestServicesGetAddresses(t *testing.T) {
	b := startBalancing(t)
	vips := b.LAN.VIPs(32)
	fixed, apps, edge := vips[0], vips[1:5], vips[12:14]
	appsPool := fmt.Sprintf("apps: {addresses: [%s], serviceAddresses: [%s]}", fixed, span(apps))
	edgePool := fmt.Sprintf("edge: {serviceAddresses: [%s/31], nodeSelector: {name: node-3}}", edge[0])

	b.step("a Service waits for a pool, and those of other classes are left alone")
	b.create("web", 80, nil, ourClass)
	b.create("plain", 80, nil)
	b.create("foreign", 80, nil, `"loadBalancerClass":"example.com/other"`)
	b.eventually(b.refuses("web", "NoPool", "serviceAddresses"))
	b.apply(lendingConfig(appsPool, edgePool))
	b.eventually(b.serves("web", apps[0]), b.told("web", "Assigned", apps[0].String()), b.released(apps[1:]...), b.released(edge...))
	b.eventually(b.ready, b.onlyLeaseWritten)
	main, err := b.object("main")
	b.must(err)

	b.step("a pool, addresses and spec.loadBalancerIP can be asked for")
	b.create("pooled", 80, asks("pool", "edge"), ourClass)
	b.create("named", 80, asks("addresses", fmt.Sprintf("%s, %s", apps[3], apps[2])), ourClass)
	b.eventually(b.serves("pooled", edge[0]), b.HeldBy(edge[0], b.nodes[2]), b.serves("named", apps[2:]...))
	b.annotate("named", "addresses", nil)
	b.patch(balancedPath+"named", fmt.Sprintf(`{"spec":{"loadBalancerIP":"%s"}}`, apps[3]))
	b.eventually(b.serves("named", apps[3]), b.released(apps[2]))

	b.step("Services with one key share an address while any is left")
	b.create("mail", 25, asks("share-key", "post"), ourClass)
	b.create("pop", 110, asks("share-key", "post"), ourClass)
	b.eventually(b.serves("mail", apps[1]), b.serves("pop", apps[1]))
	watcher := b.Watch(fixed, apps[0], apps[1])
	b.remove("mail")

	b.step("bad input names the field, and takes nothing away")
	for i, bad := range []struct {
		reason, text string
		annotations  map[string]any
		fields       []string
	}{
		{"InvalidRequest", `holdfast.dev/addresses: "soon\x1b[2J"`, asks("addresses", "soon\x1b[2J"), nil},
		{"InvalidRequest", "spec.loadBalancerIP", nil, []string{`"loadBalancerIP":"2001:db8::1"`}},
		{"InvalidRequest", "differ", asks("addresses", apps[2]), []string{fmt.Sprintf(`"loadBalancerIP":"%s"`, edge[1])}},
		{"NoPool", `holdfast.dev/pool: the ClusterConfig main has no pool "mars"`, asks("pool", "mars"), nil},
		{"AddressNotLent", "holdfast.dev/addresses: " + fixed.String(), asks("addresses", fixed), nil},
		{"AddressNotLent", "holdfast.dev/pool", asks("addresses", apps[2], "pool", "edge"), nil},
		{"AddressTaken", "belongs to Service web", asks("addresses", apps[0]), nil},
		{"PortClash", "spec.ports: 110/TCP", asks("share-key", "post"), nil},
	} {
		name := fmt.Sprint("wrong-", i)
		b.create(name, 110, bad.annotations, append(bad.fields, ourClass)...)
		b.eventually(b.refuses(name, bad.reason, bad.text))
	}
	b.annotate("web", "pool", "mars")
	b.eventually(b.refuses("web", "NoPool", "keeps", apps[0]))
	b.annotate("web", "pool", "apps")
	b.eventually(b.serves("web", apps[0]))

	b.step("an exhausted pool heals, here by a change of type")
	b.create("second", 80, asks("pool", "edge"), ourClass)
	b.eventually(b.serves("second", edge[1]))
	b.create("third", 80, asks("pool", "edge"), ourClass)
	b.eventually(b.refuses("third", "PoolExhausted", `"edge"`))
	b.patch(balancedPath+"pooled", `{"spec":{"type":"ClusterIP"}}`)
	b.eventually(b.says("pooled", "", ""), b.serves("third", edge[0]))
	b.remove("second")
	b.eventually(b.released(edge[1]))

	b.step("a status written by hand claims nothing")
	everything := b.Watch(vips[20])
	for _, addr := range []netip.Addr{vips[20], apps[0]} {
		b.patch(balancedPath+"named/status", fmt.Sprintf(`{"status":{"loadBalancer":{"ingress":[{"ip":"%s"}]}}}`, addr))
		b.eventually(b.serves("named", apps[3]), b.serves("web", apps[0]))
	}

	b.step("an address that a stranger uses is reported, and taken once it is free")
	stranger := b.AddHost("stranger").Legs[0]
	stranger.AddAddr(lab.Single(apps[2]))
	b.create("blocked", 80, asks("addresses", apps[2]), ourClass)
	b.eventually(b.told("blocked", "AddressNotHeld", stranger.MAC.String()))
	stranger.DeleteAddr(lab.Single(apps[2]))
	b.eventually(b.serves("blocked", apps[2]))
	b.must(everything.Unchanged())
	if after, err := b.object("main"); err != nil || after.ResourceVersion != main.ResourceVersion {
		t.Errorf("Services changed the ClusterConfig's status from %+v to %+v (%v)", main.Status, after.Status, err)
	}

	b.step("a bad range is named, and takes nothing away")
	for entry, text := range map[string]string{
		"192.168.1.113-192.168.1.112":        "ends before it begins",
		fixed.String():                       `addresses of pool "apps"`,
		apps[0].String():                     "also lends",
		span(edge) + ", " + "192.168.1.0/28": "the address of node node-1",
	} {
		b.api.Apply(lendingConfig(appsPool, strings.Replace(edgePool, edge[0].String()+"/31", entry, 1)))
		b.eventually(b.condition("Ready", "False", "InvalidSpec", "edge.serviceAddresses[", text), b.warns("edge.serviceAddresses[", text))
		b.must(b.serves("third", edge[0])())
	}

	b.step("a sound edit does take a range away")
	b.apply(lendingConfig(appsPool, strings.Replace(edgePool, edge[0].String()+"/31", edge[1].String(), 1)))
	b.eventually(b.serves("third", edge[1]), b.released(edge[0]))
	b.must(watcher.NeverTwo())
	b.eventually(b.onlyLeaseWritten, b.says("plain", "", ""), b.says("foreign", "", ""), b.serves("pop", apps[1]))

	b.step("--default-load-balancer serves a Service without a class, until it is unset")
	b.remove("blocked")
	b.restartWith("--default-load-balancer")
	b.eventually(b.serves("plain", apps[2]), b.serves("web", apps[0]), b.says("foreign", "", ""))
	b.restartWith("--default-load-balancer=false")
	b.eventually(b.says("plain", "", ""), b.released(apps[2]))
	b.nothingForbidden()
}

// assignments returns each Service's address, and fails the test if two have the same.
func (b balancing) assignments() map[string]netip.Addr {
	b.t.Helper()
	var list corev1.ServiceList
	b.must(b.api.Get(balancedPath, &list))
	assigned, owners := map[string]netip.Addr{}, map[netip.Addr]string{}
	for _, service := range list.Items {
		for _, addr := range ingressOf(service) {
			if owners[addr] != "" {
				b.t.Fatalf("%s belongs to both %s and %s", addr, owners[addr], service.Name)
			}
			assigned[service.Name], owners[addr] = addr, service.Name
		}
	}
	return assigned
}

func TestServiceAddressesLast(t *testing.T) {
	b := startBalancing(t)
	vips := b.LAN.VIPs(60)
	b.apply(lendingConfig("apps: {serviceAddresses: [" + span(vips) + "]}"))
	local := vips[0]

	b.step("a Local Service's address follows its ready endpoints")
	b.create("local", 80, nil, ourClass, localPolicy)
	b.eventually(b.says("local", "Assigned", "", local), b.warns("no ready endpoint of default/local"), b.released(local))
	b.endpoints("local", b.nodes[2])
	b.eventually(b.HeldBy(local, b.nodes[2]))
	stream := b.client.Stream(local)
	b.endpoints("local", b.nodes[1])
	b.eventually(b.HeldBy(local, b.nodes[1]))
	stream.WaitFlowing()
	b.must(stream.NothingLost())
	stream.Close()
	b.endpoints("local")
	b.eventually(b.released(local))
	b.patch(balancedPath+"local", `{"spec":{"externalTrafficPolicy":"Cluster"}}`)
	b.eventually(b.serves("local", local))
	b.patch(balancedPath+"local", `{"spec":{`+localPolicy+`}}`)
	b.endpoints("local", b.nodes[2])
	b.eventually(b.HeldBy(local, b.nodes[2]))

	b.step("the Lease's holder freezes amid new Services, and wakes beside its successor")
	known := map[string]netip.Addr{}
	stable := func(count int) func() error {
		return func() error {
			now := b.assignments()
			for name, addr := range known {
				if now[name] != addr {
					t.Fatalf("%s went from %s to %s", name, addr, now[name])
				}
			}
			if known = now; len(now) < count {
				return fmt.Errorf("%d of %d Services have an address", len(now), count)
			}
			return nil
		}
	}
	leader := b.leaseHolder()
	for i := range 40 {
		switch i {
		case 10:
			b.On(leader).Freeze()
		case 25:
			b.eventually(stable(26))
			b.On(leader).Thaw()
		}
		b.create(fmt.Sprint("s", 99-i), 80, nil, ourClass)
	}
	inUse := vips[:41]
	b.eventually(stable(41), b.reached(inUse...), b.HeldBy(local, b.nodes[2]))
	if b.leaseHolder() == leader {
		t.Errorf("%s has kept the Lease", leader)
	}

	b.step("restarts change no assignment")
	b.restartWith()
	b.eventually(stable(41), b.reached(inUse...), b.onlyLeaseWritten)

	b.step("every node reboots while the API server is down")
	b.api.APIServer.Freeze()
	for _, node := range b.nodes {
		node.PowerOff()
	}
	b.must(b.released(inUse...)())
	for _, node := range b.nodes {
		node.PowerOn()
	}
	b.Start()
	b.eventually(b.reached(inUse...), b.HeldBy(local, b.nodes[2]), b.released(vips[41:]...))
	b.api.APIServer.Thaw()

	b.step("without main the addresses are released, but each Service gets its own back")
	b.api.Kubectl("delete", "clusterconfig", "main")
	b.eventually(b.released(inUse...), b.says("local", "NoPool", "keeps", local))
	b.apply(lendingConfig("renamed: {serviceAddresses: [" + span(vips) + "]}"))
	b.eventually(stable(41), b.serves("local", local), b.reached(inUse...))

	b.step("a node whose controller is off lets its Services' addresses go")
	b.restartWith("--controllers=")
	b.eventually(b.released(inUse...))
	b.must(stable(41)())
	b.nothingForbidden()
}
