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
                            description: An IPv4 or IPv6 address, without a prefix
                              length.
                            pattern: (?i)^(([0-9a-f:]+:)?(0*(25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])\.){3}0*(25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])|(0?[1-9a-f][0-9a-f]{2}|[1-9a-e][0-9a-f]{3}|f[0-9a-d][0-9a-f]{2}|fe[0-7c-f][0-9a-f])((:[0-9a-f]{1,4}){7}|(:[0-9a-f]{1,4}){0,6}::|:(:[0-9a-f]{1,4}){1,6}|(:[0-9a-f]{1,4}):(:[0-9a-f]{1,4}){1,5}|(:[0-9a-f]{1,4}){2}:(:[0-9a-f]{1,4}){1,4}|(:[0-9a-f]{1,4}){3}:(:[0-9a-f]{1,4}){1,3}|(:[0-9a-f]{1,4}){4}:(:[0-9a-f]{1,4}){1,2}|(:[0-9a-f]{1,4}){5}:(:[0-9a-f]{1,4})))$
                            type: string
                        required:
                        - address
                        type: object
                      managedVirtualIP:
                        description: An address that Holdfast keeps on a control-plane
                          node that answers HTTPS on port 8443.
                        properties:
                          address:
                            description: An IPv4 or IPv6 address, without a prefix
                              length.
                            pattern: (?i)^(([0-9a-f:]+:)?(0*(25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])\.){3}0*(25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])|(0?[1-9a-f][0-9a-f]{2}|[1-9a-e][0-9a-f]{3}|f[0-9a-d][0-9a-f]{2}|fe[0-7c-f][0-9a-f])((:[0-9a-f]{1,4}){7}|(:[0-9a-f]{1,4}){0,6}::|:(:[0-9a-f]{1,4}){1,6}|(:[0-9a-f]{1,4}):(:[0-9a-f]{1,4}){1,5}|(:[0-9a-f]{1,4}){2}:(:[0-9a-f]{1,4}){1,4}|(:[0-9a-f]{1,4}){3}:(:[0-9a-f]{1,4}){1,3}|(:[0-9a-f]{1,4}){4}:(:[0-9a-f]{1,4}){1,2}|(:[0-9a-f]{1,4}){5}:(:[0-9a-f]{1,4})))$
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
                            IPv4 and IPv6 addresses, without a prefix length. An address belongs to one pool.
                            A pool needs these, or serviceAddresses, or both.
                          items:
                            description: IP is an IPv4 or IPv6 address, without a
                              prefix length or a zone.
                            pattern: (?i)^(([0-9a-f:]+:)?(0*(25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])\.){3}0*(25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])|(0?[1-9a-f][0-9a-f]{2}|[1-9a-e][0-9a-f]{3}|f[0-9a-d][0-9a-f]{2}|fe[0-7c-f][0-9a-f])((:[0-9a-f]{1,4}){7}|(:[0-9a-f]{1,4}){0,6}::|:(:[0-9a-f]{1,4}){1,6}|(:[0-9a-f]{1,4}):(:[0-9a-f]{1,4}){1,5}|(:[0-9a-f]{1,4}){2}:(:[0-9a-f]{1,4}){1,4}|(:[0-9a-f]{1,4}){3}:(:[0-9a-f]{1,4}){1,3}|(:[0-9a-f]{1,4}){4}:(:[0-9a-f]{1,4}){1,2}|(:[0-9a-f]{1,4}){5}:(:[0-9a-f]{1,4})))$
                            type: string
                          minItems: 1
                          type: array
                        healthcheck:
                          description: |-
                            A check that each node runs; nodes that pass are preferred.
                            When absent, https://127.0.0.1:443/healthz is checked, but not for serviceAddresses. When empty, nothing is.
                          properties:
                            fall:
                              description: Failures in a row that make a node unhealthy;
                                2 by default.
                              format: int32
                              maximum: 1000
                              minimum: 1
                              type: integer
                            httpGet:
                              description: A request that passes on any status below
                                400. Redirects are not followed.
                              properties:
                                caBundle:
                                  description: The authorities that the server's certificate
                                    must come from, in PEM or its base64. Without
                                    it, nothing is verified.
                                  pattern: '-----BEGIN CERTIFICATE-----|^[A-Za-z0-9+/=\s]{100,}$'
                                  type: string
                                host:
                                  description: The address to ask; by default the
                                    node's own.
                                  pattern: (?i)^(([0-9a-f:]+:)?(0*(25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])\.){3}0*(25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])|(0?[1-9a-f][0-9a-f]{2}|[1-9a-e][0-9a-f]{3}|f[0-9a-d][0-9a-f]{2}|fe[0-7c-f][0-9a-f])((:[0-9a-f]{1,4}){7}|(:[0-9a-f]{1,4}){0,6}::|:(:[0-9a-f]{1,4}){1,6}|(:[0-9a-f]{1,4}):(:[0-9a-f]{1,4}){1,5}|(:[0-9a-f]{1,4}){2}:(:[0-9a-f]{1,4}){1,4}|(:[0-9a-f]{1,4}){3}:(:[0-9a-f]{1,4}){1,3}|(:[0-9a-f]{1,4}){4}:(:[0-9a-f]{1,4}){1,2}|(:[0-9a-f]{1,4}){5}:(:[0-9a-f]{1,4}))|((0{1,4}:){7}|(:|(0{1,4}:)+):(0{1,4}:)*)0{0,3}1)?$
                                  type: string
                                httpHeaders:
                                  description: Headers to send. Host is also the TLS
                                    server name.
                                  items:
                                    description: HTTPHeader is one header of a check's
                                      request.
                                    properties:
                                      name:
                                        description: The name, without a colon.
                                        pattern: ^[\w!#$%&'*+.^\x60|~-]+$
                                        type: string
                                      value:
                                        description: The value, on one line. Holdfast
                                          never shows it.
                                        pattern: ^[^\x00-\x08\x0a-\x1f\x7f]*$
                                        type: string
                                    required:
                                    - name
                                    type: object
                                  maxItems: 32
                                  type: array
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
                              x-kubernetes-validations:
                              - message: caBundle needs the scheme HTTPS
                                rule: '!has(self.caBundle) || self.scheme != ''HTTP'''
                            interval:
                              description: The time between the starts of two probes;
                                500ms by default.
                              maxLength: 16
                              pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                              type: string
                              x-kubernetes-validations:
                              - message: must be from 10ms to 1h
                                rule: duration(self) >= duration('10ms') && duration(self)
                                  <= duration('1h')
                            required:
                              description: Withdraw the addresses while no node passes.
                                By default they stay up.
                              type: boolean
                            rise:
                              description: Successes in a row that make a node healthy
                                again; 3 by default.
                              format: int32
                              maximum: 1000
                              minimum: 1
                              type: integer
                            tcpSocket:
                              description: A connection that passes once it is accepted.
                              properties:
                                host:
                                  description: The address to connect to; by default
                                    the node's own.
                                  pattern: (?i)^(([0-9a-f:]+:)?(0*(25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])\.){3}0*(25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])|(0?[1-9a-f][0-9a-f]{2}|[1-9a-e][0-9a-f]{3}|f[0-9a-d][0-9a-f]{2}|fe[0-7c-f][0-9a-f])((:[0-9a-f]{1,4}){7}|(:[0-9a-f]{1,4}){0,6}::|:(:[0-9a-f]{1,4}){1,6}|(:[0-9a-f]{1,4}):(:[0-9a-f]{1,4}){1,5}|(:[0-9a-f]{1,4}){2}:(:[0-9a-f]{1,4}){1,4}|(:[0-9a-f]{1,4}){3}:(:[0-9a-f]{1,4}){1,3}|(:[0-9a-f]{1,4}){4}:(:[0-9a-f]{1,4}){1,2}|(:[0-9a-f]{1,4}){5}:(:[0-9a-f]{1,4}))|((0{1,4}:){7}|(:|(0{1,4}:)+):(0{1,4}:)*)0{0,3}1)?$
                                  type: string
                                port:
                                  description: The TCP port.
                                  format: int32
                                  maximum: 65535
                                  minimum: 1
                                  type: integer
                              required:
                              - port
                              type: object
                            timeout:
                              description: How long a probe may take; 2s by default.
                              maxLength: 16
                              pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                              type: string
                              x-kubernetes-validations:
                              - message: must be from 10ms to 1h
                                rule: duration(self) >= duration('10ms') && duration(self)
                                  <= duration('1h')
                          type: object
                          x-kubernetes-validations:
                          - message: set httpGet or tcpSocket, not both
                            rule: '!(has(self.httpGet) && has(self.tcpSocket))'
                          - message: interval, timeout, rise and fall need httpGet
                              or tcpSocket
                            rule: has(self.httpGet) || has(self.tcpSocket) || !(has(self.interval)
                              || has(self.timeout) || has(self.rise) || has(self.fall))
                          - message: required needs httpGet or tcpSocket
                            rule: has(self.httpGet) || has(self.tcpSocket) || !has(self.required)
                              || !self.required
                        interface:
                          description: |-
                            The interface that carries the addresses: a name, or a pattern with *, ? or [0-9]. A node without it is not eligible.
                            By default each node finds one by itself.
                          maxLength: 64
                          pattern: ^([\w.@+*?-]|\[\^?(\w(-\w)?)+\])*$
                          type: string
                        keepTogether:
                          description: Keep all of the pool's addresses on one node.
                          type: boolean
                        nodeSelector:
                          additionalProperties:
                            type: string
                          description: Labels that a node must have to hold these
                            addresses.
                          type: object
                        preferredNodes:
                          description: Nodes in order of choice. The first that is
                            eligible and healthy holds every address; if none is,
                            any other node may.
                          items:
                            description: NodeName is the name of a node.
                            maxLength: 253
                            pattern: ^[^\s,]+$
                            type: string
                          maxItems: 64
                          type: array
                        rebalance:
                          description: If false, a working address never moves back,
                            neither to even out the pool nor to a preferred node.
                            True by default.
                          type: boolean
                        serviceAddresses:
                          description: |-
                            Addresses to lend to Services of type LoadBalancer: single ones, ranges FIRST-LAST, and CIDRs.
                            Each is held only while it is assigned.
                          items:
                            description: IPRange is an IP, two joined by a hyphen,
                              or a CIDR.
                            pattern: (?i)^ *((([0-9a-f:]+:)?(0*(25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])\.){3}0*(25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])(/(3[0-2]|[12]?[0-9])
                              *$| *- *\b| *$)){1,2}|((0?[1-9a-f][0-9a-f]{2}|[1-9a-e][0-9a-f]{3}|f[0-9a-d][0-9a-f]{2}|fe[0-7c-f][0-9a-f])((:[0-9a-f]{1,4}){7}|(:[0-9a-f]{1,4}){0,6}::|:(:[0-9a-f]{1,4}){1,6}|(:[0-9a-f]{1,4}):(:[0-9a-f]{1,4}){1,5}|(:[0-9a-f]{1,4}){2}:(:[0-9a-f]{1,4}){1,4}|(:[0-9a-f]{1,4}){3}:(:[0-9a-f]{1,4}){1,3}|(:[0-9a-f]{1,4}){4}:(:[0-9a-f]{1,4}){1,2}|(:[0-9a-f]{1,4}){5}:(:[0-9a-f]{1,4}))(/(12[0-8]|1[01][0-9]|[1-9]?[0-9])
                              *$| *- *\b| *$)){1,2})$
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
                      x-kubernetes-validations:
                      - message: needs addresses or serviceAddresses
                        rule: has(self.addresses) || has(self.serviceAddresses) &&
                          size(self.serviceAddresses) > 0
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
