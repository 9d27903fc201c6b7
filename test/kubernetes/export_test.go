package kubernetes

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	kubeslice "holdfast.dev/holdfast/controller/api/kubeslice/v1beta1"
	"holdfast.dev/holdfast/test/internal/lab"
)

// clusterSet is two clusters on one LAN. Services in east are dual-stack, and those in west have IPv4 alone.
type clusterSet struct {
	*cluster   // for its helpers; it is east
	east, west member
}

const (
	exported    = "Ready=True/Exported"
	noConflicts = "Conflict=False/NoConflicts"
	headless    = "clusterIP: None, " + httpPort
	eastSecret  = "holdfast-peer-east"
)

func TestClusterSet(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	client := l.AddHost("client")
	s := clusterSet{east: newMember(t, l, client, "east", "10.96.0.0/24,fd00:10:96::/112"), west: newMember(t, l, client, "west", "10.97.0.0/24")}
	s.cluster = s.east.cluster
	s.east.api.InstallCRDs(ourCRD(t))
	s.east.restartWith("--cluster-id=east", "--peer-grace=10m", "--metrics-listen=:7949")
	s.east.apply(lab.PoolConfig(l.LAN.VIP(0)))
	s.west.Start()
	s.west.apply(lab.PoolConfig(l.LAN.VIP(1)))
	for _, step := range []struct {
		name string
		run  func()
	}{
		{"no cluster id, then alone with the original CRDs", s.originals},
		{"invitations, and a peer without a CRD", s.join},
		{"samples", s.samples},
		{"Secrets that are refused", s.badSecrets},
		{"a ClusterSetIP from export to removal", s.clusterSetIP},
		{"headless, dual-stack and large services", s.headless},
		{"exports that are not valid", s.invalidExports},
		{"each kind of conflict", s.conflicts},
		{"pods from export to removal", s.pods},
		{"slices never mix", s.slices},
		{"a bad selector, port and protocol", s.badSpecs},
		{"a virtual IP in place of the pods", s.ingress},
		{"names outlast a restart, without a write for each change", s.storedNames},
		{"what a change and a new Lease holder cost", s.costs},
		{"a peer goes away and returns", s.outage},
		{"a revoked invitation and a deleted Secret", s.part},
	} {
		s.step(step.name)
		step.run()
	}
	s.east.nothingForbidden()
	s.west.nothingForbidden()
}

// oldCRD has what the first release of the Multi-Cluster Services API had.
func oldCRD(kind, properties string) string {
	return fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %ss.multicluster.x-k8s.io},
		spec: {group: multicluster.x-k8s.io, scope: Namespaced, names: {kind: %s, plural: %[1]ss}, versions: [{name: v1alpha1, served: true, storage: true,
		subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, properties: {%[3]s}}}}]}}`, strings.ToLower(kind), kind, properties)
}

const (
	oldExport = `status: {type: object, properties: {conditions: {type: array, items: {type: object, required: [type, status], properties: {
		type: {type: string}, status: {type: string}, reason: {type: string}, message: {type: string}, lastTransitionTime: {type: string}}}}}}`
	oldImport = `spec: {type: object, properties: {type: {type: string}, ips: {type: array, maxItems: 1, items: {type: string}}, sessionAffinity: {type: string},
		ports: {type: array, items: {type: object, properties: {name: {type: string}, protocol: {type: string}, port: {type: integer}}}}}},
		status: {type: object, properties: {clusters: {type: array, items: {type: object, properties: {cluster: {type: string}}}}}}`
)

func (s clusterSet) kubeSliceCRD() string {
	return lab.UpstreamOr(s.t, "kubeslice/crd-serviceexports.yaml", "deploy/crds/networking.kubeslice.io_serviceexports.yaml")
}

func (s clusterSet) originals() {
	west := s.west
	west.api.InstallCRDs(s.WriteFile("old-export.yaml", "---\n"+oldCRD("ServiceExport", oldExport)))
	west.api.InstallCRDs(s.kubeSliceCRD())
	west.serve("shop/old", httpPort, "10.2.0.1")
	west.runPod("shop/old", "old", "10.2.0.1")
	west.exportPods("shop/old", "slice: red, selector: {matchLabels: {app: old}}, ports: []")
	s.eventually(west.exportIs("shop/old", "Valid=True/Valid", "Ready=False/Pending"), west.sliceExportIs("shop/old", kubeslice.Pending, "--cluster-id"))
	// Without an id, what another implementation writes stays.
	west.patch(west.exportPath("shop/old")+"/status", `{"status":{"conditions":[{"type":"Ready","status":"True","reason":"Ready"},{"type":"Other","status":"True"}]}}`)
	west.patch(west.sliceExportPath("shop/old")+"/status", `{"status":{"exportStatus":"READY"}}`)
	s.consistently(west.exportIs("shop/old", "Ready=True/Ready"), west.sliceExportIs("shop/old", kubeslice.Ready, ""))
	if _, err := west.invite(); err == nil || !strings.Contains(err.Error(), "clusterID") {
		s.t.Errorf("an invitation from a cluster without an id: %v", err)
	}

	west.restartWith("--cluster-id=west", "--peer-grace=10m")
	s.eventually(west.exportIs("shop/old", "Valid=True/Valid", exported, noConflicts), west.answers("old.shop.svc.slice.local", "10.2.0.1"))
	west.api.InstallCRDs(s.WriteFile("old-import.yaml", "---\n"+oldCRD("ServiceImport", oldImport)))
	s.eventually(west.importIs("shop/old", "ClusterSetIP [http:80] [west]"), west.sliceExportIs("shop/old", kubeslice.Ready, "old.shop.svc.slice.local"))
	s.eventually(west.answers("old.shop.svc.clusterset.local", west.importOf("shop/old").Spec.IPs[0]), west.onlyLeaseWritten)

	for _, plural := range []string{"serviceexports", "serviceimports"} {
		west.api.InstallCRDs(lab.RepoPath(s.t, "deploy/crds", "multicluster.x-k8s.io_"+plural+".yaml"))
	}
	s.eventually(west.importIs("shop/old", "ClusterSetIP [http:80] [west]", "Ready=True/Ready"))
}

func (s clusterSet) join() {
	east, west := s.east, s.west
	east.read(west)
	west.read(east)
	s.eventually(east.importIs("shop/old", "ClusterSetIP [http:80] [west]"), east.answers("old.shop.svc.slice.local", "10.2.0.1"))

	west.remove("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/serviceexports.networking.kubeslice.io")
	s.eventually(east.peerIs("holdfast-peer-west", "partial", "lacks the ServiceExport CRD of the controller kubeslice"), east.answers("old.shop.svc.slice.local"))
	west.api.InstallCRDs(s.kubeSliceCRD())

	// The token reads the offers, and nothing that they were made from.
	var secret corev1.Secret
	s.must(west.api.Get(west.secretPath(eastSecret), &secret))
	asPeer := "--kubeconfig=" + s.WriteFile("as-peer", string(secret.Data["kubeconfig"]))
	east.api.Kubectl(asPeer, "get", "configmaps", "-n", namespace)
	for _, request := range [][]string{{"get", "secrets", "-n", namespace}, {"get", "services", "-A"}, {"create", "configmap", "x", "-n", namespace}} {
		if _, err := east.api.TryKubectl("", append(request, asPeer)...); err == nil || !strings.Contains(err.Error(), "forbidden") {
			s.t.Errorf("a peer's kubectl %v: %v", request, err)
		}
	}
}

// samples checks that objects written for either original are accepted, as well as our own example.
func (s clusterSet) samples() {
	folder, _ := lab.Upstream(s.t, "kubeslice")
	paths, _ := filepath.Glob(filepath.Join(folder, "sample-*.yaml"))
	s.east.addNamespace("mongodb")
	for _, path := range append(paths, lab.RepoPath(s.t, "deploy/examples/exports.yaml")) {
		s.east.api.Kubectl("apply", "-f", path)
	}
	s.eventually(s.west.importIs("default/web", "ClusterSetIP [http:80] [east]"), s.east.sliceExportIs("default/web", kubeslice.Ready, "slice shop"))
}

func (s clusterSet) badSecrets() {
	east := s.east
	text, err := os.ReadFile(s.west.api.Kubeconfig)
	s.must(err)
	admin := string(text)
	bad := []struct{ secret, id, kubeconfig, message string }{
		{"own", "east", admin, "this cluster's own id"},
		{"twin", "west", admin, "the older Secret holdfast-peer-west"},
		{"upper", "West", admin, "a cluster id is one DNS label"},
		{"alias", "north", admin, "leads to the cluster west"},
		{"broken", "south", admin + "\t{", "is not a kubeconfig"},
		{"file", "up", strings.Replace(admin, "{token:", "{tokenFile: "+s.WriteFile("token", "text")+", token:", 1), "has the field tokenFile"},
	}
	var checks []func() error
	for _, b := range bad {
		east.create(east.secretPath(b.secret), "{metadata: {name: %s, labels: {holdfast.dev/peer: %s}}, data: {kubeconfig: %s}}",
			b.id, base64.StdEncoding.EncodeToString([]byte(b.kubeconfig)))
		checks = append(checks, east.peerIs(b.secret, "invalid", b.message))
	}
	s.eventually(append(checks, east.follows(s.west), east.importIs("shop/old", "ClusterSetIP [http:80] [west]"))...)
	for _, d := range east.Daemons {
		table, err := d.CLI("status")
		s.must(err)
		metrics, err := s.client.Get(fmt.Sprintf("http://%s:7949/metrics", d.Host.Addr))
		s.must(err)
		if !strings.Contains(strings.Join(strings.Fields(table), " "), "west holdfast-peer-west connected") ||
			!strings.Contains(metrics, `holdfast_peers{peer="west",secret="holdfast-peer-west",state="connected"} 1`) ||
			!strings.Contains(metrics, `holdfast_peers{peer="south",secret="broken",state="connected"} 0`) {
			s.t.Errorf("the peers do not show:\n%s\n%s", table, metrics)
		}
		if strings.Contains(table+metrics+d.Logs(), s.west.api.Token) {
			s.t.Errorf("%s shows a token", d.Host)
		}
	}
	for _, b := range bad {
		east.remove(east.secretPath(b.secret))
	}
}

func (s clusterSet) costs() {
	east, west := s.east, s.west
	east.serve("shop/steady", headless, "10.1.9.1")
	s.eventually(west.answers("steady.shop.svc.clusterset.local", "10.1.9.1"), east.noWarnings, west.noWarnings, east.onlyLeaseWritten, west.onlyLeaseWritten)
	before := [2]int{len(east.writes()), len(west.writes())}
	since := func() string { return fmt.Sprint(east.writes()[before[0]:], west.writes()[before[1]:]) }
	count := func(inEast, inWest int) func() error {
		return func() error {
			return same(since(), fmt.Sprint(len(east.writes())-before[0], len(west.writes())-before[1]), fmt.Sprint(inEast, inWest))
		}
	}
	for _, m := range []member{east, west} {
		m.leader().Restart()
	}
	// Once this change has come through, both new holders have been over every export.
	east.moveEndpoint("shop/steady", "10.1.9.2")
	s.eventually(west.answers("steady.shop.svc.clusterset.local", "10.1.9.2"), east.follows(west), west.follows(east))
	constant := count(2, 1) // the offer, and one imported slice in each cluster
	s.eventually(constant)
	s.consistently(constant)
}

func (s clusterSet) outage() {
	const name = "both.shop.svc.clusterset.local"
	east, west := s.east, s.west
	east.serve("shop/both", headless, "10.1.8.1")
	s.eventually(west.answers(name, "10.1.8.1"))
	west.serve("shop/both", "clusterIP: None, ports: [{name: metrics, port: 81}]", "10.2.8.1")
	kept := all(
		west.answers(name, "10.1.8.1", "10.2.8.1"), west.exportIs("shop/both", "Conflict=True/PortConflict"),
		west.answers("cart.shop.svc.slice.local", "10.1.5.1", "10.2.5.1"),
	)
	s.eventually(kept)

	var undo []func()
	for _, node := range west.nodes { // nothing is refused or reset: the peer only falls silent
		undo = append(undo, node.Block(lab.Traffic{Protocol: "tcp", Peer: east.api.Host.Addr}))
	}
	s.eventually(west.peerIs(eastSecret, "unreachable", "no answer"), kept)
	west.remove(west.exportPath("shop/old"))
	s.eventually(west.gone(west.exportPath("shop/old")), west.nothingLeftOf("mcs/shop/old"))

	// A new holder has never read the peer, and goes on with the grace period of the last.
	expires, first := west.expiry(), west.leader()
	first.Stop()
	west.leader()
	west.moveEndpoint("shop/both", "10.2.8.2")
	kept = all(
		west.answers(name, "10.1.8.1", "10.2.8.2"), west.exportIs("shop/both", "Conflict=True/PortConflict"),
		west.answers("cart.shop.svc.slice.local", "10.1.5.1", "10.2.5.1"),
	)
	s.eventually(kept)
	s.consistently(kept)
	if now := west.expiry(); !now.Equal(expires) {
		s.t.Errorf("the grace period was to end at %s, and now ends at %s", expires, now)
	}

	west.restartWith("--peer-grace=1s")
	s.eventually(west.answers(name, "10.2.8.2"), west.exportIs("shop/both", noConflicts),
		west.answers("cart.shop.svc.slice.local", "10.2.5.1"), west.nothingLeftOf("mcs/shop/steady"))

	east.moveEndpoint("shop/steady", "10.1.9.3")
	for _, f := range undo {
		f()
	}
	s.eventually(kept, west.answers("steady.shop.svc.clusterset.local", "10.1.9.3"), west.follows(east))
}

func (s clusterSet) part() {
	east, west := s.east, s.west
	east.remove(east.secretPath("holdfast-invitation-west"))
	// East's grace period is far longer than this wait.
	east.remove(east.secretPath("holdfast-peer-west"))
	s.eventually(east.answers("both.shop.svc.clusterset.local", "10.1.8.1"), east.peerIs("holdfast-peer-west", "", ""))

	s.eventually(west.peerIs(eastSecret, "denied", "revoked"), west.nothingLeftOf("mcs/shop/steady"))
	west.read(east)
	s.eventually(west.answers("steady.shop.svc.clusterset.local", "10.1.9.3"))
}
