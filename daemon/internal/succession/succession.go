// Package succession decides which of the daemons on one state directory is active.
//
// The active daemon holds a lock on the directory and listens on a socket in it. Any other says hello there.
// A newer instance is given the state, and the lock is freed for it. An older one is told to wait, and sleeps
// on the connection until the active daemon dies or offers it the turn.
//
// Daemons of different releases talk to each other here, so messages may only gain fields.
package succession

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"holdfast.dev/holdfast/daemon/internal/unixsock"
)

const (
	socketFile = "replace.sock"
	// patience bounds each wait for another process that should answer at once.
	patience = 2 * time.Second
)

var (
	// ErrOccupied means that another daemon is active and this one may not replace it.
	ErrOccupied = errors.New("another holdfast daemon is running on this state directory")
	// ErrDismissed means that the active daemon released its addresses for good.
	ErrDismissed = errors.New("the active daemon released its addresses")
)

type verb string

const (
	verbHello   verb = "hello"   // to the active daemon
	verbAccept  verb = "accept"  // to the active daemon, after an offer
	verbWait    verb = "wait"    // the caller is older
	verbOffer   verb = "offer"   // the active daemon wants to stop
	verbYield   verb = "yield"   // the lock is free, and here is the state
	verbDismiss verb = "dismiss" // do not resume
)

type message struct {
	Verb     verb            `json:"verb"`
	Instance string          `json:"instance,omitempty"`
	Lineage  lineage         `json:"lineage,omitempty"`
	State    json.RawMessage `json:"state,omitempty"`
}

// peer is a connection to another daemon.
type peer struct {
	net.Conn
	decoder *json.Decoder
}

func newPeer(conn net.Conn) *peer { return &peer{conn, json.NewDecoder(conn)} }

func (p *peer) send(m message) error {
	if err := p.SetWriteDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	return json.NewEncoder(p).Encode(m)
}

func (p *peer) receive() (message, error) {
	var m message
	err := p.decoder.Decode(&m)
	return m, err
}

// Candidate is a daemon that wants to be active.
type Candidate struct {
	Dir string
	// Instance stays the same when a container restarts, and differs between pods.
	Instance string
	// Replace allows taking over from an active daemon.
	Replace bool
	// OnDormant is called when a newer instance turns out to be active.
	OnDormant func()

	lineage lineage
}

// Await blocks until it is this daemon's turn. The caller must End the turn.
func (c *Candidate) Await(ctx context.Context) (*Turn, error) {
	dir, err := os.Open(c.Dir)
	if err != nil {
		return nil, err
	}
	turn, err := c.await(ctx, dir)
	if err != nil {
		_ = dir.Close()
	}
	return turn, err
}

func (c *Candidate) await(ctx context.Context, dir *os.File) (*Turn, error) {
	begin := time.Now()
	var inherited json.RawMessage
	predecessor := func() {}
	defer func() { predecessor() }()
	for pause := time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		err := unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		switch {
		case err == nil:
			c.lineage = readLineage(c.Dir).with(c.lineage...).with(c.Instance)
			c.Replace = true // having been active, it may always resume
			return newTurn(ctx, c, dir, inherited), nil
		case !errors.Is(err, unix.EWOULDBLOCK):
			return nil, fmt.Errorf("locking %s: %w", c.Dir, err)
		}
		if conn, err := unixsock.Dial(ctx, filepath.Join(c.Dir, socketFile)); err == nil {
			predecessor()
			predecessor = func() { _ = conn.Close() } // open until we have the lock, so that it does not take it back
			if !c.Replace {
				return nil, ErrOccupied
			}
			asked := time.Now()
			if inherited, err = c.ask(ctx, newPeer(conn)); err != nil {
				return nil, err
			}
			if inherited != nil {
				continue
			}
			if time.Since(asked) > pause {
				pause = time.Millisecond // a dying process closes its sockets just before its lock
			}
		} else if !c.Replace && time.Since(begin) > patience {
			return nil, ErrOccupied
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(pause):
		}
	}
}

// ask returns the active daemon's state once it yields, or nil once it is gone.
func (c *Candidate) ask(ctx context.Context, active *peer) (json.RawMessage, error) {
	keepOpen := context.AfterFunc(ctx, func() { _ = active.Close() })
	defer keepOpen()
	err := active.send(message{Verb: verbHello, Instance: c.Instance, Lineage: c.lineage})
	for err == nil {
		var m message
		m, err = active.receive()
		if m.Lineage != nil {
			c.lineage = m.Lineage
		}
		switch m.Verb {
		case verbWait:
			c.OnDormant()
		case verbOffer:
			if !keepOpen() { // from here on we are committed, even if asked to stop
				return nil, ctx.Err()
			}
			err = active.send(message{Verb: verbAccept})
		case verbYield:
			return m.State, nil
		case verbDismiss:
			return nil, ErrDismissed
		default: // from a later release
		}
	}
	return nil, ctx.Err()
}
