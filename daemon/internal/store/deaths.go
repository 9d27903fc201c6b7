package store

import (
	"slices"
	"time"
)

const (
	// deathLimit early deaths within deathMemory keep the workload controllers off for the pause.
	deathLimit  = 3
	deathMemory = time.Hour
	pause       = 10 * time.Minute
)

// Deaths counts the daemons that died soon after their workload controllers started. A clean stop clears it.
type Deaths struct {
	// Release is the one that the rest is about. Another may well have the cure.
	Release string `json:"release,omitempty"`
	// Trial is when the controllers started, until they have run for a while. A daemon that finds it set follows a death.
	Trial time.Time `json:"trial,omitzero"`
	// Early has the trials that ended in death, oldest first.
	Early []time.Time `json:"early,omitempty"`
}

// AtStart returns the record as a daemon that starts now must take it.
func (d Deaths) AtStart(release string, now time.Time) Deaths {
	next := Deaths{Release: release}
	if d.Release == release {
		// A time in the future, after the clock was set back, could keep the controllers off for ever.
		next.Early = slices.DeleteFunc(append(slices.Clone(d.Early), d.Trial), func(t time.Time) bool {
			return t.After(now) || now.Sub(t) > deathMemory
		})
	}
	return next
}

// OffUntil is when the workload controllers may start. It is zero unless there were too many deaths.
func (d Deaths) OffUntil() time.Time {
	if len(d.Early) < deathLimit {
		return time.Time{}
	}
	return d.Early[len(d.Early)-1].Add(pause)
}
