# Makes the Deployment "web" reachable as web.default.access.internal:80.
# A pool of the ClusterConfig must lend addresses with serviceAddresses.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: nginx
          ports:
            - {name: http, containerPort: 80}
---
apiVersion: devops.go17/v1beta1
kind: AccessBinding
metadata:
  name: web
