package lab

import (
	"os"
	"path/filepath"
	"slices"
	"sync"
)

// Lab is a set of hosts and the switches between them. It goes away with its test.
type Lab struct {
	// LAN is the first network, which hosts join unless told otherwise.
	LAN *Network
	// Dir is a scratch folder.
	Dir string

	t      TB
	fabric *namespace // holds the bridges and their ports

	mu       sync.Mutex
	serial   int
	hosts    []*Host
	watchers []*Watcher
	streams  []*Stream
}

// New makes a lab whose LAN is [DefaultSubnet].
func New(t TB) *Lab {
	t.Helper()
	return NewOn(t, DefaultSubnet)
}

// NewWith makes a lab whose LAN is [DefaultSubnet], [DefaultSubnet6] or both.
func NewWith(t TB, stack Stack) *Lab {
	t.Helper()
	return NewOn(t, Pick(stack, DefaultSubnet, DefaultSubnet6)...)
}

// NewOn makes a lab whose LAN has the given subnets, as in [Lab.AddNetwork].
func NewOn(t TB, subnets ...string) *Lab {
	t.Helper()
	if errUnavailable != nil {
		Skip(t, "%v", errUnavailable)
	}
	l := &Lab{t: t}
	// Not t.TempDir, whose names are too long for Unix sockets.
	dir, err := os.MkdirTemp("", "")
	l.must("make a folder", err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	l.Dir = dir
	l.fabric = l.newNamespace()
	l.LAN = l.AddNetwork(subnets...)
	return l
}

// Hosts returns the hosts in the order they were added.
func (l *Lab) Hosts() []*Host {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.hosts)
}

// Host returns the host of that name.
func (l *Lab) Host(name string) *Host {
	l.t.Helper()
	for _, h := range l.Hosts() {
		if h.Name == name {
			return h
		}
	}
	l.t.Fatalf("the lab has no host named %q", name)
	return nil
}

// WriteFile replaces a file under Dir in one step, and returns its path.
func (l *Lab) WriteFile(name, content string) string {
	l.t.Helper()
	path := filepath.Join(l.Dir, name)
	l.must("write "+name, os.WriteFile(path+".new", []byte(content), 0o600))
	l.must("write "+name, os.Rename(path+".new", path))
	return path
}

func (l *Lab) must(what string, err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatalf("lab: %s: %v", what, err)
	}
}

// next returns a number that is new to this lab.
func (l *Lab) next() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.serial++
	return l.serial
}
