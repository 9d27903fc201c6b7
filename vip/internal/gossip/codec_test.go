package gossip

import (
	"bytes"
	"encoding/hex"
	"net/netip"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"

	"holdfast.dev/holdfast/vip/internal/election"
)

var (
	oldKey, newKey = bytes.Repeat([]byte{1}, 32), bytes.Repeat([]byte{2}, 16)
	virtualIP      = netip.MustParseAddr("10.0.0.100")
)

func mustCodec(t testing.TB, cluster string, keys ...[]byte) *codec {
	t.Helper()
	c, err := newCodec(cluster, keys)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// everyField is no real message, but pins the number of each field.
func everyField() *election.Message {
	version := election.Version{Epoch: 1, Created: 2, UID: "uid", Generation: 3, Deleted: true, Digest: "digest"}
	other := func(last byte) []netip.Addr { return []netip.Addr{netip.AddrFrom4([4]byte{10, 0, 0, last})} }
	return &election.Message{
		Kind: election.KindReport, From: "a", To: "b", Addr: netip.MustParseAddrPort("10.0.0.1:7948"),
		Boot: 4, Seq: 5, Token: 6, Echo: 7, Rev: 8, Acked: 9, Clock: 10, Suspect: "c",
		Config: &election.Document{Version: version, Text: []byte("text")},
		Report: &election.Report{
			Standbys: []string{"b"},
			Claims: []election.Claim{{
				Addr: virtualIP, Term: 11, Link: 1, Since: 12, Reason: election.ReasonFailover, Heir: "b",
				Offer: election.Offer{To: "b", ID: 13, Reason: election.ReasonShutdown},
			}},
			Profile: election.Profile{
				Version: version, Heartbeat: 100 * time.Millisecond, Lifetime: 10 * time.Second, Phase: election.Leaving, Joining: true, Founding: true,
				Pools: []election.Standing{{Pool: "default", Fit: election.Eligible, Health: election.Healthy, Waiting: true, Flapping: true}},
				Links: []election.LinkReport{{MAC: election.MAC{2, 0, 0, 0, 0, 9}}, {
					MAC: election.MAC{2, 0, 0, 0, 0, 1}, Up: true, Hearing: election.CutOff,
					Prefixes: []netip.Prefix{netip.MustParsePrefix("10.0.0.1/24")}, Routed: other(101), Heard: []string{"b"},
				}},
				Rejected: other(102), Foreign: other(103), Side: other(104), Unreached: []election.LinkID{{MAC: election.MAC{2, 0, 0, 0, 0, 2}, Addr: virtualIP.Next()}},
			},
		},
	}
}

// placementFields pins the optional fields that a peer of version 1 may lack.
func placementFields() *election.Message {
	m, ipv6 := everyField(), netip.MustParseAddr("2001:db8::100")
	m.Kind, m.Move, m.Reunion = election.KindMove, &election.MoveRequest{Addr: ipv6, To: "b"}, true
	m.Report.Claims[0].Addr, m.Report.Claims[0].Pinned = ipv6, true
	m.Report.Profile.Pools[0].Interface, m.Report.Profile.Pools[0].Why = "eth*", "drained"
	m.Report.Profile.Links[0].Name = "eth0"
	return m
}

// The files are never rewritten: daemons of neighbouring releases must understand each other.
func TestWireVersion1StillOpens(t *testing.T) {
	for name, want := range map[string]*election.Message{"version1.hex": everyField(), "version1-placement.hex": placementFields()} {
		text, err := os.ReadFile("testdata/" + name)
		if err != nil {
			t.Fatal(err)
		}
		sealed, err := hex.DecodeString(strings.Join(strings.Fields(string(text)), ""))
		if err != nil {
			t.Fatal(err)
		}
		if got, drop := mustCodec(t, "default", oldKey).open(sealed, MaxDatagram); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: drop %q, message %+v", name, drop, got)
		}
	}
}

func TestUnknownFieldsAreSkipped(t *testing.T) {
	c := mustCodec(t, "default", oldKey)
	plain, _ := cbor.Marshal(map[int]any{1: election.KindPing, 2: "a", 99: []string{"from a later release"}})
	if got, drop := c.open(c.sealBytes(plain), MaxDatagram); got == nil || got.From != "a" {
		t.Errorf("drop %q, message %+v", drop, got)
	}
}

func TestOpenNamesWhatIsWrong(t *testing.T) {
	seal := func(cluster string, keys ...[]byte) []byte {
		sealed, _ := mustCodec(t, cluster, keys...).seal(everyField())
		return sealed
	}
	changed := func(at int) []byte {
		sealed := seal("default", oldKey)
		sealed[at]++
		return sealed
	}
	receiver := mustCodec(t, "default", newKey, oldKey)
	for name, c := range map[string]struct {
		sealed []byte
		want   Drop
	}{
		"first key":     {seal("default", newKey), ""},
		"second key":    {seal("default", oldKey), ""},
		"unknown key":   {seal("default", bytes.Repeat([]byte{3}, 32), oldKey), Forged},
		"tampered":      {changed(nonceEnd + 5), Forged},
		"cut short":     {seal("default", oldKey)[:nonceEnd+3], Forged},
		"later version": {changed(1), FutureVersion},
		"other cluster": {seal("other", oldKey), OtherCluster},
		"too large":     {append(seal("default", oldKey), make([]byte, MaxDatagram)...), Oversized},
		"empty":         {nil, Malformed},
		"not CBOR":      {receiver.sealBytes([]byte{0xff}), Malformed},
	} {
		if msg, drop := receiver.open(c.sealed, MaxDatagram); drop != c.want || (msg == nil) == (drop == "") {
			t.Errorf("%s: drop %q and message %v, want drop %q", name, drop, msg, c.want)
		}
	}
}

// FuzzReceive takes bytes both as they come off the wire and as if a key holder had sealed them, on into an election.
func FuzzReceive(f *testing.F) {
	c := mustCodec(f, "default", oldKey)
	for kind := election.KindHello; kind <= election.KindConfig; kind++ {
		msg := everyField()
		msg.Kind, msg.Report.Profile.Phase = kind, election.Running
		plain, _ := cbor.Marshal(msg)
		f.Add(plain)
	}
	f.Add(append(c.header[:], make([]byte, 60)...))
	f.Fuzz(func(t *testing.T, data []byte) {
		if msg, _ := c.open(data, MaxDatagram); msg != nil {
			t.Fatalf("opened without the key: %+v", msg)
		}
		if msg, _ := c.open(c.sealBytes(data), maxStream); msg != nil {
			runElection(t, msg)
		}
	})
}

// runElection delivers msg to a node that holds an address, as coming from a live peer.
func runElection(t *testing.T, msg *election.Message) {
	settings := election.Settings{Heartbeat: 100 * time.Millisecond, Lifetime: 10 * time.Second, Arbiter: true, ARPRate: 5000}
	m := election.New(0, election.Identity{Name: "b", Addr: netip.MustParseAddrPort("10.0.0.2:7948"), Boot: 1000}, settings, election.Memory{})
	m.SetHost(0, election.Host{
		Links:  []election.Link{{Index: 1, Up: true, Prefixes: []netip.Prefix{netip.MustParsePrefix("10.0.0.2/24")}}},
		Copies: []election.Copy{{Addr: virtualIP, Link: 1, Ours: true, Remaining: time.Minute}},
	})
	configured := []netip.Addr{virtualIP, virtualIP.Next()}
	m.Configure(0, election.Config{Pools: []election.Pool{{Name: "default", Addresses: configured, Fit: election.Eligible, Health: election.Healthy}}})
	m.Receive(0, msg, election.Datagram)
	for now := time.Duration(0); now < 2*time.Second; now += 50 * time.Millisecond {
		actions := m.Tick(now)
		for _, b := range actions.Add {
			if b.Addr != configured[0] && b.Addr != configured[1] {
				t.Fatalf("a message made the node add %s", b.Addr)
			}
			m.Applied(now, b.Addr, nil)
		}
		for _, s := range actions.Sends {
			msg.Echo = s.Message.Token
			m.Receive(now, msg, election.Datagram)
			m.Receive(now, &election.Message{
				Kind: election.KindAck, From: msg.From, To: "b", Addr: msg.Addr, Boot: msg.Boot, Seq: s.Message.Seq, Rev: msg.Rev, Acked: s.Message.Rev, Clock: now,
			}, election.Datagram)
		}
		m.View()
	}
}
