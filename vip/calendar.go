package vip

import (
	"time"

	"holdfast.dev/holdfast/vip/internal/election"
)

// calendar turns the election's time into the time of day. Nothing is ever decided by it.
type calendar struct{ zero time.Time }

// newCalendar follows steps of the clock, as by NTP after boot, in whole seconds so that a time reads the same twice.
func newCalendar(started, now time.Time, elapsed time.Duration) calendar {
	started = started.Round(0)
	stepped := now.Sub(started) - elapsed
	return calendar{started.Add(stepped.Round(time.Second))}
}

func (l *loop) calendar() calendar {
	now := time.Now()
	return newCalendar(l.started, now, now.Sub(l.started))
}

func (c calendar) of(t election.Time) time.Time { return c.zero.Add(t).Truncate(time.Millisecond) }
