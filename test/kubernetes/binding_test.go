package kubernetes

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast.dev/holdfast/controller/api/devops/v1beta1"
	"holdfast.dev/holdfast/daemon"
	"holdfast.dev/holdfast/test/internal/lab"
)

const (
	webName  = "web.shop.access.internal"
	webPorts = "map[app:web] [http:8080/TCP udp-53:53/UDP]"
	webCRD   = "deploy/crds/devops.go17_accessbindings.yaml"
	// earlyDeath is how long after its start a daemon's death counts, with time to store that it is over.
	earlyDeath = 32 * time.Second
)

func TestAccessBindings(t *testing.T) {
	s := bindingStory{newCluster(t, lab.RepoPath(t, configCRD))}
	for _, d := range s.Daemons {
		d.Args = append(d.Args, fmt.Sprint("--dns-listen=:", dnsPort), "--controllers=loadbalancer,accessbinding")
	}
	for _, name := range []string{"shop", "edge", "capped"} {
		s.create("/api/v1/namespaces/"+name, "{metadata: {name: %s}}")
		s.create(s.path("api/v1", "serviceaccounts", name+"/default"), "{metadata: {name: %s}}")
	}
	quota := s.path("api/v1", "resourcequotas", "capped/none")
	s.create(quota, "{metadata: {name: %s}, spec: {hard: {services: 0}}}")
	s.patch(quota+"/status", `{"status":{"hard":{"services":0},"used":{"services":0}}}`)
	for _, step := range []struct {
		name string
		run  func()
	}{
		{"a missing CRD, then a missing right", s.startLate},
		{"from Pending to Ready", s.becomeReady},
		{"drift", s.drift},
		{"bad input", s.badInput},
		{"matchExpressions", s.expressions},
		{"another namespace", s.otherNamespace},
		{"a steady cluster, under a CRD that prunes", s.steady},
		{"the Lease holder dies", s.changeLeader},
		{"safe mode", s.safeMode},
		{"deletion", s.deletion},
	} {
		s.step(step.name)
		step.run()
	}
}

func (s bindingStory) startLate() {
	rules := s.api.Kubectl("get", "clusterrole", "holdfast", "-o", "jsonpath={.rules}")
	const rolePath = "/apis/rbac.authorization.k8s.io/v1/clusterroles/holdfast"
	s.patch(rolePath, `{"rules":`+strings.ReplaceAll(rules, `"deployments"`, `"replicasets"`)+`}`)
	s.Start()
	s.apply(lab.PoolConfig(s.LAN.VIP(0)))
	s.eventually(s.warns("controller accessbinding", "install the CRD"))
	if _, err := s.client.Resolve("udp", netip.AddrPortFrom(s.nodes[0].Addr, dnsPort), webName); err == nil || !strings.Contains(err.Error(), "SERVFAIL") {
		s.t.Errorf("with no names known, the answer is %v, want SERVFAIL", err)
	}

	// The original CRD lacks this field.
	s.api.InstallCRDs(lab.RepoPath(s.t, webCRD))
	s.api.Kubectl("patch", "-f", lab.RepoPath(s.t, webCRD), "--type=json", "-p",
		`[{"op":"remove","path":"/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/observedGeneration"}]`)
	s.eventually(s.noWarnings)
	s.bind("shop/web", "")
	s.eventually(func() error { return warning(s.leader(), "controller accessbinding", "deployments", "forbidden") })
	s.apply(lab.PoolConfig(s.LAN.VIP(1)))
	s.patch(rolePath, `{"rules":`+strings.ReplaceAll(rules, `"accessbindings/status"`, `"nothing"`)+`}`)
	s.eventually(func() error { return warning(s.leader(), "shop/web", "accessbindings/status", "forbidden") })
	s.patch(rolePath, `{"rules":`+rules+`}`)
	s.eventually(s.noWarnings)
}

// lendBeside applies a config with one fixed address, and a pool that lends.
func (s bindingStory) lendBeside(fixed netip.Addr) {
	s.t.Helper()
	s.apply(lab.PoolConfig(fixed) + fmt.Sprintf("      lent:\n        serviceAddresses: [%s-%s]\n", s.LAN.VIP(10), s.LAN.VIP(29)))
}

func (s bindingStory) becomeReady() {
	s.eventually(s.is("shop/web", v1beta1.StagePending, "spec.deployment: there is no Deployment shop/web"))
	s.deploy("shop/web", "", "{name: http, containerPort: 8080}, {containerPort: 53, protocol: UDP}")
	s.eventually(s.is("shop/web", v1beta1.StagePending, "has no address yet: "), s.serves("shop/web", webPorts), s.resolves(webName, netip.Addr{}))
	s.lendBeside(s.LAN.VIP(1))
	s.eventually(s.is("shop/web", v1beta1.StagePending, "no ready pod"))
	s.runPod("shop/other", "other", "10.244.0.1")
	s.runPod("shop/web-b", "web", "10.244.0.3")
	s.eventually(s.readyAt("shop/web", webName+":8080", "10.244.0.3:8080"), s.is("shop/web", v1beta1.StageReady, "served at"))
	s.eventually(s.resolves(webName, s.addressOf("shop/web")))
	s.WaitHolder(s.addressOf("shop/web"))

	var binding metav1.PartialObjectMetadata
	s.must(s.api.Get(s.bindingPath("shop/web"), &binding))
	if service, err := s.serviceOf("shop/web"); err != nil || !metav1.IsControlledBy(&service, &binding) {
		s.t.Errorf("the Service is owned by %v (%v)", service.OwnerReferences, err)
	}

	s.runPod("shop/web-a", "web", "10.244.0.2")
	s.patch(s.bindingPath("shop/web"), `{"spec":{"port":53},"metadata":{"annotations":{"holdfast.dev/pool":"lent"}}}`)
	s.eventually(s.readyAt("shop/web", webName+":53", "10.244.0.3:53"), s.serves("shop/web", webPorts+" lent"))
	s.patch(s.bindingPath("shop/web"), `{"spec":{"port":null},"metadata":{"annotations":null}}`)
	s.failProbe("shop/web-b")
	s.eventually(s.readyAt("shop/web", webName+":8080", "10.244.0.2:8080"), s.serves("shop/web", webPorts))
}

func (s bindingStory) drift() {
	path := s.servicePath("shop/access-web")
	for _, patch := range []string{
		`{"spec":{"selector":{"app":"other"}}}`,
		`{"spec":{"selector":{"extra":"key"}}}`,
		`{"spec":{"ports":[{"name":"http","port":81}]}}`,
		`{"spec":{"ports":[{"name":"http","port":8080,"targetPort":1},{"name":"udp-53","port":53,"protocol":"UDP"}]}}`,
		`{"spec":{"type":"ClusterIP"}}`,
		`{"metadata":{"labels":null}}`,
		`{"metadata":{"annotations":null}}`,
	} {
		s.patch(path, patch)
		s.eventually(s.serves("shop/web", webPorts), func() error {
			service, err := s.serviceOf("shop/web")
			if err == nil && len(service.Labels) == 0 {
				err = fmt.Errorf("after %s the Service has no label", patch)
			}
			return err
		})
	}
	s.remove(path)
	s.patch(s.bindingPath("shop/web")+"/status", `{"status":{"stage":"Spoilt"}}`)
	s.eventually(s.serves("shop/web", webPorts), s.readyAt("shop/web", webName+":8080", "10.244.0.2:8080"))

	const containers = `{"spec":{"template":{"spec":{"containers":[{"name":"c","image":"none","ports":[{"name":"http","containerPort":8080}]}]}}}}`
	s.patch(s.deploymentPath("shop/web"), containers)
	s.eventually(s.serves("shop/web", "map[app:web] [http:8080/TCP]"))
}

func (s bindingStory) badInput() {
	s.deploy("shop/portless", "", "")
	s.create(s.servicePath("shop/access-taken"), "{metadata: {name: %s}, spec: {ports: [{port: 1}]}}")
	for _, bad := range []struct{ name, spec, text string }{
		{"namespace", `namespace: "No Such\e[0m"`, `spec.namespace: "No Such\x1b[0m"`},
		{"deployment", "deployment: ../web", `spec.deployment: "../web"`},
		{"port", "deployment: web, port: 9", "spec.port: "},
		{"portless", "", "declares no containerPort"},
		{strings.Repeat("n", 64), "deployment: web", "metadata.name: too long"},
		{"taken", "deployment: web", "access-taken: already exists"},
	} {
		s.bind("shop/"+bad.name, bad.spec)
		s.eventually(s.is("shop/"+bad.name, v1beta1.StageFailed, bad.text), s.nothingMadeFor("shop/"+bad.name))
	}
	s.deploy("capped/web", "", "{containerPort: 80}")
	s.bind("capped/web", "")
	s.eventually(s.is("capped/web", v1beta1.StageFailed, "exceeded quota"))
	s.must(s.noWarnings()) // none of this is the administrator's problem
	s.remove(s.bindingPath("capped/web"))

	s.remove(s.servicePath("shop/access-taken"))
	s.patch(s.bindingPath("shop/port"), `{"spec":{"port":8080}}`)
	s.bind("shop/1.dotted", "deployment: web")
	s.eventually(s.is("shop/port", v1beta1.StageReady, ""), s.readyAt("shop/1.dotted", "1.dotted.shop.access.internal:8080", "10.244.0.2:8080"))
}

func (s bindingStory) expressions() {
	s.deploy("shop/blue", "matchExpressions: [{key: app, operator: In, values: [blue, green]}]", "{containerPort: 80}")
	s.runPod("shop/blue", "blue", "10.244.1.1")
	s.runPod("shop/green", "green", "10.244.1.2")
	s.bind("shop/colours", "deployment: web")
	s.eventually(s.is("shop/colours", v1beta1.StageReady, ""))
	s.patch(s.bindingPath("shop/colours"), `{"spec":{"deployment":"blue"}}`)
	s.eventually(s.serves("shop/colours", "map[] [tcp-80:80/TCP]"), s.endpointsAre("shop/colours", "10.244.1.1:80 true", "10.244.1.2:80 true"))
	s.failProbe("shop/blue")
	s.eventually(s.endpointsAre("shop/colours", "10.244.1.1:80 false", "10.244.1.2:80 true"),
		s.readyAt("shop/colours", "colours.shop.access.internal:80", "10.244.1.2:80"))
	s.patch(s.bindingPath("shop/colours"), `{"spec":{"deployment":"web"}}`)
	s.eventually(s.serves("shop/colours", "map[app:web] [http:8080/TCP]"), s.endpointsAre("shop/colours"))
}

func (s bindingStory) otherNamespace() {
	const name = "front.edge.access.internal"
	refused := []func() error{s.is("edge/front", v1beta1.StageFailed, "allow-bindings-from"), s.nothingMadeFor("edge/front"), s.resolves(name, netip.Addr{})}
	s.consent("shop/blue", "edge-2,*")
	s.bind("edge/front", "namespace: shop, deployment: blue")
	s.eventually(refused...)
	for _, again := range []bool{true, false} {
		s.consent("shop/blue", "other, edge")
		s.eventually(s.readyAt("edge/front", name+":80", "10.244.1.2:80"), s.endpointsAre("edge/front", "10.244.1.1:80 false", "10.244.1.2:80 true"))
		s.eventually(s.resolves(name, s.addressOf("edge/front")))
		if again {
			s.consent("shop/blue", "other")
			s.eventually(refused...)
			if got := s.status("edge/front"); got.AccessURL != "" || got.ServiceURL != "" {
				s.t.Errorf("without consent the status still has %+v", got)
			}
		}
	}

	// A copy of another namespace's Service gets no name, and is left alone.
	original, err := s.serviceOf("shop/web")
	s.must(err)
	marks, err := json.Marshal(metav1.ObjectMeta{Name: original.Name, Labels: original.Labels, Annotations: original.Annotations})
	s.must(err)
	s.create(s.servicePath("edge/access-web"), "{metadata: %[2]s, spec: {type: LoadBalancer, loadBalancerClass: example.com/other, ports: [{port: 80}]}}", marks)
	s.patch(s.servicePath("edge/access-web")+"/status", `{"status":{"loadBalancer":{"ingress":[{"ip":"192.0.2.66"}]}}}`)
	s.consistently(s.resolves(webName, netip.MustParseAddr(original.Status.LoadBalancer.Ingress[0].IP)), s.resolves("web.edge.access.internal", netip.Addr{}))
	s.remove(s.servicePath("edge/access-web"))
}

func (s bindingStory) steady() {
	s.eventually(s.is("shop/taken", v1beta1.StageReady, ""))
	s.eventually(s.onlyLeaseWritten)
	if got := s.status("shop/web").ObservedGeneration; got != 0 {
		s.t.Fatalf("observedGeneration is %d, so nothing was pruned", got)
	}
	// This has the bindings looked at again.
	before := len(s.requests())
	s.patch(s.deploymentPath("shop/web"), `{"spec":{"replicas":2}}`)
	s.patch(s.deploymentPath("shop/blue"), `{"spec":{"replicas":2}}`)
	s.consistently(s.wroteNoneSince(before, "/accessbindings", "/services", "/endpointslices", "/events"))
	s.api.InstallCRDs(lab.RepoPath(s.t, webCRD))
}

func (s bindingStory) wroteNoneSince(first int, parts ...string) func() error {
	return func() error {
		for _, r := range s.requests()[first:] {
			if !slices.Contains([]string{"get", "list", "watch"}, r.Verb) && slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(r.RequestURI, part) }) {
				return fmt.Errorf("a needless %s %s", r.Verb, r.RequestURI)
			}
		}
		return nil
	}
}

func (s bindingStory) changeLeader() {
	old, address, events, before := s.leader(), s.addressOf("shop/web"), len(s.eventsOf("shop/web")), len(s.requests())
	s.bind("shop/before", "deployment: web")
	old.Kill()
	s.bind("shop/between", "deployment: web")
	s.remove(s.bindingPath("edge/front"))
	s.must(s.resolves(webName, address)())
	s.eventually(s.is("shop/before", v1beta1.StageReady, ""), s.is("shop/between", v1beta1.StageReady, ""), s.nothingMadeFor("edge/front"))
	s.must(s.wroteNoneSince(before, "/services/access-web", "/services/access-colours")())
	if now := len(s.eventsOf("shop/web")); now != events || s.status("shop/between").ObservedGeneration != 1 {
		s.t.Errorf("%d Events became %d, and a new binding is %+v", events, now, s.status("shop/between"))
	}
	old.Start()
	s.eventually(s.resolves(webName, address), s.resolves("between.shop.access.internal", s.addressOf("shop/between")))
}

func (s bindingStory) safeMode() {
	// This node has neither held the Lease nor been restarted.
	leader, address := s.leader(), s.addressOf("shop/web")
	others := slices.DeleteFunc(slices.Clone(s.Daemons), func(d *lab.Daemon) bool { return d == leader })
	slices.SortFunc(others, func(a, b *lab.Daemon) int { return s.startOf(a).Compare(s.startOf(b)) })
	victim, other := others[0], others[1]
	time.Sleep(time.Until(s.startOf(victim).Add(earlyDeath)))

	for death := range 4 { // the first is not early
		if _, safe := victim.Status().Warning(daemon.WarningSafeMode); safe {
			s.t.Fatalf("safe mode after one late death and %d early ones", death-1)
		}
		s.awaitControllers(victim, fmt.Sprint("shop/life-", death))
		victim.Kill()
		victim.Start()
	}
	victim.WaitWarning(daemon.WarningSafeMode)

	other.Stop()
	leader.Stop()
	s.leader()
	s.bind("shop/unserved", "deployment: web")
	s.lendBeside(s.LAN.VIP(2))
	s.eventually(s.HeldBy(address, victim.Host), s.HeldBy(s.LAN.VIP(2), victim.Host), s.resolves(webName, address))
	s.consistently(s.nothingMadeFor("shop/unserved"))
	other.Start()
	s.eventually(s.is("shop/unserved", v1beta1.StageReady, ""))

	// A successor gets the DNS ports, and a fresh count.
	successor := victim.Host.NewDaemon(append(slices.Clone(victim.Args[1:]), "--replace")...)
	successor.Start()
	s.eventually(s.resolves("unserved.shop.access.internal", s.addressOf("shop/unserved")))
	if w, safe := successor.Status().Warning(daemon.WarningSafeMode); safe {
		s.t.Error(w.Message)
	}
	successor.Kill()
	victim.WaitLog("resuming")
	s.eventually(s.resolves(webName, address))
}

func (s bindingStory) startOf(d *lab.Daemon) time.Time {
	var status daemon.Status
	s.must(json.Unmarshal(d.Status().JSON, &status))
	return status.Started
}

// awaitControllers returns once a daemon answers for a new name, which it cannot have from its store.
func (s bindingStory) awaitControllers(d *lab.Daemon, binding string) {
	s.t.Helper()
	s.bind(binding, "deployment: web")
	s.eventually(func() error {
		name, _, _ := strings.Cut(s.status(binding).AccessURL, ":")
		address, err := s.client.Resolve("udp", netip.AddrPortFrom(d.Host.Addr, dnsPort), name)
		if err == nil && !address.IsValid() {
			err = fmt.Errorf("%s does not know %s", d.Host, name)
		}
		return err
	})
}

func (s bindingStory) deletion() {
	address := s.addressOf("shop/web")
	s.remove(s.bindingPath("shop/web"))
	s.eventually(s.nothingMadeFor("shop/web"), s.resolves(webName, netip.Addr{}), s.released(address))
	s.remove(s.deploymentPath("shop/web"))
	s.eventually(s.is("shop/colours", v1beta1.StagePending, "no Deployment"), s.nothingMadeFor("shop/colours"))
}
