package kubernetes

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	noobaav1 "holdfast.dev/holdfast/controller/api/noobaa/v1alpha1"
	"holdfast.dev/holdfast/test/internal/lab"
)

func TestNooBaaLife(t *testing.T) {
	s := startObjectStores(t, "noobaa")[0]

	s.step("the original's sample waits for its pod")
	sample := lab.UpstreamOr(t, "noobaa/sample-noobaa.yaml", "deploy/examples/noobaa.yaml")
	s.api.Kubectl("-n", "noobaa", "apply", "-f", sample)
	s.eventually(s.is("Connecting", "TemporaryError", "noobaa-core-0"))
	s.wantText(s.runReadme(" get "), "phase: Connecting")
	wait := s.noobaa().Status.Readme

	s.step("and is Ready without any pool")
	s.startPod()
	s.eventually(s.isReady)
	s.must(all(s.adminWorks, s.ownedByIt)())
	s.eventually(s.hasEvent("Normal", "SystemPhaseReady", ""), s.addressesAre(nil))
	s.wantText(s.runReadme("get secret"), "password: "+s.core.System().Password, "AWS_ACCESS_KEY_ID: "+s.core.System().AccessKey)
	_, wait, _ = strings.Cut(wait[strings.LastIndex(wait, "kubectl"):], " ")
	s.wantText(s.api.Kubectl(strings.Fields(wait)...), "condition met")
	s.wantText(s.api.Kubectl("-n", "noobaa", "get", "nb"), "MGMT-ENDPOINTS", "Ready", "noobaa/noobaa-core:5", "https://"+s.nodes[0].Addr.String())
	s.must(noDifference([]string{"noobaa-core", "noobaa-mgmt", "s3", "noobaa-server", "noobaa-operator", "noobaa-admin"}, func() (names []string) {
		for _, ref := range s.noobaa().Status.RelatedObjects {
			names = append(names, ref.Name)
		}
		return names
	})())
	credentials := s.secrets()
	if pod := s.statefulSet().Spec.Template.Spec; *pod.AutomountServiceAccountToken || len(credentials["noobaa-server/server_secret"]) < 32 {
		t.Error("the pod has a token for the API, or a short server_secret")
	}

	s.testLatePool()
	s.testSpecFields()
	s.testDrift()
	s.testBadInput()
	s.testLostSecrets()
	s.testSecondLife()

	s.step("a steady system is not written to, nor by the next holder of the Lease")
	s.eventually(s.isReady, s.onlyLeaseWritten)
	version, calls := s.noobaa().ResourceVersion, s.core.Calls("list_accounts")
	s.moveLease(func(d *lab.Daemon) { d.Stop() })
	s.eventually(s.called("list_accounts", calls+1), s.onlyLeaseWritten)
	s.must(noDifference(version, func() string { return s.noobaa().ResourceVersion })())
	s.must(noDifference(credentials, s.secrets)())
	s.must(noDifference(1, func() int { return s.core.Calls("create_system") })())
	s.wantNoLeak()
	s.nothingForbidden()
}

// addressesAre checks every list of status.services. S3's external ones are given, and the console's are not checked.
func (s *objectStore) addressesAre(externalDNS []string, externalIPs ...string) func() error {
	want := func(name string, pod int) noobaav1.Addresses {
		service := s.service(name)
		return noobaav1.Addresses{
			NodePorts:  []string{fmt.Sprintf("https://%s:%d", s.nodes[0].Addr, service.Spec.Ports[1].NodePort)},
			PodPorts:   []string{fmt.Sprintf("https://%s:%d", s.pod.Addr, pod)},
			InternalIP: []string{"https://" + service.Spec.ClusterIP + ":443"}, InternalDNS: []string{"https://" + name + ".noobaa:443"},
		}
	}
	services := noobaav1.Services{ServiceMgmt: want("noobaa-mgmt", 8443), ServiceS3: want("s3", 6443)}
	services.ServiceS3.ExternalDNS, services.ServiceS3.ExternalIP = externalDNS, externalIPs
	return noDifference(services, func() noobaav1.Services {
		got := s.noobaa().Status.Services
		got.ServiceMgmt.ExternalIP = nil
		return got
	})
}

func (s *objectStore) testLatePool() {
	s.step("another load balancer's addresses are listed")
	s.patch(s.path("services", "s3/status"), `{"status":{"loadBalancer":{"ingress":[{"ip":"192.0.2.7"},{"hostname":"s3.example.com"}]}}}`)
	s.patch(s.path("services", "s3"), `{"spec":{"externalIPs":["192.0.2.8"]}}`)
	s.eventually(s.addressesAre([]string{"https://s3.example.com:443"}, "https://192.0.2.7:443", "https://192.0.2.8:443"))
	s.patch(s.path("services", "s3"), `{"spec":{"externalIPs":null}}`)

	s.step("a pool that begins to lend gives both Services a virtual IP, and they keep their other addresses")
	before, vips := s.service("s3"), s.LAN.VIPs(2)
	s.api.Apply(fmt.Sprintf(`apiVersion: metalk8s.scality.com/v1alpha1
kind: ClusterConfig
metadata: {name: main}
spec: {workloadPlane: {virtualIPPools: {lent: {serviceAddresses: [%s-%s]}}}}`, vips[0], vips[1]))
	s.eventually(s.haveVirtualIPs)
	after := s.service("s3")
	s.must(noDifference([]any{before.UID, before.Spec.ClusterIP, before.Spec.Ports}, func() []any {
		return []any{after.UID, after.Spec.ClusterIP, after.Spec.Ports}
	})())
	s.eventually(s.addressesAre(nil, "https://"+after.Status.LoadBalancer.Ingress[0].IP+":443"))
}

func (s *objectStore) haveVirtualIPs() error {
	services := s.noobaa().Status.Services
	for _, urls := range [][]string{services.ServiceMgmt.ExternalIP, services.ServiceS3.ExternalIP} {
		address, err := netip.ParseAddrPort(strings.TrimPrefix(strings.Join(urls, " "), "https://"))
		if err != nil || len(s.Holders(address.Addr())) != 1 {
			return fmt.Errorf("%q is not one address that a node holds; s3 has %+v", urls, s.service("s3").Status)
		}
	}
	return nil
}

func (s *objectStore) workloadIs(want appsv1.StatefulSetSpec) func() error {
	return func() error {
		var set appsv1.StatefulSet
		if err := s.api.Get(s.path("statefulsets", "noobaa-core"), &set); err != nil {
			return err
		}
		return noDifference(want, func() appsv1.StatefulSetSpec { return set.Spec })()
	}
}

func (s *objectStore) testSpecFields() {
	s.step("all seven fields take effect")
	defaults := s.statefulSet().Spec
	s.setSpec(`{"image":"example.com/core:1","mongoImage":"mongo:4","storageClassName":"fast","imagePullSecret":{"name":"pull"},
		"coreResources":{"requests":{"cpu":1}},"mongoResources":{"limits":{"memory":"3Gi"}},
		"tolerations":[{"key":"storage","operator":"Exists","effect":"NoExecute","tolerationSeconds":5}]}`)
	want := defaults.DeepCopy()
	pod := &want.Template.Spec
	mongo, core := &pod.Containers[0], &pod.Containers[1]
	pod.InitContainers[0].Image, core.Image, mongo.Image = "example.com/core:1", "example.com/core:1", "mongo:4"
	core.Env[3].Value = `{"image":"example.com/core:1"}`
	core.Resources = corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse("1")}}
	mongo.Resources = corev1.ResourceRequirements{Limits: corev1.ResourceList{"memory": resource.MustParse("3Gi")}}
	pod.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "pull"}}
	pod.Tolerations = []corev1.Toleration{{Key: "storage", Operator: "Exists", Effect: "NoExecute", TolerationSeconds: new(int64(5))}}
	want.VolumeClaimTemplates[0].Spec.StorageClassName, want.VolumeClaimTemplates[1].Spec.StorageClassName = new("fast"), new("fast")
	s.eventually(s.workloadIs(*want), s.isReady, s.hasEvent("Normal", "CustomImage", "example.com/core:1"))
	s.must(noDifference("example.com/core:1", func() string { return s.noobaa().Status.ActualImage })())

	s.step("and so does removing them")
	s.setSpec(`{"storageClassName":"fast"}`)
	classOnly := defaults.DeepCopy()
	classOnly.VolumeClaimTemplates = want.VolumeClaimTemplates
	s.eventually(s.workloadIs(*classOnly), s.isReady)
	s.setSpec(`{}`)
	s.eventually(s.workloadIs(defaults), s.isReady)
}

func (s *objectStore) testDrift() {
	s.step("edits and deletions are repaired")
	want := s.statefulSet().Spec
	for _, patch := range []string{
		`[{"op":"replace","path":"/spec/replicas","value":3},{"op":"replace","path":"/spec/template/spec/containers/1/image","value":"other"}]`,
		`[{"op":"add","path":"/spec/template/spec/tolerations","value":[{"operator":"Exists"}]},
		  {"op":"add","path":"/spec/template/spec/containers/-","value":{"name":"stray","image":"stray"}}]`,
		`[{"op":"replace","path":"/spec/template/spec/containers/1/env/1","value":{"name":"JWT_SECRET","value":"plain"}}]`,
		`[{"op":"replace","path":"/spec/persistentVolumeClaimRetentionPolicy/whenDeleted","value":"Delete"}]`,
	} {
		s.api.Kubectl("-n", s.namespace, "patch", "statefulset", "noobaa-core", "--type=json", "-p", patch)
		s.eventually(s.workloadIs(want))
	}
	shape := func() (shape []any) {
		spec := s.service("s3").Spec
		for _, port := range spec.Ports {
			shape = append(shape, port.Name, port.Port, port.TargetPort)
		}
		return append(shape, spec.Type, spec.LoadBalancerClass, spec.Selector)
	}
	repaired := noDifference(shape(), shape)
	for _, patch := range []string{`{"ports":[{"name":"s3","port":81}]}`, `{"type":"ClusterIP"}`, `{"selector":{"stray":"label"}}`} {
		s.patch(s.path("services", "s3"), `{"spec":`+patch+`}`)
		s.eventually(repaired)
	}
	s.remove("services", "s3")
	s.remove("statefulsets", "noobaa-core")
	s.eventually(s.ownedByIt, repaired, s.workloadIs(want), s.isReady, s.haveVirtualIPs)
}

func (s *objectStore) testBadInput() {
	s.step("bad input is rejected by its field, and the system runs on")
	before := s.statefulSet()
	for _, bad := range []struct{ spec, reason, text string }{
		{`{"image":"Not an image"}`, "InvalidImage", "spec.image"},
		{`{"image":"noobaa/noobaa-core:4.9"}`, "InvalidImageVersion", "spec.image: version 4.9"},
		{`{"image":"noobaa/noobaa-core:6"}`, "InvalidImageVersion", "spec.image: version 6"},
		{`{"mongoImage":"mongo::"}`, "InvalidImage", "spec.mongoImage"},
		{`{"storageClassName":"Fast!"}`, "InvalidSpec", "spec.storageClassName"},
		{`{"coreResources":{"requests":{"cpu":"lots"}}}`, "InvalidSpec", "spec.coreResources.requests.cpu"},
		{`{"coreResources":{"limits":{"cpu":"1e999999999"}}}`, "InvalidSpec", "spec.coreResources.limits.cpu"},
		{`{"mongoResources":{"request":{}}}`, "InvalidSpec", `spec.mongoResources: unknown field "request"`},
		{`{"mongoResources":{"limits":{"hugepages-2Mi":"2Mi"}}}`, "InvalidSpec", "the API server refuses the pod"},
		{`{"imagePullSecret":{"name":5}}`, "InvalidSpec", "spec.imagePullSecret"},
		{`{"tolerations":[{"operator":"Exists"},{"key":"a","effect":"Never"}]}`, "InvalidSpec", "spec.tolerations[1].effect"},
	} {
		s.setSpec(bad.spec)
		s.waitRejected(bad.reason, bad.text)
	}
	s.wantText(s.runReadme(""), "phase: Rejected", "Warning", "spec.tolerations[1].effect", "# Please edit")
	s.must(noDifference(before, s.statefulSet)())
	s.must(s.haveVirtualIPs())
	s.setSpec(`{}`)
	s.eventually(s.isReady)

	s.step("so are another name and another namespace")
	misnamed, elsewhere := *s, *s
	misnamed.name, elsewhere.namespace = "second", "default"
	misnamed.create()
	elsewhere.create()
	misnamed.waitRejected("InvalidSystemName", "metadata.name")
	elsewhere.waitRejected("NamespaceNotServed", "--noobaa-namespaces")
	s.must(noDifference(map[string]string{}, elsewhere.secrets)())

	s.step("and a class that the volumes do not have")
	for _, name := range []string{"logdir", "mongo-datadir"} {
		s.post(s.path("persistentvolumeclaims", ""), `{"metadata":{"name":"%s-noobaa-core-0"},
			"spec":{"storageClassName":"slow","accessModes":["ReadWriteOnce"],"resources":{"requests":{"storage":"1Gi"}}}}`, name)
	}
	s.eventually(noDifference(8, func() int { return len(s.noobaa().Status.RelatedObjects) }))
	s.setSpec(`{"storageClassName":"fast"}`)
	s.waitRejected("StorageClassInUse", "spec.storageClassName")
	s.must(noDifference(before, s.statefulSet)())
	s.setSpec(`{}`)
	s.eventually(s.isReady)
}

func (s *objectStore) testLostSecrets() {
	s.step("any one Secret comes back as it was")
	credentials := s.secrets()
	for _, name := range []string{"noobaa-server", "noobaa-operator", "noobaa-admin"} {
		s.remove("secrets", name)
		s.eventually(noDifference(credentials, s.secrets), s.isReady)
	}
	s.step("a Secret loses an owner that would take it along")
	s.patch(s.path("secrets", "noobaa-admin"), fmt.Sprintf(
		`{"metadata":{"ownerReferences":[{"apiVersion":"noobaa.io/v1alpha1","kind":"NooBaa","name":"noobaa","uid":%q}]}}`, s.noobaa().UID))
	s.eventually(s.ownedByIt)
}

func (s *objectStore) testSecondLife() {
	s.step("a deleted NooBaa is left to the garbage collector")
	credentials := s.secrets()
	s.remove("noobaas", "noobaa")
	backup := s.api.Kubectl("-n", s.namespace, "get", "secret", "noobaa-operator", "-o", "yaml")
	s.remove("statefulsets", "noobaa-core")
	s.remove("services", "s3", "noobaa-mgmt")
	s.remove("pods", "noobaa-core-0")
	s.eventually(s.released(s.LAN.VIPs(2)...))
	s.must(noDifference(credentials, s.secrets)())

	s.step("a new one takes over no stranger's Service")
	s.remove("secrets", "noobaa-server", "noobaa-operator")
	s.post(s.path("services", ""), `{"metadata":{"name":"s3"},"spec":{"ports":[{"port":9000}]}}`)
	s.create()
	s.waitRejected("NameTaken", "Service s3")
	s.remove("services", "s3")

	s.step("and invents no credentials for the surviving volumes")
	s.waitRejected("SecretMissing", "noobaa-server")
	if jwt := s.secrets()["noobaa-server/jwt"]; jwt != "" {
		s.t.Fatal("a new jwt was generated")
	}
	_, err := s.api.TryKubectl(backup, "create", "-f", "-")
	s.must(err)
	s.startPod()
	s.eventually(s.isReady, s.ownedByIt, s.adminWorks, s.haveVirtualIPs)
}
