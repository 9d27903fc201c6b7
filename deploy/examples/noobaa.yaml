# An S3 object store; docs/noobaa.md says more. The name must be noobaa, and the namespace one that Holdfast serves.
apiVersion: noobaa.io/v1alpha1
kind: NooBaa
metadata:
  name: noobaa
  namespace: noobaa
spec: {}
# Every field is optional:
#   image: noobaa/noobaa-core:5
#   mongoImage: centos/mongodb-36-centos7
#   storageClassName: fast
#   coreResources: {requests: {cpu: 500m, memory: 1Gi}, limits: {cpu: 2, memory: 4Gi}}
#   mongoResources: {requests: {cpu: 500m, memory: 1Gi}, limits: {cpu: 2, memory: 8Gi}}
#   imagePullSecret: {name: my-registry}
#   tolerations: [{key: storage, operator: Exists}]
