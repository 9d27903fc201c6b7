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
