---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: noobaas.noobaa.io
spec:
  group: noobaa.io
  names:
    kind: NooBaa
    listKind: NooBaaList
    plural: noobaas
    shortNames:
    - nb
    singular: noobaa
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - description: Phase
      jsonPath: .status.phase
      name: Phase
      type: string
    - description: Mgmt Endpoints
      jsonPath: .status.services.serviceMgmt.nodePorts
      name: Mgmt-Endpoints
      type: string
    - description: S3 Endpoints
      jsonPath: .status.services.serviceS3.nodePorts
      name: S3-Endpoints
      type: string
    - description: Actual Image
      jsonPath: .status.actualImage
      name: Image
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: NooBaa is an S3 object store. It must be named "noobaa", so a
          namespace has at most one.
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
            description: NooBaaSpec overrides the defaults of the system's pod and
              volumes.
            properties:
              coreResources:
                description: The core container's requests and limits, as in a pod.
                  They replace the defaults whole.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              image:
                description: The core's image, by default noobaa/noobaa-core:5.
                type: string
              imagePullSecret:
                description: 'The Secret with which to pull both images, as {name:
                  ...}.'
                type: object
                x-kubernetes-preserve-unknown-fields: true
              mongoImage:
                description: The database's image, by default centos/mongodb-36-centos7.
                  It needs bash, and mongod on its PATH.
                type: string
              mongoResources:
                description: The database container's requests and limits, as in a
                  pod. They replace the defaults whole.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              storageClassName:
                description: The class of both volumes, by default the cluster's.
                  Volumes that exist keep theirs.
                type: string
              tolerations:
                description: The pod's tolerations.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
            type: object
          status:
            description: NooBaaStatus is what was last seen of the system.
            properties:
              accounts:
                description: Where the credentials are.
                properties:
                  admin:
                    description: Account says where an account's credentials are.
                    properties:
                      secretRef:
                        description: The Secret with the email, password and S3 keys.
                          Empty until it exists.
                        properties:
                          name:
                            description: name is unique within a namespace to reference
                              a secret resource.
                            type: string
                          namespace:
                            description: namespace defines the space within which
                              the secret name must be unique.
                            type: string
                        type: object
                        x-kubernetes-map-type: atomic
                        x-kubernetes-preserve-unknown-fields: true
                    required:
                    - secretRef
                    type: object
                required:
                - admin
                type: object
              actualImage:
                description: The core image that the StatefulSet runs.
                type: string
              conditions:
                description: Available, Progressing, Degraded and Upgradeable.
                items:
                  description: Condition is one aspect of a system's state.
                  properties:
                    lastHeartbeatTime:
                      description: When the status, reason or message last changed.
                      format: date-time
                      type: string
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      type: string
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - lastHeartbeatTime
                  - lastTransitionTime
                  - status
                  - type
                  type: object
                type: array
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              phase:
                description: Verifying, Creating, Connecting, Configuring, Ready or
                  Rejected.
                type: string
              readme:
                description: What to do next, with commands.
                type: string
              relatedObjects:
                description: The objects that make up the system.
                items:
                  description: ObjectReference contains enough information to let
                    you inspect or modify the referred object.
                  properties:
                    apiVersion:
                      description: API version of the referent.
                      type: string
                    fieldPath:
                      description: |-
                        If referring to a piece of an object instead of an entire object, this string
                        should contain a valid JSON/Go field access statement, such as desiredState.manifest.containers[2].
                        For example, if the object reference is to a container within a pod, this would take on a value like:
                        "spec.containers{name}" (where "name" refers to the name of the container that triggered
                        the event) or if no container name is specified "spec.containers[2]" (container with
                        index 2 in this pod). This syntax is chosen only to have some well-defined way of
                        referencing a part of an object.
                      type: string
                    kind:
                      description: |-
                        Kind of the referent.
                        More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
                      type: string
                    name:
                      description: |-
                        Name of the referent.
                        More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                      type: string
                    namespace:
                      description: |-
                        Namespace of the referent.
                        More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/namespaces/
                      type: string
                    resourceVersion:
                      description: |-
                        Specific resourceVersion to which this reference is made, if any.
                        More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#concurrency-control-and-consistency
                      type: string
                    uid:
                      description: |-
                        UID of the referent.
                        More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#uids
                      type: string
                  type: object
                  x-kubernetes-map-type: atomic
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              services:
                description: Where the system answers.
                properties:
                  serviceMgmt:
                    description: Addresses are the ways to a Service's HTTPS port,
                      each as https://host:port.
                    properties:
                      externalDNS:
                        description: By the load balancer's host names.
                        items:
                          type: string
                        type: array
                      externalIP:
                        description: By the load balancer's addresses, then the Service's
                          externalIPs.
                        items:
                          type: string
                        type: array
                      internalDNS:
                        description: By the name in the cluster's DNS.
                        items:
                          type: string
                        type: array
                      internalIP:
                        description: By the cluster IP.
                        items:
                          type: string
                        type: array
                      nodePorts:
                        description: By the node of each running pod.
                        items:
                          type: string
                        type: array
                      podPorts:
                        description: By each running pod.
                        items:
                          type: string
                        type: array
                    type: object
                  serviceS3:
                    description: Addresses are the ways to a Service's HTTPS port,
                      each as https://host:port.
                    properties:
                      externalDNS:
                        description: By the load balancer's host names.
                        items:
                          type: string
                        type: array
                      externalIP:
                        description: By the load balancer's addresses, then the Service's
                          externalIPs.
                        items:
                          type: string
                        type: array
                      internalDNS:
                        description: By the name in the cluster's DNS.
                        items:
                          type: string
                        type: array
                      internalIP:
                        description: By the cluster IP.
                        items:
                          type: string
                        type: array
                      nodePorts:
                        description: By the node of each running pod.
                        items:
                          type: string
                        type: array
                      podPorts:
                        description: By each running pod.
                        items:
                          type: string
                        type: array
                    type: object
                required:
                - serviceMgmt
                - serviceS3
                type: object
            required:
            - accounts
            - actualImage
            - observedGeneration
            - phase
            - readme
            - services
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
