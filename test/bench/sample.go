package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

// metric is something measured. Less is always better.
type metric struct{ name, unit string }

var (
	outage       = metric{"outage", "ms"}
	lost         = metric{"datagrams lost", ""}
	twoHolders   = metric{"two holders", "ms"}
	moves        = metric{"moves", ""}
	movedAfter   = metric{"moved after", "ms"}
	backAfter    = metric{"back after", "ms"}
	lastBack     = metric{"last address back", "ms"}
	unexplained  = metric{"cause not in status", ""}
	didNotYield  = metric{"returning node kept it", ""}
	uneven       = metric{"uneven spread", ""}
	cpu          = metric{"CPU", "% of a core"}
	resident     = metric{"resident", "MiB"}
	framesOut    = metric{"frames sent", "a second"}
	framesIn     = metric{"frames received", "a second"}
	placeEach    = metric{"placing", "µs an address"}
	failoverEach = metric{"failover", "µs an address"}
	memoryEach   = metric{"memory", "KiB an address"}
	firstAnswer  = metric{"first answered ARP", "ms"}
	allCreated   = metric{"all created", "s"}
	allAssigned  = metric{"all assigned", "s"}
	allHeld      = metric{"all held", "s"}
	doubled      = metric{"addresses given twice", ""}
	stall        = metric{"client's longest pause", "ms"}
)

// endless is the value of a duration that had not ended when its trial did.
var endless = math.Inf(1)

// sample is the outcome of one trial.
type sample map[metric]float64

func ms(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

func oneIf(happened bool) float64 {
	if happened {
		return 1
	}
	return 0
}

// outcome is all trials of one program in one row.
type outcome struct {
	samples []sample
	failed  int
}

func (o outcome) sorted(m metric) []float64 {
	var values []float64
	for _, s := range o.samples {
		if v, ok := s[m]; ok {
			values = append(values, v)
		}
	}
	slices.Sort(values)
	return values
}

// median and worst are NaN without samples, which meets no target.
func (o outcome) median(m metric) float64 {
	values := o.sorted(m)
	if len(values) == 0 {
		return math.NaN()
	}
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

func (o outcome) worst(m metric) float64 {
	values := o.sorted(m)
	if len(values) == 0 {
		return math.NaN()
	}
	return values[len(values)-1]
}

type seriesKey struct{ row, label string }

type results map[seriesKey]outcome

// target is a promise about the first series of a row. check also says what was found.
type target struct {
	text  string
	check func(own outcome, all results) (met bool, found string)
}

func atMost(m metric, limit float64) target {
	return target{
		strings.TrimSpace(fmt.Sprintf("%s ≤ %g %s", m.name, limit, m.unit)),
		func(own outcome, _ results) (bool, string) { return own.worst(m) <= limit, number(own.worst(m)) },
	}
}

func medianAtMost(m metric, limit float64) target {
	return target{
		fmt.Sprintf("median ≤ %g %s", limit, m.unit),
		func(own outcome, _ results) (bool, string) { return own.median(m) <= limit, number(own.median(m)) },
	}
}

func (t target) called(text string) target { return target{text, t.check} }

func never(text string, m metric) target { return atMost(m, 0).called(text) }

// ratio compares a statistic with that of another series, which must have run without failure.
func ratio(text string, statistic func(outcome, metric) float64, m metric, limit float64, other seriesKey) target {
	return target{text, func(own outcome, all results) (bool, string) {
		theirs := statistic(all[other], m)
		got := statistic(own, m) / theirs
		return got <= limit && theirs != endless && all[other].failed == 0, fmt.Sprintf("%.3f", got)
	}}
}

func number(v float64) string {
	switch {
	case math.IsNaN(v):
		return "no data"
	case v == endless:
		return "∞"
	case v == math.Trunc(v) || v >= 100:
		return fmt.Sprintf("%.0f", v)
	case v >= 2:
		return fmt.Sprintf("%.1f", v)
	default:
		return fmt.Sprintf("%.2f", v)
	}
}
