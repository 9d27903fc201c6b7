package noobaa

import (
	"cmp"
	_ "crypto/sha256" // for image digests
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	strictjson "sigs.k8s.io/json"

	"holdfast.dev/holdfast/controller/api/noobaa/v1alpha1"
)

const (
	coreRepository    = "noobaa/noobaa-core"
	coreMajor         = "5"
	defaultCoreImage  = coreRepository + ":" + coreMajor
	defaultMongoImage = "centos/mongodb-36-centos7"
)

var (
	// sharedResources may be requested below their limit, unlike huge pages and devices.
	sharedResources = []string{"cpu", "memory", "ephemeral-storage"}
	versionTag      = regexp.MustCompile(`^v?0*(\d+)(\.\d+)*(-.+)?$`)
	// Parsing or comparing a quantity takes time and memory by the size of its exponent.
	hugeExponent = regexp.MustCompile(`[eE][-+]?\d{3}`)
)

// settings is a valid spec, with its defaults.
type settings struct {
	coreImage, mongoImage         string
	customImage                   bool // nothing is known of its version
	storageClass                  *string
	coreResources, mongoResources corev1.ResourceRequirements
	pullSecrets                   []corev1.LocalObjectReference
	tolerations                   []corev1.Toleration
}

// readSpec fails with a rejection that names the first bad field.
func readSpec(spec v1alpha1.NooBaaSpec) (settings, error) {
	s := settings{
		coreImage: cmp.Or(spec.Image, defaultCoreImage), mongoImage: cmp.Or(spec.MongoImage, defaultMongoImage),
		storageClass: spec.StorageClassName,
	}
	var errs [7]error
	s.customImage, errs[0] = checkCoreImage(s.coreImage)
	errs[1] = checkImage("spec.mongoImage", s.mongoImage)
	if class := s.storageClass; class != nil && *class != "" {
		errs[2] = checkName("spec.storageClassName", *class)
	}
	s.coreResources, errs[3] = readResources("spec.coreResources", spec.CoreResources, "4Gi")
	s.mongoResources, errs[4] = readResources("spec.mongoResources", spec.MongoResources, "8Gi")
	s.pullSecrets, errs[5] = readPullSecret(spec.ImagePullSecret)
	s.tolerations, errs[6] = readTolerations(spec.Tolerations)
	return s, cmp.Or(errs[:]...)
}

func invalid(field, format string, args ...any) error {
	return reject(reasonInvalidSpec, "%s: %s", field, fmt.Sprintf(format, args...))
}

func checkImage(field, image string) error {
	if _, err := reference.ParseNormalizedNamed(image); err != nil {
		return reject(reasonInvalidImage, "%s: %.100q is not an image reference of the form [registry/]name[:tag][@digest], with the name in lower case", field, image)
	}
	return nil
}

func checkCoreImage(image string) (custom bool, err error) {
	if err := checkImage("spec.image", image); err != nil {
		return false, err
	}
	withoutDigest, _, _ := strings.Cut(image, "@")
	tag, official := strings.CutPrefix(withoutDigest, coreRepository+":")
	version := versionTag.FindStringSubmatch(tag)
	if !official || version == nil {
		return true, nil
	}
	if version[1] != coreMajor {
		return false, reject(reasonInvalidImageVersion, "spec.image: version %s of %s is not supported; use %s.x", tag, coreRepository, coreMajor)
	}
	return false, nil
}

func checkName(field, name string) error {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return invalid(field, "%.100q is not a name of lower-case letters, digits, '-' and '.'", name)
	}
	return nil
}

// decode refuses unknown fields, since the API server keeps a misspelt one without a word.
func decode(field string, raw []byte, into any) error {
	strict, err := strictjson.UnmarshalStrict(raw, into)
	if err = cmp.Or(append(strict, err)...); err != nil {
		return invalid(field, "%.300s", strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}

func readPullSecret(raw *runtime.RawExtension) ([]corev1.LocalObjectReference, error) {
	if raw == nil {
		return nil, nil
	}
	var secret corev1.LocalObjectReference
	if err := decode("spec.imagePullSecret", raw.Raw, &secret); err != nil || secret.Name == "" {
		return nil, err
	}
	return []corev1.LocalObjectReference{secret}, checkName("spec.imagePullSecret.name", secret.Name)
}

func readResources(field string, raw *runtime.RawExtension, defaultMemoryLimit string) (corev1.ResourceRequirements, error) {
	if raw == nil {
		return corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("500m"), corev1.ResourceMemory: resource.MustParse("1Gi")},
			Limits:   corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2"), corev1.ResourceMemory: resource.MustParse(defaultMemoryLimit)},
		}, nil
	}
	var written struct {
		Requests map[string]json.RawMessage `json:"requests"`
		Limits   map[string]json.RawMessage `json:"limits"`
	}
	err := decode(field, raw.Raw, &written)
	requests, requestsErr := readQuantities(field+".requests", written.Requests)
	limits, limitsErr := readQuantities(field+".limits", written.Limits)
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		request := requests[name]
		switch limit, limited := limits[name]; {
		case limited && request.Cmp(limit) > 0:
			err = cmp.Or(err, invalid(field+".requests."+string(name), "%s is above the limit of %s", &request, &limit))
		case !slices.Contains(sharedResources, string(name)) && !request.Equal(limit):
			err = cmp.Or(err, invalid(field+".requests."+string(name), "needs an equal limit"))
		}
	}
	return corev1.ResourceRequirements{Requests: requests, Limits: limits}, cmp.Or(requestsErr, limitsErr, err)
}

func readQuantities(field string, written map[string]json.RawMessage) (corev1.ResourceList, error) {
	list := corev1.ResourceList{}
	for _, name := range slices.Sorted(maps.Keys(written)) {
		known := slices.Contains(sharedResources, name) || strings.HasPrefix(name, "hugepages-") || strings.Contains(name, "/")
		if !known || len(validation.IsQualifiedName(name)) > 0 {
			return nil, invalid(field, "%.100q is not a resource of containers, such as cpu or memory", name)
		}
		var quantity resource.Quantity
		if text := written[name]; len(text) > 40 || hugeExponent.Match(text) || quantity.UnmarshalJSON(text) != nil || quantity.Sign() < 0 {
			return nil, invalid(field+"."+name, "%.40q is not a quantity such as 500m or 2Gi", strings.Trim(string(text), `"`))
		}
		quantity.RoundUp(resource.Milli) // as the API server will
		list[corev1.ResourceName(name)] = quantity
	}
	return list, nil
}

func readTolerations(raw []runtime.RawExtension) (tolerations []corev1.Toleration, err error) {
	for i, item := range raw {
		field := fmt.Sprintf("spec.tolerations[%d]", i)
		var t corev1.Toleration
		if err := decode(field, item.Raw, &t); err != nil {
			return nil, err
		}
		exists := t.Operator == corev1.TolerationOpExists
		effects := []corev1.TaintEffect{"", corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}
		switch {
		case !exists && t.Operator != "" && t.Operator != corev1.TolerationOpEqual:
			return nil, invalid(field+".operator", "%.100q is neither Equal nor Exists", t.Operator)
		case t.Key == "" && !exists:
			return nil, invalid(field+".key", "may be empty only with the operator Exists")
		case t.Key != "" && len(validation.IsQualifiedName(t.Key)) > 0:
			return nil, invalid(field+".key", "%.100q is not the key of a taint", t.Key)
		case t.Value != "" && exists:
			return nil, invalid(field+".value", "must be empty with the operator Exists")
		case len(validation.IsValidLabelValue(t.Value)) > 0:
			return nil, invalid(field+".value", "%.100q is not the value of a taint", t.Value)
		case !slices.Contains(effects, t.Effect):
			return nil, invalid(field+".effect", "%.100q is not NoSchedule, PreferNoSchedule or NoExecute", t.Effect)
		case t.TolerationSeconds != nil && t.Effect != corev1.TaintEffectNoExecute:
			return nil, invalid(field+".tolerationSeconds", "needs the effect NoExecute")
		}
		tolerations = append(tolerations, t)
	}
	return tolerations, nil
}
