{{- /*
Helm 4 applies a chart's crds folder over a CRD that is already there, so these are templates.
One is rendered when it is absent or this release's own, and marked never to be deleted.
*/}}
{{- if .Values.installCRDs }}
{{- $wanted := dict "AccessBinding" .Values.controllers.accessbinding "NooBaa" .Values.controllers.noobaa }}
{{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $live := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" $crd.metadata.name }}
{{- if and (dig $crd.spec.names.kind true $wanted) (include "holdfast.absentOrOurs" (list $ $live)) }}
{{- $_ := merge $crd.metadata.annotations (include "holdfast.keep" $ | fromYaml) }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
{{- end }}
