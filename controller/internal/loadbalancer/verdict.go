package loadbalancer

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// reason is that of the condition, and of the Event that goes with it.
type reason string

const (
	assigned  reason = "Assigned"
	reserving reason = "Reserving"

	invalidRequest reason = "InvalidRequest"
	noPool         reason = "NoPool"
	notLent        reason = "AddressNotLent"
	taken          reason = "AddressTaken"
	portClash      reason = "PortClash"
	exhausted      reason = "PoolExhausted"
)

// These parts of messages are read back, by neighbouring releases too.
const (
	reservingPrefix = "Reserving "
	assignedPrefix  = "Assigned "
	keepsPrefix     = " The Service keeps "
)

// verdict is the content of our condition. The zero value is none.
type verdict struct {
	reason  reason
	message string
}

func refuse(why reason, format string, arguments ...any) verdict {
	return verdict{why, fmt.Sprintf(format, arguments...)}
}

func (v verdict) refuses() bool {
	return v.reason != "" && v.reason != assigned && v.reason != reserving
}

func (v verdict) reserves() []netip.Addr {
	if v.reason != reserving {
		return nil
	}
	addresses, _ := parseAddresses(strings.TrimPrefix(v.message, reservingPrefix)) // anything else reserves nothing
	return addresses
}

func (v verdict) vouchesFor(addresses []netip.Addr) bool {
	list := join(addresses)
	return v.message == assignedPrefix+list || strings.HasSuffix(v.message, keepsPrefix+list+".")
}

func join(addresses []netip.Addr) string {
	texts := make([]string, len(addresses))
	for i, address := range addresses {
		texts[i] = address.String()
	}
	return strings.Join(texts, ", ")
}

// outcome is the status that a Service should have next.
type outcome struct {
	addresses []netip.Addr
	verdict
}

func published(addresses []netip.Addr) outcome {
	return outcome{addresses, verdict{assigned, assignedPrefix + join(addresses)}}
}

func reservation(kept, wanted []netip.Addr) outcome {
	return outcome{kept, verdict{reserving, reservingPrefix + join(wanted)}}
}

func refusal(kept []netip.Addr, fault verdict) outcome {
	if len(kept) > 0 {
		fault.message += keepsPrefix + join(kept) + "."
	}
	return outcome{kept, fault}
}

// reachedBy reports whether the Service's status already says this.
func (o outcome) reachedBy(s *service) bool {
	if !s.ours {
		return s.said == o.verdict
	}
	return s.said == o.verdict && slices.Equal(s.has, o.addresses) && len(s.Status.LoadBalancer.Ingress) == len(o.addresses) &&
		meta.IsStatusConditionPresentAndEqual(s.Status.Conditions, Condition, o.conditionStatus())
}

func (v verdict) conditionStatus() metav1.ConditionStatus {
	switch v.reason {
	case assigned:
		return metav1.ConditionTrue
	case reserving:
		return metav1.ConditionUnknown
	default:
		return metav1.ConditionFalse
	}
}

// status returns the Service's status with this outcome, and with others' conditions as they were.
func (o outcome) status(s *service) corev1.ServiceStatus {
	status := *s.Status.DeepCopy()
	if s.ours || !slices.Equal(s.has, o.addresses) {
		status.LoadBalancer.Ingress = nil
		// Many clients read only the first, so the primary family leads.
		primary := ofFamily(o.addresses, s.families()[0])
		rest := slices.DeleteFunc(slices.Clone(o.addresses), func(a netip.Addr) bool { return slices.Contains(primary, a) })
		for _, address := range slices.Concat(primary, rest) {
			status.LoadBalancer.Ingress = append(status.LoadBalancer.Ingress, corev1.LoadBalancerIngress{IP: address.String()})
		}
	}
	if o.reason == "" {
		meta.RemoveStatusCondition(&status.Conditions, Condition)
	} else {
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{
			Type: Condition, Status: o.conditionStatus(), Reason: string(o.reason), Message: o.message,
		})
	}
	return status
}
