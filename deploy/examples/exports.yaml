# Both kinds need --cluster-id, and the namespace in each importing cluster. See docs/exports.md.
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  selector: {app: web}
  ports:
    - {name: http, port: 80, targetPort: 8080}
---
# Makes that Service web.NAMESPACE.svc.clusterset.local in every cluster.
apiVersion: multicluster.x-k8s.io/v1beta1
kind: ServiceExport
metadata:
  name: web
spec:
  exportedLabels: {team: shop}
---
# Makes the ready pods web.NAMESPACE.svc.slice.local in every cluster. It needs no Service.
apiVersion: networking.kubeslice.io/v1beta1
kind: ServiceExport
metadata:
  name: web
spec:
  slice: shop
  selector:
    matchLabels: {app: web}
    matchExpressions:
      - {key: track, operator: NotIn, values: [canary]}
  ports:
    - {name: http, containerPort: 8080}
  # True publishes a virtual IP instead, for clusters that have no route to these pods.
  ingressEnabled: false
