---
# Source: holdfast/templates/noobaa-rights.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/name: holdfast
    app.kubernetes.io/version: 0.1.0
  name: holdfast-noobaa
  namespace: noobaa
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
# Source: holdfast/templates/noobaa-rights.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/name: holdfast
    app.kubernetes.io/version: 0.1.0
  name: holdfast-noobaa
  namespace: noobaa
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: holdfast-noobaa
subjects:
  - kind: ServiceAccount
    name: holdfast
    namespace: "holdfast-system"
