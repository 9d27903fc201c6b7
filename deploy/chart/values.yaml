image:
  # The name that `make image` gives. Import that tarball on each node, or name your registry here.
  repository: localhost/holdfast
  # The chart's appVersion by default.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Installs each CRD that is absent. No value and no uninstall deletes one.
installCRDs: true
# Renders the Namespace too, for `helm template`. With `helm install`, pass --create-namespace instead.
createNamespace: false

# Reaches the API server directly, where kube-proxy is not up yet. Its certificate must cover the host.
apiServer:
  host: ""
  port: 6443

# Each switches a controller off along with its rights and its CRD.
controllers:
  loadbalancer: true
  # Its Services get their addresses from the one above.
  accessbinding: true
  noobaa: true
  # The ServiceExports of the Multi-Cluster Services API and of KubeSlice. Both need a clusterID.
  mcs: true
  kubeslice: true

# This cluster's name in its cluster set: a DNS label, or two joined by a dot. No two clusters may share one.
clusterID: ""

# Also serves LoadBalancer Services that name no class. Leave it off beside another load balancer.
defaultLoadBalancer: false
# An AccessBinding's name is NAME.NAMESPACE.accessDomain.
accessDomain: access.internal

dns:
  # On each node's addresses, and behind the Service holdfast-dns on port 53.
  enabled: true
  port: 7953
  service:
    # A LoadBalancer gets a virtual IP, for resolvers outside the cluster.
    type: ClusterIP
    clusterIP: ""
    annotations: {}

noobaa:
  # NooBaas are served in these namespaces, and only there may Holdfast touch StatefulSets and Secrets.
  namespaces: [noobaa]
  # Renders the Role and the RoleBinding in each.
  grantRights: true
  # Creates those that are absent, since a Role needs its namespace. No value and no uninstall deletes one.
  createNamespaces: true

# Flags of `holdfast run`, without the dashes. For example: {heartbeat: 50ms, arp-rate: 500}
flags: {}

metrics:
  # On each node's addresses, without authentication.
  enabled: true
  port: 7949
  # These two need the Prometheus Operator's CRDs.
  serviceMonitor: false
  prometheusRule: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  # Added to the three objects above, for the selectors that find them.
  labels: {}

rollout:
  # How many nodes are upgraded at once. With more, the last ones may take half a minute longer; see docs/install.md.
  maxSurge: 1
  # How long a new pod must stay ready before the old one, which could still resume, is deleted.
  minReadySeconds: 10

# There are no limits: a throttled daemon sends its heartbeats late.
resources:
  requests:
    cpu: 25m
    memory: 48Mi

nodeSelector:
  kubernetes.io/os: linux
podAnnotations: {}
podLabels: {}
# Where SELinux keeps containers from writing to host paths: {type: spc_t}
seLinuxOptions: {}
