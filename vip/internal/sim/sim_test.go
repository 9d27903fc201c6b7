package sim

import (
	"errors"
	"flag"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

var (
	schedules = flag.Uint64("schedules", 3000, "how many schedules to run")
	firstSeed = flag.Uint64("seed", 1, "the first schedule's seed")
)

func TestSchedules(t *testing.T) {
	const maxFailures = 20
	var next, failures, ties atomic.Uint64
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for i := next.Add(1) - 1; i < *schedules && failures.Load() < maxFailures; i = next.Add(1) - 1 {
				seed := *firstSeed + i
				w := play(seed, Sabotage{})
				if w.checks.ties > 0 {
					ties.Add(1)
					t.Logf("seed %d has claims at the same instant", seed)
				}
				var failure *PromiseError
				if errors.As(w.result(), &failure) {
					t.Errorf("seed %d: %s; run it alone with -run Schedules -seed %[1]d -schedules 1", seed, failure.Cause)
					if failures.Add(1) == 1 {
						t.Log("\n" + failure.Timeline)
					}
				}
			}
		})
	}
	workers.Wait()
	// Chance gives a few in 100,000. More means that standbys race.
	if ties.Load() > 1+*schedules/10_000 {
		t.Errorf("%d schedules have claims at the same instant", ties.Load())
	}
}

func TestSeedDecidesEverything(t *testing.T) {
	for seed := range uint64(50) {
		if first, second := play(seed, Sabotage{}), play(seed, Sabotage{}); first.story() != second.story() {
			t.Fatalf("seed %d gave two different runs", seed)
		}
	}
}

func TestChecksCatchSabotage(t *testing.T) {
	for name, c := range map[string]struct {
		sabotage Sabotage
		cause    string
	}{
		"without the arbiter, an address in use is taken":     {Sabotage{NoArbiter: true}, " has it"},
		"without the lifetime, a dead daemon's address stays": {Sabotage{NoLifetime: true}, "although better nodes exist"},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(2000) {
				var failure *PromiseError
				if errors.As(Run(seed, c.sabotage), &failure) && strings.Contains(failure.Cause, c.cause) && Run(seed, Sabotage{}) == nil {
					t.Logf("seed %d: %s", seed, failure.Cause)
					return
				}
			}
			t.Fatal("no schedule noticed")
		})
	}
}
