package follow

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// followed is a file in a scratch directory, and what Follow has delivered of it.
type followed struct {
	*testing.T
	dir      string
	contents chan Content
}

func newFollowed(t *testing.T) *followed {
	t.Parallel()
	return &followed{t, t.TempDir(), make(chan Content, 100)}
}

func (f *followed) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *followed) path(name string) string { return filepath.Join(f.dir, name) }

func (f *followed) write(name, text string) {
	f.must(os.MkdirAll(filepath.Dir(f.path(name)), 0o700))
	f.must(os.WriteFile(f.path(name), []byte(text), 0o600))
}

func (f *followed) link(target, name string) {
	f.must(os.Symlink(target, f.path("link.new")))
	f.must(os.Rename(f.path("link.new"), f.path(name)))
}

// follow has the safety poll switched off, unless asked for, so that it cannot hide a missed event.
func (f *followed) follow(name string, poll time.Duration) {
	file := File{Path: f.path(name), Limit: 100}
	first := file.Read()
	ctx, cancel := context.WithCancel(f.Context())
	f.Cleanup(cancel)
	go file.follow(ctx, first, poll, func(c Content) { f.contents <- c })
}

func (f *followed) next(want string) {
	f.Helper()
	select {
	case c := <-f.contents:
		if c.Err != nil && !strings.Contains(c.Err.Error(), want) || c.Err == nil && string(c.Data) != want {
			f.Fatalf("got %q, %v; want %q", c.Data, c.Err, want)
		}
	case <-time.After(45 * time.Second):
		f.Fatalf("%q was not delivered", want)
	}
}

func TestEditsRenamesAndRemoval(t *testing.T) {
	f := newFollowed(t)
	f.follow("a/b/config", time.Hour)
	f.write("a/b/config", "created")
	f.next("created")
	f.write("a/b/config", "edited")
	f.next("edited")
	f.write("draft", "renamed")
	f.must(os.Rename(f.path("draft"), f.path("a/b/config")))
	f.next("renamed")
	f.write("a/b/config", strings.Repeat("x", 101))
	f.next("has 101 bytes, over the limit of 100")
	f.must(os.RemoveAll(f.path("a")))
	f.next("no such file")
	f.write("a/b/config", "back")
	f.next("back")
	f.must(syscall.Mkfifo(f.path("pipe"), 0o600))
	f.must(os.Rename(f.path("pipe"), f.path("a/b/config")))
	f.next("not a regular file")
}

func TestSymbolicLinks(t *testing.T) {
	f := newFollowed(t)
	f.write("..0/config", "..0")
	f.link("..0", "..data")
	f.link("..data/config", "config")
	f.follow("config", time.Hour)
	for _, version := range []string{"..1", "..2"} {
		f.write(version+"/config", version)
		f.link(version, "..data")
		f.next(version)
	}
	f.write("..2/config", "edited behind two links")
	f.next("edited behind two links")
	f.link("config", "config")
	f.next("too many levels")
	f.link(f.path("..1/config"), "config")
	f.next("..1")
}

func TestWaitsForASlowWriter(t *testing.T) {
	f := newFollowed(t)
	f.write("config", "old")
	f.follow("config", time.Hour)
	file, err := os.Create(f.path("config"))
	f.must(err)
	for _, part := range []string{"first half, ", "second half"} {
		_, err = file.WriteString(part)
		f.must(err)
		time.Sleep(4 * settleWritten)
	}
	f.must(file.Close())
	f.next("first half, second half")

	f.write("config", "first half") // a shortened file is believed in the end
	f.next("first half")
}

func TestPollFindsWhatNoEventReports(t *testing.T) {
	f := newFollowed(t)
	f.write("a/config", "old")
	f.must(os.Mkdir(f.path("b"), 0o700))
	f.must(os.Link(f.path("a/config"), f.path("b/hard link")))
	f.follow("a/config", 50*time.Millisecond)
	for _, text := range []string{"one", "two"} {
		f.write("b/hard link", text)
		f.next(text)
	}
}
