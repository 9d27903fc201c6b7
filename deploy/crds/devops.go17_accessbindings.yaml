---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: accessbindings.devops.go17
spec:
  group: devops.go17
  names:
    kind: AccessBinding
    listKind: AccessBindingList
    plural: accessbindings
    singular: accessbinding
  scope: Namespaced
  versions:
  - name: v1beta1
    schema:
      openAPIV3Schema:
        description: AccessBinding makes a Deployment reachable from outside the cluster,
          by name.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: AccessBindingSpec names the Deployment.
            properties:
              deployment:
                description: The Deployment's name; the binding's by default.
                type: string
              namespace:
                description: |-
                  The Deployment's namespace; the binding's by default. A Deployment elsewhere must list the binding's
                  namespace in its annotation holdfast.dev/allow-bindings-from.
                type: string
              port:
                description: The container port that the status shows; the first by
                  default. All are served.
                format: int32
                maximum: 65535
                minimum: 1
                type: integer
            type: object
          status:
            description: AccessBindingStatus says how to reach the Deployment.
            properties:
              access_url:
                description: The name that resolves to the virtual IP, as name:port.
                type: string
              message:
                description: The reason for the stage.
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              service_url:
                description: A ready pod, as IP:port.
                type: string
              stage:
                description: Pending, Ready or Failed.
                type: string
            required:
            - stage
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
