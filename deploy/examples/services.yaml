# A pool that lends addresses, and Services that borrow them. docs/services.md has the rules.
apiVersion: metalk8s.scality.com/v1alpha1
kind: ClusterConfig
metadata:
  name: main
spec:
  workloadPlane:
    virtualIPPools:
      apps:
        serviceAddresses:
          - 192.168.1.210-192.168.1.219
          - 192.168.1.224/28
---
# Gets the lowest free address, on a node with a ready pod, which sees the client's own address.
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  type: LoadBalancer
  loadBalancerClass: holdfast.dev/vip
  externalTrafficPolicy: Local
  selector: {app: web}
  ports:
    - {port: 80, targetPort: 8080}
---
# These two share one address, which the first names.
apiVersion: v1
kind: Service
metadata:
  name: smtp
  annotations:
    holdfast.dev/addresses: 192.168.1.225
    holdfast.dev/share-key: mail
spec:
  type: LoadBalancer
  loadBalancerClass: holdfast.dev/vip
  selector: {app: smtp}
  ports:
    - {port: 25}
---
apiVersion: v1
kind: Service
metadata:
  name: imap
  annotations:
    holdfast.dev/share-key: mail
spec:
  type: LoadBalancer
  loadBalancerClass: holdfast.dev/vip
  selector: {app: imap}
  ports:
    - {port: 993}
