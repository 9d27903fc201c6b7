---
# Source: holdfast/templates/namespace.yaml
apiVersion: v1
kind: Namespace
metadata:
  name: "holdfast-system"
  labels:
    app.kubernetes.io/name: holdfast
    app.kubernetes.io/version: "0.1.0"
    # The pod uses the host's network.
    pod-security.kubernetes.io/enforce: privileged

---
# Source: holdfast/templates/peers.yaml
# What `holdfast peer invite` gives to another cluster.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: holdfast-peer
  namespace: "holdfast-system"
  labels:
    app.kubernetes.io/name: holdfast
    app.kubernetes.io/version: "0.1.0"
automountServiceAccountToken: false
---
# Source: holdfast/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: holdfast
  namespace: "holdfast-system"
  labels:
    app.kubernetes.io/name: holdfast
    app.kubernetes.io/version: "0.1.0"
---
# Source: holdfast/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: holdfast
  labels:
    app.kubernetes.io/name: holdfast
    app.kubernetes.io/version: "0.1.0"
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
  # The controller noobaa. Its other rights are in the namespaces that it serves.
  - apiGroups: [noobaa.io]
    resources: [noobaas]
    verbs: [list, watch]
  - apiGroups: [noobaa.io]
    resources: [noobaas/status]
    verbs: [patch]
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
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
# Source: holdfast/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: holdfast
  labels:
    app.kubernetes.io/name: holdfast
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: holdfast
subjects:
  - kind: ServiceAccount
    name: holdfast
    namespace: "holdfast-system"
---
# Source: holdfast/templates/peers.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: holdfast-peer
  namespace: "holdfast-system"
  labels:
    app.kubernetes.io/name: holdfast
    app.kubernetes.io/version: "0.1.0"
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
# Source: holdfast/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: holdfast
  namespace: "holdfast-system"
  labels:
    app.kubernetes.io/name: holdfast
    app.kubernetes.io/version: "0.1.0"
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
  # The peers' kubeconfigs. Kubernetes cannot limit a right to a label.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch]
  # What the peers read of each export.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, patch, delete]
---
# Source: holdfast/templates/rbac.yaml
# The Events of a cluster-scoped object live in the default namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: holdfast-events
  namespace: default
  labels:
    app.kubernetes.io/name: holdfast
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
# Source: holdfast/templates/peers.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: holdfast-peer
  namespace: "holdfast-system"
  labels:
    app.kubernetes.io/name: holdfast
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: holdfast-peer
subjects:
  - kind: ServiceAccount
    name: holdfast-peer
    namespace: "holdfast-system"

---
# Source: holdfast/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: holdfast
  namespace: "holdfast-system"
  labels:
    app.kubernetes.io/name: holdfast
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: holdfast
subjects:
  - kind: ServiceAccount
    name: holdfast
    namespace: "holdfast-system"
---
# Source: holdfast/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: holdfast-events
  namespace: default
  labels:
    app.kubernetes.io/name: holdfast
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: holdfast-events
subjects:
  - kind: ServiceAccount
    name: holdfast
    namespace: "holdfast-system"

---
# Source: holdfast/templates/dns.yaml
apiVersion: v1
kind: Service
metadata:
  name: holdfast-dns
  namespace: "holdfast-system"
  labels:
    app.kubernetes.io/name: holdfast
    app.kubernetes.io/version: "0.1.0"
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: holdfast
  # The pod declares no ports, so these go by number.
  ports:
    - {name: dns, protocol: UDP, port: 53, targetPort: 7953}
    - {name: dns-tcp, protocol: TCP, port: 53, targetPort: 7953}

---
# Source: holdfast/templates/daemonset.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: holdfast
  namespace: "holdfast-system"
  labels:
    app.kubernetes.io/name: holdfast
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: holdfast
  minReadySeconds: 10
  # The new pod starts beside the old one and takes over its addresses in place.
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: holdfast
        app.kubernetes.io/version: 0.1.0
      annotations:
        prometheus.io/port: "7949"
        prometheus.io/scrape: "true"
    spec:
      serviceAccountName: holdfast
      hostNetwork: true
      enableServiceLinks: false
      priorityClassName: system-node-critical
      tolerations:
        - operator: Exists
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        seccompProfile:
          type: RuntimeDefault
      containers:
        # No ports are declared: the scheduler would then keep the new pod off the old one's node.
        - name: holdfast
          image: "localhost/holdfast:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --replace
            - --daemonset=holdfast
            - --metrics-listen=:7949
            - --controllers=accessbinding,kubeslice,loadbalancer,mcs,noobaa
            - --access-domain=access.internal
            - --noobaa-namespaces=noobaa
            - --dns-listen=:7953
          env:
            - name: HOLDFAST_NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: HOLDFAST_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: HOLDFAST_INSTANCE
              valueFrom: {fieldRef: {fieldPath: metadata.uid}}
            - name: HOLDFAST_DORMANT_READY
              value: 15s
            - name: HOLDFAST_PROBE_SOCKET
              value: /run/probe/probe.sock
          # Probes ask this pod's own process, and never the API server.
          startupProbe:
            exec: {command: [holdfast, probe, live]}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            exec: {command: [holdfast, probe, live]}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            exec: {command: [holdfast, probe, ready]}
            periodSeconds: 10
            timeoutSeconds: 10
          resources:
            requests:
              cpu: 25m
              memory: 48Mi
          securityContext:
            # Kubernetes gives capabilities to root alone.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [NET_ADMIN, NET_RAW]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: state, mountPath: /var/lib/holdfast}
            - {name: socket, mountPath: /run/holdfast}
            - {name: probe, mountPath: /run/probe}
      volumes:
        - name: state
          hostPath: {path: /var/lib/holdfast, type: DirectoryOrCreate}
        - name: socket
          hostPath: {path: /run/holdfast, type: DirectoryOrCreate}
        - name: probe
          emptyDir: {medium: Memory}
