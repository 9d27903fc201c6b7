package kubernetes

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"holdfast.dev/holdfast/test/internal/lab"
)

func (s clusterSet) storedNames() {
	const name, changes = "busy.shop.svc.clusterset.local", 8
	east, west := s.east, s.west
	d := west.Daemons[0]
	if d == west.leader() {
		d = west.Daemons[1]
	}
	east.serve("shop/busy", headless, "10.1.7.100")
	written := map[int64]bool{}
	var last string
	for i := range changes {
		last = fmt.Sprint("10.1.7.", i+1)
		east.moveEndpoint("shop/busy", last)
		s.eventually(west.answers(name, last))
		lab.Consistently(s.t, 500*time.Millisecond, west.answers(name, last)) // longer than other state waits for the disk
		store, err := os.Stat(filepath.Join(d.StateDir, "state.db"))
		s.must(err)
		written[store.ModTime().UnixNano()] = true
	}
	if len(written) > changes/2 {
		s.t.Errorf("%d changes left %d versions of the store", changes, len(written))
	}

	unblock := d.Host.Block(lab.Traffic{Protocol: "tcp", Peer: west.api.Host.Addr})
	d.Restart()
	s.eventually(west.answers(name, last))
	unblock()
	east.remove(east.exportPath("shop/busy"))
	s.eventually(west.answers(name))
}
