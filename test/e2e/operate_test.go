package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"holdfast.dev/holdfast/daemon"
	"holdfast.dev/holdfast/test/e2e/internal/cluster"
	"holdfast.dev/holdfast/test/internal/lab"
)

func testStatus(s *site) {
	s.install()
	n := s.cluster.Nodes[1]
	pod, held := s.podOn(n).Name, n.Addrs()[0]
	for where, run := range map[string]func(args ...string) string{
		"on the node": func(args ...string) string { return s.onNode(n, args...) },
		"by kubectl exec": func(args ...string) string {
			return s.kubectl(append([]string{"exec", pod, "--", "holdfast"}, args...)...)
		},
	} {
		var status lab.Status
		s.must(json.Unmarshal([]byte(run("status", "-o", "json")), &status))
		if status.Node != n.Name || status.Address(held).Holder != n.Name {
			s.Errorf("the status %s is %+v, want that of %s, holding %s", where, status, n, held)
		}
		s.wantText("the status "+where, run("status"), held.String(), "node-1", "node-2", "node-3")
		s.wantText("the history "+where, run("history"), held.String())
		run("doctor") // it fails if it finds fault
	}
	metrics, err := s.client.Get(fmt.Sprintf("http://%s:%s/metrics", n.Addr, s.podOn(n).Annotations["prometheus.io/port"]))
	s.must(err)
	s.wantText("the metrics", metrics, fmt.Sprintf(`holdfast_address_held{address="%s",pool="default"} 1`, held))
}

// withPinned returns the usual config and an address that only this node may hold.
func (s *site) withPinned(n *cluster.Node) (config string, pinned netip.Addr) {
	pinned = s.lab.LAN.VIP(40)
	return lab.Config(
		lab.Pool{Name: "default", Addrs: s.usual(), Fields: []string{lab.NoCheck}},
		lab.Pool{Name: "pinned", Addrs: []netip.Addr{pinned}, Fields: []string{lab.NoCheck, "nodeSelector: {kubernetes.io/hostname: " + n.Name + "}"}},
	), pinned
}

func testEdit(s *site) {
	s.install()
	traffic, same := s.startTraffic(s.usual()), s.sameProcesses(s.cluster.Nodes)
	for _, n := range s.cluster.Nodes[:2] {
		config, pinned := s.withPinned(n)
		s.configure(config)
		s.eventually(s.lab.HeldBy(pinned, n.Host))
		s.waitServing(append(s.usual(), pinned))
		s.eventually(s.reportedHolders)
	}
	s.configure(lab.PoolConfig(s.usual()...))
	s.waitServing(s.usual())
	traffic.wantUndisturbed()
	s.must(same())
	s.must(s.audit.nothingRefused())
}

func testDrainCommand(s *site) {
	s.install()
	n := s.cluster.Nodes[0]
	traffic := s.startTraffic(s.usual())

	config, pinned := s.withPinned(n)
	s.configure(config)
	s.waitServing(append(s.usual(), pinned))
	_, err := n.Exec(lab.Binary(s), "drain")
	s.wantText("the answer to a drain that would strand an address", fmt.Sprint(err), pinned.String(), "--force")
	s.must(traffic.Unchanged())
	s.configure(lab.PoolConfig(s.usual()...))
	s.waitServing(s.usual())

	s.onNode(n, "drain")
	s.must(holdsNothing(n)())
	s.staysDrained(n, daemon.Drain{Command: true})
	s.kubectl("exec", s.podOn(n).Name, "--", "holdfast", "undrain")
	s.waitServing(s.usual())
	traffic.wantNoLoss()
}

func testDrainAnnotation(s *site) {
	s.install()
	n := s.cluster.Nodes[2]
	traffic := s.startTraffic(s.usual())
	s.cluster.Kubectl("annotate", "node", n.Name, "holdfast.dev/drain=true")
	s.eventually(holdsNothing(n))
	s.staysDrained(n, daemon.Drain{Annotation: true})
	s.cluster.Kubectl("annotate", "node", n.Name, "holdfast.dev/drain-")
	s.waitServing(s.usual())
	traffic.wantNoLoss()
	s.must(s.audit.nothingRefused())
}

func holdsNothing(n *cluster.Node) func() error {
	return func() error {
		if addrs := n.Addrs(); len(addrs) > 0 {
			return fmt.Errorf("%s holds %v", n, addrs)
		}
		return nil
	}
}

// staysDrained gives the node a new pod, which must take no address either.
func (s *site) staysDrained(n *cluster.Node, want daemon.Drain) {
	s.Helper()
	watcher := s.lab.Watch()
	defer watcher.Close()
	s.replacePod(n)
	lab.Consistently(s, aWhile, watcher.Unchanged)
	if got := s.status(n).Drain; got != want {
		s.Errorf("the new pod's drain is %+v, want %+v", got, want)
	}
	_, others := s.others(n)
	s.must(s.lab.Spread(s.usual(), others...)())
}

func testKeyRotation(s *site) {
	s.install()
	const secretPath = "/api/v1/namespaces/" + namespace + "/secrets/holdfast-keys"
	var secret corev1.Secret
	s.must(s.cluster.Get(secretPath, &secret))
	old := strings.TrimSpace(string(secret.Data["keys"]))
	fresh := strings.TrimSpace(s.kubectl("exec", "daemonset/holdfast", "--", "holdfast", "keygen"))

	traffic, same := s.startTraffic(s.usual()), s.sameProcesses(s.cluster.Nodes)
	for _, keys := range [][]string{{old, fresh}, {fresh, old}, {fresh}} {
		patch := corev1.Secret{StringData: map[string]string{"keys": strings.Join(keys, "\n")}}
		s.must(s.cluster.Request(http.MethodPatch, secretPath, patch, nil))
		s.eventually(s.statusIs(s.cluster.Nodes, func(status daemon.Status) error {
			if status.Gossip.Keys != len(keys) {
				return fmt.Errorf("has %d keys, want %d", status.Gossip.Keys, len(keys))
			}
			return nil
		}))
		lab.Consistently(s, time.Second, func() error { return s.serving(s.usual()) })
	}
	traffic.wantUndisturbed()
	s.must(same())

	for _, n := range s.cluster.Nodes {
		texts := n.PodLogs(namespace)
		if len(texts) == 0 {
			s.Errorf("%s has no logs to search", n)
		}
		texts["status"] = s.onNode(n, "status", "-o", "json")
		for name, text := range texts {
			if strings.Contains(text, old) || strings.Contains(text, fresh) {
				s.Errorf("%s on %s shows a key", name, n)
			}
		}
	}
	s.must(s.audit.nothingRefused())
}
