# Two addresses, spread over all nodes, with no health check.
apiVersion: metalk8s.scality.com/v1alpha1
kind: ClusterConfig
metadata:
  name: main
spec:
  workloadPlane:
    virtualIPPools:
      default:
        addresses:
          - 192.168.1.200
          - 192.168.1.201
        healthcheck: {}
