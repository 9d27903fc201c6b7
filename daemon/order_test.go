package daemon

import (
	"testing"

	"holdfast.dev/holdfast/controller"
	"holdfast.dev/holdfast/controller/clusterconfig"
	"holdfast.dev/holdfast/vip"
)

func TestOrder(t *testing.T) {
	version := func(epoch uint64, generation int64) vip.Version {
		return vip.Version{Epoch: epoch, Created: 100, UID: "a", Generation: generation}
	}
	has := func(generation int64) controller.Main {
		return controller.Main{Document: &clusterconfig.Document{Version: version(0, generation)}}
	}
	absent := controller.Main{Absent: true}
	deleted := clusterconfig.Document{Version: version(0, 5)}.Deleted().Version
	recreated := controller.Main{Document: &clusterconfig.Document{Version: vip.Version{Created: 200, UID: "0", Generation: 1}}}

	for _, test := range []struct {
		name           string
		current        vip.Version
		before, cached controller.Main
		want           step
		epochIfFetched uint64
	}{
		{"nothing known", version(0, 5), controller.Main{}, controller.Main{}, stepNone, 0},
		{"the first config", vip.Version{}, controller.Main{}, has(1), stepApply, 0},
		{"an edit", version(0, 5), has(5), has(6), stepApply, 0},
		{"an edit keeps the epoch", version(2, 5), has(5), has(6), stepApply, 2},
		{"the same version may have other problems", version(2, 5), has(5), has(5), stepApply, 2},
		{"behind the store or a peer", version(0, 5), controller.Main{}, has(4), stepConfirmLater, 1},
		{"an informer stuck before a restore", version(1, 3), has(9), has(9), stepConfirmLater, 1},
		{"deleted", version(0, 5), has(5), absent, stepConfirmNow, 0},
		{"a peer saw it created first", version(0, 1), absent, absent, stepConfirmLater, 0},
		{"never existed", vip.Version{}, controller.Main{}, absent, stepApply, 0},
		{"still deleted", deleted, absent, absent, stepApply, 0},
		{"a peer saw it deleted first, or it was restored", deleted, has(5), has(5), stepConfirmLater, 1},
		{"created again", deleted, absent, recreated, stepApply, 0},
	} {
		var o order
		o.weigh(test.current, test.before)
		if got := o.weigh(test.current, test.cached); got != test.want {
			t.Errorf("%s: step %d, want %d", test.name, got, test.want)
		}
		if got := confirmedEpoch(test.current, test.cached); got != test.epochIfFetched {
			t.Errorf("%s: epoch %d, want %d", test.name, got, test.epochIfFetched)
		}
	}
}
