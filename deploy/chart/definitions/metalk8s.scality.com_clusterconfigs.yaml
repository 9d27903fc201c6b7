---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: clusterconfigs.metalk8s.scality.com
spec:
  group: metalk8s.scality.com
  names:
    kind: ClusterConfig
    listKind: ClusterConfigList
    plural: clusterconfigs
    shortNames:
    - cc
    singular: clusterconfig
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - description: The URL to reach the Control Plane Ingress
      jsonPath: .status.controlPlane.ingress.endpoint
      name: Control-Plane-Url
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: ClusterConfig lists the cluster's virtual IPs. Only the one named
          "main" counts.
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
            description: ClusterConfigSpec is the addresses to serve.
            properties:
              controlPlane:
                description: How clients reach the control plane.
                properties:
                  ingress:
                    description: 'The address of the control plane''s ingress: managedVirtualIP
                      if set, else externalIP, else the bootstrap node''s.'
                    properties:
                      externalIP:
                        description: An address that something else serves. Holdfast
                          only reports it.
                        properties:
                          address:
                            description: An IPv4 address, without a prefix length.
                            format: ipv4
                            type: string
                        required:
                        - address
                        type: object
                      managedVirtualIP:
                        description: An address that Holdfast keeps on a control-plane
                          node that answers HTTPS on port 8443.
                        properties:
                          address:
                            description: An IPv4 address, without a prefix length.
                            format: ipv4
                            type: string
                        required:
                        - address
                        type: object
                    type: object
                type: object
              workloadPlane:
                description: How clients reach workloads.
                properties:
                  virtualIPPools:
                    additionalProperties:
                      description: VirtualIPPoolSpec is a set of addresses, spread
                        evenly over the nodes that suit it.
                      properties:
                        addresses:
                          description: |-
                            IPv4 addresses, without a prefix length. An address belongs to one pool.
                            A pool needs these, or serviceAddresses, or both.
                          items:
                            format: ipv4
                            type: string
                          minItems: 1
                          type: array
                        healthcheck:
                          description: |-
                            A check that each node runs; nodes that pass are preferred.
                            When absent, https://127.0.0.1:443/healthz is checked, but not for serviceAddresses. When empty, nothing is.
                          properties:
                            httpGet:
                              description: A request that passes on any status below
                                400. Certificates are not verified and redirects not
                                followed.
                              properties:
                                host:
                                  description: The address to ask; by default the
                                    node's own.
                                  format: ipv4
                                  type: string
                                path:
                                  description: The path, with an optional query.
                                  type: string
                                port:
                                  default: 443
                                  description: The TCP port, from 1 to 65535.
                                  type: integer
                                scheme:
                                  default: HTTPS
                                  description: HTTP or HTTPS.
                                  enum:
                                  - HTTP
                                  - HTTPS
                                  type: string
                              type: object
                          type: object
                        nodeSelector:
                          additionalProperties:
                            type: string
                          description: Labels that a node must have to hold these
                            addresses.
                          type: object
                        serviceAddresses:
                          description: |-
                            IPv4 addresses to lend to Services of type LoadBalancer: single ones, ranges FIRST-LAST, and CIDRs.
                            Each is held only while it is assigned.
                          items:
                            type: string
                          type: array
                        tolerations:
                          description: Taints that do not keep these addresses off
                            a node.
                          items:
                            description: |-
                              The pod this Toleration is attached to tolerates any taint that matches
                              the triple <key,value,effect> using the matching operator <operator>.
                            properties:
                              effect:
                                description: |-
                                  Effect indicates the taint effect to match. Empty means match all taint effects.
                                  When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                                type: string
                              key:
                                description: |-
                                  Key is the taint key that the toleration applies to. Empty means match all taint keys.
                                  If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                                type: string
                              operator:
                                description: |-
                                  Operator represents a key's relationship to the value.
                                  Valid operators are Exists, Equal, Lt, and Gt. Defaults to Equal.
                                  Exists is equivalent to wildcard for value, so that a pod can
                                  tolerate all taints of a particular category.
                                  Lt and Gt perform numeric comparisons (requires feature gate TaintTolerationComparisonOperators).
                                type: string
                              tolerationSeconds:
                                description: |-
                                  TolerationSeconds represents the period of time the toleration (which must be
                                  of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default,
                                  it is not set, which means tolerate the taint forever (do not evict). Zero and
                                  negative values will be treated as 0 (evict immediately) by the system.
                                format: int64
                                type: integer
                              value:
                                description: |-
                                  Value is the taint value the toleration matches to.
                                  If the operator is Exists, the value should be empty, otherwise just a regular string.
                                type: string
                            type: object
                          type: array
                      type: object
                    description: Pools of virtual IPs, by name.
                    type: object
                type: object
            type: object
          status:
            description: ClusterConfigStatus is what the cluster is serving.
            properties:
              conditions:
                description: Ready is True when the spec has no fault and every address
                  is held.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              controlPlane:
                description: Where the control plane is reached.
                properties:
                  ingress:
                    description: The control plane's ingress.
                    properties:
                      endpoint:
                        description: The URL in use.
                        type: string
                      ip:
                        description: The address in use.
                        format: ipv4
                        type: string
                    type: object
                type: object
              pools:
                description: Who holds each address. The managed virtual IP is in
                  the pool "controlPlane".
                items:
                  description: PoolStatus says who holds a pool's addresses.
                  properties:
                    addresses:
                      description: The pool's addresses, in numerical order.
                      items:
                        description: AddressStatus says who holds an address.
                        properties:
                          address:
                            description: The virtual IP.
                            type: string
                          holder:
                            description: The node that has the address, if it is held.
                            type: string
                          state:
                            description: One of held, pending, in-use, no-node and
                              refused. Later releases may add more.
                            type: string
                        required:
                        - address
                        - state
                        type: object
                      type: array
                    name:
                      description: The pool's name.
                      type: string
                  required:
                  - name
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
