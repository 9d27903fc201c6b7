package kubernetes

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

func (s clusterSet) clusterSetIP() {
	const web, name = "late/web", "web.late.svc.clusterset.local"
	east, west := s.east, s.west
	east.addNamespace("late")
	east.addService(web, httpPort)
	east.addEndpoints(web, "", "IPv4", "{addresses: [10.1.0.1]}")
	east.export(web, "exportedLabels: {team: a, tier: b}, exportedAnnotations: {note: c}")
	s.eventually(east.exportIs(web, "Valid=True/Valid", exported, noConflicts), east.importIs(web, "ClusterSetIP [http:80] [east]"))

	west.addNamespace("late")
	s.eventually(west.importIs(web, "ClusterSetIP [http:80] [east]", "Ready=True/Ready"), west.importRoutes(web, "http>10.1.0.1:8080"))
	first := west.importOf(web)
	if derived := west.derivedOf(web); !slices.Equal(first.Spec.IPs, derived.Spec.ClusterIPs) || first.Status.EndpointSliceObjects != mcs.EndpointSliceObjectsPresent ||
		fmt.Sprint(first.Labels) != "map[team:a tier:b]" || first.Annotations["note"] != "c" {
		s.t.Errorf("the import is %+v, and its Service has %v", first, derived.Spec.ClusterIPs)
	}
	s.eventually(west.answers(name, first.Spec.IPs[0]), east.answers(name, east.importOf(web).Spec.IPs[0]))

	east.patch(east.servicePath(web), `{"spec":{"sessionAffinity":"ClientIP","ports":[{"name":"http","port":81},{"name":"metrics","port":90}]}}`)
	east.patch(east.exportPath(web), `{"spec":{"exportedLabels":{"tier":null,"not valid":"x"}}}`)
	east.moveEndpoint(web, "10.1.0.2")
	s.eventually(west.importIs(web, "ClusterSetIP [http:81 metrics:90] [east]"), west.importRoutes(web, "http>10.1.0.2:8080", "metrics>10.1.0.2:9090"),
		east.hasEvent(web, "not valid"), func() error {
			spec := west.derivedOf(web).Spec
			return same("the derived Service", fmt.Sprintln(spec.ClusterIPs, spec.Ports[0].Port, spec.SessionAffinity, west.importOf(web).Labels),
				fmt.Sprintln(first.Spec.IPs, 81, "ClientIP", "map[team:a]"))
		})

	derived := "late/" + west.derivedOf(web).Name
	west.export(derived, "")
	s.eventually(west.exportIs(derived, "Valid=False/InvalidServiceType"))
	west.remove(west.importPath(web))
	s.eventually(west.importIs(web, "ClusterSetIP [http:81 metrics:90] [east]"))

	east.remove(east.exportPath(web))
	s.eventually(east.nothingLeftOf("mcs/"+web), west.nothingLeftOf("mcs/"+web), west.answers(name), east.nothingLeftOf("mcs/"+derived))
}

func (s clusterSet) headless() {
	const name, dual = "db.shop.svc.clusterset.local", "ipFamilyPolicy: RequireDualStack, "
	east, west := s.east, s.west
	east.addService("shop/db", dual+headless)
	east.addEndpoints("shop/db", "-4", "IPv4", "{addresses: [10.1.1.1], hostname: db-0}, {addresses: [10.1.1.2]}, {addresses: [10.1.1.3], conditions: {ready: false}}")
	east.addEndpoints("shop/db", "-6", "IPv6", `{addresses: ["fd00:1::1"], hostname: db-0}`)
	east.export("shop/db", "")
	s.eventually(west.importIs("shop/db", "Headless [http:80] [east]"), west.answers(name, "10.1.1.1", "10.1.1.2"), west.answers6("db-0.east."+name, "fd00:1::1"),
		west.answers("db-0.east."+name, "10.1.1.1"), west.answers("10-1-1-2.east."+name, "10.1.1.2"), west.answers("east."+name))

	east.serve("shop/dual", dual+httpPort, "10.1.2.1")
	east.addService("shop/six", "ipFamilies: [IPv6], "+httpPort)
	east.export("shop/six", "")
	families := func(m member, want string) func() error {
		return func() error {
			spec := m.importOf("shop/dual").Spec
			return same(m.id, fmt.Sprint(spec.IPFamilies, len(spec.IPs)), want)
		}
	}
	s.eventually(east.importIs("shop/dual", "ClusterSetIP [http:80] [east]"), families(east, "[IPv4 IPv6] 2"),
		west.importIs("shop/dual", "ClusterSetIP [http:80] [east]"), families(west, "[IPv4] 1"),
		east.importIs("shop/six", "ClusterSetIP [http:80] [east]", "Ready=True/Ready"),
		west.importIs("shop/six", "ClusterSetIP [http:80] [east]", "Ready=False/IPFamilyNotSupported"))
	s.eventually(east.answers6("dual.shop.svc.clusterset.local", east.importOf("shop/dual").Spec.IPs[1]))
	east.remove(east.exportPath("shop/six"))
	east.patch(east.servicePath("shop/dual"), `{"spec":{"ipFamilyPolicy":"SingleStack"}}`)
	s.eventually(families(east, "[IPv4] 1"))
	east.patch(east.servicePath("shop/dual"), `{"spec":{"ipFamilyPolicy":"PreferDualStack"}}`)
	s.eventually(families(east, "[IPv4 IPv6] 2"))

	long := "shop/" + strings.Repeat("x", 63)
	east.addService(long, headless)
	address := netip.MustParseAddr("10.1.64.0")
	for _, suffix := range []string{"-a", "-b"} {
		var endpoints []string
		for range 600 {
			address = address.Next()
			endpoints = append(endpoints, fmt.Sprintf("{addresses: [%s]}", address))
		}
		east.addEndpoints(long, suffix, "IPv4", strings.Join(endpoints, ","))
	}
	east.export(long, "")
	s.eventually(func() error {
		var all discoveryv1.EndpointSliceList
		s.must(west.api.Get(west.slicePath("shop")+"?labelSelector="+mcs.LabelSourceCluster+"=east,"+mcs.LabelServiceName+"="+long[len("shop/"):], &all))
		count := 0
		for _, slice := range all.Items {
			count += len(slice.Endpoints)
		}
		return same("slices and endpoints", fmt.Sprint(len(all.Items), count), "2 1200")
	})
	east.remove(east.servicePath(long))
	s.eventually(east.exportIs(long, "Valid=False/NoService"), west.nothingLeftOf("mcs/"+long))
}

func (s clusterSet) invalidExports() {
	east, west := s.east, s.west
	east.export("shop/alias", "")
	s.eventually(east.exportIs("shop/alias", "Valid=False/NoService", "Ready=False/Pending"))
	east.addService("shop/alias", "type: ExternalName, externalName: example.test")
	s.eventually(east.exportIs("shop/alias", "Valid=False/InvalidServiceType", "Ready=False/Failed"), east.nothingLeftOf("mcs/shop/alias"))

	east.create(east.importPath("shop/taken"), "{apiVersion: multicluster.x-k8s.io/v1alpha1, kind: ServiceImport, metadata: {name: %s}, spec: {type: Headless, ports: []}}")
	east.serve("shop/taken", httpPort, "10.1.3.1")
	s.eventually(east.exportIs("shop/taken", "Ready=False/Failed"), east.importIs("shop/taken", "Headless [] []"), west.importIs("shop/taken", "ClusterSetIP [http:80] [east]"))
	east.remove(east.importPath("shop/taken"))
	s.eventually(east.exportIs("shop/taken", exported))
}

// conflicts exports from west first. Were the ids to decide, east would win.
func (s clusterSet) conflicts() {
	const sticky = httpPort + ", sessionAffinity: ClientIP"
	east, west := s.east, s.west
	cases := []struct{ name, older, newer, export, reason string }{
		{"union", httpPort, "ports: [{name: http, port: 80}, {name: metrics, port: 90}]", "", "PortConflict"},
		{"clash", httpPort, "ports: [{name: http, port: 81}]", "", "PortConflict"},
		{"unnamed", "ports: [{port: 79}]", httpPort, "", "PortConflict"},
		{"type", httpPort, headless, "", "TypeConflict"},
		{"affinity", httpPort, sticky, "", "SessionAffinityConflict"},
		{"timeout", sticky, sticky + ", sessionAffinityConfig: {clientIP: {timeoutSeconds: 5}}", "", "SessionAffinityConfigConflict"},
		{"labels", httpPort, httpPort, "exportedLabels: {a: b}", "LabelsConflict"},
		{"notes", httpPort, httpPort, "exportedAnnotations: {a: b}", "AnnotationsConflict"},
		{"policy", httpPort, httpPort + ", internalTrafficPolicy: Local", "", "InternalTrafficPolicyConflict"},
		{"close", httpPort, httpPort + ", trafficDistribution: PreferClose", "", "TrafficDistributionConflict"},
		{"family", httpPort, httpPort + ", ipFamilyPolicy: RequireDualStack", "", "IPFamilyConflict"},
		{"several", httpPort, "clusterIP: None", "", "PortConflict,TypeConflict"},
	}
	for _, c := range cases {
		west.serve("shop/"+c.name, c.older, "10.2.4.1")
	}
	last := time.Now().Unix()
	s.eventually(func() error { return same("a later second", fmt.Sprint(time.Now().Unix() > last), "true") })
	for _, c := range cases {
		east.addService("shop/"+c.name, c.newer)
		east.addEndpoints("shop/"+c.name, "", "IPv4", "{addresses: [10.1.4.1]}")
		east.export("shop/"+c.name, c.export)
	}
	for _, m := range []member{east, west} {
		for _, c := range cases {
			s.eventually(m.exportIs("shop/"+c.name, "Conflict=True/"+c.reason, exported))
		}
		s.eventually(
			m.importIs("shop/union", "ClusterSetIP [http:80 metrics:90] [east west]"),
			m.importRoutes("shop/union", "http>10.1.4.1:8080", "http>10.2.4.1:8080", "metrics>10.1.4.1:9090"),
			m.importIs("shop/clash", "ClusterSetIP [http:80] [east west]"), m.importRoutes("shop/clash", "http>10.2.4.1:8080"),
			m.importIs("shop/unnamed", "ClusterSetIP [:79 http:80] [east west]", "Ready=True/Ready"),
			m.importIs("shop/type", "ClusterSetIP [http:80] [east west]"))
		spec := func(name string) mcs.ServiceImportSpec { return m.importOf("shop/" + name).Spec }
		s.must(same("what won in "+m.id, fmt.Sprintln(spec("affinity").SessionAffinity, *spec("timeout").SessionAffinityConfig.ClientIP.TimeoutSeconds,
			*spec("policy").InternalTrafficPolicy, spec("close").TrafficDistribution, m.importOf("shop/labels").Labels, m.importOf("shop/notes").Annotations["a"] != ""),
			"None 10800 Cluster <nil> map[] false\n"))
	}

	west.remove(west.exportPath("shop/type"))
	east.patch(east.servicePath("shop/clash"), `{"spec":{"ports":[{"name":"http","port":80}]}}`)
	s.eventually(east.exportIs("shop/type", noConflicts), west.importIs("shop/type", "Headless [http:80] [east]"), west.answers("type.shop.svc.clusterset.local", "10.1.4.1"),
		west.exportIs("shop/clash", noConflicts), west.importRoutes("shop/clash", "http>10.1.4.1:8080", "http>10.2.4.1:8080"))
}
