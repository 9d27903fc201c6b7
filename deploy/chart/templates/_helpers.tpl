{{/* Names are fixed: a cluster has one ClusterConfig, and so one Holdfast. */}}
{{- define "holdfast.labels" -}}
app.kubernetes.io/name: holdfast
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "holdfast.metadata" -}}
name: holdfast
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "holdfast.labels" . | nindent 2 }}
{{- end }}

{{- define "holdfast.subjects" -}}
subjects:
  - kind: ServiceAccount
    name: holdfast
    namespace: {{ .Release.Namespace | quote }}
{{- end }}

{{/* Not empty if an object, as lookup gave it, is absent or this release's own. Takes the root and the object. */}}
{{- define "holdfast.absentOrOurs" -}}
{{- $release := (first .).Release }}
{{- $owner := dig "metadata" "annotations" dict (last .) }}
{{- $ours := and (eq (get $owner "meta.helm.sh/release-name") $release.Name) (eq (get $owner "meta.helm.sh/release-namespace") $release.Namespace) }}
{{- if or (not (last .)) $ours }}true{{ end }}
{{- end }}

{{- define "holdfast.keep" -}}
helm.sh/resource-policy: keep
argocd.argoproj.io/sync-options: Prune=false,Delete=false
{{- end }}

{{- define "holdfast.peerMetadata" -}}
name: holdfast-peer
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "holdfast.labels" . | nindent 2 }}
{{- end }}

{{/* Not empty if either kind of ServiceExport is served. */}}
{{- define "holdfast.exports" -}}
{{- if or .Values.controllers.mcs .Values.controllers.kubeslice }}true{{ end }}
{{- end }}

{{/* Not empty if there are names to answer for. */}}
{{- define "holdfast.dns" -}}
{{- if and .Values.dns.enabled (or .Values.controllers.accessbinding (include "holdfast.exports" .)) }}true{{ end }}
{{- end }}
