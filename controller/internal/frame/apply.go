package frame

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// OwnerAnnotation holds Kind/namespace/name. Unlike an owner reference, it can point into another namespace.
	OwnerAnnotation = "holdfast.dev/owner"
	// appliedAnnotation is a digest of what was last applied, which shows when a field has been dropped since.
	appliedAnnotation = "holdfast.dev/applied"
)

// ErrForeign means that an object of the wanted name exists and is somebody else's.
var ErrForeign = errors.New("already exists and belongs to something else")

type writeKey struct {
	uid    types.UID
	status bool
}

// write is a request that succeeded, and need not be made again.
type write struct {
	sent string // a digest
	// before and after are resource versions. A cache that still has the first is merely behind.
	before, after string
	result        string // a digest of the status that the server kept
}

func (e *Env) lastWrite(key writeKey) write {
	value, _ := e.writes.Get(key)
	last, _ := value.(write)
	return last
}

// Owns reports whether an object was made for this owner.
func Owns(owner corev1.ObjectReference, object metav1.Object) bool {
	if controller := metav1.GetControllerOfNoCopy(object); controller != nil && controller.UID == owner.UID {
		return true
	}
	return object.GetAnnotations()[OwnerAnnotation] == ownerName(owner)
}

// OwnerOf names the object of this resource that another was made for, if there is one.
func (r *Resource[T]) OwnerOf(object metav1.Object) (Key, bool) {
	key, ofKind := strings.CutPrefix(object.GetAnnotations()[OwnerAnnotation], r.Kind.Kind+"/")
	namespace, name, _ := strings.Cut(key, "/")
	return Key{Namespace: namespace, Name: name}, ofKind && name != ""
}

func ownerName(owner corev1.ObjectReference) string {
	return owner.Kind + "/" + owner.Namespace + "/" + owner.Name
}

// Apply makes an object as desired by server-side apply, and returns it. live is the cached object, or nil.
// It sends nothing if live has all that is desired, and fails with ErrForeign rather than take over another's object.
// In the owner's namespace the object gets an owner reference; elsewhere, or if the owner has no UID, the caller must delete it.
func (r *Resource[T]) Apply(ctx context.Context, env *Env, owner corev1.ObjectReference, desired, live T) (T, error) {
	var none T
	namespace, name := desired.GetNamespace(), desired.GetName()
	fail := func(err error) (T, error) {
		return none, fmt.Errorf("%s %s/%s: %w", r.Kind.Kind, namespace, name, err)
	}
	fields, sent, err := r.configuration(owner, desired)
	if err != nil {
		return fail(err)
	}
	if isNil(live) { // the cache may be behind, or narrowed by a label
		if live, err = r.Get(ctx, env, namespace, name); err != nil {
			return fail(err)
		}
	}
	var before string
	if !isNil(live) {
		if !Owns(owner, live) {
			return fail(ErrForeign)
		}
		before = live.GetResourceVersion()
		last := env.lastWrite(writeKey{uid: live.GetUID()})
		if last.sent == sent && (before == last.before || before == last.after) || covers(fieldsOf(live), fields) {
			return live, nil
		}
		if err := r.dropStrayPorts(ctx, env, desired, live); err != nil {
			return fail(err)
		}
	}
	fields["apiVersion"], fields["kind"] = r.Kind.ToAPIVersionAndKind()
	body, err := json.Marshal(fields)
	if err != nil {
		return fail(err)
	}
	result, err := r.do(ctx, r.at(r.Client(env).Patch(types.ApplyPatchType), namespace, name).
		Param("fieldManager", fieldManager).Param("force", "true").Body(body))
	if err != nil {
		return fail(err)
	}
	env.writes.Add(writeKey{uid: result.GetUID()}, write{sent: sent, before: before, after: result.GetResourceVersion()})
	return result, nil
}

// configuration returns the fields to apply, and their digest.
func (r *Resource[T]) configuration(owner corev1.ObjectReference, desired T) (map[string]any, string, error) {
	object, ok := desired.DeepCopyObject().(T)
	if !ok {
		return nil, "", fmt.Errorf("cannot copy a %T", desired)
	}
	if owner.UID != "" && owner.Namespace == object.GetNamespace() {
		object.SetOwnerReferences([]metav1.OwnerReference{{
			APIVersion: owner.APIVersion, Kind: owner.Kind, Name: owner.Name, UID: owner.UID, Controller: new(true),
		}})
	}
	annotate(object, OwnerAnnotation, ownerName(owner))
	sent := digest(object)
	annotate(object, appliedAnnotation, sent)
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	for _, key := range []string{"apiVersion", "kind", "status"} {
		delete(fields, key)
	}
	dropNulls(fields)
	return fields, sent, err
}

// dropStrayPorts replaces a Service's ports if an apply would not make them as desired.
func (r *Resource[T]) dropStrayPorts(ctx context.Context, env *Env, desired, live T) error {
	want, isService := any(desired).(*corev1.Service)
	have, _ := any(live).(*corev1.Service)
	if !isService || !slices.ContainsFunc(have.Spec.Ports, func(port corev1.ServicePort) bool { return isStray(port, want.Spec.Ports) }) {
		return nil
	}
	_, err := r.Patch(ctx, env, live, map[string]any{"spec": map[string]any{"ports": want.Spec.Ports}})
	return err
}

// isStray is true of a port that was added or renumbered: an apply would keep it open, or be refused because two
// ports have one name. It is also true of a name that must go, which an apply leaves once a patch has written it.
func isStray(port corev1.ServicePort, wanted []corev1.ServicePort) bool {
	return !slices.ContainsFunc(wanted, func(p corev1.ServicePort) bool {
		return p.Port == port.Port && cmp.Or(p.Protocol, corev1.ProtocolTCP) == port.Protocol && (p.Name != "" || port.Name == "")
	})
}

// Patch sends a JSON merge patch, which fails with a conflict if the object has changed since live.
func (r *Resource[T]) Patch(ctx context.Context, env *Env, live T, patch map[string]any) (T, error) {
	metadata, ok := patch["metadata"].(map[string]any)
	if !ok {
		metadata = map[string]any{}
	}
	metadata["resourceVersion"], patch["metadata"] = live.GetResourceVersion(), metadata
	body, err := json.Marshal(patch)
	if err != nil {
		return live, err
	}
	return r.do(ctx, r.at(r.Client(env).Patch(types.MergePatchType), live.GetNamespace(), live.GetName()).
		Param("fieldManager", fieldManager).Body(body))
}

func annotate(object metav1.Object, key, value string) {
	annotations := object.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	annotations[key] = value
	object.SetAnnotations(annotations)
}

func digest(value any) string {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(value) // API types always encode
	return hex.EncodeToString(hash.Sum(nil)[:8])
}

func fieldsOf(object runtime.Object) map[string]any {
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(object) // nil covers nothing
	return fields
}

func dropNulls(value any) {
	switch value := value.(type) {
	case map[string]any:
		for key, item := range value {
			if dropNulls(item); item == nil {
				delete(value, key)
			}
		}
	case []any:
		for _, item := range value {
			dropNulls(item)
		}
	}
}

// covers reports whether have holds all of want. It may hold more keys, such as defaults, but not in a selector.
func covers(have, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		have, _ := have.(map[string]any)
		for key, item := range want {
			exact := key == "selector" || key == "nodeSelector"
			if exact && digest(have[key]) != digest(item) || !covers(have[key], item) {
				return false
			}
		}
		return true
	case []any:
		have, _ := have.([]any)
		return slices.EqualFunc(have, want, covers)
	default:
		return have == want
	}
}
