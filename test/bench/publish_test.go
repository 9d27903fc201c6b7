package main

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestPublishingSomeRowsKeepsTheOthers(t *testing.T) {
	var all []row
	for _, name := range []string{"a", "b", "c"} {
		all = append(all, row{
			name: name, event: "Event " + name, show: []metric{outage},
			series: []series{{label: "ours"}, {label: "theirs"}}, targets: []target{atMost(outage, 5)},
		})
	}
	page, measured := "Head\n"+beginFigures+"Nothing yet.\n"+endFigures+"\nTail\n", results{}
	publish := func(run string, value float64, ran ...row) {
		t.Helper()
		for _, r := range ran {
			measured[seriesKey{r.name, "ours"}] = outages(value)
		}
		table, _ := renderTable(ran, measured)
		var err error
		if page, err = withFigures(page, all, ran, run, table); err != nil {
			t.Fatal(err)
		}
	}
	expect := func(notes string) {
		t.Helper()
		table, _ := renderTable(all, measured)
		if diff := cmp.Diff("Head\n"+beginFigures+notes+"\n\n"+table+endFigures+"\nTail\n", page); diff != "" {
			t.Error(diff)
		}
	}
	publish("First.", 1, all[1:]...)
	publish("Second.", 9, all[:2]...)
	expect("Rows `c`: First.\n\nRows `a`, `b`: Second.")
	publish("Whole.", 2, all...)
	expect("Whole.")
	publish("Fourth.", 9, all[1])
	publish("Fifth.", 3, all[1])
	expect("Whole.\n\nRows `b`: Fifth.")
	if _, err := withFigures("no markers", all, all, "", ""); err == nil {
		t.Error("a page without markers was accepted")
	}
}
