package election

import (
	"net/netip"
	"reflect"
	"testing"
	"time"
)

var testSettings = Settings{Heartbeat: 100 * time.Millisecond, Lifetime: 10 * time.Second, Arbiter: true, ARPRate: 5000}

// pair is two machines whose messages are recorded.
type pair struct {
	now    Time
	a, b   *Machine
	fromA  []Message
	bootOf uint64
}

func (p *pair) start(name, addr, seed string) *Machine {
	p.bootOf += 1000
	m := New(p.now, Identity{Name: name, Addr: netip.MustParseAddrPort(addr), Boot: p.bootOf}, testSettings, Memory{})
	m.SetSeeds(p.now, []netip.AddrPort{netip.MustParseAddrPort(seed)})
	return m
}

func (p *pair) startA() { p.a = p.start("a", "10.0.0.1:1", "10.0.0.2:1") }
func (p *pair) startB() { p.b = p.start("b", "10.0.0.2:1", "10.0.0.1:1") }

func (p *pair) talk(t *testing.T) {
	t.Helper()
	for range 100 {
		p.now += 10 * time.Millisecond
		for _, s := range p.a.Tick(p.now).Sends {
			p.fromA = append(p.fromA, s.Message)
			p.b.Receive(p.now, &s.Message, Datagram)
		}
		for _, s := range p.b.Tick(p.now).Sends {
			p.a.Receive(p.now, &s.Message, Datagram)
		}
	}
	if _, present := p.b.Peers(); len(present) != 1 {
		t.Fatal("the two did not meet")
	}
}

func TestReplayedMessagesChangeNothing(t *testing.T) {
	for name, restart := range map[string]func(*pair){
		"same processes": func(*pair) {}, "sender restarted": (*pair).startA, "receiver restarted": (*pair).startB,
	} {
		t.Run(name, func(t *testing.T) {
			p := &pair{}
			p.startA()
			p.startB()
			p.talk(t)
			recorded := p.fromA
			restart(p)
			p.a.Configure(p.now, Config{Version: Version{Digest: "later"}})
			p.talk(t)

			before := p.b.View()
			for _, msg := range recorded {
				if verdict := p.b.Receive(p.now, &msg, Datagram); verdict != Replayed {
					t.Errorf("verdict %d for %+v", verdict, msg)
				}
			}
			if after := p.b.View(); !reflect.DeepEqual(before, after) {
				t.Errorf("before: %+v\nafter:  %+v", before, after)
			}
		})
	}
}

func TestUnusableMessagesAreRefused(t *testing.T) {
	addr := netip.MustParseAddrPort("10.0.0.1:1")
	profile := Profile{Heartbeat: time.Second, Lifetime: time.Second}
	for name, c := range map[string]struct {
		msg  Message
		want Verdict
	}{
		"of a later release": {Message{Kind: kindCount, From: "a", To: "b", Addr: addr, Boot: 1}, UnknownKind},
		"for another node":   {Message{Kind: KindPing, From: "a", To: "c", Addr: addr, Boot: 1}, Misdirected},
		"under our own name": {Message{Kind: KindHello, From: "b", Addr: addr, Boot: 1}, Misdirected},
		"without its report": {Message{Kind: KindReport, From: "a", To: "b", Addr: addr, Boot: 1}, Malformed},
		"with a claim on no link": {
			Message{Kind: KindReport, From: "a", To: "b", Addr: addr, Boot: 1, Report: &Report{Profile: profile, Claims: []Claim{{}}}}, Malformed,
		},
	} {
		p := &pair{}
		p.startB()
		if got := p.b.Receive(0, &c.msg, Datagram); got != c.want {
			t.Errorf("a message %s: verdict %d, want %d", name, got, c.want)
		}
	}
}
