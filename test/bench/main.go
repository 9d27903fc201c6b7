// Command bench measures Holdfast and keepalived under the same faults, and judges each target.
// docs/benchmarks.md describes the method.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"holdfast.dev/holdfast/test/internal/lab"
)

type settings struct {
	trials, sideBySide int
	endurance, idle    time.Duration
	publish            bool
	out                string
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() error {
	var s settings
	flag.IntVar(&s.trials, "trials", 10, "trials for each row and program")
	flag.IntVar(&s.sideBySide, "side-by-side", 24, "how many labs that mostly wait may run at once")
	flag.DurationVar(&s.endurance, "endurance", 10*time.Minute, "length of the rows on loss and saturation")
	flag.DurationVar(&s.idle, "idle", 40*time.Second, "time over which idle cost is averaged")
	flag.BoolVar(&s.publish, "publish", false, "also put the rows that run in docs/benchmarks.md, which keeps the others, and the chart in docs/failover.svg")
	flag.StringVar(&s.out, "out", "bin/bench", "`folder` for the table, the chart, every sample and the logs of failed trials")
	names := flag.String("rows", "", "comma-separated `names` of the rows to run (default all)")
	skipped := flag.String("skip", "", "comma-separated `names` of rows to leave out")
	list := flag.Bool("list", false, "list the rows")
	flag.Parse()
	if s.trials < 1 || s.sideBySide < 1 || s.endurance <= 0 || s.idle <= 0 || flag.NArg() > 0 {
		return errors.New("counts and durations must be positive, and there are no arguments; see -help")
	}

	rows, err := pick(allRows(s), *names, *skipped)
	if err != nil {
		return err
	}
	if *list {
		for _, r := range rows {
			fmt.Printf("%-18s %s\n", r.name, r.event)
		}
		return nil
	}

	lab.Enter()
	if err := lab.Run("requirements", requirements); err != nil {
		return err
	}
	if err := os.MkdirAll(s.out, 0o755); err != nil {
		return err
	}
	start := time.Now()
	measured := measure(rows, s)
	return report(rows, measured, s, time.Since(start))
}

func requirements(t lab.TB) {
	lab.New(t)
	lab.Binary(t)
	for _, program := range []string{"keepalived", "nft", "curl"} {
		lab.Program(t, program)
	}
}

// pick keeps the named rows, or all, and those that they are judged against.
func pick(rows []row, names, skipped string) ([]row, error) {
	split := func(list string) []string { return strings.FieldsFunc(list, func(r rune) bool { return r == ',' }) }
	wanted, unwanted := split(names), split(skipped)
	for _, name := range slices.Concat(wanted, unwanted) {
		if !slices.ContainsFunc(rows, func(r row) bool { return r.name == name }) {
			return nil, fmt.Errorf("no row is named %q; see -list", name)
		}
	}
	chosen := func(r row) bool {
		return (len(wanted) == 0 || slices.Contains(wanted, r.name)) && !slices.Contains(unwanted, r.name)
	}
	var picked []row
	for _, r := range rows {
		if chosen(r) || slices.ContainsFunc(rows, func(other row) bool { return chosen(other) && other.against == r.name }) {
			picked = append(picked, r)
		}
	}
	return picked, nil
}

func report(rows []row, measured results, s settings, took time.Duration) error {
	table, missed := renderTable(rows, measured)
	run := describeRun(s, took)
	text := run + "\n\n" + table
	fmt.Print("\n", text)
	chart := renderChart(measured)
	files := map[string]string{
		filepath.Join(s.out, "results.md"):   text,
		filepath.Join(s.out, "samples.tsv"):  renderSamples(rows, measured),
		filepath.Join(s.out, "failover.svg"): chart,
	}
	var err error
	if s.publish {
		err = publish(files, allRows(s), rows, run, table, chart)
	}
	for path, content := range files {
		err = errors.Join(err, os.WriteFile(path, []byte(content), 0o644))
	}
	fmt.Printf("\nThe table, the chart and every sample are in %s.\n", s.out)
	if len(missed) > 0 {
		err = errors.Join(err, fmt.Errorf("missed: %s", strings.Join(missed, ", ")))
	}
	return err
}

// publish adds the page to the files to write, and the chart if all its rows have run.
func publish(files map[string]string, all, ran []row, run, table, chart string) error {
	const path = "docs/benchmarks.md"
	before, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	page, err := withFigures(string(before), all, ran, run, table)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	files[path] = page
	if !slices.ContainsFunc(panels(), func(p panel) bool {
		return !slices.ContainsFunc(ran, func(r row) bool { return r.name == p.row })
	}) {
		files["docs/failover.svg"] = chart
	}
	return nil
}
