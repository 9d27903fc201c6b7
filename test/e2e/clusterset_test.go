package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"holdfast.dev/holdfast/test/e2e/internal/cluster"
	"holdfast.dev/holdfast/test/internal/lab"
)

// The conformance suite asks for images of these names. Ours are made of this machine's programs.
const (
	serverImage = "docker.io/alpine/socat:1.7.4.4"
	clientImage = "docker.io/nicolaka/netshoot:v0.15"
)

var forwardedTo = regexp.MustCompile(`forward \. (\S+)`)

// clusterSet is two clusters, east and west, each with CoreDNS and the chart, that have invited each other.
type clusterSet struct {
	*cluster.Pair
	t   *testing.T
	lab *lab.Lab
}

func newClusterSet(t *testing.T) *clusterSet {
	holdfast := os.Getenv("E2E_IMAGE")
	if holdfast == "" {
		lab.Skip(t, "this test needs the image that `make e2e` builds")
	}
	zones := lab.CodeBlock(t, "docs/dns.md", "forward . ")
	s := &clusterSet{t: t, lab: lab.New(t)}
	s.Pair = cluster.StartPair(t, s.lab, cluster.Options{Nodes: 2, DNS: true, MoreZones: zones, Images: []string{
		holdfast, s.image(serverImage, "sh", "socat", "grep", "tr", "awk"), s.image(clientImage, "sh", "sleep", "nc", "nslookup"),
	}})
	t.Cleanup(func() {
		explainFailure(t, s.East)
		explainFailure(t, s.West)
	})
	for id, c := range s.clusters() {
		c.Helm("install", "holdfast", lab.RepoPath(t, "deploy/chart"), "--namespace", namespace, "--create-namespace",
			"--set=clusterID="+id, "--set=dns.service.clusterIP="+forwardedTo.FindStringSubmatch(zones)[1])
	}
	for _, c := range s.clusters() {
		s.waitPods(c, namespace, "app.kubernetes.io/name=holdfast", len(c.Nodes))
		s.waitPods(c, "kube-system", "k8s-app=kube-dns", 1)
	}
	s.West.Apply(s.invite(s.East))
	s.East.Apply(s.invite(s.West))
	return s
}

func (s *clusterSet) clusters() map[string]*cluster.Cluster {
	return map[string]*cluster.Cluster{"east": s.East, "west": s.West}
}

func (s *clusterSet) image(name string, programs ...string) string {
	s.t.Helper()
	image := cluster.Image{Name: name, Programs: map[string]string{}}
	for _, program := range programs {
		image.Programs[program] = lab.Program(s.t, program)
	}
	return image.Write(s.t, s.lab)
}

// invite returns the Secret that lets another cluster read this one. It waits for the Lease, which has the cluster's id.
func (s *clusterSet) invite(c *cluster.Cluster) (secret string) {
	s.t.Helper()
	lab.Eventually(s.t, func() (err error) {
		secret, err = c.Host.Output(exec.Command(lab.Binary(s.t), "peer", "invite", "--kubeconfig", c.Kubeconfig))
		return err
	})
	return secret
}

// waitPods returns the address of each pod by its name, once there are so many and all are ready.
func (s *clusterSet) waitPods(c *cluster.Cluster, namespace, selector string, count int) (addrs map[string]string) {
	s.t.Helper()
	lab.EventuallyWithin(s.t, 2*lab.Patience, func() error {
		pods, err := c.Pods(namespace, selector)
		if err != nil {
			return err
		}
		addrs = map[string]string{}
		for _, pod := range pods {
			if cluster.PodReady(pod) {
				addrs[pod.Name] = pod.Status.PodIP
			}
		}
		if len(addrs) != count || len(pods) != count {
			return fmt.Errorf("of %d pods with %s, %v are ready; want %d", len(pods), selector, addrs, count)
		}
		return nil
	})
	return addrs
}

// shopManifest has two servers, which greet with their own name and the client's address, and a client.
const shopManifest = `apiVersion: v1
kind: Namespace
metadata: {name: shop}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - {name: web, image: "` + serverImage + `", args: [socat, "TCP4-LISTEN:7000,fork", "SYSTEM:echo $HOSTNAME greets $SOCAT_PEERADDR"]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: client, namespace: shop}
spec:
  selector: {matchLabels: {app: client}}
  template:
    metadata: {labels: {app: client}}
    spec:
      containers: [{name: client, image: "` + clientImage + `", args: [sleep, infinity]}]
`

// says is a check: the output of a shell command in the cluster's client pod has one of the texts.
func says(c *cluster.Cluster, command string, texts ...string) func() error {
	return func() error {
		out, err := c.TryKubectl("", "exec", "--namespace=shop", "deployment/client", "--", "sh", "-c", command+" 2>&1")
		for _, text := range texts {
			if strings.Contains(out, text) {
				return nil
			}
		}
		return errors.Join(fmt.Errorf("`%s` says %q, want one of %q", command, out, texts), err)
	}
}

func connect(host string) string { return "nc -4 -v -w 2 " + host + " 7000" }
