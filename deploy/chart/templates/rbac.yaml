apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "holdfast.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: holdfast
  labels:
    {{- include "holdfast.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [metalk8s.scality.com]
    resources: [clusterconfigs]
    verbs: [list, watch]
  - apiGroups: [metalk8s.scality.com]
    resources: [clusterconfigs/status]
    verbs: [patch]
  {{- $on := .Values.controllers }}
  {{- if $on.loadbalancer }}
  # The controller loadbalancer.
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [services/status]
    verbs: [patch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  {{- end }}
  {{- if $on.accessbinding }}
  # The controller accessbinding.
  - apiGroups: [devops.go17]
    resources: [accessbindings]
    verbs: [list, watch]
  - apiGroups: [devops.go17]
    resources: [accessbindings/status]
    verbs: [patch]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [get, list, watch, create, patch, delete]
  {{- end }}
  {{- if $on.noobaa }}
  # The controller noobaa. Its other rights are in the namespaces that it serves.
  - apiGroups: [noobaa.io]
    resources: [noobaas]
    verbs: [list, watch]
  - apiGroups: [noobaa.io]
    resources: [noobaas/status]
    verbs: [patch]
  {{- end }}
  {{- if $on.mcs }}
  # The controller mcs.
  - apiGroups: [multicluster.x-k8s.io]
    resources: [serviceexports]
    verbs: [list, watch]
  - apiGroups: [multicluster.x-k8s.io]
    resources: [serviceimports]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [multicluster.x-k8s.io]
    resources: [serviceexports/status, serviceimports/status]
    verbs: [patch]
  {{- end }}
  {{- if $on.kubeslice }}
  # The controller kubeslice. It patches an export's label, and removes KubeSlice's finalizer.
  - apiGroups: [networking.kubeslice.io]
    resources: [serviceexports]
    verbs: [list, watch, patch]
  - apiGroups: [networking.kubeslice.io]
    resources: [serviceexports/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  {{- end }}
  {{- if include "holdfast.exports" . }}
  # Both of those import services.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [get, list, watch, create, patch, delete]
  {{- end }}
  {{- if or $on.loadbalancer $on.accessbinding $on.noobaa $on.mcs $on.kubeslice }}
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: holdfast
  labels:
    {{- include "holdfast.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: holdfast
{{ include "holdfast.subjects" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "holdfast.metadata" . | nindent 2 }}
rules:
  # Kubernetes cannot limit create to a name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [holdfast-keys]
    verbs: [list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [holdfast]
    verbs: [get, update]
  # Seeing the DaemonSet go tells an uninstall from a restart.
  - apiGroups: [apps]
    resources: [daemonsets]
    resourceNames: [holdfast]
    verbs: [list, watch]
  {{- if include "holdfast.exports" . }}
  # The peers' kubeconfigs. Kubernetes cannot limit a right to a label.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch]
  # What the peers read of each export.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, patch, delete]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "holdfast.metadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: holdfast
{{ include "holdfast.subjects" . }}
---
# The Events of a cluster-scoped object live in the default namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: holdfast-events
  namespace: default
  labels:
    {{- include "holdfast.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: holdfast-events
  namespace: default
  labels:
    {{- include "holdfast.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: holdfast-events
{{ include "holdfast.subjects" . }}
