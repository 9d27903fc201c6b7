package main

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"
)

const (
	tableHeader = "| Event | Program | Median / worst | Samples | Client's longest pause | Target |\n|---|---|---|---|---|---|\n"
	missedMark  = "**MISSED**"
)

func renderTable(rows []row, measured results) (table string, missed []string) {
	var text strings.Builder
	text.WriteString(tableHeader)
	for _, r := range rows {
		verdicts, met := judge(r, measured)
		if !met {
			missed = append(missed, r.name)
		}
		event := r.event
		for _, s := range r.series {
			o := measured[seriesKey{r.name, s.label}]
			var figures []string
			fewest := len(o.samples)
			for _, m := range r.show {
				if count := len(o.sorted(m)); count > 0 {
					fewest = min(fewest, count)
					figures = append(figures, strings.TrimSpace(fmt.Sprintf("%s %s / %s %s", m.name, number(o.median(m)), number(o.worst(m)), m.unit)))
				}
			}
			samples, pause := fmt.Sprint(fewest), ""
			if o.failed > 0 {
				samples += fmt.Sprintf(", %d failed", o.failed)
			}
			if len(o.sorted(stall)) > 0 {
				pause = fmt.Sprintf("%.0f ms", o.worst(stall))
			}
			fmt.Fprintf(&text, "| %s | %s | %s | %s | %s | %s |\n", event, s.label, strings.Join(figures, "; "), samples, pause, verdicts)
			event, verdicts = "", ""
		}
	}
	return text.String() + tally(len(rows)-len(missed), len(rows)), missed
}

func tally(met, rows int) string {
	return fmt.Sprintf("\n%d of %d rows meet all their targets.\n", met, rows)
}

// judge takes a trial that failed to run as a miss, since it may be the worst one.
func judge(r row, measured results) (verdicts string, allMet bool) {
	own := measured[seriesKey{r.name, r.series[0].label}]
	allMet = own.failed == 0
	var parts []string
	if !allMet {
		parts = append(parts, "every trial completes: "+missedMark)
	}
	for _, t := range r.targets {
		met, found := t.check(own, measured)
		if met {
			parts = append(parts, t.text+": met")
		} else {
			parts = append(parts, fmt.Sprintf("%s: %s (%s)", t.text, missedMark, found))
			allMet = false
		}
	}
	return strings.Join(parts, "; "), allMet
}

func (s sample) metrics() []metric {
	return slices.SortedFunc(maps.Keys(s), func(a, b metric) int { return cmp.Compare(a.name, b.name) })
}

// summary is a progress line: the worst of each metric that is not zero.
func summary(samples []sample) string {
	worst := sample{}
	for _, s := range samples {
		for m, v := range s {
			worst[m] = max(worst[m], v)
		}
	}
	var parts []string
	for _, m := range worst.metrics() {
		if worst[m] != 0 && m != stall {
			parts = append(parts, strings.TrimSpace(fmt.Sprintf("%s %s %s", m.name, number(worst[m]), m.unit)))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "undisturbed")
}

func renderSamples(rows []row, measured results) string {
	var text strings.Builder
	text.WriteString("row\tprogram\tsample\tmetric\tvalue\tunit\n")
	for _, r := range rows {
		for _, series := range r.series {
			for i, s := range measured[seriesKey{r.name, series.label}].samples {
				for _, m := range s.metrics() {
					fmt.Fprintf(&text, "%s\t%s\t%d\t%s\t%g\t%s\n", r.name, series.label, i+1, m.name, s[m], m.unit)
				}
			}
		}
	}
	return text.String()
}

// describeRun names the machine and the versions. What cannot be found out is called unknown.
func describeRun(s settings, took time.Duration) string {
	find := func(pattern string, text []byte) string {
		if match := regexp.MustCompile(pattern).FindSubmatch(text); match != nil {
			return string(match[1])
		}
		return "unknown"
	}
	cpuInfo, _ := os.ReadFile("/proc/cpuinfo")
	kernel, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	version, _ := exec.Command("keepalived", "--version").CombinedOutput()
	return fmt.Sprintf("Measured on %s with %d trials a row, in %s: %d cores (%s), Linux %s, %s, keepalived %s.",
		time.Now().Format(time.DateOnly), s.trials, took.Round(time.Second), runtime.NumCPU(),
		find(`model name\s*: (.*)`, cpuInfo), find(`^(\d+\.\d+)`, kernel),
		runtime.Version(), find(`Keepalived v(\S+)`, version))
}
