package e2e

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast.dev/holdfast/test/e2e/internal/cluster"
	"holdfast.dev/holdfast/test/internal/lab"
)

// Each of the first steps has addresses of its own, so that one brought back from an earlier install shows.
func (s *site) addrsFrom(first int) []netip.Addr { return s.lab.LAN.VIPs(first + 2)[first:] }

// testREADME gives the README's commands to a shell, with no pause between them. Its addresses are on the lab's LAN.
func testREADME(s *site) {
	cmd := exec.Command("sh", "-ec", lab.CodeBlock(s, "README.md", "helm install"))
	cmd.Dir, cmd.Env = lab.RepoPath(s), s.cluster.Env("helm")
	out, err := s.client.Output(cmd)
	s.must(err)
	s.Log(out)
	addrs := []netip.Addr{s.lab.LAN.Addr(200), s.lab.LAN.Addr(201)}
	s.wantText("the output", out, addrs[0].String(), addrs[1].String())
	s.reach(addrs)

	// An uninstall is told from a restart only by daemons that have seen their DaemonSet.
	s.eventually(s.podsReady)
	s.helm("uninstall")
	s.waitGone()
	s.cluster.Kubectl("delete", "namespace", namespace, "noobaa")
	s.cluster.Kubectl("delete", "-f", lab.RepoPath(s, "deploy/crds"))
}

func testManifest(s *site) {
	addrs, manifest := s.addrsFrom(10), lab.RepoPath(s, "deploy/holdfast.yaml")
	s.audit.reset()
	s.cluster.Kubectl("apply", "-f", lab.RepoPath(s, "deploy/crds"), "-f", manifest)
	s.configure(lab.PoolConfig(addrs...))
	s.eventually(s.podsReady)
	// With the default rebalance delay, a node that started late would wait long for its share.
	s.eventually(s.reportedReady)
	s.reach(addrs)
	s.must(s.audit.nothingRefused())

	kept := s.keeps(crdPath, mainPath)
	s.cluster.Kubectl("delete", "-f", manifest, "--wait=false")
	s.waitGone()
	s.must(kept())
	s.cluster.Kubectl("delete", "crd", crdName)
	s.cluster.Kubectl("wait", "--for=delete", "namespace", namespace, "--timeout="+lab.Patience.String())
}

func testExistingCRD(s *site) {
	crd := lab.UpstreamOr(s, "metalk8s/crd-clusterconfigs.yaml", "deploy/crds")
	addrs := s.addrsFrom(20)
	s.cluster.InstallCRDs(crd)
	s.configure(lab.PoolConfig(addrs...))
	kept, version := s.keeps(crdPath, mainPath), s.metadata(crdPath).ResourceVersion

	s.helmInstall()
	s.eventually(s.podsReady)
	s.waitServing(addrs)
	s.helmUpgrade()
	s.must(s.audit.nothingRefused())
	s.helm("uninstall")
	s.waitGone()

	s.must(kept())
	if now := s.metadata(crdPath); now.ResourceVersion != version {
		s.Errorf("the CRD has been written to: %+v", now)
	}
	s.cluster.Kubectl("delete", "crd", crdName)
}

func testDirectAPI(s *site) {
	service := fmt.Sprintf("https://%s/livez", cluster.ServiceRange.Addr().Next())
	answers := func(n *cluster.Node) error {
		_, err := n.Get(service)
		return err
	}
	s.eventually(onEach(s.cluster.Nodes, answers))
	for _, n := range s.cluster.Nodes {
		n.StopKubeProxy()
		defer n.StartKubeProxy()
	}

	addrs := s.addrsFrom(30)
	s.helmInstall("--set=apiServer.host="+s.cluster.Endpoint.Addr().String(), fmt.Sprint("--set=apiServer.port=", lab.APIPort))
	s.configure(lab.PoolConfig(addrs...))
	if answers(s.cluster.Nodes[0]) == nil {
		s.Fatalf("%s works without kube-proxy, so this step shows nothing", service)
	}
	s.eventually(s.podsReady)
	s.waitServing(addrs)

	s.helm("uninstall")
	s.waitGone()
	s.cluster.Kubectl("delete", "crd", crdName)
}

func testInstall(s *site) {
	if s.cluster.Get(crdPath, nil) == nil {
		s.Fatal("the CRD is already there")
	}
	s.install()
	s.eventually(s.reportedHolders)
	s.must(s.audit.nothingRefused())

	// What the kernel enforces, and not merely what the chart asks for.
	for _, n := range s.cluster.Nodes {
		process := daemonProcess(s, n)
		status, err := os.ReadFile(filepath.Join(process, "status"))
		s.must(err)
		capabilities := fmt.Sprintf("%016x", 1<<unix.CAP_NET_ADMIN|1<<unix.CAP_NET_RAW)
		s.wantText("the daemon's process status", string(status), "CapEff:\t"+capabilities, "CapBnd:\t"+capabilities, "NoNewPrivs:\t1", "Seccomp:\t2")
		var root unix.Statfs_t
		s.must(unix.Statfs(filepath.Join(process, "root"), &root))
		if root.Flags&unix.ST_RDONLY == 0 {
			s.Errorf("the daemon on %s can write to its root", n)
		}
		socket, err := os.Stat(n.Path(socketPath))
		s.must(err)
		if socket.Mode().Perm()&0o077 != 0 {
			s.Errorf("the socket on %s has the mode %s, want it for root alone", n, socket.Mode())
		}
	}
}

// daemonProcess returns the daemon's folder in the node's /proc.
func daemonProcess(s *site, n *cluster.Node) string {
	s.Helper()
	commands, err := filepath.Glob(n.Path("/proc/[0-9]*/cmdline"))
	s.must(err)
	for _, path := range commands {
		if command, err := os.ReadFile(path); err == nil && strings.HasPrefix(string(command), "/bin/holdfast\x00run\x00") {
			return filepath.Dir(path)
		}
	}
	s.Fatalf("no daemon runs on %s", n)
	return ""
}

func testUninstall(s *site) {
	s.install()
	kept := s.keeps(crdPath, mainPath)
	// Helm deletes what a release no longer renders, unless it is marked to be kept.
	s.helmUpgrade("--set=installCRDs=false")
	s.must(kept())
	s.helmUpgrade("--set=installCRDs=true")
	s.helm("uninstall")
	s.installed = false
	s.waitGone()
	s.must(kept())
}

func (s *site) metadata(path string) metav1.ObjectMeta {
	s.Helper()
	var object metav1.PartialObjectMetadata
	s.must(s.cluster.Get(path, &object))
	return object.ObjectMeta
}

// keeps is a check: the objects are still those of this call, with the same specs, and not being deleted.
func (s *site) keeps(paths ...string) func() error {
	s.Helper()
	before := map[string]metav1.ObjectMeta{}
	for _, path := range paths {
		before[path] = s.metadata(path)
	}
	return func() error {
		for path, was := range before {
			if now := s.metadata(path); now.UID != was.UID || now.Generation != was.Generation || now.DeletionTimestamp != nil {
				return fmt.Errorf("%s has changed from %+v to %+v", path, was, now)
			}
		}
		return nil
	}
}
