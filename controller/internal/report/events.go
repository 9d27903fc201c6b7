package report

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast.dev/holdfast/controller/api/metalk8s/v1alpha1"
	"holdfast.dev/holdfast/controller/clusterconfig"
	"holdfast.dev/holdfast/vip"
)

const (
	// eventPace is the mean time between Events for moves, however many there are.
	eventPace = 500 * time.Millisecond
	// eventsPerBatch is where moves start to share Events.
	eventsPerBatch = 10
	// moveMemory is how long a move waits for this node to get the Lease.
	moveMemory = 5 * time.Minute
)

type event struct{ kind, reason, message string }

// moveLog is kept on every node: when the Lease's holder dies, its successor reports that very failover.
type moveLog struct {
	mu    sync.Mutex
	moves []vip.Move // Time is when each was recorded, by the monotonic clock
}

// RecordMove notes a move for an Event. It never blocks.
func (r *Reporter) RecordMove(move vip.Move) {
	if clusterconfig.IsServicePool(move.Pool) && (move.From == "" || move.To == "") {
		return // the Service's own Events say when it gets an address
	}
	log := &r.moves
	log.mu.Lock()
	defer log.mu.Unlock()
	move.Time = time.Now()
	for len(log.moves) > 0 && (len(log.moves) >= clusterconfig.MaxAddresses || move.Time.Sub(log.moves[0].Time) > moveMemory) {
		log.moves = log.moves[1:]
	}
	log.moves = append(log.moves, move)
}

// after forgets the moves up to a time, and returns the rest.
func (l *moveLog) after(reported time.Time) []vip.Move {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.moves) > 0 && !l.moves[0].Time.After(reported) {
		l.moves = l.moves[1:]
	}
	if len(l.moves) == 0 {
		l.moves = nil
	}
	return slices.Clone(l.moves)
}

func (r *Reporter) reportMoves(ctx context.Context, reported time.Time) {
	for sent := 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(eventPace * time.Duration(max(sent, 1))):
		}
		sent = 0
		moves, object := r.moves.after(reported), r.Main()
		if len(moves) == 0 || object == nil {
			continue
		}
		for _, e := range moveEvents(moves) {
			if !r.send(ctx, object, e) {
				break
			}
			sent++
		}
		if sent == 0 {
			sent = eventsPerBatch // try again, slowly
			continue
		}
		reported = moves[len(moves)-1].Time
		r.moves.after(reported)
	}
}

// moveEvents describes any number of moves in at most eventsPerBatch+1 Events.
func moveEvents(moves []vip.Move) []event {
	var groups [][]vip.Move
	index := map[vip.Move]int{}
	for _, move := range moves {
		key := vip.Move{From: move.From, To: move.To, Reason: move.Reason}
		i, seen := index[key]
		if !seen || len(moves) <= eventsPerBatch {
			i, index[key] = len(groups), len(groups)
			groups = append(groups, nil)
		}
		groups[i] = append(groups[i], move)
	}
	var events []event
	left := len(moves)
	for _, group := range groups[:min(len(groups), eventsPerBatch)] {
		events = append(events, groupEvent(group))
		left -= len(group)
	}
	if left > 0 {
		events = append(events, event{corev1.EventTypeNormal, "AddressMoved", fmt.Sprintf("%d more moves; `holdfast history` lists them", left)})
	}
	return events
}

func groupEvent(group []vip.Move) event {
	move := group[0]
	what := fmt.Sprintf("%s of pool %s", move.Address, move.Pool)
	if len(group) > 1 {
		what = fmt.Sprintf("%s and %d more", move.Address, len(group)-1)
	}
	e := event{corev1.EventTypeNormal, "AddressMoved", fmt.Sprintf("%s moved from %s to %s", what, move.From, move.To)}
	switch {
	case move.To == "":
		e.reason, e.message = "AddressReleased", what+" released by "+cmp.Or(move.From, "its holder")
	case move.From == "":
		e.reason, e.message = "AddressClaimed", what+" claimed by "+move.To
	}
	if slices.Contains([]vip.Reason{"failover", "unhealthy", "link-failed", "conflict", "lapsed", "rejected"}, move.Reason) {
		e.kind = corev1.EventTypeWarning
	}
	e.message += " (" + string(move.Reason) + ")"
	return e
}

// reportConditions sends an Event for each condition whose reason changed, named as the original names it.
func (r *Reporter) reportConditions(ctx context.Context, object *v1alpha1.ClusterConfig, status v1alpha1.ClusterConfigStatus) {
	sent := map[string]bool{}
	for _, c := range status.Conditions {
		subject := strings.TrimSuffix(strings.TrimSuffix(c.Type, configured), ready)
		old := meta.FindStatusCondition(object.Status.Conditions, c.Type)
		if subject == "" || sent[subject+c.Reason] || old != nil && old.Reason == c.Reason {
			continue
		}
		if c.Reason == reasonNoBootstrap && len(bootstrapNodes(r.Nodes())) == 0 {
			continue // this is not MetalK8s, and nothing was asked of the control plane
		}
		sent[subject+c.Reason] = true
		e := event{corev1.EventTypeNormal, subject + c.Reason, c.Message}
		if c.Status == metav1.ConditionUnknown || c.Reason == reasonInvalidSpec {
			e.kind = corev1.EventTypeWarning
		}
		r.send(ctx, object, e)
	}
}

// send reports whether the Event was stored. Those of a cluster-scoped object must go in the default namespace.
func (r *Reporter) send(ctx context.Context, object *v1alpha1.ClusterConfig, e event) bool {
	now := metav1.Now()
	err := r.Client.Core.Post().Namespace(metav1.NamespaceDefault).Resource("events").Timeout(writeTimeout).Body(&corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%s.%x", object.Name, now.UnixNano())},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: v1alpha1.GroupVersion.String(), Kind: "ClusterConfig", Name: object.Name, UID: object.UID,
		},
		Type: e.kind, Reason: e.reason, Message: e.message,
		Source:         corev1.EventSource{Component: "holdfast", Host: r.Node},
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}).Do(ctx).Error()
	if err != nil && ctx.Err() == nil {
		r.Log.Warn("cannot create an Event", "reason", e.reason, "error", err)
	}
	return err == nil
}
