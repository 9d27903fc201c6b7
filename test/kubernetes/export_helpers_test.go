package kubernetes

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	kubeslice "holdfast.dev/holdfast/controller/api/kubeslice/v1beta1"
	"holdfast.dev/holdfast/daemon"
	"holdfast.dev/holdfast/test/internal/lab"
)

// member is one cluster of a set, in which the test plays the kubelet and the EndpointSlice controller.
type member struct {
	bindingStory
	id string
}

// newMember starts a control plane with the manifest, but no CRD of exports and no daemon.
func newMember(t *testing.T, l *lab.Lab, client *lab.Host, id, serviceRanges string) member {
	c := &cluster{Lab: l, t: t, client: client, auditLog: filepath.Join(l.Dir, id+"-audit.log")}
	c.api = l.AddHost(id+"-api").StartKubernetes("--service-cluster-ip-range", serviceRanges, "--disable-admission-plugins=ServiceAccount",
		"--audit-policy-file", l.WriteFile("audit.yaml", auditPolicy), "--audit-log-path", c.auditLog)
	c.api.InstallCRDs(lab.RepoPath(t, configCRD))
	c.api.Kubectl("apply", "-f", lab.RepoPath(t, "deploy/holdfast.yaml"))
	for _, suffix := range []string{"-1", "-2"} {
		node := l.AddHost(id + suffix)
		c.api.AddNode(node, nil)
		c.nodes = append(c.nodes, node)
	}
	c.Cluster = l.NewClusterOf(c.nodes, "--kubeconfig", c.api.ServiceAccountKubeconfig(namespace, "holdfast", c.api.Endpoint),
		"--cluster-name", id, "--controllers=loadbalancer,mcs,kubeslice", fmt.Sprint("--dns-listen=:", dnsPort))
	m := member{bindingStory{c}, id}
	m.addNamespace("shop")
	return m
}

func (m member) addNamespace(name string) {
	m.t.Helper()
	m.create("/api/v1/namespaces/"+name, "{metadata: {name: %s}}")
}

// restartWith stops all daemons, and starts them with further flags.
func (m member) restartWith(flags ...string) {
	m.t.Helper()
	for _, d := range m.Daemons {
		if d.Running() {
			d.Stop()
		}
		d.Args = append(d.Args, flags...)
	}
	m.Start()
}

func (m member) invite(args ...string) (string, error) {
	return m.client.Output(exec.Command(lab.Binary(m.t), append([]string{"peer", "invite", "--kubeconfig", m.api.Kubeconfig}, args...)...))
}

// read makes another cluster a peer of this one.
func (m member) read(other member) {
	m.t.Helper()
	var manifest string
	m.eventually(func() (err error) {
		manifest, err = other.invite(m.id)
		return err
	})
	m.api.Apply(manifest)
}

func (m member) secretPath(name string) string {
	return m.path("api/v1", "secrets", namespace+"/"+name)
}

// peerIs checks what every running daemon says of a Secret. An empty state stands for no entry.
func (m member) peerIs(secret, state, text string) func() error {
	return func() error {
		for _, d := range m.Daemons {
			if !d.Running() {
				continue
			}
			var status daemon.Status
			m.must(json.Unmarshal(d.Status().JSON, &status))
			var got, message string
			for _, peer := range status.Peers {
				if peer.Secret == secret {
					got, message = string(peer.State), peer.Message
				}
			}
			if got != state || !strings.Contains(message, text) {
				return fmt.Errorf("%s has the peers %+v, want %s %q with %q", d.Host, status.Peers, secret, state, text)
			}
			if text != "" {
				if err := warning(d, secret, text); err != nil {
					return err
				}
			}
		}
		return nil
	}
}

// expiry is when the Lease holder will drop the endpoints of its one peer.
func (m member) expiry() time.Time {
	m.t.Helper()
	var status daemon.Status
	m.must(json.Unmarshal(m.leader().Status().JSON, &status))
	if len(status.Peers) != 1 || status.Peers[0].Expires.IsZero() {
		m.t.Fatalf("the peers are %+v", status.Peers)
	}
	return status.Peers[0].Expires
}

func (m member) follows(other member) func() error {
	return m.peerIs("holdfast-peer-"+other.id, "connected", "")
}

// The oldest version is served by every CRD in these tests.
func (m member) exportPath(object string) string {
	return m.path("apis/multicluster.x-k8s.io/v1alpha1", "serviceexports", object)
}

func (m member) importPath(object string) string {
	return m.path("apis/multicluster.x-k8s.io/v1alpha1", "serviceimports", object)
}

func (m member) slicePath(object string) string {
	return m.path("apis/discovery.k8s.io/v1", "endpointslices", object)
}

func (m member) sliceExportPath(object string) string {
	return m.path("apis/networking.kubeslice.io/v1beta1", "serviceexports", object)
}

const httpPort = "ports: [{name: http, port: 80}]"

func (m member) addService(object, spec string) {
	m.t.Helper()
	m.create(m.servicePath(object), "{metadata: {name: %s}, spec: {selector: {app: any}, %s}}", spec)
}

func (m member) export(object, spec string) {
	m.t.Helper()
	m.create(m.exportPath(object), "{apiVersion: multicluster.x-k8s.io/v1alpha1, kind: ServiceExport, metadata: {name: %s}, spec: {%s}}", spec)
}

// addEndpoints makes a Service's slice, whose name has the suffix. The port http leads to 8080, and metrics to 9090.
func (m member) addEndpoints(service, suffix, family, endpoints string) {
	m.t.Helper()
	_, name, _ := strings.Cut(service, "/")
	m.create(m.slicePath(service+suffix), `{metadata: {name: %s, labels: {kubernetes.io/service-name: %s}}, addressType: %s,
		ports: [{name: http, port: 8080}, {name: metrics, port: 9090}], endpoints: [%s]}`, name, family, endpoints)
}

// serve exports a new Service with one endpoint.
func (m member) serve(object, spec, address string) {
	m.t.Helper()
	m.addService(object, spec)
	m.addEndpoints(object, "", "IPv4", "{addresses: ["+address+"]}")
	m.export(object, "")
}

func (m member) moveEndpoint(object, address string) {
	m.t.Helper()
	m.patch(m.slicePath(object), fmt.Sprintf(`{"endpoints":[{"addresses":[%q]}]}`, address))
}

func same(what, got, want string) error {
	if got != want {
		return fmt.Errorf("%s: got %s, want %s", what, got, want)
	}
	return nil
}

// exportIs checks conditions, each as "Type=Status/Reason".
func (m member) exportIs(object string, want ...string) func() error {
	return func() error {
		var export mcs.ServiceExport
		m.must(m.api.Get(m.exportPath(object), &export))
		return hasConditions(m.id+" "+object, export.Status.Conditions, want)
	}
}

func hasConditions(what string, conditions []metav1.Condition, want []string) error {
	for _, text := range want {
		kind, _, _ := strings.Cut(text, "=")
		if c := meta.FindStatusCondition(conditions, kind); c == nil || fmt.Sprintf("%s=%s/%s", kind, c.Status, c.Reason) != text {
			return fmt.Errorf("%s has %+v, want %s", what, c, text)
		}
	}
	return nil
}

func (m member) importOf(object string) (imported mcs.ServiceImport) {
	m.t.Helper()
	m.must(m.api.Get(m.importPath(object), &imported))
	return imported
}

// importIs checks an import's type, ports and clusters, as in "ClusterSetIP [http:80] [east]", and any conditions.
func (m member) importIs(object, want string, conditions ...string) func() error {
	return func() error {
		var imported mcs.ServiceImport
		if err := m.api.Get(m.importPath(object), &imported); err != nil {
			return err
		}
		var ports, clusters []string
		for _, p := range imported.Spec.Ports {
			ports = append(ports, fmt.Sprint(p.Name, ":", p.Port))
		}
		for _, c := range imported.Status.Clusters {
			clusters = append(clusters, c.Cluster)
		}
		return errors.Join(
			same(m.id+" imports "+object, fmt.Sprintf("%s %v %v", imported.Spec.Type, ports, clusters), want),
			hasConditions(m.id+" "+object, imported.Status.Conditions, conditions))
	}
}

func (m member) derivedOf(object string) (service corev1.Service) {
	m.t.Helper()
	imported := m.importOf(object)
	m.must(m.api.Get(m.servicePath(imported.Namespace+"/"+imported.Annotations["multicluster.kubernetes.io/derived-service"]), &service))
	return service
}

// routes checks where kube-proxy would send a Service's ports, each as "name>IP:port".
func (m member) routes(service string, want ...string) func() error {
	return func() error {
		space, name, _ := strings.Cut(service, "/")
		var all discoveryv1.EndpointSliceList
		m.must(m.api.Get(m.slicePath(space)+"?labelSelector=kubernetes.io/service-name="+name, &all))
		var got []string
		for _, slice := range all.Items {
			for _, port := range slice.Ports {
				for _, e := range slice.Endpoints {
					got = append(got, fmt.Sprintf("%s>%s:%d", *port.Name, e.Addresses[0], *port.Port))
				}
			}
		}
		slices.Sort(got)
		return same(m.id+" routes "+service, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func (m member) importRoutes(object string, want ...string) func() error {
	return func() error {
		derived := m.derivedOf(object)
		return m.routes(derived.Namespace+"/"+derived.Name, want...)()
	}
}

// nothingLeftOf checks that no object names the owner, as in "mcs/shop/web".
func (m member) nothingLeftOf(owner string) func() error {
	return func() error {
		for _, path := range []string{
			"/api/v1/services", "/api/v1/configmaps", "/apis/discovery.k8s.io/v1/endpointslices", "/apis/multicluster.x-k8s.io/v1beta1/serviceimports",
		} {
			var all metav1.PartialObjectMetadataList
			m.must(m.api.Get(path, &all))
			for _, object := range all.Items {
				if object.Annotations["holdfast.dev/owner"] == owner {
					return fmt.Errorf("%s: %s/%s is still in %s", m.id, object.Namespace, object.Name, path)
				}
			}
		}
		return nil
	}
}

// answers checks a name's IPv4 addresses on every running daemon.
func (m member) answers(name string, want ...string) func() error {
	return func() error {
		for _, d := range m.Daemons {
			if !d.Running() {
				continue
			}
			got, err := m.client.ResolveAll("tcp", netip.AddrPortFrom(d.Host.Addr, dnsPort), name)
			if err := errors.Join(err, same(d.Host.Name+" resolves "+name, fmt.Sprint(got), fmt.Sprint(want))); err != nil {
				return err
			}
		}
		return nil
	}
}

func (m member) answers6(name, want string) func() error {
	return func() error {
		got, err := m.client.Resolve6("udp", netip.AddrPortFrom(m.nodes[0].Addr, dnsPort), name)
		return errors.Join(err, same(m.id+" resolves "+name, got.String(), want))
	}
}

func (m member) exportPods(object, spec string) {
	m.t.Helper()
	m.create(m.sliceExportPath(object), "{apiVersion: networking.kubeslice.io/v1beta1, kind: ServiceExport, metadata: {name: %s}, spec: {%s}}", spec)
}

func (m member) sliceExport(object string) (export kubeslice.ServiceExport) {
	m.t.Helper()
	m.must(m.api.Get(m.sliceExportPath(object), &export))
	return export
}

// sliceExportIs checks the state, and that an Event has the text.
func (m member) sliceExportIs(object string, state kubeslice.ExportStatus, text string) func() error {
	return func() error {
		return errors.Join(same(m.id+" "+object, string(m.sliceExport(object).Status.ExportStatus), string(state)), m.hasEvent(object, text)())
	}
}

func (m member) hasEvent(object, text string) func() error {
	return func() error {
		var events corev1.EventList
		space, name, _ := strings.Cut(object, "/")
		m.must(m.api.Get(m.path("api/v1", "events", space)+"?fieldSelector=involvedObject.kind=ServiceExport,involvedObject.name="+name, &events))
		var seen []string
		for _, event := range events.Items {
			if seen = append(seen, event.Message); strings.Contains(event.Message, text) {
				return nil
			}
		}
		return fmt.Errorf("%s has no Event with %q among %q", object, text, seen)
	}
}

func (m member) gone(path string) func() error {
	return func() error {
		if err := m.api.Request(http.MethodGet, path, nil, nil); err == nil || !strings.Contains(err.Error(), "404") {
			return fmt.Errorf("%s is still there (%w)", path, err)
		}
		return nil
	}
}

// writes lists what the daemons have written, but for the Lease and what they report of the addresses that a restart moves.
func (m member) writes() (all []string) {
	for _, r := range m.requests() {
		about := func(path string) bool { return strings.Contains(r.RequestURI, path) }
		if !slices.Contains([]string{"get", "list", "watch"}, r.Verb) && !slices.ContainsFunc([]string{"/leases", configsPath, "/default/events"}, about) {
			all = append(all, r.Verb+" "+r.RequestURI)
		}
	}
	return all
}
