{{- if include "holdfast.exports" . }}
# What `holdfast peer invite` gives to another cluster.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "holdfast.peerMetadata" . | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "holdfast.peerMetadata" . | nindent 2 }}
rules:
  # Each export is published as a ConfigMap here.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch]
  # It has the cluster's id, and shows that Holdfast is at work.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [holdfast]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "holdfast.peerMetadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: holdfast-peer
subjects:
  - kind: ServiceAccount
    name: holdfast-peer
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
