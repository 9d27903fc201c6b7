groups:
  - name: holdfast
    rules:
      - alert: HoldfastAddressNotHeld
        expr: max by (pool, state) (holdfast_addresses{state!="held"}) > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "Pool {{ $labels.pool }} has addresses that no node holds ({{ $labels.state }})."
          description: "`holdfast status` names each address and the cause."
      - alert: HoldfastAddressHeldTwice
        expr: count by (address) (max by (address, instance) (holdfast_address_held)) > 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "More than one node holds {{ $labels.address }}."
          description: "The holders cannot hear each other's ARP or neighbour discovery. Look for a split in the layer-2 network."
      - alert: HoldfastAddressesFlapping
        # Counted in minutes, because one failure can move a thousand addresses.
        expr: count_over_time((sum(increase(holdfast_moves_total{reason=~"failover|unhealthy|link-failed"}[2m])) > 0)[30m:2m]) >= 4
        labels:
          severity: warning
        annotations:
          summary: "Failures keep moving addresses."
          description: "`holdfast history` shows the nodes and reasons."
      - alert: HoldfastPeerUnreachable
        expr: max(holdfast_members{state="unreachable"}) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Some nodes cannot reach each other."
          description: "If all nodes are up, run `holdfast doctor` to check ports and keys."
      - alert: HoldfastConflicts
        expr: increase(holdfast_conflicts_total[10m]) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Another host keeps claiming an address that {{ $labels.instance }} holds."
          description: "The node's log has the rival's MAC."
      - alert: HoldfastAddressDeleted
        expr: increase(holdfast_restored_total[15m]) > 2
        labels:
          severity: warning
        annotations:
          summary: "A program on {{ $labels.instance }} keeps deleting virtual IPs."
          description: "Tell the node's network manager to keep addresses that it did not add."
      - alert: HoldfastConfigUnconfirmed
        expr: holdfast_config_confirmed == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} is running on its last good config."
          description: "Its API server is unreachable or its file is broken. Failover works; edits do not arrive."
      - alert: HoldfastWarning
        expr: max by (code) (holdfast_warnings) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Holdfast warns of {{ $labels.code }}."
          description: "`holdfast status` says what to do."
      - alert: HoldfastAbsent
        expr: absent(holdfast_build_info)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "No Holdfast daemon is being scraped."
          description: "Without a daemon, addresses expire within a minute. Check the pods and the scrape config."
