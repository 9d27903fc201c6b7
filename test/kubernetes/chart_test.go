package kubernetes

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"holdfast.dev/holdfast/test/internal/lab"
)

func TestChartNeverHarmsACRD(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	api := l.StartKubernetes()
	helm := func(args ...string) {
		t.Helper()
		api.Host.Run("helm", append(args, "--kubeconfig", api.Kubeconfig, "--namespace", namespace)...)
	}
	chart := lab.RepoPath(t, "deploy/chart")
	const crdName = "crd/clusterconfigs.metalk8s.scality.com"
	identity := func() string {
		return api.Kubectl("get", crdName, "clusterconfig/main", "-o", "jsonpath={.items[*].metadata['uid','generation','deletionTimestamp']}")
	}
	lifecycle := func() {
		t.Helper()
		before := identity()
		helm("upgrade", "--install", "holdfast", chart)
		helm("upgrade", "holdfast", chart, "--set", "installCRDs=false")
		helm("rollback", "holdfast")
		helm("uninstall", "holdfast")
		if after := identity(); after != before {
			t.Fatalf("the CRD and main were %q, and are %q", before, after)
		}
		if left := api.Kubectl("get", "daemonsets,serviceaccounts,roles,clusterroles", "-A", "-l", "app.kubernetes.io/name=holdfast", "-o", "name"); left != "" {
			t.Errorf("the uninstall left %s", left)
		}
		if phase := api.Kubectl("get", "namespace", "noobaa", "-o", "jsonpath={.status.phase}"); phase != "Active" {
			t.Errorf("NooBaa's namespace is %s", phase)
		}
	}

	t.Log("where the CRD is absent")
	helm("install", "holdfast", chart, "--create-namespace")
	api.Kubectl("wait", "--for=condition=Established", crdName)
	api.Apply(lab.PoolConfig(l.LAN.VIP(0)))
	lifecycle()

	t.Log("where MetalK8s's is there, or else a copy of ours that the chart does not own")
	api.Kubectl("delete", crdName)
	api.InstallCRDs(lab.UpstreamOr(t, "metalk8s/crd-clusterconfigs.yaml", "deploy/crds"))
	api.Apply(lab.PoolConfig(l.LAN.VIP(0)))
	lifecycle()
	if annotations := api.Kubectl("get", crdName, "-o", "jsonpath={.metadata.annotations}"); strings.Contains(annotations, "helm.sh") {
		t.Errorf("the chart took over a CRD that it did not install: %s", annotations)
	}
}

func render(t *testing.T, values string) (string, error) {
	out, err := exec.Command(lab.Program(t, "helm"), "template", "holdfast", lab.RepoPath(t, "deploy/chart"), "--set", values).CombinedOutput()
	return string(out), err
}

func TestChartValues(t *testing.T) {
	t.Parallel()
	out, err := render(t, "metrics.serviceMonitor=true,metrics.prometheusRule=true,metrics.dashboard=true,"+
		"apiServer.host=192.0.2.1,flags.heartbeat=50ms,flags.arp-rate=1000000,flags.arp-arbiter=false")
	if err != nil {
		t.Fatal(err, out)
	}
	for _, want := range []string{
		"kind: ServiceMonitor", "alert: HoldfastAddressNotHeld", "{{ $labels.pool }}", "holdfast.json:",
		`value: "192.0.2.1"`, "--heartbeat=50ms", "--arp-rate=1000000", "--arp-arbiter=false",
	} {
		if !strings.Contains(out, want) {
			t.Errorf("the rendered chart lacks %s", want)
		}
	}
	for values, want := range map[string]string{"imgae.tag=x": "imgae", "clusterID=East": "clusterID", "metrics.port=70000": "port", "rollout.maxSurge=0": "maxSurge", "flags.controllers=noobaa": "flags.controllers"} {
		if out, err := render(t, values); err == nil || !strings.Contains(out, want) {
			t.Errorf("--set %s: %v, %.200s", values, err, out)
		}
	}
}

func TestChartSwitchesControllersOffWithTheirRights(t *testing.T) {
	t.Parallel()
	const noExports = "controllers.mcs=false,controllers.kubeslice=false,"
	for _, test := range []struct {
		values     string
		has, lacks []string
	}{
		{"installCRDs=true", []string{
			"--controllers=accessbinding,kubeslice,loadbalancer,mcs,noobaa", "--dns-listen=:7953", "name: holdfast-dns", "namespace: noobaa", "name: accessbindings.devops.go17",
		}, []string{"--default-load-balancer", "containerPort: "}},
		{noExports + "controllers.accessbinding=false,defaultLoadBalancer=true", []string{"--controllers=loadbalancer,noobaa", "--default-load-balancer"},
			[]string{"devops.go17", "[deployments]", "--dns-listen", "holdfast-dns", "serviceexports", "holdfast-peer", "configmaps", "--cluster-id"}},
		{"controllers.accessbinding=false,controllers.noobaa=false,controllers.kubeslice=false,clusterID=east.eu",
			[]string{"--cluster-id=east.eu", "--dns-listen", "name: holdfast-peer", "name: serviceimports.multicluster.x-k8s.io"}, []string{"kubeslice.io", "[pods"}},
		{"controllers.mcs=false", []string{"name: holdfast-peer", "name: serviceexports.networking.kubeslice.io"}, []string{"multicluster.x-k8s.io"}},
		{"controllers.noobaa=false", []string{"services/status"}, []string{"noobaa.io", "statefulsets", "kind: Namespace"}},
		{noExports + "controllers.noobaa=false,controllers.accessbinding=false,controllers.loadbalancer=false,installCRDs=false",
			[]string{"--controllers=\n"}, []string{"[services", "endpointslices", "[pods"}},
		{"noobaa.namespaces={one,two}", []string{"--noobaa-namespaces=one,two", "namespace: one", `name: "two"`}, []string{"namespace: noobaa"}},
	} {
		out, err := render(t, test.values)
		if err != nil {
			t.Fatalf("--set %s: %v: %s", test.values, err, out)
		}
		for _, text := range slices.Concat(test.has, test.lacks) {
			if want := slices.Contains(test.has, text); strings.Contains(out, text) != want {
				t.Errorf("--set %s: the presence of %q is not %t", test.values, text, want)
			}
		}
	}
}
