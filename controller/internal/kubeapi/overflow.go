package kubeapi

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// tolerantCodecs read a number that does not fit its int32 as zero. An API server may store one, whatever the
// CRD's format says, and one such object would otherwise fail every list and watch of its kind.
type tolerantCodecs struct {
	runtime.NegotiatedSerializer
	scheme *runtime.Scheme
}

func (c tolerantCodecs) DecoderToVersion(decoder runtime.Decoder, version runtime.GroupVersioner) runtime.Decoder {
	return c.NegotiatedSerializer.DecoderToVersion(tolerantDecoder{decoder, c.scheme}, version)
}

type tolerantDecoder struct {
	strict runtime.Decoder
	scheme *runtime.Scheme
}

func (d tolerantDecoder) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	object, kind, err := d.strict.Decode(data, defaults, into)
	if !overflows(err) {
		return object, kind, err
	}
	// The decoder fills in all other fields before it reports this error, but returns no object with it.
	if into != nil {
		return into, kind, nil
	}
	if into, err = d.scheme.New(*kind); err != nil {
		return nil, kind, err
	}
	return d.Decode(data, defaults, into)
}

func overflows(err error) bool {
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err)
	return ok && mismatch.Type.Kind() == reflect.Int32 && strings.HasPrefix(mismatch.Value, "number")
}
