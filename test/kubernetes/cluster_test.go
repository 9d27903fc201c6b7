// Package kubernetes tests the real binary against a real API server, under the manifest's RBAC rules.
//
// An API server is slow to start, so each test is a story of several steps in one cluster.
package kubernetes

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"holdfast.dev/holdfast/controller/api/metalk8s/v1alpha1"
	"holdfast.dev/holdfast/test/internal/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

const (
	namespace   = "holdfast-system"
	configsPath = "/apis/metalk8s.scality.com/v1alpha1/clusterconfigs/"
	configCRD   = "deploy/crds/metalk8s.scality.com_clusterconfigs.yaml"
	role        = "node-role.kubernetes.io/"
	// quiet is long enough for a wrong move to show.
	quiet = 1500 * time.Millisecond

	auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules: [{level: Metadata, users: ["system:serviceaccount:holdfast-system:holdfast"]}]
`
)

// cluster is three nodes, a client and a control plane.
type cluster struct {
	*lab.Lab
	*lab.Cluster
	t        *testing.T
	api      *lab.Kubernetes
	nodes    []*lab.Host
	client   *lab.Host
	auditLog string
}

func ourCRD(t *testing.T) string { return lab.RepoPath(t, "deploy/crds") }

// upstream returns the path of one of MetalK8s's own files, which are not part of this repository.
func upstream(t *testing.T, name string) string {
	path, found := lab.Upstream(t, "metalk8s/"+name)
	if !found {
		t.Skipf("%s is not at hand", path)
	}
	return path
}

func originalCRD(t *testing.T) string { return upstream(t, "crd-clusterconfigs.yaml") }

// newCluster installs the manifest, and starts no daemon. An empty crd installs none.
func newCluster(t *testing.T, crd string) *cluster { return newClusterWith(t, lab.IPv4, crd) }

func newClusterWith(t *testing.T, stack lab.Stack, crd string) *cluster {
	t.Parallel()
	l := lab.NewWith(t, stack)
	c := &cluster{Lab: l, t: t, nodes: l.AddNodes(3), client: l.AddHost("client"), auditLog: filepath.Join(l.Dir, "audit.log")}
	c.api = l.StartKubernetes("--audit-policy-file", l.WriteFile("audit.yaml", auditPolicy), "--audit-log-path", c.auditLog)
	if crd != "" {
		c.api.InstallCRDs(crd)
	}
	c.api.Kubectl("apply", "-f", lab.RepoPath(t, "deploy/holdfast.yaml"))
	for _, node := range c.nodes {
		c.api.AddNode(node, map[string]string{"name": node.Name})
	}
	kubeconfig := c.api.ServiceAccountKubeconfig(namespace, "holdfast", c.api.Endpoint)
	c.Cluster = l.NewClusterOf(c.nodes, "--kubeconfig", kubeconfig, "--daemonset=holdfast", "--rebalance-delay=1s")
	return c
}

// startCluster also starts the daemons, and waits until they hear each other.
func startCluster(t *testing.T, crd string) *cluster {
	c := newCluster(t, crd)
	c.Start()
	for _, d := range c.Daemons {
		d.WaitStatus(func(status lab.Status) error {
			if status.Alive() != len(c.nodes) {
				return fmt.Errorf("%s hears only %v", d.Host, status.Members)
			}
			return nil
		})
	}
	return c
}

func (c *cluster) step(name string) {
	c.t.Helper()
	c.t.Log(time.Now().Format("15:04:05.000"), name)
}

func (c *cluster) must(err error) {
	c.t.Helper()
	lab.Must(c.t, err)
}

func (c *cluster) eventually(checks ...func() error) {
	c.t.Helper()
	lab.Eventually(c.t, all(checks...))
}

func (c *cluster) consistently(checks ...func() error) {
	c.t.Helper()
	lab.Consistently(c.t, quiet, all(checks...))
}

func all(checks ...func() error) func() error {
	return func() error {
		for _, check := range checks {
			if err := check(); err != nil {
				return err
			}
		}
		return nil
	}
}

func pool(name string, addrs []netip.Addr, fields ...string) lab.Pool {
	return lab.Pool{Name: name, Addrs: addrs, Fields: fields}
}

// apply applies a ClusterConfig, and waits for Ready as MetalK8s's manual says to.
func (c *cluster) apply(config string) {
	c.t.Helper()
	c.api.Apply(config)
	c.eventually(c.ready)
}

func (c *cluster) patch(path, patch string) {
	c.t.Helper()
	c.must(c.api.Request(http.MethodPatch, path, json.RawMessage(patch), nil))
}

func (c *cluster) patchNode(node *lab.Host, patch string) {
	c.t.Helper()
	c.patch("/api/v1/nodes/"+node.Name, patch)
}

// taint replaces a node's taints. Each is a key and an effect, as in "broken:NoExecute".
func (c *cluster) taint(node *lab.Host, taints ...string) {
	c.t.Helper()
	var list []string
	for _, taint := range taints {
		key, effect, _ := strings.Cut(taint, ":")
		list = append(list, fmt.Sprintf(`{"key":%q,"effect":%q}`, key, effect))
	}
	c.patchNode(node, `{"spec":{"taints":[`+strings.Join(list, ",")+`]}}`)
}

func (c *cluster) label(node *lab.Host, key string) {
	c.t.Helper()
	c.patchNode(node, fmt.Sprintf(`{"metadata":{"labels":{%q:""}}}`, key))
}

func (c *cluster) object(name string) (v1alpha1.ClusterConfig, error) {
	var object v1alpha1.ClusterConfig
	err := c.api.Get(configsPath+name, &object)
	return object, err
}

// condition checks a condition of main's latest generation. Its message must contain each of the texts.
func (c *cluster) condition(kind string, status metav1.ConditionStatus, reason string, texts ...string) func() error {
	return func() error {
		object, err := c.object("main")
		if err != nil {
			return err
		}
		got := meta.FindStatusCondition(object.Status.Conditions, kind)
		if got == nil || got.ObservedGeneration != object.Generation || got.Status != status || got.Reason != reason ||
			slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(got.Message, text) }) {
			return fmt.Errorf("want %s=%s (%s, %q) at generation %d, got %+v", kind, status, reason, texts, object.Generation, got)
		}
		return nil
	}
}

func (c *cluster) ready() error { return c.condition("Ready", "True", "Ready")() }

func (c *cluster) ingressIs(addr netip.Addr) func() error {
	return func() error {
		object, err := c.object("main")
		want := v1alpha1.IngressStatus{IP: addr.String(), Endpoint: "https://" + netip.AddrPortFrom(addr, 8443).String()}
		if got := object.Status.ControlPlane.Ingress; err == nil && got != want {
			return fmt.Errorf("the ingress is %+v, want %+v", got, want)
		}
		return err
	}
}

// statusMatchesKernels checks that status.pools names exactly the holders that the kernels show.
func (c *cluster) statusMatchesKernels() error {
	object, err := c.object("main")
	if err != nil {
		return err
	}
	placement := c.Placement()
	for _, pool := range object.Status.Pools {
		for _, entry := range pool.Addresses {
			addr := netip.MustParseAddr(entry.Address)
			if holders := placement[addr]; len(holders) != 1 || holders[0].Name != entry.Holder || entry.State != "held" {
				return fmt.Errorf("status.pools has %+v, but the holders are %v", entry, holders)
			}
			delete(placement, addr)
		}
	}
	if len(placement) > 0 {
		return fmt.Errorf("status.pools lacks %v", placement)
	}
	return nil
}

// answer checks that each address is answered by its holder. The URL has %s for the address.
func (c *cluster) answer(url string, addrs ...netip.Addr) func() error {
	return func() error {
		for _, addr := range addrs {
			host := strings.TrimSuffix(netip.AddrPortFrom(addr, 0).String(), ":0") // IPv6 needs brackets
			body, err := c.client.Get(fmt.Sprintf(url, host))
			if err != nil {
				return err
			}
			if holders := c.Holders(addr); len(holders) != 1 || holders[0].Name != strings.TrimSpace(body) {
				return fmt.Errorf("%s was answered by %q, but its holders are %v", addr, body, holders)
			}
		}
		return nil
	}
}

func (c *cluster) released(addrs ...netip.Addr) func() error {
	return func() (err error) {
		for _, addr := range addrs {
			err = errors.Join(err, c.HeldBy(addr)())
		}
		return err
	}
}

func (c *cluster) event(reason string, texts ...string) func() error {
	return func() error {
		var events corev1.EventList
		if err := c.api.Get("/api/v1/events?fieldSelector=involvedObject.name=main,reason="+reason, &events); err != nil {
			return err
		}
		var seen []string
		for _, event := range events.Items {
			if !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(event.Message, text) }) {
				return nil
			}
			seen = append(seen, event.Message)
		}
		return fmt.Errorf("no %s Event with %q among %q", reason, texts, seen)
	}
}

// leaseHolder returns nil if the Lease is missing or free.
func (c *cluster) leaseHolder() *lab.Host {
	var lease coordinationv1.Lease
	err := c.api.Get("/apis/coordination.k8s.io/v1/namespaces/"+namespace+"/leases/holdfast", &lease)
	if name := ptr.Deref(lease.Spec.HolderIdentity, ""); err == nil && name != "" {
		return c.Host(name)
	}
	return nil
}

// warns checks that each running daemon has a warning with all the texts.
func (c *cluster) warns(texts ...string) func() error {
	return func() error {
		for _, d := range c.Daemons {
			if d.Running() {
				if err := warning(d, texts...); err != nil {
					return err
				}
			}
		}
		return nil
	}
}

func warning(d *lab.Daemon, texts ...string) error {
	status, err := d.TryStatus()
	if err != nil {
		return err
	}
	for _, w := range status.Warnings {
		if !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(w.Message, text) }) {
			return nil
		}
	}
	return fmt.Errorf("%s has no warning with %q: %v", d.Host, texts, status.Warnings)
}

type request struct {
	Verb           string
	RequestURI     string
	ResponseStatus struct{ Code int }
}

// requests returns what the daemons have asked of the API server, by its audit log.
func (c *cluster) requests() (requests []request) {
	c.t.Helper()
	log, err := os.ReadFile(c.auditLog)
	c.must(err)
	for line := range strings.Lines(string(log)) {
		var r request
		if strings.HasSuffix(line, "\n") {
			c.must(json.Unmarshal([]byte(line), &r))
			requests = append(requests, r)
		}
	}
	return requests
}

func (c *cluster) nothingForbidden() {
	c.t.Helper()
	for _, r := range c.requests() {
		if r.ResponseStatus.Code == http.StatusForbidden {
			c.t.Errorf("RBAC refused %s %s", r.Verb, r.RequestURI)
		}
	}
}

// onlyLeaseWritten checks that three renewals of the Lease come to pass with no other write between them.
func (c *cluster) onlyLeaseWritten() error {
	renewals := 0
	for _, r := range slices.Backward(c.requests()) {
		switch {
		case r.Verb == "get" || r.Verb == "list" || r.Verb == "watch":
		case !strings.Contains(r.RequestURI, "/leases"):
			return fmt.Errorf("%s %s came only %d renewals ago", r.Verb, r.RequestURI, renewals)
		case renewals == 2:
			return nil
		default:
			renewals++
		}
	}
	return errors.New("the Lease is not being renewed")
}
