package healthcheck

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
)

var sample = Target{Scheme: HTTP, Addr: netip.MustParseAddrPort("127.0.0.1:80")}

func TestVerdictTimeline(t *testing.T) {
	// A script has a letter for each probe, and its last letter repeats:
	// p passes, f fails, h hangs until the timeout, s passes after 1.2 s.
	for _, test := range []struct {
		name, script string
		want         []string
	}{
		{"the first success is enough", "p", []string{"0s healthy"}},
		{"the first failure is checked again", "f", []string{"100ms unhealthy"}},
		{"a first failure that passes its re-check", "fp", []string{"100ms healthy"}},
		{"single failures change nothing", "pfpfpfp", []string{"0s healthy"}},
		{"two failures fall", "pf", []string{"0s healthy", "600ms unhealthy"}},
		{"three successes rise", "ffp", []string{"100ms unhealthy", "1.6s healthy"}},
		{"a failure restarts the rise", "ffppfp", []string{"100ms unhealthy", "3.1s healthy"}},
		{"hanging probes overlap", "ph", []string{"0s healthy", "3s unhealthy"}},
		{"timeouts that end after a success are old news", "phhhp", []string{"0s healthy"}},
		{"a success that ends after failures is old news", "sf", []string{"600ms unhealthy"}},
		{"a slow server is healthy", "s", []string{"1.2s healthy"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				if diff := cmp.Diff(test.want, timeline(t, sample, test.script)); diff != "" {
					t.Error(diff)
				}
			})
		})
	}
}

func TestSettingsShapeTheTimeline(t *testing.T) {
	for _, test := range []struct {
		target Target
		script string
		want   string
	}{
		{Target{Interval: 2 * time.Second}, "pffp", "[0s healthy 4s unhealthy 10s healthy]"},
		{Target{Fall: 4}, "pfffpf", "[0s healthy 4s unhealthy]"},
		{Target{Fall: 1, Rise: 1}, "pfp", "[0s healthy 500ms unhealthy 1s healthy]"},
		{Target{Rise: 5}, "ffp", "[100ms unhealthy 2.6s healthy]"},
		{Target{Timeout: 200 * time.Millisecond}, "ph", "[0s healthy 1s unhealthy]"},
		// Were the overlap not bounded, the success would come after 1 s.
		{Target{Interval: 10 * time.Millisecond, Timeout: 3005 * time.Millisecond, Rise: 1}, strings.Repeat("h", 100) + "p", "[3.015s unhealthy 9.07s healthy]"},
	} {
		synctest.Test(t, func(t *testing.T) {
			if got := fmt.Sprint(timeline(t, test.target, test.script)); got != test.want {
				t.Errorf("%#v, %s: got %s, want %s", test.target, test.script, got, test.want)
			}
		})
	}
}

func timeline(t *testing.T, target Target, script string) (verdicts []string) {
	begin := time.Now()
	checker := New(Options{OnVerdict: func(r Result) {
		verdicts = append(verdicts, fmt.Sprint(r.Since.Sub(begin), " ", r.Verdict))
	}})
	checker.newProbe = scripted(script)
	checker.SetTargets([]Target{target})
	ctx, cancel := context.WithTimeout(t.Context(), 11*time.Second)
	defer cancel()
	checker.Run(ctx)
	return verdicts
}

func scripted(script string) func(Target) probe {
	return func(target Target) probe {
		var calls atomic.Int64
		return func(context.Context) error {
			switch script[min(int(calls.Add(1)), len(script))-1] {
			case 'f':
				return errors.New("refused")
			case 'h':
				time.Sleep(target.timeout())
				return errors.New("timeout")
			case 's':
				time.Sleep(1200 * time.Millisecond)
			}
			return nil
		}
	}
}

func TestOneProberForEachDistinctTarget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var probes atomic.Int64
		checker := New(Options{OnProbe: func(Target, time.Duration, error) { probes.Add(1) }})
		checker.newProbe = scripted("p")
		go checker.Run(t.Context())
		other := sample
		other.Path = "/other"
		for _, step := range []struct {
			targets []Target
			want    int64
		}{{[]Target{sample, sample}, 3}, {[]Target{other, sample}, 5}, {nil, 0}} {
			probes.Store(0)
			checker.SetTargets(step.targets)
			if len(step.targets) == 2 && step.targets[0] == other && checker.Result(sample).Verdict != Healthy {
				t.Error("a target that stayed lost its verdict")
			}
			time.Sleep(1100 * time.Millisecond)
			if got := probes.Load(); got != step.want {
				t.Errorf("%v: %d probes, want %d", step.targets, got, step.want)
			}
		}
	})
}
