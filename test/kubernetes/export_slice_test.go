package kubernetes

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	kubeslice "holdfast.dev/holdfast/controller/api/kubeslice/v1beta1"
	"holdfast.dev/holdfast/test/internal/lab"
)

func selecting(slice, app string) string {
	return fmt.Sprintf("slice: %s, selector: {matchLabels: {app: %s}}, ports: [{containerPort: 80}]", slice, app)
}

func (m member) podPath(object string) string { return m.path("api/v1", "pods", object) }

func (s clusterSet) pods() {
	const api, name = "shop/api", "api.shop.svc.slice.local"
	east, west := s.east, s.west
	long := strings.Repeat("p", 70)
	east.exportPods(api, `slice: red, ports: [{containerPort: 80}, {name: dns, containerPort: 53, protocol: UDP}, {containerPort: 99, protocol: SCTP}],
		selector: {matchExpressions: [{key: app, operator: In, values: [api, api2]}, {key: canary, operator: DoesNotExist}]}`)
	s.eventually(east.sliceExportIs(api, kubeslice.Ready, name))
	for pod, address := range map[string]string{"api-0": "10.1.6.1", "api.dotted": "10.1.6.2", long: "10.1.6.3", "failing": "10.1.6.4", "canary": "10.1.6.5"} {
		east.runPod("shop/"+pod, "api", address)
	}
	east.runPod("shop/other", "other", "10.1.6.6")
	east.failProbe("shop/failing")
	east.patch(east.podPath("shop/canary"), `{"metadata":{"labels":{"canary":""}}}`)
	east.patch(east.podPath("shop/api-0"), `{"metadata":{"labels":{"kubeslice.io/nsmIP":"10.9.0.1"}}}`)
	east.patch(east.podPath("shop/api-0")+"/status", `{"status":{"podIPs":[{"ip":"10.1.6.1"},{"ip":"fd00:1::6"}]}}`)
	s.eventually(west.answers(name, "10.1.6.1", "10.1.6.2", "10.1.6.3"), west.answers6(name, "fd00:1::6"), func() error {
		status := east.sliceExport(api).Status
		return same("the status", fmt.Sprintln(status.AvailableEndpoints, status.DNSName, status.LastSync > 0, status.Pods[:min(1, len(status.Pods))]),
			fmt.Sprintln(3, name, true, "[{api-0 10.1.6.1 api-0.east."+name+" 10.9.0.1}]"))
	})
	export := east.sliceExport(api)
	for _, pod := range export.Status.Pods {
		s.eventually(west.answers(pod.DNSName, pod.PodIP), east.answers(pod.DNSName, pod.PodIP))
	}
	table := strings.Join(strings.Fields(east.api.Kubectl("get", "serviceexports.networking.kubeslice.io", "-n", "shop", "-l", "kubeslice.io/slice=red")), " ")
	s.must(same("kubectl get", table, "NAME SLICE INGRESS PORT(S) ENDPOINTS STATUS api red 80/TCP,53/UDP,99/SCTP 3 READY"))

	east.patch(east.podPath("shop/api-0"), `{"metadata":{"finalizers":["example.test/linger"]}}`)
	east.remove(east.podPath("shop/api-0"))
	s.eventually(west.answers(name, "10.1.6.2", "10.1.6.3"), west.answers("api-0.east."+name))

	east.patch(east.sliceExportPath(api), `{"metadata":{"finalizers":["networking.kubeslice.io/serviceexport-finalizer"]}}`)
	east.remove(east.sliceExportPath(api))
	s.eventually(east.gone(east.sliceExportPath(api)), west.answers(name), east.nothingLeftOf("kubeslice/"+api), west.nothingLeftOf("kubeslice/"+api))
}

func (s clusterSet) slices() {
	const cart, name = "shop/cart", "cart.shop.svc.slice.local"
	east, west := s.east, s.west
	east.runPod(cart, "cart", "10.1.5.1")
	west.runPod(cart, "cart", "10.2.5.1")
	east.exportPods(cart, selecting("red", "cart"))
	s.eventually(west.answers(name, "10.1.5.1"))
	west.patch("/api/v1/namespaces/shop", `{"metadata":{"labels":{"kubeslice.io/slice":"green"}}}`)
	s.eventually(west.answers(name))

	west.exportPods(cart, selecting("blue", "cart"))
	apart := all(
		west.answers(name, "10.2.5.1"), west.answers("cart.east."+name), east.answers(name, "10.1.5.1"), east.answers("cart.west."+name),
	)
	s.eventually(apart)
	s.consistently(apart)

	west.patch("/api/v1/namespaces/shop", `{"metadata":{"labels":{"kubeslice.io/slice":null}}}`)
	west.patch(west.sliceExportPath(cart), `{"spec":{"slice":"red"}}`)
	s.eventually(west.answers(name, "10.1.5.1", "10.2.5.1"), east.answers(name, "10.1.5.1", "10.2.5.1"),
		func() error { return same("the label", west.sliceExport(cart).Labels["kubeslice.io/slice"], "red") })
}

func (s clusterSet) badSpecs() {
	east := s.east
	const good = "slice: red, selector: {matchLabels: {app: cart}}, "
	for name, bad := range map[string][2]string{
		"selector":              {"slice: red, ports: [], selector: {matchExpressions: [{key: app, operator: Near}]}", `spec.selector: "Near"`},
		"port":                  {good + "ports: [{containerPort: 70000}]", "spec.ports[0].containerPort: 70000"},
		"protocol":              {good + "ports: [{containerPort: 80}, {containerPort: 81, protocol: HTTP}]", `spec.ports[1].protocol: "HTTP"`},
		strings.Repeat("n", 64): {good + "ports: []", "metadata.name: too long"},
	} {
		east.exportPods("shop/"+name, bad[0])
		s.eventually(east.sliceExportIs("shop/"+name, kubeslice.Error, bad[1]), east.nothingLeftOf("kubeslice/shop/"+name))
		if name != "port" {
			east.remove(east.sliceExportPath("shop/" + name))
		}
	}
	east.patch(east.sliceExportPath("shop/port"), `{"spec":{"ports":[{"containerPort":7000}]}}`)
	s.eventually(east.sliceExportIs("shop/port", kubeslice.Ready, "port.shop"), s.west.answers("port.shop.svc.slice.local", "10.1.5.1"))

	// The API server stores a number that the Go type cannot hold. It must block no other export.
	east.exportPods("shop/huge", good+"ports: [{containerPort: 80808080808}]")
	s.eventually(east.hasEvent("shop/huge", "containerPort: is not between"))
	defer east.remove(east.sliceExportPath("shop/huge"))

	// A faulty edit of a working export loses nothing: its pods are still followed, under a new Lease holder too.
	east.patch(east.sliceExportPath("shop/port"), `{"spec":{"slice":"blue","ports":[{"containerPort":7000,"protocol":"tcp"}]}}`)
	s.eventually(east.sliceExportIs("shop/port", kubeslice.Error, "the last sound spec stays in force"))
	east.restartWith()
	east.runPod("shop/cart-2", "cart", "10.1.5.2")
	s.eventually(s.west.answers("port.shop.svc.slice.local", "10.1.5.1", "10.1.5.2"))
	east.remove(east.podPath("shop/cart-2"))
	east.patch(east.sliceExportPath("shop/port"), `{"spec":{"slice":"red","ports":[{"containerPort":7000}]}}`)
	s.eventually(east.sliceExportIs("shop/port", kubeslice.Ready, "port.shop"), s.west.answers("port.shop.svc.slice.local", "10.1.5.1"))
}

func (s clusterSet) ingress() {
	const gate, name = "shop/gate", "gate.shop.svc.slice.local"
	east, west := s.east, s.west
	for _, node := range east.nodes {
		east.create(east.podPath(namespace+"/holdfast-"+node.Name),
			"{metadata: {name: %s, labels: {app.kubernetes.io/name: holdfast}}, spec: {nodeName: %s, containers: [{name: c, image: none}]}}", node.Name)
	}
	east.runPod(gate, "gate", "10.1.7.1")
	east.runPod(gate+"-2", "gate", "10.1.7.2")
	east.exportPods(gate, selecting("red", "gate")+", ingressEnabled: true")
	s.eventually(east.sliceExportIs(gate, kubeslice.Pending, "no virtual IP yet"), west.answers(name))

	address := s.LAN.VIP(10)
	east.apply(lab.PoolConfig(s.LAN.VIP(0)) + fmt.Sprintf("      lent:\n        serviceAddresses: [%s]\n", address))
	namesHolder := func() error {
		status, holders := east.sliceExport(gate).Status, s.Holders(address)
		if len(holders) != 1 {
			return fmt.Errorf("%s is held by %v", address, holders)
		}
		return same("the gateway", fmt.Sprintln(status.IngressGwEnabled, status.IngressGwPod.Name), fmt.Sprintln(true, "holdfast-"+holders[0].Name))
	}
	s.eventually(east.sliceExportIs(gate, kubeslice.Ready, address.String()), namesHolder,
		west.answers(name, address.String()), west.answers("gate.east."+name, address.String()))
	var services corev1.ServiceList
	s.must(east.api.Get(east.servicePath("shop")+"?labelSelector=holdfast.dev/slice-ingress", &services))
	s.eventually(east.routes("shop/"+services.Items[0].Name, ">10.1.7.1:80", ">10.1.7.2:80"))
	if offers := east.api.Kubectl("get", "configmaps", "-n", namespace, "-o", "yaml"); strings.Contains(offers, "10.1.7.") {
		s.t.Error("the peers are shown the pod's address")
	}

	holder := s.WaitHolder(address)
	east.patchNode(holder, `{"metadata":{"annotations":{"holdfast.dev/drain":"true"}}}`)
	s.WaitHolder(address, holder)
	s.eventually(namesHolder)
	east.patchNode(holder, `{"metadata":{"annotations":null}}`)

	east.patch(east.sliceExportPath(gate), `{"spec":{"ingressEnabled":false}}`)
	s.eventually(west.answers(name, "10.1.7.1", "10.1.7.2"), east.nothingLeftOf("ServiceExport/"+gate), s.released(address), func() error {
		status := east.sliceExport(gate).Status
		return same("the gateway", fmt.Sprint(status.IngressGwEnabled, status.IngressGwPod), "false { }")
	})
}
