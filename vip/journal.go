package vip

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"holdfast.dev/holdfast/vip/internal/election"
)

// journal logs decisions and reports moves on a goroutine of its own, so that a slow log delays no failover.
type journal struct {
	log     *slog.Logger
	onMove  func(Move)
	entries chan journalEntry
	drained chan struct{}
	skipped int
}

type journalEntry struct {
	at        time.Time
	decisions []election.Decision
	// skipped counts the decisions before these that the log was too slow for.
	skipped int
}

func openJournal(o Options) *journal {
	j := &journal{log: o.Log, onMove: o.OnMove, entries: make(chan journalEntry, 1024), drained: make(chan struct{})}
	go j.write()
	return j
}

func (j *journal) close() {
	close(j.entries)
	<-j.drained
}

func (j *journal) record(decisions []election.Decision) {
	if len(decisions) == 0 {
		return
	}
	select {
	case j.entries <- journalEntry{time.Now(), slices.Clone(decisions), j.skipped}:
		j.skipped = 0
	default:
		j.skipped += len(decisions)
	}
}

func (j *journal) write() {
	defer close(j.drained)
	for entry := range j.entries {
		if entry.skipped > 0 {
			j.log.Warn("the log is too slow; decisions were left out", "count", entry.skipped)
		}
		for _, d := range entry.decisions {
			j.log.LogAttrs(context.Background(), levelOf(d), string(d.Verb), attrsOf(d)...)
			if isMove(d) && j.onMove != nil {
				j.onMove(Move{Time: entry.at, Address: d.Addr, Pool: d.Pool, From: d.From, To: d.To, Reason: d.Reason, Takeover: d.Takeover})
			}
		}
	}
}

// isMove leaves out a release to another node, which that node's claim reports.
func isMove(d election.Decision) bool {
	if d.Verb == election.Released {
		return d.To == "" && d.Reason != election.ReasonRejected
	}
	return d.Verb == election.Moved || d.Verb == election.Took && d.Reason != election.ReasonAdopted
}

func levelOf(d election.Decision) slog.Level {
	warnings := []election.Verb{election.Restored, election.Stranded, election.Contested, election.Blocked, election.PeerLost, election.LinkCutOff}
	switch {
	case d.Err != nil:
		return slog.LevelError
	case slices.Contains(warnings, d.Verb):
		return slog.LevelWarn
	case d.Verb == election.Moved:
		// The two nodes concerned log it.
		return slog.LevelDebug
	}
	return slog.LevelInfo
}

func attrsOf(d election.Decision) (attrs []slog.Attr) {
	add := func(key, value string, present bool) {
		if present && value != "" {
			attrs = append(attrs, slog.String(key, value))
		}
	}
	add("address", d.Addr.String(), d.Addr.IsValid())
	add("pool", d.Pool, true)
	add("reason", string(d.Reason), true)
	add("from", d.From, true)
	add("to", d.To, true)
	add("peer", d.Peer, true)
	add("mac", d.MAC.String(), d.MAC != election.MAC{})
	add("interface", d.Link, true)
	add("takeover", d.Takeover.Round(100*time.Microsecond).String(), d.Takeover > 0)
	if d.Err != nil {
		add("error", d.Err.Error(), true)
	}
	return attrs
}
