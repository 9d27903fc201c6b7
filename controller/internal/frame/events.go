package frame

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	maxEventMessage = 1024
	maxEventPrefix  = 200
)

// Event is something to tell an object's user.
type Event struct {
	Warning         bool
	Reason, Message string
}

// SetEvents declares all that there is to say about an object now, and records what the last call did not declare.
// So it can be called on every reconcile; call it with no Event when the trouble is over.
func (e *Env) SetEvents(ctx context.Context, about corev1.ObjectReference, events ...Event) error {
	value, known := e.events.Get(about.UID)
	last, _ := value.([]Event)
	for _, event := range events {
		if slices.Contains(last, event) {
			continue
		}
		if err := e.record(ctx, about, event, known); err != nil {
			return fmt.Errorf("recording an Event: %w", err)
		}
	}
	e.events.Add(about.UID, slices.Clone(events))
	return nil
}

// AssumeEvents takes it that an earlier run has recorded these Events, unless this run has dealt with the object.
func (e *Env) AssumeEvents(about corev1.ObjectReference, events ...Event) {
	if _, known := e.events.Get(about.UID); !known {
		e.events.Add(about.UID, slices.Clone(events))
	}
}

// record names an Event after its content, so that the next holder of the Lease does not repeat it.
// One that is known to have happened again gets a name of its own.
func (e *Env) record(ctx context.Context, about corev1.ObjectReference, event Event, again bool) error {
	now := metav1.Now()
	prefix := strings.TrimRight(about.Name[:min(len(about.Name), maxEventPrefix)], ".-")
	object := &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: prefix + "." + digest([]any{about.UID, event})},
		InvolvedObject: about, Type: corev1.EventTypeNormal, Reason: event.Reason,
		Message:        strings.ToValidUTF8(event.Message[:min(len(event.Message), maxEventMessage)], ""),
		Source:         corev1.EventSource{Component: fieldManager, Host: e.Node},
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
	if event.Warning {
		object.Type = corev1.EventTypeWarning
	}
	create := func() error {
		return e.Client.Core.Post().Namespace(about.Namespace).Resource("events").Timeout(requestTimeout).Body(object).Do(ctx).Error()
	}
	err := create()
	if apierrors.IsAlreadyExists(err) && again {
		object.Name = fmt.Sprintf("%s.%x", prefix, now.UnixNano())
		err = create()
	}
	if apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return nil
	}
	return err
}
