# A database's pair of addresses, IPv4 and IPv6, and a web pool that is checked by name.
apiVersion: metalk8s.scality.com/v1alpha1
kind: ClusterConfig
metadata:
  name: main
spec:
  workloadPlane:
    virtualIPPools:
      database:
        addresses: [192.168.1.220, "2001:db8:1::220"]
        keepTogether: true
        interface: "en*"
        preferredNodes: [node-1, node-2]
        # A recovered node-1 does not take the addresses back, which would break connections a second time.
        rebalance: false
        healthcheck:
          tcpSocket: {port: 5432}
          interval: 1s
          timeout: 500ms
          rise: 5
          fall: 3
          # No address is better than one without a database.
          required: true
      web:
        addresses: ["2001:db8:1::200", "2001:db8:1::201"]
        healthcheck:
          httpGet:
            path: /healthz
            httpHeaders:
              - {name: Host, value: www.example.com}
            # To verify the certificate against that name:
            # caBundle: |
            #   -----BEGIN CERTIFICATE-----
            #   ...
