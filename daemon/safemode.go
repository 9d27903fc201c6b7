package daemon

import (
	"context"
	"time"

	"holdfast.dev/holdfast/controller"
	"holdfast.dev/holdfast/daemon/internal/store"
	"holdfast.dev/holdfast/vip"
)

const (
	// trialPeriod is how long after the workload controllers start, or take the Lease, a death is blamed on them.
	trialPeriod = 30 * time.Second
	// trialSaveWait is how long they wait for a disk that does not record their start.
	trialSaveWait = 2 * time.Second
	// maxControllerProblems bounds the warnings about one controller.
	maxControllerProblems = 5
)

// countDeaths decides, as the session begins, whether it is in safe mode.
func (s *session) countDeaths() {
	// A process that resumes has not died, whatever became of its successor.
	if s.previous != nil || s.options.fileMode() || len(s.options.Controllers) == 0 {
		s.state.Deaths = store.Deaths{}
	}
	if s.options.fileMode() {
		return
	}
	s.state.Deaths = s.state.Deaths.AtStart(s.options.Version, time.Now())
	if left := time.Until(s.state.Deaths.OffUntil()); left > 0 {
		s.safeUntil = time.Now().Add(left) // by the monotonic clock
	}
}

func (s *session) inSafeMode() bool { return time.Now().Before(s.safeUntil) }

func (s *session) workloads() controller.Workloads {
	return controller.Workloads{
		Controllers: s.options.Controllers, DefaultLoadBalancer: s.options.DefaultLoadBalancer,
		AccessDomain: s.options.accessDomain(), DNS: s.options.DNSListen != "", NooBaaNamespaces: s.options.NooBaaNamespaces,
		ClusterID: s.options.ClusterID, PeerGrace: s.options.PeerGrace,
		Admit: s.admitControllers, Paused: s.inSafeMode,
	}
}

// admitControllers waits for safe mode to end, and then until the store would show a death.
func (s *session) admitControllers(ctx context.Context) {
	select {
	case <-ctx.Done():
		return
	case <-time.After(time.Until(s.safeUntil)):
	}
	began := time.Now()
	s.update(ctx, func() { s.state.Deaths.Trial = began })
	time.AfterFunc(trialPeriod, func() {
		s.update(context.WithoutCancel(ctx), func() {
			if s.state.Deaths.Trial.Equal(began) {
				s.state.Deaths.Trial = time.Time{}
				s.saver.soon.raise()
			}
		})
	})
	save, cancel := context.WithTimeout(ctx, trialSaveWait)
	defer cancel()
	_ = s.saver.flush(save) // the store has its own warning
}

func (s *session) controllerWarnings() (warnings []vip.Warning) {
	if s.inSafeMode() {
		warnings = append(warnings, warning(WarningSafeMode,
			"this daemon died %d times soon after its workload controllers started, so they are off on this node until %s; "+
				"stored addresses and names are still served. Look for the cause in the previous log; a clean restart ends safe mode at once",
			len(s.state.Deaths.Early), s.safeUntil.UTC().Format(time.RFC3339)))
	}
	if s.controller == nil {
		return warnings
	}
	counts := map[string]int{}
	for _, problem := range s.controller.Problems() {
		switch counts[problem.Controller]++; {
		case counts[problem.Controller] <= maxControllerProblems:
			warnings = append(warnings, warning(WarningControllerBlocked, "controller %s: %s", problem.Controller, problem.Message))
		case counts[problem.Controller] == maxControllerProblems+1:
			warnings = append(warnings, warning(WarningControllerBlocked, "controller %s has more problems; --log-level=debug shows them all", problem.Controller))
		}
	}
	return warnings
}
