---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: serviceexports.networking.kubeslice.io
spec:
  group: networking.kubeslice.io
  names:
    kind: ServiceExport
    listKind: ServiceExportList
    plural: serviceexports
    shortNames:
    - svcex
    singular: serviceexport
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.slice
      name: Slice
      type: string
    - jsonPath: .spec.ingressEnabled
      name: Ingress
      type: boolean
    - jsonPath: .status.exposedPorts
      name: Port(s)
      type: string
    - jsonPath: .status.availableEndpoints
      name: Endpoints
      type: integer
    - jsonPath: .status.exportStatus
      name: Status
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: ServiceExport gives some pods a name in every cluster of the
          set.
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
            description: ServiceExportSpec chooses the pods and their ports.
            properties:
              aliases:
                description: Accepted for later versions of KubeSlice. These names
                  are not served.
                items:
                  type: string
                type: array
              ingressEnabled:
                description: Publishes a virtual IP in place of the pods' addresses.
                type: boolean
              ports:
                description: What the pods listen on.
                items:
                  description: ServicePort is a port of the pods.
                  properties:
                    containerPort:
                      description: From 1 to 65535.
                      format: int32
                      type: integer
                    name:
                      description: The name in SRV records.
                      type: string
                    protocol:
                      default: TCP
                      description: TCP, UDP or SCTP.
                      type: string
                    servicePort:
                      description: Accepted for later versions of KubeSlice, and not
                        used.
                      format: int32
                      type: integer
                    serviceProtocol:
                      description: Accepted for later versions of KubeSlice, and not
                        used.
                      type: string
                  required:
                  - containerPort
                  type: object
                type: array
              selector:
                description: Chooses pods in the export's namespace.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              slice:
                description: Exports with the same slice, namespace and name form
                  one service.
                type: string
            required:
            - ports
            - selector
            - slice
            type: object
          status:
            description: ServiceExportStatus says what is published.
            properties:
              availableEndpoints:
                description: How many those are.
                type: integer
              dnsName:
                description: The service's name in every cluster.
                type: string
              exportStatus:
                description: PENDING, READY or ERROR. An Event says why.
                type: string
              exposedPorts:
                description: The ports, as in 80/TCP,53/UDP.
                type: string
              ingressGwEnabled:
                description: Whether a virtual IP stands for the pods.
                type: boolean
              ingressGwPod:
                description: The Holdfast pod that holds the virtual IP.
                properties:
                  name:
                    description: The pod's name.
                    type: string
                  nsmIp:
                    description: Its label kubeslice.io/nsmIP.
                    type: string
                required:
                - name
                type: object
              lastSync:
                description: When the export last changed, in Unix seconds.
                format: int64
                type: integer
              pods:
                description: The selected pods that are ready.
                items:
                  description: Pod is a ready pod.
                  properties:
                    dnsName:
                      description: Its name in every cluster.
                      type: string
                    name:
                      description: The pod's name.
                      type: string
                    nsmIp:
                      description: Its label kubeslice.io/nsmIP.
                      type: string
                    podIp:
                      description: Its first address.
                      type: string
                  required:
                  - dnsName
                  - name
                  - podIp
                  type: object
                type: array
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
