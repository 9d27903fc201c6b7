package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"holdfast.dev/holdfast/test/internal/lab"
)

// row is an event, the programs that face it, and Holdfast's targets.
type row struct {
	name, event string
	// show lists the metrics for the table.
	show []metric
	// series begins with the one that is judged.
	series  []series
	targets []target
	// against names another row that a target refers to.
	against string
	// load runs for as long as the row's phase.
	load func(t lab.TB)
}

// series is one program under one event. It has either trial, which gets a fresh lab each time,
// or session, which takes all its samples in one.
type series struct {
	label   string
	company company
	trial   func(t lab.TB) sample
	session func(t lab.TB) []sample
}

// company says what else may run during a trial.
type company int

const (
	sideBySide company = iota // labs that mostly wait, a limited number at once
	dormant                   // beside those, without limit: they wait for minutes
	alone
	enduring // all at once, after everything else
)

// stagger keeps labs that run side by side from starting in the same instant.
const stagger = 200 * time.Millisecond

type job struct {
	row    string
	series series
}

type runner struct {
	out         string
	start       time.Time
	mu          sync.Mutex
	done, total int
	results     results
}

func measure(rows []row, s settings) results {
	r := &runner{out: s.out, start: time.Now(), results: results{}}
	jobs := map[company][]job{}
	// Trial by trial, so that a slow spell of the machine touches all programs alike.
	for trial := range s.trials {
		for _, row := range rows {
			for _, series := range row.series {
				if trial == 0 || series.trial != nil {
					jobs[series.company] = append(jobs[series.company], job{row.name, series})
					r.total++
				}
			}
		}
	}

	var waiting sync.WaitGroup
	waiting.Go(func() { r.together(jobs[dormant], len(jobs[dormant]), 5*stagger) })
	r.together(jobs[sideBySide], s.sideBySide, stagger)
	waiting.Wait()
	r.together(jobs[alone], 1, 0)
	err := lab.Run("load", func(t lab.TB) {
		for _, row := range rows {
			if row.load != nil {
				row.load(t)
			}
		}
		if count := len(jobs[enduring]); count > 0 {
			fmt.Fprintf(os.Stderr, "%d labs now run for %s\n", count, s.endurance)
			r.together(jobs[enduring], count, stagger)
		}
	})
	if err != nil {
		for _, j := range jobs[enduring] {
			r.record(j, nil, err)
		}
	}
	return r.results
}

func (r *runner) together(jobs []job, limit int, pause time.Duration) {
	var running sync.WaitGroup
	slots := make(chan struct{}, limit)
	for _, j := range jobs {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			r.run(j)
		})
		time.Sleep(pause)
	}
	running.Wait()
}

func (r *runner) run(j job) {
	var samples []sample
	err := lab.Run(j.row, func(t lab.TB) {
		if j.series.trial != nil {
			samples = []sample{j.series.trial(t)}
		} else {
			samples = j.series.session(t)
		}
	})
	r.record(j, samples, err)
}

func (r *runner) record(j job, samples []sample, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.done++
	key := seriesKey{j.row, j.series.label}
	o := r.results[key]
	o.samples = append(o.samples, samples...)
	news := summary(samples)
	if err != nil {
		o.failed++
		path := filepath.Join(r.out, fmt.Sprintf("failed-%s-%d.log", j.row, r.done))
		if writeErr := os.WriteFile(path, []byte(err.Error()), 0o644); writeErr != nil {
			path = writeErr.Error()
		}
		first, _, _ := strings.Cut(err.Error(), "\n")
		news = fmt.Sprintf("FAILED: %.200s (%s)", first, path)
	}
	r.results[key] = o
	fmt.Fprintf(os.Stderr, "[%d/%d %s] %s, %s: %s\n", r.done, r.total, time.Since(r.start).Round(time.Second), j.row, j.series.label, news)
}
