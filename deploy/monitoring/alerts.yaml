# Prometheus alert rules for Corbel. docs/monitoring.md says what to do about each.
groups:
  - name: corbel-freshness
    rules:
      - alert: CorbelNodeDown
        expr: up{job="corbel"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."
      # The thresholds suit the default --max-staleness of 30s.
      - alert: CorbelNodeLagging
        expr: corbel_lag_seconds > 5
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is losing touch with the leader."
      - alert: CorbelNodeStale
        expr: corbel_lag_seconds > 30
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is too far behind to answer."
      - alert: CorbelNoLeader
        expr: max by (job) (corbel_raft_leader{group="authz"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No voter leads, so nothing can be written.

  - name: corbel-refusals
    rules:
      - alert: CorbelNodeRefusing
        expr: |
          sum by (job, instance) (rate(corbel_refusals_total{code=~"stale|behind|unavailable|foreign_version"}[5m]))
            > 0.01 * sum by (job, instance) (rate(corbel_check_duration_seconds_count[5m]))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses more than one request for each hundred that it answers."
      - alert: CorbelCallersRefused
        expr: |
          sum by (job, class, trust_domain, code)
            (rate(corbel_class_refusals_total{code=~"caller_unknown|not_permitted|out_of_range"}[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Callers of the class {{ $labels.class }} keep being refused as {{ $labels.code }}."
      - alert: CorbelCoreShed
        expr: sum by (job, instance) (rate(corbel_class_refusals_total{class="core",code="shed"}[5m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is shedding core callers."
      - alert: CorbelCallerShed
        expr: sum by (job, caller, limit) (rate(corbel_shed_total{class!="core"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.caller }} keeps meeting its {{ $labels.limit }}."
      - alert: CorbelCoreSlow
        expr: |
          histogram_quantile(0.99, sum by (job, instance, le) (rate(corbel_check_duration_seconds_bucket{class="core"}[5m]))) > 0.025
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} takes over 25 ms for one core request in a hundred."

  - name: corbel-disclosure
    rules:
      - alert: CorbelCallerWalkingTheGraph
        expr: |
          sum by (job, caller) (corbel_caller_distinct_subjects) > 200
          and sum by (job, caller) (rate(corbel_caller_decisions_total{outcome="denied"}[5m]))
            > 0.5 * sum by (job, caller) (rate(corbel_caller_decisions_total[5m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.caller }} asks about many users, and is mostly denied."

  - name: corbel-certificates
    rules:
      # An SVID from the Workload API lasts hours, so the early warnings are only for one that has not changed in a day.
      - alert: CorbelNodeSVIDExpiring
        expr: |
          corbel_svid_expiry_timestamp_seconds - time() < 14 * 86400
          and changes(corbel_svid_expiry_timestamp_seconds[1d]) == 0
          and corbel_svid_expiry_timestamp_seconds offset 1d
          or corbel_svid_expiry_timestamp_seconds - time() < 900
        labels: {severity: warning}
        annotations:
          summary: "The SVID of {{ $labels.instance }} expires soon."
      - alert: CorbelClientSVIDExpiring
        expr: |
          max by (job, spiffe_id) (corbel_client_svid_expiry_timestamp_seconds) - time() > 0 < 14 * 86400
          and max by (job, spiffe_id) (corbel_client_svid_expiry_timestamp_seconds)
            == max by (job, spiffe_id) (corbel_client_svid_expiry_timestamp_seconds offset 1d)
        labels: {severity: warning}
        annotations:
          summary: "The SVID of {{ $labels.spiffe_id }} expires within two weeks."
      - alert: CorbelCAExpiring
        expr: |
          max by (job) (corbel_ca_expiry_timestamp_seconds) - time() < 90 * 86400
          and max by (job) (corbel_ca_expiry_timestamp_seconds) == max by (job) (corbel_ca_expiry_timestamp_seconds offset 1d)
        labels: {severity: warning}
        annotations:
          summary: The newest trusted root expires within 90 days.
      - alert: CorbelIssuerKeysUnreachable
        expr: sum by (job, iss) (rate(corbel_jwks_fetch_failures_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The keys of {{ $labels.iss }} cannot be fetched."
