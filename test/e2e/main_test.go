// Package e2e tests Holdfast's image and chart on a cluster with real kubelets. Run it with `make e2e`.
package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"holdfast.dev/holdfast/test/e2e/internal/cluster"
	"holdfast.dev/holdfast/test/internal/lab"
)

func TestMain(m *testing.M) { cluster.Main(m) }

// TestCluster runs its steps on one cluster. Each installs what it needs, so any can run alone.
func TestCluster(t *testing.T) {
	s := newSite(t)
	for _, step := range []struct {
		name string
		run  func(*site)
	}{
		{"README", testREADME},
		{"manifest", testManifest},
		{"existing_CRD", testExistingCRD},
		{"install_without_kube-proxy", testDirectAPI},
		{"install", testInstall},
		{"status", testStatus},
		{"edit", testEdit},
		{"key_rotation", testKeyRotation},
		{"rollout", testRollout},
		{"crash_loop_and_rollback", testCrashLoop},
		{"drain_by_command", testDrainCommand},
		{"drain_by_annotation", testDrainAnnotation},
		{"node_death", testNodeDeath},
		{"local_service", testLocalService},
		{"access_binding", testAccessBinding},
		{"NooBaa", testNooBaa},
		{"uninstall", testUninstall},
		// Last, since kubelets and controllers then back off from the API server for up to a minute.
		{"API_server_loss", testAPILoss},
	} {
		passed := t.Run(step.name, func(current *testing.T) {
			s.T = current
			defer func() { s.T = t }()
			defer explainFailure(current, s.cluster)
			step.run(s)
		})
		if !passed {
			t.Fatalf("stopped after %s, whose cluster any later step would share", step.name)
		}
	}
}

// site is the shared cluster, and the step that is using it.
type site struct {
	*testing.T
	lab     *lab.Lab
	cluster *cluster.Cluster
	client  *lab.Host
	audit   *audit
	// installed says that the chart is, with its own CRD, and serves the usual addresses.
	installed bool
}

// shared reports the lab's failures in the current step, but keeps what the lab starts until the last.
type shared struct {
	*site
	whole *testing.T
}

func (s shared) Cleanup(f func()) { s.whole.Cleanup(f) }

const (
	nextTag  = "next"
	crashTag = "crashing"
)

func newSite(t *testing.T) *site {
	images := []string{os.Getenv("E2E_IMAGE"), os.Getenv("E2E_NEXT_IMAGE")}
	if images[0] == "" || images[1] == "" {
		lab.Skip(t, "this test needs the images that `make e2e` builds")
	}
	s := &site{T: t}
	s.lab = lab.New(shared{s, t})
	s.client = s.lab.AddHost("client")
	s.audit = newAudit(s.lab)
	// It lives long enough to take over and turn ready, but not for the chart's minReadySeconds.
	crashing := cluster.Image{
		Name:       "localhost/holdfast:" + crashTag,
		Programs:   map[string]string{"holdfast": lab.Binary(t), "standin": cluster.Standin(t)},
		Entrypoint: []string{"/bin/standin", "crash", "4s", "/bin/holdfast"},
	}
	s.cluster = cluster.Start(shared{s, t}, s.lab, cluster.Options{
		Images: append(append(images, crashing.Write(t, s.lab)), noobaaImages(t, s.lab)...), APIServerFlags: s.audit.flags,
	})
	return s
}

func (s *site) must(err error) {
	s.Helper()
	lab.Must(s.T, err)
}

func (s *site) eventually(check func() error) {
	s.Helper()
	lab.Eventually(s, check)
}

func (s *site) wantText(what, text string, parts ...string) {
	s.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			s.Errorf("%s lacks %q:\n%s", what, part, text)
		}
	}
}

func explainFailure(t *testing.T, c *cluster.Cluster) {
	if !t.Failed() {
		return
	}
	for _, what := range [][]string{{"nodes,daemonsets,pods", "--output=wide"}, {"events", "--field-selector=type=Warning"}} {
		out, err := c.TryKubectl("", append([]string{"get", "--all-namespaces", "--request-timeout=5s"}, what...)...)
		if err != nil {
			out = err.Error()
		}
		t.Logf("%s:\n%s", what[0], out)
	}
	for _, n := range c.Nodes {
		for file, text := range n.PodLogs(namespace) {
			lines := strings.Split(text, "\n")
			t.Logf("%s on %s:\n%s", file, n, strings.Join(lines[max(0, len(lines)-40):], "\n"))
		}
	}
}

// onEach makes one check of a check for each node.
func onEach(nodes []*cluster.Node, check func(*cluster.Node) error) func() error {
	return func() error {
		for _, n := range nodes {
			if err := check(n); err != nil {
				return fmt.Errorf("%s: %w", n, err)
			}
		}
		return nil
	}
}
