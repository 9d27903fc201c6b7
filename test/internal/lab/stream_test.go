package lab

import (
	"testing"
	"time"
)

func TestSummarize(t *testing.T) {
	const ms = time.Millisecond
	sentAt := func(at, delay time.Duration) datagram { return datagram{int64(at), int64(at + delay)} }
	ok := func(at int) datagram { return sentAt(time.Duration(at)*ms, 1) }
	lost := func(at int) datagram { return datagram{sent: ok(at).sent} }
	for name, c := range map[string]struct {
		datagrams []datagram
		want      Report
	}{
		"a stall is no loss":       {[]datagram{ok(1), ok(2), ok(90)}, Report{Sent: 2, Stall: 88 * ms}},
		"the longest gap counts":   {[]datagram{ok(1), lost(2), ok(3), lost(4), lost(5), ok(6)}, Report{Sent: 5, Lost: 3, Outage: 3 * ms, Stall: ms}},
		"a stall shortens no gap":  {[]datagram{ok(1), lost(2), ok(90)}, Report{Sent: 2, Lost: 1, Outage: 89 * ms, Stall: 88 * ms}},
		"an unfinished gap counts": {[]datagram{ok(1), lost(2), lost(3)}, Report{Sent: 2, Lost: 2, Outage: 2 * ms, Stall: ms}},
		"held up is an outage":     {[]datagram{ok(1), sentAt(2*ms, time.Second), ok(3)}, Report{Sent: 2, Outage: 2 * ms, Stall: ms}},
	} {
		if got := summarize(c.datagrams); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
