{{- if and .Values.controllers.noobaa .Values.noobaa.grantRights }}
{{- range $name := .Values.noobaa.namespaces }}
{{- $metadata := dict "name" "holdfast-noobaa" "namespace" $name "labels" (include "holdfast.labels" $ | fromYaml) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [secrets, services]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [""]
    resources: [pods, persistentvolumeclaims]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: holdfast-noobaa
{{ include "holdfast.subjects" $ }}
{{- end }}
{{- end }}
