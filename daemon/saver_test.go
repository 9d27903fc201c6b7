package daemon

import (
	"testing"
	"time"

	"holdfast.dev/holdfast/vip"
)

func TestHistoryKeepsTheLatest(t *testing.T) {
	var h history
	for i := range 3 * maxHistory {
		h.add(vip.Move{Takeover: time.Duration(i)})
	}
	if moves := h.list(); len(moves) != maxHistory || moves[0].Takeover != 2*maxHistory {
		t.Errorf("%d moves, from number %d", len(moves), moves[0].Takeover)
	}
}
