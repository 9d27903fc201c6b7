package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"holdfast.dev/holdfast/daemon"
	"holdfast.dev/holdfast/test/e2e/internal/cluster"
	"holdfast.dev/holdfast/test/internal/lab"
	"holdfast.dev/holdfast/vip"
)

// powerOff cuts a node's power, and waits until the client reaches its address on another, with nothing else moved.
func (s *site) powerOff(n *cluster.Node) {
	s.Helper()
	addr := n.Addrs()[0]
	rest := s.startTraffic(slices.DeleteFunc(s.usual(), func(a netip.Addr) bool { return a == addr }))
	stream, watcher := s.client.Stream(addr), s.lab.Watch()
	defer stream.Close()
	defer watcher.Close()
	n.PowerOff()
	holder := s.lab.WaitHolder(addr, n.Host)
	stream.WaitFlowing()
	if got := stream.Receiver(); got != holder {
		s.Errorf("the client reaches %s, but %s holds %s", got, holder, addr)
	}
	s.Logf("%s died: %s", n, stream.Report())
	s.must(watcher.NeverTwo())
	rest.wantUndisturbed()
}

func testNodeDeath(s *site) {
	s.install()
	// The node that writes the ClusterConfig's status is the hardest to lose.
	writer := s.kubectl("get", "lease", "holdfast", "--output=jsonpath={.spec.holderIdentity}")
	i := slices.IndexFunc(s.cluster.Nodes, func(n *cluster.Node) bool { return strings.HasPrefix(writer, n.Name) })
	if i < 0 {
		s.Fatalf("the Lease is held by %q, which is no node", writer)
	}
	n := s.cluster.Nodes[i]
	addr := n.Addrs()[0]
	s.powerOff(n)
	s.eventually(s.reportedHolders)
	survivor := s.cluster.Node(s.lab.WaitHolder(addr).Name)
	var history struct{ Moves []vip.Move }
	s.must(json.Unmarshal([]byte(s.onNode(survivor, "history", "-o", "json")), &history))
	if !slices.ContainsFunc(history.Moves, func(m vip.Move) bool { return m.Address == addr && m.From == n.Name && m.Reason == "failover" }) {
		s.Errorf("the history of %s lacks the failover: %+v", survivor, history)
	}

	traffic := s.startTraffic(s.usual())
	n.PowerOn()
	s.waitServing(s.usual())
	traffic.wantNoLoss()
	s.must(s.audit.nothingRefused())
}

func testAPILoss(s *site) {
	s.install()
	traffic, same := s.startTraffic(s.usual()), s.sameProcesses(s.cluster.Nodes)
	s.cluster.Stop()
	s.eventually(s.statusIs(s.cluster.Nodes, func(status daemon.Status) error {
		if !slices.ContainsFunc(status.Warnings, func(w vip.Warning) bool { return w.Code == daemon.WarningAPIUnavailable }) {
			return fmt.Errorf("warns of %v, but not of the API server", status.Warnings)
		}
		return nil
	}))
	s.waitProbesPass()
	s.must(same())
	traffic.wantUndisturbed()

	dead := s.cluster.Nodes[1]
	survivors, _ := s.others(dead)
	same = s.sameProcesses(survivors)
	s.powerOff(dead)

	s.cluster.Start()
	back := time.Now()
	dead.PowerOn()
	lab.EventuallyWithin(s, 2*lab.Patience, s.statusIs(survivors, func(status daemon.Status) error {
		if !status.Config.Confirmed {
			return fmt.Errorf("has not confirmed its config: %v", status.Warnings)
		}
		return nil
	}))
	s.Logf("the daemons noticed the API server's return after %s", time.Since(back).Round(time.Millisecond))
	lab.EventuallyWithin(s, 2*lab.Patience, func() error { return errors.Join(s.serving(s.usual()), s.reportedHolders()) })
	s.must(same())
	s.audit.reset()
}

// waitProbesPass waits until each kubelet has run both probes again, and wants all results good.
// Kubelets are asked directly, since they cannot update their pods without the API server.
func (s *site) waitProbesPass() {
	s.Helper()
	before := map[*cluster.Node]probeCounts{}
	for _, n := range s.cluster.Nodes {
		before[n] = s.probeCounts(n)
	}
	s.eventually(onEach(s.cluster.Nodes, func(n *cluster.Node) error {
		now := s.probeCounts(n)
		for _, kind := range []string{"Liveness", "Readiness"} {
			if failed := (probeResult{kind, false}); now[failed] > before[n][failed] {
				s.Fatalf("a %s probe failed on %s", kind, n)
			}
			if passed := (probeResult{kind, true}); now[passed] == before[n][passed] {
				return fmt.Errorf("no %s probe has run", kind)
			}
		}
		return nil
	}))
}

type probeResult struct {
	kind   string
	passed bool
}

type probeCounts map[probeResult]int

var probeMetric = regexp.MustCompile(`(?m)^prober_probe_total\{container="holdfast",.*probe_type="(\w+)",result="(\w+)"\} (\d+)$`)

func (s *site) probeCounts(n *cluster.Node) probeCounts {
	s.Helper()
	metrics, err := n.Get(fmt.Sprintf("http://127.0.0.1:%d/metrics/probes", cluster.KubeletPort))
	s.must(err)
	counts := probeCounts{}
	for _, match := range probeMetric.FindAllStringSubmatch(metrics, -1) {
		count, err := strconv.Atoi(match[3])
		s.must(err)
		counts[probeResult{match[1], match[2] == "successful"}] += count
	}
	return counts
}
