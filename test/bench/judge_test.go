package main

import (
	"slices"
	"testing"
)

func outages(values ...float64) outcome {
	var o outcome
	for _, v := range values {
		o.samples = append(o.samples, sample{outage: v})
	}
	return o
}

func TestDeathIsJudgedFromTheSamples(t *testing.T) {
	for name, c := range map[string]struct {
		ours, theirs outcome
		met          bool
	}{
		"fast enough":          {outages(100, 120, 250), outages(2000, 3000), true},
		"median too slow":      {outages(100, 151, 160), outages(2000, 3000), false},
		"worst too slow":       {outages(100, 100, 251), outages(3000), false},
		"never came back":      {outages(100, 100, endless), outages(3000), false},
		"nothing measured":     {outcome{}, outages(3000), false},
		"nothing to compare":   {outages(100), outcome{}, false},
		"the rival never ends": {outages(100), outages(endless), false},
		"a trial failed":       {outcome{samples: outages(100).samples, failed: 1}, outages(3000), false},
	} {
		measured := results{{"death", holdfast.String()}: c.ours, {"death", metalK8s.String()}: c.theirs}
		if verdicts, met := judge(deathRows()[0], measured); met != c.met {
			t.Errorf("%s: met is %t: %s", name, met, verdicts)
		}
	}
}

func TestNoRowIsMetWithoutSamples(t *testing.T) {
	for _, r := range allRows(settings{}) {
		if verdicts, met := judge(r, results{}); met {
			t.Errorf("%s: %s", r.name, verdicts)
		}
	}
}

func TestPick(t *testing.T) {
	rows, err := pick(allRows(settings{}), "carrier,idle", "idle")
	var names []string
	for _, r := range rows {
		names = append(names, r.name)
	}
	if want := []string{"death", "carrier"}; err != nil || !slices.Equal(names, want) {
		t.Errorf("got %v, %v; want %v", names, err, want)
	}
	if _, err := pick(allRows(settings{}), "daeth", ""); err == nil {
		t.Error("a misspelt row was accepted")
	}
}
