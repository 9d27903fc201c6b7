{{- if .Values.createNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Release.Namespace | quote }}
  labels:
    {{- include "holdfast.labels" . | nindent 4 }}
    # The pod uses the host's network.
    pod-security.kubernetes.io/enforce: privileged
{{- end }}
