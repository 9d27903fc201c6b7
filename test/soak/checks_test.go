package main

import (
	"testing"
	"time"

	"holdfast.dev/holdfast/test/internal/lab"
)

func TestFlatTellsALeakFromASpike(t *testing.T) {
	for name, c := range map[string]struct {
		at    func(round int) footprint
		leaks bool
	}{
		"steady":      {func(int) footprint { return footprint{30000, 40, 15} }, false},
		"one spike":   {func(i int) footprint { return footprint{30000, 40 + i/29*100, 15} }, false},
		"memory":      {func(i int) footprint { return footprint{30000 + 500*i, 40, 15} }, true},
		"goroutines":  {func(i int) footprint { return footprint{30000, 40 + i, 15} }, true},
		"descriptors": {func(i int) footprint { return footprint{30000, 40, 15 + i} }, true},
	} {
		var history []footprint
		for round := range 30 {
			history = append(history, c.at(round))
		}
		if verdict, err := flat(history); (err != nil) != c.leaks {
			t.Errorf("%s: %s: %v", name, verdict, err)
		}
	}
}

func TestAnExcuseCoversOnlyItsHostAndTime(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	a, b, c := &lab.Host{Name: "a"}, &lab.Host{Name: "b"}, &lab.Host{Name: "c"}
	overlap := lab.Overlap{Hosts: []*lab.Host{a, b}, Start: at(10), End: at(20)}
	for e, want := range map[excuse]time.Duration{
		{a, at(5), at(25)}: 0,
		{a, at(5), at(17)}: 3 * time.Second,
		{a, at(1), at(5)}:  10 * time.Second,
		{c, at(5), at(25)}: 10 * time.Second,
	} {
		if got := unexcused(overlap, []excuse{e}); got != want {
			t.Errorf("%v: got %s, want %s", e, got, want)
		}
	}
}
