package e2e

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"

	"holdfast.dev/holdfast/test/internal/lab"
)

// TestConformance runs the program that `make conformance` builds from test/conformance.
func TestConformance(t *testing.T) {
	suite := os.Getenv("E2E_SUITE")
	if suite == "" {
		lab.Skip(t, "this test needs the suite that `make conformance` builds")
	}
	s := newClusterSet(t)
	s.ConnectPods()
	s.proveProbes()

	cmd := exec.Command(suite, append([]string{
		"-kubeconfig", s.kubeconfig(), "-contexts=east,west", "-project=Holdfast", "-version", os.Getenv("E2E_RELEASE"), "-ginkgo.no-color",
	}, strings.Fields(os.Getenv("E2E_SUITE_FLAGS"))...)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = filepath.Dir(suite), os.Stdout, os.Stderr
	report := filepath.Join(cmd.Dir, "report.yaml")
	if err := os.RemoveAll(report); err != nil {
		t.Fatal(err)
	}
	if err := s.lab.AddHost("tester").Do(cmd.Run); err != nil {
		t.Errorf("the suite: %v", err)
	}
	wantAllPassed(t, report)
}

// proveProbes guards the spec that a service is unreachable unless exported, which takes any failure of exec, of nc
// or of DNS for a pass. Here they must reach a service, and the unexported name must be denied by an answer.
func (s *clusterSet) proveProbes() {
	s.t.Helper()
	for _, c := range s.clusters() {
		c.Apply(shopManifest)
		c.Kubectl("expose", "deployment/web", "--namespace=shop", "--port=7000")
	}
	for _, c := range s.clusters() {
		lab.Eventually(s.t, says(c, connect("web.shop.svc.cluster.local"), " greets "))
		lab.Eventually(s.t, says(c, "nslookup web.shop.svc.clusterset.local.", "NXDOMAIN"))
		lab.Eventually(s.t, says(c, "nslookup -type=TXT dns-version.clusterset.local.", `"1.0.0"`))
		c.Kubectl("delete", "namespace", "shop", "--wait=false")
	}
}

// kubeconfig returns the path of one that has a context for each cluster.
func (s *clusterSet) kubeconfig() string {
	s.t.Helper()
	both := clientcmdapi.NewConfig()
	for id, c := range s.clusters() {
		own, err := clientcmd.LoadFromFile(c.Kubeconfig)
		if err != nil {
			s.t.Fatal(err)
		}
		current := own.Contexts[own.CurrentContext]
		both.Clusters[id], both.AuthInfos[id] = own.Clusters[current.Cluster], own.AuthInfos[current.AuthInfo]
		both.Contexts[id] = &clientcmdapi.Context{Cluster: id, AuthInfo: id}
	}
	text, err := clientcmd.Write(*both)
	if err != nil {
		s.t.Fatal(err)
	}
	return s.lab.WriteFile("both.kubeconfig", string(text))
}

// wantAllPassed reads the suite's report, since its exit code accepts a spec that was skipped.
func wantAllPassed(t *testing.T, path string) {
	t.Helper()
	var report struct {
		Groups []struct {
			Name  string
			Tests []struct {
				Desc, Message string
				Passed        bool
			}
		}
	}
	text, err := os.ReadFile(path)
	if err == nil {
		err = yaml.Unmarshal(text, &report)
	}
	if err != nil {
		t.Fatal(err)
	}
	passed := map[string]int{}
	for _, group := range report.Groups {
		for _, spec := range group.Tests {
			if spec.Passed {
				passed[group.Name]++
			} else {
				t.Errorf("failed or skipped: %s: %s%s", group.Name, spec.Desc, spec.Message)
			}
		}
	}
	fmt.Printf("%d Required and %d Optional specs passed. The report is %s.\n", passed["Required"], passed["Optional"], path)
	if want := (map[string]int{"Required": 15, "Optional": 13}); !maps.Equal(passed, want) {
		t.Errorf("passed: %v, want %v", passed, want)
	}
}
