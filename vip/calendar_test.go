package vip

import (
	"testing"
	"time"
)

func TestAgesSurviveAStepOfTheClock(t *testing.T) {
	started := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	for _, step := range []time.Duration{0, time.Hour, -time.Hour} {
		now := started.Add(time.Minute + step)
		if age := now.Sub(newCalendar(started, now, time.Minute).of(20 * time.Second)); age != 40*time.Second {
			t.Errorf("after a step of %s, a claim made 40 s ago is %s old", step, age)
		}
	}
}
