package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"holdfast.dev/holdfast/daemon"
	"holdfast.dev/holdfast/test/e2e/internal/cluster"
	"holdfast.dev/holdfast/test/internal/lab"
)

func testRollout(s *site) {
	s.install()
	if s.status(s.cluster.Nodes[0]).Version == nextTag {
		s.Fatal("the next version runs already")
	}
	s.waitAvailable()
	// The DaemonSet controller's timer for this pod makes it drop the one for the first new pod.
	s.replacePod(s.cluster.Nodes[1])
	s.waitServing(s.usual())
	intact := s.openConnections(s.usual())
	traffic := s.startTraffic(s.usual())

	s.helmUpgrade("--set=image.tag=" + nextTag)
	lab.EventuallyWithin(s, 3*lab.Patience, func() error {
		s.must(traffic.Unchanged())
		return errors.Join(s.podsReady(), s.allRun(nextTag))
	})
	s.must(s.statusIs(s.cluster.Nodes, func(status daemon.Status) error {
		if status.Version != nextTag {
			return fmt.Errorf("runs version %s", status.Version)
		}
		return nil
	})())
	s.waitServing(s.usual())
	lab.Consistently(s, aWhile, traffic.Unchanged)

	traffic.wantUndisturbed()
	s.must(intact())
	s.must(s.audit.nothingRefused())
}

// waitAvailable outwaits minReadySeconds. Kubernetes replaces younger pods all at once, whatever maxSurge says.
func (s *site) waitAvailable() {
	s.Helper()
	s.kubectl("rollout", "status", "daemonset/holdfast", "--timeout="+lab.Patience.String())
}

func runs(pod corev1.Pod, tag string) bool {
	return strings.HasSuffix(pod.Spec.Containers[0].Image, ":"+tag)
}

func restarts(pod corev1.Pod) (count int32) {
	for _, container := range pod.Status.ContainerStatuses {
		count += container.RestartCount
	}
	return count
}

// allRun is a check: every pod has this image, and has needed no restart.
func (s *site) allRun(tag string) error {
	pods, err := s.pods()
	for _, pod := range pods {
		if !runs(pod, tag) || restarts(pod) > 0 {
			return fmt.Errorf("%s runs %s, with %d restarts", pod.Name, pod.Spec.Containers[0].Image, restarts(pod))
		}
	}
	return err
}

func testCrashLoop(s *site) {
	s.install()
	s.waitAvailable()
	intact := s.openConnections(s.usual())
	traffic, same := s.startTraffic(s.usual()), s.sameProcesses(s.cluster.Nodes)
	started := map[string]time.Time{}
	for _, n := range s.cluster.Nodes {
		started[n.Name] = s.status(n).Started
	}

	s.helmUpgrade("--set=image.tag=" + crashTag)
	var node []*cluster.Node
	s.eventually(func() error {
		pods, err := s.pods()
		i := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return runs(pod, crashTag) && pod.Spec.NodeName != "" })
		if i < 0 {
			return errors.Join(errors.New("no new pod has a node"), err)
		}
		node = append(node, s.cluster.Node(pods[i].Spec.NodeName))
		return nil
	})
	replaced := s.statusIs(node, func(status daemon.Status) error {
		if status.Started.Equal(started[status.Node]) {
			return errors.New("the old daemon is active")
		}
		return nil
	})
	// The third life begins after kubelet's back-off, which outlasts the addresses' lifetime.
	for range 2 {
		s.eventually(replaced)
		s.eventually(same)
	}
	s.eventually(replaced)
	pods, err := s.pods()
	s.must(err)
	if len(pods) != len(s.cluster.Nodes)+1 {
		s.Errorf("there are %d pods, want the old ones and one new: the rollout should have stopped", len(pods))
	}

	s.helm("rollback")
	s.eventually(s.podsReady)
	s.waitServing(s.usual())
	s.must(same())
	lab.Consistently(s, aWhile, traffic.Unchanged)
	traffic.wantUndisturbed()
	s.must(intact())
}
