// Package store keeps a node's state in a bbolt file. The file is open only while it is read or written.
package store

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
	"golang.org/x/sys/unix"
)

// format changes only when an older release would misread the file. New records and fields do not change it.
const format = 1

var (
	bucket    = []byte("holdfast")
	formatKey = []byte("format")
)

// The kinds of trouble that a caller tells apart.
var (
	ErrDamaged = errors.New("damaged")
	ErrNewer   = errors.New("written by a newer release")
	ErrLocked  = errors.New("locked by another program")
)

// Store is the file in one state directory. It is not safe for concurrent use.
type Store struct {
	path string
	// saved is what needs no writing: what the file holds, or what we began with if it could not be read.
	saved map[string][]byte
	// SetAside says why a file was renamed and replaced, or is nil. It wraps ErrDamaged or ErrNewer.
	SetAside error
}

// New touches nothing.
func New(dir string) *Store { return &Store{path: filepath.Join(dir, "state.db")} }

// Read returns as much as can be read, without waiting for a lock or changing anything. A missing file is an empty state.
func (s *Store) Read() (State, error) {
	var state State
	read := func(db *bolt.DB) error { return db.View(func(tx *bolt.Tx) error { return readState(tx, &state) }) }
	err := use(s.path, true, os.OpenFile, read)
	if errors.Is(err, ErrLocked) && use(s.path, true, openCopy, read) == nil {
		return state, nil // a copy that fails may only be torn, so that is not damage
	}
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		return state, nil
	}
	return state, fmt.Errorf("%s: %w", s.path, err)
}

// Load is Read for the one process that will Save. It sets aside a file that cannot be used.
func (s *Store) Load() (State, error) {
	state, err := s.Read()
	if unusable(err) {
		return state, s.setAside(err)
	}
	s.saved, _ = state.encode() // what was decoded can be encoded
	return state, err
}

// Save writes the records that changed, in one transaction.
func (s *Store) Save(state State) error {
	records, err := state.encode()
	if err != nil {
		return err
	}
	changed := maps.Clone(records)
	maps.DeleteFunc(changed, func(key string, record []byte) bool { return bytes.Equal(record, s.saved[key]) })
	if len(changed) == 0 {
		return nil
	}
	if err = use(s.path, false, openExisting, writer(changed)); err != nil {
		err = fmt.Errorf("%s: %w", s.path, err)
	}
	if unusable(err) {
		if err := s.setAside(err); err != nil {
			return err
		}
		err = fs.ErrNotExist
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = s.create(records)
	}
	if err == nil {
		s.saved = records
	}
	return err
}

// create builds the file under another name, so that a full disk or a power cut leaves no half of one.
func (s *Store) create(records map[string][]byte) error {
	draft := s.path + ".new"
	if err := os.MkdirAll(filepath.Dir(draft), 0o700); err != nil {
		return err
	}
	_ = os.Remove(draft) // usually absent
	defer os.Remove(draft)
	if err := use(draft, false, os.OpenFile, writer(records)); err != nil {
		return fmt.Errorf("%s: %w", s.path, err)
	}
	if err := os.Rename(draft, s.path); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(s.path))
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}

func unusable(err error) bool { return errors.Is(err, ErrDamaged) || errors.Is(err, ErrNewer) }

func (s *Store) setAside(cause error) error {
	aside := s.path + ".damaged"
	if errors.Is(cause, ErrNewer) {
		aside = s.path + ".newer"
	}
	if err := os.Rename(s.path, aside); err != nil {
		return fmt.Errorf("%w, and cannot be set aside: %w", cause, err)
	}
	s.saved, s.SetAside = nil, fmt.Errorf("%w; it was set aside as %s", cause, aside)
	return nil
}

func checkFormat(b *bolt.Bucket) error {
	if b == nil {
		return fmt.Errorf("%w (no Holdfast data in it)", ErrDamaged)
	}
	found, err := strconv.Atoi(string(b.Get(formatKey)))
	switch {
	case err != nil || found < 1:
		return fmt.Errorf("%w (no format version)", ErrDamaged)
	case found > format:
		return fmt.Errorf("%w (format %d, and this one reads up to %d)", ErrNewer, found, format)
	}
	return nil
}

func readState(tx *bolt.Tx, state *State) error {
	b := tx.Bucket(bucket)
	if err := checkFormat(b); err != nil {
		return err
	}
	var damage error
	for key, field := range state.records() {
		if record := b.Get([]byte(key)); record != nil {
			if err := decodeRecord(record, field); err != nil {
				damage = fmt.Errorf("%w (record %s: %w)", ErrDamaged, key, err)
			}
		}
	}
	return damage
}

func writer(records map[string][]byte) func(*bolt.DB) error {
	return func(db *bolt.DB) error {
		return db.Update(func(tx *bolt.Tx) error {
			b, err := tx.CreateBucket(bucket)
			if errors.Is(err, bolterrors.ErrBucketExists) {
				b = tx.Bucket(bucket)
				err = checkFormat(b)
			}
			if err != nil {
				return err
			}
			for key, record := range records {
				if err := b.Put([]byte(key), record); err != nil {
					return err
				}
			}
			return b.Put(formatKey, []byte(strconv.Itoa(format)))
		})
	}
}

type opener func(name string, flag int, mode os.FileMode) (*os.File, error)

// use opens a database for one action, and turns bbolt's panics and faults on damaged pages into ErrDamaged.
func use(path string, readOnly bool, open opener, action func(*bolt.DB) error) (err error) {
	var file *os.File
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			_ = file.Close() // bbolt may be in no state to do it
			err = fmt.Errorf("%w (%v)", ErrDamaged, cause)
		}
	}()
	db, err := bolt.Open(path, 0o600, &bolt.Options{
		ReadOnly: readOnly,
		Timeout:  time.Nanosecond, // zero would wait for ever
		OpenFile: func(name string, flag int, mode os.FileMode) (*os.File, error) {
			var err error
			file, err = open(name, flag, mode)
			return file, err
		},
	})
	var errno unix.Errno
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return ErrLocked
	case errors.As(err, &errno) && errno != unix.EBADF && errno != unix.EISDIR: // EBADF: an empty file, opened for reading
		return errno
	case err != nil:
		return fmt.Errorf("%w (%w)", ErrDamaged, err)
	}
	err = action(db)
	return errors.Join(err, db.Close())
}

func openExisting(name string, flag int, mode os.FileMode) (*os.File, error) {
	return os.OpenFile(name, flag&^os.O_CREATE, mode)
}

// openCopy returns a copy in memory, which no other program can have locked.
func openCopy(name string, _ int, _ os.FileMode) (*os.File, error) {
	original, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer original.Close()
	fd, err := unix.MemfdCreate("state", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), name)
	if _, err := io.Copy(file, original); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
