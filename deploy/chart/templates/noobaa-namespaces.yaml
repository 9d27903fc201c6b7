{{- /* A NooBaa's volumes live in its namespace, so one that is created here is marked never to be deleted. */}}
{{- if and .Values.controllers.noobaa .Values.noobaa.grantRights .Values.noobaa.createNamespaces }}
{{- range $name := without .Values.noobaa.namespaces .Release.Namespace }}
{{- if include "holdfast.absentOrOurs" (list $ (lookup "v1" "Namespace" "" $name)) }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: {{ quote $name }}
  annotations:
    {{- include "holdfast.keep" $ | nindent 4 }}
{{- end }}
{{- end }}
{{- end }}
