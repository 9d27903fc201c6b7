# A control-plane address, and two pools that follow their ingress controllers.
apiVersion: metalk8s.scality.com/v1alpha1
kind: ClusterConfig
metadata:
  name: main
spec:
  controlPlane:
    ingress:
      # Held by a control-plane node that answers HTTPS on port 8443.
      managedVirtualIP:
        address: 192.168.1.199
  workloadPlane:
    virtualIPPools:
      public:
        addresses:
          - 192.168.1.200
          - 192.168.1.201
        nodeSelector:
          node-role.kubernetes.io/edge: ""
        tolerations:
          - key: dedicated
            value: edge
            effect: NoSchedule
        healthcheck:
          httpGet:
            # Without a host, each node asks its own address.
            scheme: HTTP
            port: 10254
            path: /healthz
      # Without a healthcheck, each node asks https://127.0.0.1:443/healthz.
      internal:
        addresses:
          - 192.168.1.210
