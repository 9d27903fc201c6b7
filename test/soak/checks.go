package main

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	"holdfast.dev/holdfast/test/internal/lab"
)

// longestRepair bounds a handover or a repair. The benchmark has the tight figures.
const longestRepair = 2 * time.Second

// excuse is a time in which a host could not give up a copy. No fault outlasts the minute after
// which a copy expires even so.
type excuse struct {
	host     *lab.Host
	from, to time.Time
}

// unexcused is the part of an overlap that follows the last excuse of one of its hosts.
func unexcused(overlap lab.Overlap, excuses []excuse) time.Duration {
	end := overlap.Start.Add(overlap.Duration())
	rest := overlap.Duration()
	for _, e := range excuses {
		if slices.Contains(overlap.Hosts, e.host) && !overlap.Start.Before(e.from) {
			rest = min(rest, max(end.Sub(e.to), 0))
		}
	}
	return rest
}

// footprint is what a daemon holds while the cluster is calm.
type footprint struct{ residentKiB, goroutines, descriptors int }

var goroutinesMetric = regexp.MustCompile(`(?m)^go_goroutines (\d+)$`)

func measure(t lab.TB, d *lab.Daemon) footprint {
	usage := d.Usage()
	metrics, err := d.Host.Get("http://" + metricsAddr + "/metrics")
	match := goroutinesMetric.FindStringSubmatch(metrics)
	if match == nil {
		t.Fatalf("no go_goroutines in the metrics of %s (error: %v)", d.Host, err)
	}
	goroutines, _ := strconv.Atoi(match[1]) // only digits match
	return footprint{usage.ResidentBytes / 1024, goroutines, usage.Descriptors}
}

// flat compares medians of the last third of the rounds and the first, whose start is the warm-up.
func flat(history []footprint) (verdict string, err error) {
	third := len(history) / 3
	if third < 2 {
		return fmt.Sprintf("%d rounds are too few to judge memory, goroutines and descriptors", len(history)), nil
	}
	for _, resource := range []struct {
		name  string
		slack int
		of    func(footprint) int
	}{
		{"KiB resident", 5 << 10, func(f footprint) int { return f.residentKiB }},
		{"goroutines", 8, func(f footprint) int { return f.goroutines }},
		{"descriptors", 5, func(f footprint) int { return f.descriptors }},
	} {
		early, late := median(history[:third], resource.of), median(history[len(history)-third:], resource.of)
		verdict += fmt.Sprintf("%d to %d %s; ", early, late, resource.name)
		if late > early+resource.slack {
			err = errors.Join(err, fmt.Errorf("grew from %d to %d %s", early, late, resource.name))
		}
	}
	return fmt.Sprintf("%sover %d rounds", verdict, len(history)), err
}

func median(history []footprint, of func(footprint) int) int {
	values := make([]int, len(history))
	for i, f := range history {
		values[i] = of(f)
	}
	slices.Sort(values)
	return values[len(values)/2]
}
