package faults

import (
	"syscall"
	"testing"
	"time"

	"holdfast.dev/holdfast/test/internal/lab"
)

func TestHandoverCutShortEndsWithTheLifetime(t *testing.T) {
	t.Parallel()
	const (
		lifetime = 3 * time.Second
		// The kernel expires addresses up to a second late, and the rest is for a busy machine.
		longest = lifetime + 3*time.Second
	)
	for name, c := range map[string]struct{ giver, kill bool }{
		"giver killed": {true, true}, "giver frozen": {true, false}, "taker killed": {false, true}, "taker frozen": {false, false},
	} {
		t.Run(name, func(t *testing.T) {
			lab.BothFamilies(t, func(t *testing.T, l *lab.Lab) {
				s := newScene(t, l, "--address-lifetime="+lifetime.String())
				victim := s.freezeMidHandover(c.giver)
				if c.kill {
					victim.Kill()
				}
				survivor := l.WaitHolder(s.addr, victim.Host, s.holder)
				s.servedBy(survivor)
				victim.Thaw()
				lab.Consistently(t, quietTime, s.HeldBy(s.addr, survivor))
				lab.Must(t, s.reaches(survivor)())
				lab.Must(t, expect(s.watch.LongestOverlap() < longest, "two holders: %v", s.watch.Overlaps()))
			})
		})
	}
}

// freezeMidHandover stops the holder, and freezes it or the taker while both kernels have the address.
// That lasts some 20 ms, so it tries again when it comes too late.
func (s *scene) freezeMidHandover(giver bool) *lab.Daemon {
	s.t.Helper()
	for range 20 {
		s.daemon().Signal(syscall.SIGTERM)
		victim := s.cluster.On(s.firstOtherHolder())
		if giver {
			victim = s.daemon()
		}
		victim.Freeze()
		if giver {
			time.Sleep(100 * time.Millisecond) // a removal that had begun still completes
		}
		if s.holder.Holds(s.addr) {
			return victim
		}
		victim.Thaw()
		s.daemon().Wait()
		s.cluster.Start()
		s.cluster.WaitSettled()
		s.holder = s.WaitHolder(s.addr)
		s.others = s.cluster.Except(s.holder)
		s.daemon().WaitStatus(hasSuccessor(s.addr))
	}
	s.t.Fatal("every handover ended before the freeze")
	return nil
}

// firstOtherHolder polls far faster than lab.Eventually does.
func (s *scene) firstOtherHolder() *lab.Host {
	s.t.Helper()
	for start := time.Now(); time.Since(start) < lab.Patience; time.Sleep(time.Millisecond) {
		for _, h := range s.others {
			if h.Holds(s.addr) {
				return h
			}
		}
	}
	s.t.Fatalf("none of %v took %s", s.others, s.addr)
	return nil
}
