package export

import (
	"context"
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"holdfast.dev/holdfast/controller/internal/export/offer"
	"holdfast.dev/holdfast/controller/internal/frame"
)

const refusalMemory = 10 * time.Minute

// derivedName is the one that the controller of mcs-api gives, which other tools may expect.
func derivedName(id offer.ID) string {
	sum := sha256.Sum256([]byte(id.Namespace + "/" + id.Name))
	return "derived-" + strings.ToLower(base32.HexEncoding.EncodeToString(sum[:])[:10])
}

// AffinityConfig returns the terms' timeout in the API's form.
func AffinityConfig(t *offer.Terms) *corev1.SessionAffinityConfig {
	if t.AffinitySeconds == 0 {
		return nil
	}
	return &corev1.SessionAffinityConfig{ClientIP: &corev1.ClientIPConfig{TimeoutSeconds: new(t.AffinitySeconds)}}
}

// Optional returns nil for the zero value.
func Optional[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

// ServicePorts returns the ports of a Service whose EndpointSlices come from Slices.
func ServicePorts(ports []offer.Port) (all []corev1.ServicePort) {
	for _, p := range offer.Named(ports) {
		all = append(all, corev1.ServicePort{
			Name: p.Name, Protocol: p.Protocol, Port: p.Number, TargetPort: intstr.FromInt32(p.Number), AppProtocol: Optional(p.AppProtocol),
		})
	}
	return all
}

// derivedService gives kube-proxy a cluster IP for the imported EndpointSlices.
func derivedService(id offer.ID, t *offer.Terms) *corev1.Service {
	service := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: id.Namespace, Name: derivedName(id), Labels: map[string]string{ImportLabel: string(id.Front)}},
		Spec: corev1.ServiceSpec{
			Type: corev1.ServiceTypeClusterIP, Ports: ServicePorts(t.Ports), SessionAffinity: t.Affinity, SessionAffinityConfig: AffinityConfig(t),
			InternalTrafficPolicy: Optional(t.TrafficPolicy), TrafficDistribution: Optional(t.TrafficDistribution),
			IPFamilyPolicy: new(corev1.IPFamilyPolicyPreferDualStack), // whichever this cluster has
		},
	}
	if len(t.Families) == 1 {
		service.Spec.IPFamilyPolicy, service.Spec.IPFamilies = new(corev1.IPFamilyPolicySingleStack), t.Families
	}
	return service
}

func (t *term) importService(ctx context.Context, id offer.ID, r *Result) (err error) {
	live := t.services.Get(id.Namespace, derivedName(id))
	if live != nil && !frame.Owns(Owner(id), live) { // the other front's, or a user's
		live = nil
	}
	wanted := r.Service != nil && !r.Service.Headless
	// A Service's first family cannot change.
	if live != nil && (!wanted || len(live.Spec.IPFamilies) > 0 && !slices.Contains(r.Service.Families, live.Spec.IPFamilies[0])) {
		if err := frame.Services.Delete(ctx, t.env, live); err != nil {
			return err
		}
		live = nil
	}
	if !wanted {
		return nil
	}
	single := len(r.Service.Families) == 1
	if r.Unsupported = single && t.lacks(r.Service.Families[0]); r.Unsupported {
		return nil
	}
	r.Derived, err = frame.Services.Apply(ctx, t.env, Owner(id), derivedService(id, &r.Service.Terms), live)
	if r.Unsupported = single && refusesFamily(err); r.Unsupported {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.refused[r.Service.Families[0]] = time.Now()
		return nil // no retry would mend it
	}
	return err
}

// lacks reports whether the API server has lately refused a family. Only an attempt can tell which it has.
func (t *term) lacks(family corev1.IPFamily) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return time.Since(t.refused[family]) < refusalMemory
}

func refusesFamily(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && apierrors.IsInvalid(err) && status.ErrStatus.Details != nil &&
		slices.ContainsFunc(status.ErrStatus.Details.Causes, func(c metav1.StatusCause) bool {
			return strings.HasPrefix(c.Field, "spec.ipFamilies") && strings.Contains(c.Message, "not configured")
		})
}
