{{- /*
Helm 4 applies a chart's crds folder over a CRD that is already there, so these are templates.
One is rendered when it is absent or this release's own, and marked never to be deleted.
*/}}
{{- if .Values.installCRDs }}
{{- $on := .Values.controllers }}
{{- $wanted := dict "devops.go17" $on.accessbinding "noobaa.io" $on.noobaa "multicluster.x-k8s.io" $on.mcs "networking.kubeslice.io" $on.kubeslice }}
{{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $live := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" $crd.metadata.name }}
{{- if and (dig $crd.spec.group true $wanted) (include "holdfast.absentOrOurs" (list $ $live)) }}
{{- $_ := merge $crd.metadata.annotations (include "holdfast.keep" $ | fromYaml) }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
{{- end }}
