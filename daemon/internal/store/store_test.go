package store

import (
	"bytes"
	"errors"
	"net/netip"
	"os"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	bolt "go.etcd.io/bbolt"

	"holdfast.dev/holdfast/controller/clusterconfig"
	"holdfast.dev/holdfast/controller/zone"
	"holdfast.dev/holdfast/vip"
)

// sample is what testdata/format-1.db holds. That file stands for the stores on users' disks: never make it again.
func sample() State {
	when, address := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), netip.MustParseAddr("192.0.2.100")
	return State{
		Config: Config{Applied: when, Document: []byte(`{"version":{"epoch":1,"created":1767323045,"uid":"u","generation":7},` +
			`"spec":{"workloadPlane":{"virtualIPPools":{"web":{"addresses":["192.0.2.100"]}}}},"pools":{"web":{"addresses":["192.0.2.100"]}}}`)},
		Node: clusterconfig.Node{
			Name: "node-1", IP: netip.MustParseAddr("192.0.2.1"), Labels: map[string]string{"role": "edge"}, Drain: "true",
			Taints: []clusterconfig.Taint{{Key: "repair", Value: "disk", Effect: "NoExecute", Added: when}},
		},
		Keys:  []string{"AAAAAAAAAAAAAAAAAAAAAA=="},
		Bind:  netip.MustParseAddr("192.0.2.1"),
		Drain: Drain{Since: when, Forced: true},
		Memory: vip.Memory{
			Claims: []vip.Claim{{Address: address, Term: 3, Since: when, Reason: "failover"}},
			Peers:  []netip.AddrPort{netip.MustParseAddrPort("192.0.2.2:7948")}, Setbacks: 2,
		},
		History: []vip.Move{{Time: when, Address: address, Pool: "web", From: "node-2", To: "node-1", Reason: "failover", Takeover: time.Second / 8}},
	}
}

// workloadSample is what testdata/format-1-workloads.db holds: the fields that a store may lack. Never make that again either.
func workloadSample() State {
	state, ipv4, ipv6 := sample(), netip.MustParseAddr("192.0.2.200"), netip.MustParseAddr("2001:db8::200")
	state.Memory.Claims[0].Moved = true
	state.Loans = []clusterconfig.Loan{{Address: ipv6, Local: "shop/web", Elsewhere: true, Bundle: ipv4}}
	both, ports := []netip.Addr{ipv4, ipv6}, []zone.Port{{Name: "http", Protocol: "TCP", Number: 80}}
	state.Zones = []zone.Zone{{
		Domain: "example", Hosts: map[string][]netip.Addr{"host.example": both}, Texts: map[string]string{"text.example": "1"},
		Services: map[string]*zone.Service{"web.example": {
			Addresses: both, Ports: ports, Endpoints: []zone.Endpoint{{Name: "pod.east", Addresses: both, Ports: ports}},
		}},
	}}
	return state
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contents(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

func storeOf(t *testing.T, data []byte) *Store {
	t.Helper()
	s := New(t.TempDir())
	must(t, os.WriteFile(s.path, data, 0o600))
	return s
}

func expect(t *testing.T, load func() (State, error), want State) {
	t.Helper()
	got, err := load()
	must(t, err)
	if diff := cmp.Diff(want, got, cmpopts.EquateComparable(netip.Addr{}, netip.AddrPort{})); diff != "" {
		t.Fatal(diff)
	}
}

func TestFormat1StaysReadable(t *testing.T) {
	expect(t, storeOf(t, contents(t, "testdata/format-1-workloads.db")).Load, workloadSample())
	s := storeOf(t, contents(t, "testdata/format-1.db"))
	expect(t, s.Load, sample())
	state, _ := s.Read()
	document, err := clusterconfig.Decode(state.Config.Document)
	must(t, err)
	if document.Version != (vip.Version{Epoch: 1, Created: 1767323045, UID: "u", Generation: 7}) || len(document.Addresses()) != 1 {
		t.Errorf("the stored config reads as %+v", document)
	}
}

func TestWritesOnlyOnChange(t *testing.T) {
	s := New(t.TempDir() + "/new")
	expect(t, s.Load, State{})
	state := sample()
	state.Loans = []clusterconfig.Loan{{Address: netip.MustParseAddr("192.0.2.200"), Local: "shop/web", Elsewhere: true}}
	must(t, s.Save(state))
	expect(t, s.Load, state)
	if info, err := os.Stat(s.path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the file holds keys, but has %v, %v", info, err)
	}
	before := contents(t, s.path)
	must(t, s.Save(state))
	if !bytes.Equal(before, contents(t, s.path)) {
		t.Error("an unchanged state was written")
	}

	must(t, os.Remove(s.path))
	state.Drain = Drain{}
	must(t, s.Save(state))
	expect(t, s.Read, state)
}

func TestDamageIsSetAside(t *testing.T) {
	good := contents(t, "testdata/format-1.db")
	const page = 4096
	for name, data := range map[string][]byte{
		"empty":             {},
		"zeroed":            make([]byte, len(good)),
		"100 bytes":         good[:100],
		"only meta pages":   good[:2*page],
		"cut after 16 KiB":  good[:4*page],
		"zeroed data pages": append(bytes.Clone(good[:2*page]), make([]byte, len(good)-2*page)...),
		"a changed value":   bytes.ReplaceAll(good, []byte(`"term":3`), []byte(`"term":4`)),
	} {
		t.Run(name, func(t *testing.T) {
			s := storeOf(t, data)
			state, err := s.Load()
			must(t, err)
			if !errors.Is(s.SetAside, ErrDamaged) || !bytes.Equal(contents(t, s.path+".damaged"), data) {
				t.Fatalf("not set aside intact: %v", s.SetAside)
			}
			if len(state.Memory.Claims) > 0 || name == "a changed value" && len(state.Config.Document) == 0 {
				t.Errorf("want the sound records and no other, got %+v", state)
			}
			must(t, s.Save(sample()))
			expect(t, s.Read, sample())
		})
	}
}

func TestDamageWhileRunning(t *testing.T) {
	s := storeOf(t, contents(t, "testdata/format-1.db"))
	state, err := s.Load()
	must(t, err)
	must(t, os.Truncate(s.path, 8192))
	state.Keys = nil
	must(t, s.Save(state))
	expect(t, s.Read, state)
	if !errors.Is(s.SetAside, ErrDamaged) {
		t.Errorf("SetAside is %v", s.SetAside)
	}
}

func put(t *testing.T, s *Store, key, value string) {
	t.Helper()
	must(t, use(s.path, false, os.OpenFile, func(db *bolt.DB) error {
		return db.Update(func(tx *bolt.Tx) error { return tx.Bucket(bucket).Put([]byte(key), []byte(value)) })
	}))
}

func TestLaterReleases(t *testing.T) {
	s := storeOf(t, contents(t, "testdata/format-1.db"))
	put(t, s, "a later record", "anything")
	expect(t, s.Load, sample())

	put(t, s, "format", "2")
	newer := contents(t, s.path)
	expect(t, s.Load, State{})
	if !errors.Is(s.SetAside, ErrNewer) || !bytes.Equal(contents(t, s.path+".newer"), newer) {
		t.Fatalf("not set aside intact: %v", s.SetAside)
	}
}

func TestLockedByAnotherProgram(t *testing.T) {
	s := storeOf(t, contents(t, "testdata/format-1.db"))
	other, err := bolt.Open(s.path, 0o600, nil)
	must(t, err)
	expect(t, s.Load, sample())
	state := sample()
	state.Drain = Drain{}
	if err := s.Save(state); !errors.Is(err, ErrLocked) || s.SetAside != nil {
		t.Fatalf("Save: %v; set aside: %v", err, s.SetAside)
	}
	must(t, other.Close())
	must(t, s.Save(state))
	expect(t, s.Read, state)
}
