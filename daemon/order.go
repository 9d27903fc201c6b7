package daemon

import (
	"context"

	"holdfast.dev/holdfast/controller"
	"holdfast.dev/holdfast/vip"
)

// order decides between the config in force, which may be from the store or a peer, and the informer's, which may lag.
type order struct {
	seen        vip.Version        // what the informer had last time
	seenAbsence bool               // the informer had nothing last time
	cancel      context.CancelFunc // ends the confirmation under way, if any
}

type step int

const (
	stepNone step = iota
	stepApply
	stepConfirmNow
	stepConfirmLater
)

func (o *order) weigh(current vip.Version, main controller.Main) step {
	switch {
	case main.Absent:
		news := !o.seenAbsence
		o.seen, o.seenAbsence = vip.Version{}, true
		if current.Deleted || current.UID == "" {
			return stepApply
		}
		if !news {
			return stepConfirmLater
		}
		o.abandon()
		return stepConfirmNow // a stale list must never release addresses
	case main.Document == nil:
		return stepNone
	}
	version := main.Document.Version
	news := version != o.seen
	o.seen, o.seenAbsence = version, false
	version.Epoch = current.Epoch
	// Without news the informer has been overruled before, and may be stuck in the time before a restore.
	if version == current || news && !current.After(version) {
		return stepApply
	}
	return stepConfirmLater
}

func (o *order) abandon() {
	if o.cancel != nil {
		o.cancel()
		o.cancel = nil
	}
}

// confirmedEpoch begins a new epoch if the API server itself is behind, as after a restore from backup.
func confirmedEpoch(current vip.Version, main controller.Main) uint64 {
	if main.Document != nil {
		version := main.Document.Version
		if version.Epoch = current.Epoch; current.After(version) {
			return current.Epoch + 1
		}
	}
	return current.Epoch
}
