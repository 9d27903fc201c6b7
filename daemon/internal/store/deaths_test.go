package store

import (
	"testing"
	"time"
)

func TestDeaths(t *testing.T) {
	now := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	ago := func(minutes int) time.Time { return now.Add(-time.Duration(minutes) * time.Minute) }
	for name, test := range map[string]struct {
		stored Deaths
		want   time.Time
	}{
		"a first start":            {Deaths{}, time.Time{}},
		"the second early death":   {Deaths{"1", ago(1), []time.Time{ago(2)}}, time.Time{}},
		"the third":                {Deaths{"1", ago(1), []time.Time{ago(3), ago(2)}}, ago(-9)},
		"a late death":             {Deaths{"1", time.Time{}, []time.Time{ago(3), ago(2)}}, time.Time{}},
		"a death in safe mode":     {Deaths{"1", time.Time{}, []time.Time{ago(6), ago(5), ago(4)}}, ago(-6)},
		"one more after safe mode": {Deaths{"1", ago(0), []time.Time{ago(12), ago(11), ago(10)}}, ago(-10)},
		"deaths far apart":         {Deaths{"1", ago(1), []time.Time{ago(61), ago(2)}}, time.Time{}},
		"another release":          {Deaths{"0", ago(1), []time.Time{ago(3), ago(2)}}, time.Time{}},
		"a clock that was ahead":   {Deaths{"1", ago(-900), []time.Time{ago(-898), ago(-899)}}, time.Time{}},
	} {
		next := test.stored.AtStart("1", now)
		if got := next.OffUntil(); !got.Equal(test.want) || !next.Trial.IsZero() {
			t.Errorf("%s: %+v is off until %v, want %v", name, next, got, test.want)
		}
	}
}
