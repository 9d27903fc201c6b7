package mcs

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	api "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"holdfast.dev/holdfast/controller/internal/export"
	"holdfast.dev/holdfast/controller/internal/export/offer"
	"holdfast.dev/holdfast/controller/internal/export/peers"
	"holdfast.dev/holdfast/controller/internal/frame"
)

const (
	yes = metav1.ConditionTrue
	no  = metav1.ConditionFalse
)

func condition[Type, Reason ~string](kind Type, status metav1.ConditionStatus, reason Reason, format string, arguments ...any) metav1.Condition {
	return metav1.Condition{Type: string(kind), Status: status, Reason: string(reason), Message: fmt.Sprintf(format, arguments...)}
}

func setConditions(conditions *[]metav1.Condition, generation int64, all ...metav1.Condition) {
	// The old CRD did not require these two, and the new one refuses a status that has one condition without them.
	for i := range *conditions {
		c := &(*conditions)[i]
		if c.Reason = cmp.Or(c.Reason, "Unspecified"); c.LastTransitionTime.IsZero() {
			c.LastTransitionTime = metav1.Now()
		}
	}
	for _, c := range all {
		c.ObservedGeneration = generation
		meta.SetStatusCondition(conditions, c)
	}
}

func validity(key frame.Key, service *corev1.Service) metav1.Condition {
	const kind = api.ServiceExportConditionValid
	switch {
	case service == nil:
		return condition(kind, no, api.ServiceExportReasonNoService, "there is no Service %s", key)
	case service.Spec.Type == corev1.ServiceTypeExternalName:
		return condition(kind, no, api.ServiceExportReasonInvalidServiceType, "a Service of type ExternalName cannot be exported")
	case service.Labels[export.ImportLabel] != "":
		return condition(kind, no, api.ServiceExportReasonInvalidServiceType, "this Service was derived from an import, and cannot be exported again")
	}
	return condition(kind, yes, api.ServiceExportReasonValid, "the Service can be exported")
}

func readiness(valid metav1.Condition, clusterID string, err error) metav1.Condition {
	const kind = api.ServiceExportConditionReady
	switch {
	case clusterID == "":
		return condition(kind, no, api.ServiceExportReasonPending, peers.NoClusterID)
	case valid.Reason == string(api.ServiceExportReasonNoService):
		return condition(kind, no, api.ServiceExportReasonPending, "%s", valid.Message)
	case valid.Status == no:
		return condition(kind, no, api.ServiceExportReasonFailed, "%s", valid.Message)
	case err != nil:
		return condition(kind, no, api.ServiceExportReasonFailed, "%.1000s", err)
	}
	return condition(kind, yes, api.ServiceExportReasonExported, "the Service is offered to the cluster set, from the cluster %s", clusterID)
}

// servedElsewhere tells another implementation's conditions from those of a cluster without an id.
func servedElsewhere(conditions []metav1.Condition) bool {
	return len(conditions) > 0 && !slices.ContainsFunc(conditions, func(c metav1.Condition) bool { return c.Message == peers.NoClusterID })
}

// aspects are what exports can disagree on.
var aspects = []struct {
	reason api.ServiceExportConditionReason
	name   string
	same   func(a, b *offer.Offer) bool
}{
	{api.ServiceExportReasonPortConflict, "ports", func(a, b *offer.Offer) bool { return sameSet(a.Ports, b.Ports) }},
	{api.ServiceExportReasonTypeConflict, "headlessness", func(a, b *offer.Offer) bool { return a.Headless == b.Headless }},
	{api.ServiceExportReasonSessionAffinityConflict, "session affinity", func(a, b *offer.Offer) bool { return a.Affinity == b.Affinity }},
	{api.ServiceExportReasonSessionAffinityConfigConflict, "affinity timeout", func(a, b *offer.Offer) bool {
		return a.Affinity != b.Affinity || a.AffinitySeconds == b.AffinitySeconds
	}},
	{api.ServiceExportReasonLabelsConflict, "exported labels", func(a, b *offer.Offer) bool { return maps.Equal(a.Labels, b.Labels) }},
	{api.ServiceExportReasonAnnotationsConflict, "exported annotations", func(a, b *offer.Offer) bool { return maps.Equal(a.Annotations, b.Annotations) }},
	{api.ServiceExportReasonInternalTrafficPolicyConflict, "internal traffic policy", func(a, b *offer.Offer) bool { return a.TrafficPolicy == b.TrafficPolicy }},
	{api.ServiceExportReasonTrafficDistributionConflict, "traffic distribution", func(a, b *offer.Offer) bool { return a.TrafficDistribution == b.TrafficDistribution }},
	{api.ServiceExportReasonIPFamilyConflict, "IP families", func(a, b *offer.Offer) bool { return sameSet(a.Families, b.Families) }},
}

func sameSet[T comparable](a, b []T) bool {
	return len(a) == len(b) && !slices.ContainsFunc(a, func(item T) bool { return !slices.Contains(b, item) })
}

// conflicts is the same in every exporting cluster, the winner included.
func conflicts(own *offer.Offer, service *offer.Service) metav1.Condition {
	const kind = api.ServiceExportConditionConflict
	if own == nil || service == nil {
		return condition(kind, no, api.ServiceExportReasonNoConflicts, "nothing is exported from this cluster")
	}
	var reasons, details []string
	oldest := service.Offers[0]
	for _, aspect := range aspects {
		var others []string
		for _, o := range service.Offers[1:] {
			if !aspect.same(oldest, o) {
				others = append(others, o.Cluster)
			}
		}
		if len(others) > 0 {
			reasons, details = append(reasons, string(aspect.reason)), append(details, aspect.name+" in "+strings.Join(others, ", "))
		}
	}
	if len(reasons) == 0 {
		return condition(kind, no, api.ServiceExportReasonNoConflicts, "no export of this service differs from another")
	}
	return condition(kind, yes, strings.Join(reasons, ","), "the export in %s is the oldest and takes precedence; these differ from it: %.4000s",
		oldest.Cluster, strings.Join(details, "; "))
}
