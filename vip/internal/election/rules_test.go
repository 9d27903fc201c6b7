package election

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

// A step of the wall clock cannot disturb code that never reads a clock.
func TestElectionReadsNoClockAndStartsNoGoroutine(t *testing.T) {
	impure := regexp.MustCompile(`time\.(Now|Since|Until|After|Sleep|Tick|NewTi|Time\b)|(?m)^\s*go `)
	files, _ := filepath.Glob("*.go")
	if len(files) < 10 {
		t.Fatalf("found only %v", files)
	}
	for _, name := range files {
		source, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		if found := impure.Find(source); found != nil && !strings.HasSuffix(name, "_test.go") {
			t.Errorf("%s uses %s", name, found)
		}
	}
}

func TestVersionOrder(t *testing.T) {
	ascending := []Version{
		{},
		{UID: "z", Created: 1, Generation: 1},
		{UID: "z", Created: 1, Generation: 9},
		{UID: "z", Created: 1, Generation: 8, Deleted: true},
		{UID: "a", Created: 2, Generation: 1},
		{UID: "z", Created: 1, Generation: 1, Epoch: 1},
	}
	file := Version{Digest: "x"}
	for i, a := range ascending {
		for j, b := range ascending {
			if a.After(b) != (i > j) {
				t.Errorf("%+v after %+v: %t", a, b, a.After(b))
			}
		}
		if a.After(file) || file.After(a) {
			t.Errorf("%+v is ordered against a file", a)
		}
	}
}

func TestBudgetCapsEverySecond(t *testing.T) {
	for _, rate := range []int{10, 15, 100, 5000} {
		m := &Machine{budget: newBudget(rate), out: &Actions{}}
		var sent []Time
		// The idle gap refills the burst.
		for _, start := range []Time{0, 10 * time.Second} {
			for m.now = start; m.now < start+3*time.Second; m.now += time.Millisecond {
				for m.transmit(urgent, &alarmClock{}, Probe, &link{}, Broadcast, Frame{}.Addr) {
					sent = append(sent, m.now)
				}
			}
		}
		for i := rate; i < len(sent); i++ {
			if sent[i]-sent[i-rate] < time.Second {
				t.Fatalf("rate %d: one frame too many by %s", rate, sent[i])
			}
		}
		if len(sent) < 6*rate*7/10 {
			t.Errorf("rate %d: only %d frames in six seconds", rate, len(sent))
		}
	}
}
