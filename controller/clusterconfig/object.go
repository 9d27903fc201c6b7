package clusterconfig

import (
	corev1 "k8s.io/api/core/v1"

	"holdfast.dev/holdfast/controller/api/metalk8s/v1alpha1"
	"holdfast.dev/holdfast/vip"
)

// FromObject checks a ClusterConfig that came from the API server.
func FromObject(object *v1alpha1.ClusterConfig) Document {
	d := Document{Version: vip.Version{
		Created:    object.CreationTimestamp.Unix(),
		UID:        string(object.UID),
		Generation: object.Generation,
	}}
	if err := checkLimit(object.Spec); err != nil {
		d.Problems = []Problem{{Code: TooManyAddresses, Field: poolsField, Message: err.Error() + "; the previous config stays in force"}}
		return d
	}
	d.Spec, d.Problems = object.Spec, prunedFields(object)
	return d.resolved(Document{})
}

// prunedFields finds the misspelt fields that the API server dropped, as it does when a client
// asks for no strict validation. kubectl's record of them counts while it describes the spec.
func prunedFields(object *v1alpha1.ClusterConfig) []Problem {
	applied, err := parse([]byte(object.Annotations[corev1.LastAppliedConfigAnnotation]))
	if err != nil || digest(applied.Spec) != digest(object.Spec) {
		return nil
	}
	return applied.Problems
}

// SameSpec reports whether FromObject gives the same for both objects.
func SameSpec(a, b *v1alpha1.ClusterConfig) bool {
	return a.UID == b.UID && a.Generation == b.Generation && digest(a.Spec) == digest(b.Spec) &&
		a.Annotations[corev1.LastAppliedConfigAnnotation] == b.Annotations[corev1.LastAppliedConfigAnnotation]
}
