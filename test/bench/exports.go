package main

import (
	"bytes"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"holdfast.dev/holdfast/test/internal/lab"
)

const (
	endpointsEach = 3
	namePort      = 5353
	// calm is how long the daemons must have written nothing for a change to be over.
	calm = 500 * time.Millisecond

	// writesPolicy has the API server log a line for each write of the daemons, refused or not, but for their Lease.
	writesPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: None
    resources: [{group: coordination.k8s.io, resources: [leases]}]
  - level: Metadata
    users: ["system:serviceaccount:holdfast-system:holdfast"]
    verbs: [create, update, patch, delete, deletecollection]
`
)

var (
	visible      = metric{"in the other cluster's DNS", "ms"}
	changeWrites = metric{"writes for a change", ""}
	steadyWrites = metric{"writes while steady", ""}
	allImported  = metric{"all imported", "s"}
)

// exportKind is how one API exports the service app-N, whose endpoints are all ready at first.
type exportKind struct {
	row, name, zone string
	create          func(a admin, app int) error
	// setReady changes the service's first endpoint, in one write.
	setReady func(a admin, app int, ready bool) error
}

func exportRows(s settings) (rows []row) {
	for _, kind := range []exportKind{
		{"export-mcs", "Multi-Cluster Services", "clusterset.local", createHeadless, setEndpointReady},
		{"export-kubeslice", "KubeSlice", "slice.local", createPods, setPodReady},
	} {
		few := seriesKey{kind.row, "Holdfast, 10 exports"}
		rows = append(rows, row{
			name: kind.row, event: "An endpoint of one export changes, " + kind.name,
			show: []metric{visible, changeWrites, steadyWrites, allImported, resident},
			series: []series{
				{label: "Holdfast, 1,000 exports", company: alone, session: changeEndpoints(kind, 1000, 3*s.trials, s.idle)},
				{label: few.label, company: alone, session: changeEndpoints(kind, 10, 3*s.trials, s.idle/4)},
			},
			targets: []target{
				medianAtMost(visible, 250),
				ratio("no more writes than with 10", outcome.worst, changeWrites, 1, few),
				never("none while steady", steadyWrites),
			},
		})
	}
	return rows
}

func endpointAddr(app, endpoint int) netip.Addr {
	i := app*endpointsEach + endpoint
	return netip.AddrFrom4([4]byte{10, 244, byte(i / 250), byte(1 + i%250)})
}

const endpointSlicesPath = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices"

func endpointsJSON(app int, firstReady bool) string {
	var endpoints []string
	for i := range endpointsEach {
		endpoints = append(endpoints, fmt.Sprintf(`{"addresses":["%s"],"conditions":{"ready":%t}}`, endpointAddr(app, i), firstReady || i > 0))
	}
	return `"endpoints":[` + strings.Join(endpoints, ",") + "]"
}

func createHeadless(a admin, app int) error {
	return errors.Join(
		a.post(servicesPath, serviceJSON(app, `"clusterIP":"None",`)),
		a.post(endpointSlicesPath, fmt.Sprintf(`{"metadata":{"name":"app-%d","labels":{"kubernetes.io/service-name":"app-%[1]d"}},
			"addressType":"IPv4","ports":[{"port":80}],%s}`, app, endpointsJSON(app, true))),
		a.post("/apis/multicluster.x-k8s.io/v1beta1/namespaces/default/serviceexports",
			fmt.Sprintf(`{"apiVersion":"multicluster.x-k8s.io/v1beta1","kind":"ServiceExport","metadata":{"name":"app-%d"}}`, app)))
}

func setEndpointReady(a admin, app int, ready bool) error {
	return a.patch(fmt.Sprintf("%s/app-%d", endpointSlicesPath, app), "{"+endpointsJSON(app, ready)+"}")
}

const podsPath = "/api/v1/namespaces/default/pods"

func setPodStatus(a admin, app, endpoint int, ready bool) error {
	status := map[bool]string{true: "True", false: "False"}[ready]
	return a.patch(fmt.Sprintf("%s/pod-%d/status", podsPath, app*endpointsEach+endpoint), fmt.Sprintf(
		`{"status":{"phase":"Running","podIP":"%s","podIPs":[{"ip":"%[1]s"}],"conditions":[{"type":"Ready","status":%q}]}}`, endpointAddr(app, endpoint), status))
}

func setPodReady(a admin, app int, ready bool) error { return setPodStatus(a, app, 0, ready) }

func createPods(a admin, app int) (err error) {
	for i := range endpointsEach {
		err = errors.Join(err, a.post(podsPath, podJSON(app*endpointsEach+i, app, a.api.Host)), setPodStatus(a, app, i, true))
	}
	return errors.Join(err, a.post("/apis/networking.kubeslice.io/v1beta1/namespaces/default/serviceexports", fmt.Sprintf(
		`{"apiVersion":"networking.kubeslice.io/v1beta1","kind":"ServiceExport","metadata":{"name":"app-%d"},
		"spec":{"slice":"red","selector":{"matchLabels":{"app":"app-%[1]d"}},"ports":[{"containerPort":80}]}}`, app)))
}

// member is one cluster of a set: an API server, and two nodes under the manifest's rights.
type member struct {
	admin
	*lab.Cluster
	auditLog string
}

func startMember(t lab.TB, l *lab.Lab, id string) member {
	h := l.AddHost(id + "-api")
	log := filepath.Join(h.Dir, "audit.log")
	k := h.StartKubernetes("--service-cluster-ip-range=10.96.0.0/16", "--audit-log-path="+log, "--audit-policy-file="+l.WriteFile("audit.yaml", writesPolicy))
	k.InstallCRDs(lab.RepoPath(t, "deploy/crds"))
	k.Kubectl("apply", "-f", lab.RepoPath(t, "deploy/holdfast.yaml"))
	k.Kubectl("create", "serviceaccount", "default")
	nodes := []*lab.Host{l.AddHost(id + "-1"), l.AddHost(id + "-2")}
	for _, node := range nodes {
		k.AddNode(node, nil)
	}
	daemons := l.NewClusterOf(nodes, "--kubeconfig", k.ServiceAccountKubeconfig("holdfast-system", "holdfast", k.Endpoint),
		"--cluster-id", id, fmt.Sprint("--dns-listen=:", namePort))
	daemons.Start()
	return member{newAdmin(t, k), daemons, log}
}

// invite lets the other cluster read this one. It waits for the Lease, which has the cluster's id.
func (m member) invite(other member) {
	var secret string
	lab.Eventually(m.t, func() (err error) {
		secret, err = m.api.Host.Output(exec.Command(lab.Binary(m.t), "peer", "invite", "--kubeconfig", m.api.Kubeconfig))
		return err
	})
	other.api.Apply(secret)
}

// answers is a check: every node gives the service's ready endpoints.
func (m member) answers(client *lab.Host, kind exportKind, app int, firstReady bool) error {
	var want []netip.Addr
	for i := range endpointsEach {
		if firstReady || i > 0 {
			want = append(want, endpointAddr(app, i))
		}
	}
	name := fmt.Sprintf("app-%d.default.svc.%s", app, kind.zone)
	for _, h := range m.Hosts {
		if got, err := client.ResolveAll("udp", netip.AddrPortFrom(h.Addr, namePort), name); !slices.Equal(got, want) {
			return errors.Join(fmt.Errorf("%s gives %v for %s, want %v", h, got, name, want), err)
		}
	}
	return nil
}

// writeCounter counts the lines that audit logs gain.
type writeCounter struct {
	t    lab.TB
	logs []*os.File
}

func countWrites(t lab.TB, members ...member) writeCounter {
	c := writeCounter{t: t}
	for _, m := range members {
		log, err := os.Open(m.auditLog)
		m.must(err)
		t.Cleanup(func() { log.Close() })
		c.logs = append(c.logs, log)
	}
	return c
}

// after waits, and returns the number of writes since the last call.
func (c writeCounter) after(wait time.Duration) (writes int) {
	time.Sleep(wait)
	for _, log := range c.logs {
		var news bytes.Buffer
		if _, err := news.ReadFrom(log); err != nil {
			c.t.Fatalf("%v", err)
		}
		writes += bytes.Count(news.Bytes(), []byte("\n"))
	}
	return writes
}

// untilCalm returns the number of writes since the last call, once there has been none for a while.
func (c writeCounter) untilCalm(while time.Duration) (writes int) {
	writes = c.after(0)
	lab.EventuallyWithin(c.t, 4*lab.Patience, func() error {
		more := c.after(while)
		if writes += more; more > 0 {
			return errors.New("the daemons keep writing")
		}
		return nil
	})
	return writes
}

// changeEndpoints exports from east, and asks west's nodes every millisecond or so.
func changeEndpoints(kind exportKind, exports, changes int, steady time.Duration) func(lab.TB) []sample {
	return func(t lab.TB) (samples []sample) {
		l := lab.New(t)
		client, east, west := l.AddHost("client"), startMember(t, l, "east"), startMember(t, l, "west")
		east.invite(west)
		west.invite(east)
		writes := countWrites(t, east, west)

		start := time.Now()
		east.many(exports, func(app int) error { return kind.create(east.admin, app) })
		for app := range exports {
			lab.EventuallyWithin(t, 4*lab.Patience, func() error { return west.answers(client, kind, app, true) })
		}
		whole := sample{allImported: time.Since(start).Seconds()}
		writes.untilCalm(4 * calm)

		for i := range changes {
			app, ready := i/2*37%exports, i%2 == 1
			start, took := time.Now(), endless
			east.must(kind.setReady(east.admin, app, ready))
			for ; took == endless && time.Since(start) < recovery; time.Sleep(time.Millisecond) {
				if west.answers(client, kind, app, ready) == nil {
					took = ms(time.Since(start))
				}
			}
			count := writes.untilCalm(calm)
			if count == 0 {
				t.Fatalf("the audit logs show no write for a change")
			}
			samples = append(samples, sample{visible: took, changeWrites: float64(count)})
		}

		whole[steadyWrites] = float64(writes.after(steady))
		for _, d := range slices.Concat(east.Daemons, west.Daemons) {
			samples = append(samples, sample{resident: float64(d.Usage().ResidentBytes) / (1 << 20)})
		}
		return append(samples, whole)
	}
}
