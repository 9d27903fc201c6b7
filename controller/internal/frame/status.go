package frame

import (
	"context"
	"encoding/json"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
)

// WriteStatus replaces live's status with that of updated, a changed copy, and fails with a conflict if live is
// out of date. It sends nothing if they are equal, or differ only by what the installed CRD pruned the last time.
func (r *Resource[T]) WriteStatus(ctx context.Context, env *Env, live, updated T) error {
	status := fieldsOf(updated)["status"]
	have, want := digest(fieldsOf(live)["status"]), digest(status)
	key := writeKey{uid: live.GetUID(), status: true}
	last := env.lastWrite(key)
	if have == want || last.sent == want && (last.result == have || last.before == live.GetResourceVersion()) {
		return nil
	}
	body, err := json.Marshal([]map[string]any{
		{"op": "replace", "path": "/metadata/resourceVersion", "value": live.GetResourceVersion()},
		{"op": "add", "path": "/status", "value": status},
	})
	if err != nil {
		return err
	}
	result, err := r.do(ctx, r.at(r.Client(env).Patch(types.JSONPatchType), live.GetNamespace(), live.GetName()).
		SubResource("status").Param("fieldManager", fieldManager).Body(body))
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("writing the status: %w", err)
	}
	env.writes.Add(key, write{sent: want, before: live.GetResourceVersion(), result: digest(fieldsOf(result)["status"])})
	return nil
}
