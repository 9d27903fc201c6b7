// Package follow reads a file again whenever its content may have changed.
package follow

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/fsnotify/fsnotify"
	"golang.org/x/sys/unix"
)

const (
	// A file that was moved into place is whole. One written in place may be a valid prefix of what
	// is coming, so it must lie still for longer, the more so if it looks like one or is still open.
	settleRenamed   = 20 * time.Millisecond
	settleWritten   = 200 * time.Millisecond
	settleShortened = 2 * time.Second
	settleOpen      = 30 * time.Second
	// safetyPoll covers what inotify misses: network file systems, mounts, exhausted watches.
	safetyPoll = 5 * time.Second
	maxLinks   = 40
)

// Content is the outcome of reading a file.
type Content struct {
	Data []byte
	Err  error
}

func (c Content) equal(other Content) bool {
	return bytes.Equal(c.Data, other.Data) && fmt.Sprint(c.Err) == fmt.Sprint(other.Err)
}

// File is a regular file of at most Limit bytes. Its path may lead through symbolic links.
type File struct {
	Path  string
	Limit int64
}

// Read reads the file once.
func (f File) Read() Content {
	// O_NONBLOCK, or opening a named pipe would wait for a writer.
	file, err := os.OpenFile(f.Path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return Content{Err: err}
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return Content{Err: err}
	}
	if !info.Mode().IsRegular() {
		return Content{Err: fmt.Errorf("%s is not a regular file", f.Path)}
	}
	data, err := io.ReadAll(io.LimitReader(file, f.Limit+1))
	if err != nil {
		return Content{Err: err}
	}
	if int64(len(data)) > f.Limit {
		return Content{Err: fmt.Errorf("%s has %d bytes, over the limit of %d", f.Path, max(info.Size(), f.Limit+1), f.Limit)}
	}
	return Content{Data: data}
}

// Follow calls changed with each content that differs from the one before, starting from last, until ctx ends.
func (f File) Follow(ctx context.Context, last Content, changed func(Content)) {
	f.follow(ctx, last, safetyPoll, changed)
}

func (f File) follow(ctx context.Context, last Content, pollEvery time.Duration, changed func(Content)) {
	var watch watch
	if watcher, err := fsnotify.NewWatcher(); err == nil { // else the poll does it alone
		defer watcher.Close()
		watch.watcher, watch.events, watch.errors = watcher, watcher.Events, watcher.Errors
	}
	watch.aim(f.Path)

	poll := time.NewTicker(pollEvery)
	defer poll.Stop()
	settled := time.NewTimer(settleRenamed) // the file may have changed before the watch began
	defer settled.Stop()
	seen, seenAt, waiting := stampOf(f.Path), time.Now(), true
	read := seen // the file as it was when last read
	wait := func(d time.Duration) {
		seen, seenAt, waiting = stampOf(f.Path), time.Now(), true
		settled.Reset(d)
	}
	for {
		select {
		case <-ctx.Done():
			return
		case event := <-watch.events:
			switch {
			case !watch.names[filepath.Clean(event.Name)]:
			case event.Has(fsnotify.Create):
				wait(settleRenamed)
			default:
				wait(settleWritten)
			}
		case <-watch.errors: // events were lost
			wait(settleWritten)
		case <-poll.C:
			if !waiting && (last.Err != nil || stampOf(f.Path) != read) {
				wait(settleWritten)
			}
		case <-settled.C:
			watch.aim(f.Path)
			content := f.Read()
			if stampOf(f.Path) != seen {
				wait(settleWritten)
				continue
			}
			shortened := seen.inode == read.inode && len(content.Data) < len(last.Data) && bytes.HasPrefix(last.Data, content.Data)
			if still := time.Since(seenAt); shortened && still < settleShortened || still < settleOpen && hasWriter(f.Path) {
				settled.Reset(settleWritten)
				continue
			}
			read, waiting = seen, false
			if !content.equal(last) {
				last = content
				changed(content)
			}
		}
	}
}

// hasWriter reports whether some process is known to have the file open for writing:
// the kernel then refuses a read lease. Closing the file gives the lease back.
func hasWriter(path string) bool {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	var fs unix.Statfs_t
	if unix.Fstatfs(int(file.Fd()), &fs) != nil || fs.Type == unix.NFS_SUPER_MAGIC {
		return false // NFS refuses leases for other reasons too
	}
	_, err = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	return errors.Is(err, unix.EAGAIN)
}

// stamp changes whenever a file does. It is zero for a missing one.
type stamp struct {
	device, inode uint64
	size          int64
	changed       syscall.Timespec
}

func stampOf(path string) stamp {
	var stat syscall.Stat_t
	if syscall.Stat(path, &stat) != nil {
		return stamp{}
	}
	return stamp{stat.Dev, stat.Ino, stat.Size, stat.Ctim}
}

// watch observes directories, because a watch on the file itself ends when it is replaced.
type watch struct {
	watcher *fsnotify.Watcher
	events  <-chan fsnotify.Event
	errors  <-chan error
	names   map[string]bool // the entries, and their directories, that decide what the path leads to
}

func (w *watch) aim(path string) {
	if w.watcher == nil {
		return
	}
	w.names = map[string]bool{}
	for _, entry := range decidingEntries(path) {
		w.names[entry], w.names[filepath.Dir(entry)] = true, true
		_ = w.watcher.Add(filepath.Dir(entry)) // the poll covers a failure
	}
	for _, dir := range w.watcher.WatchList() {
		if !w.names[dir] {
			_ = w.watcher.Remove(dir) // it fails only if the watch is gone already
		}
	}
}

// decidingEntries lists each symbolic link on the way to path, then the file or the first missing entry.
func decidingEntries(path string) []string {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil
	}
	var links []string
	at, rest := "/", strings.Split(path, "/")
	for len(rest) > 0 && len(links) < maxLinks {
		at, rest = filepath.Join(at, rest[0]), rest[1:]
		target, err := os.Readlink(at)
		if os.IsNotExist(err) {
			break
		}
		if err != nil {
			continue // not a link
		}
		links = append(links, at)
		at, rest = filepath.Dir(at), append(strings.Split(target, "/"), rest...)
		if filepath.IsAbs(target) {
			at = "/"
		}
	}
	return append(links, at)
}
