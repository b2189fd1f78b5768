# promtool test rules alerts_test.yaml
# Each case has a series that should alert, beside one that should not.
rule_files: [alerts.yaml]
tests:
  - name: freshness
    interval: 1m
    input_series:
      - {series: 'up{job="corbel",instance="down"}', values: 0x10}
      - {series: 'up{job="corbel",instance="well"}', values: 1x10}
      - {series: 'corbel_lag_seconds{job="corbel",instance="well"}', values: 0.1 0.1 0.1 0.1 0.1 9}
      - {series: 'corbel_lag_seconds{job="corbel",instance="slow"}', values: 9x10}
      - {series: 'corbel_lag_seconds{job="corbel",instance="unknown"}', values: Inf Inf Inf Inf Inf Inf}
      - {series: 'corbel_raft_leader{job="corbel",instance="a",group="authz"}', values: 1 1 1 0x7}
      - {series: 'corbel_raft_leader{job="corbel",instance="b",group="authz"}', values: 0x10}
    alert_rule_test:
      - eval_time: 5m
        alertname: CorbelNodeDown
        exp_alerts:
          - exp_labels: {severity: warning, job: corbel, instance: down}
            exp_annotations: {summary: down cannot be scraped.}
      - eval_time: 5m
        alertname: CorbelNodeLagging
        exp_alerts:
          - exp_labels: {severity: warning, job: corbel, instance: slow}
            exp_annotations: {summary: slow is losing touch with the leader.}
          - exp_labels: {severity: warning, job: corbel, instance: unknown}
            exp_annotations: {summary: unknown is losing touch with the leader.}
      - eval_time: 5m
        alertname: CorbelNodeStale
        exp_alerts:
          - exp_labels: {severity: critical, job: corbel, instance: unknown}
            exp_annotations: {summary: unknown is too far behind to answer.}
      - {eval_time: 2m, alertname: CorbelNoLeader}
      - eval_time: 5m
        alertname: CorbelNoLeader
        exp_alerts:
          - exp_labels: {severity: critical, job: corbel}
            exp_annotations: {summary: "No voter leads, so nothing can be written."}

  - name: refusals
    interval: 1m
    input_series:
      - {series: 'corbel_check_duration_seconds_count{instance="failing",class="core"}', values: 0x30}
      - {series: 'corbel_refusals_total{instance="failing",code="stale"}', values: 0+60x30}
      - {series: 'corbel_check_duration_seconds_count{instance="busy",class="core"}', values: 0+60000x30}
      - {series: 'corbel_refusals_total{instance="busy",code="behind"}', values: 0+60x30}
      - {series: 'corbel_refusals_total{instance="busy",code="shed"}', values: 0+60000x30}
      - {series: 'corbel_class_refusals_total{instance="busy",class="unknown",trust_domain="td",code="caller_unknown"}', values: 0+60x30}
      - {series: 'corbel_class_refusals_total{instance="busy",class="integration",trust_domain="td",code="shed"}', values: 0+60000x30}
      - {series: 'corbel_class_refusals_total{instance="busy",class="core",trust_domain="td",code="shed"}', values: 0x18 1x11}
      - {series: 'corbel_shed_total{class="integration",caller="flood",limit="share"}', values: 0+60000x30}
      - {series: 'corbel_shed_total{class="integration",caller="burst",limit="share"}', values: 0x17 9x12}
      - {series: 'corbel_check_duration_seconds_bucket{instance="busy",class="core",le="0.025"}', values: 0+95x30}
      - {series: 'corbel_check_duration_seconds_bucket{instance="busy",class="core",le="0.1"}', values: 0+100x30}
      - {series: 'corbel_check_duration_seconds_bucket{instance="busy",class="core",le="+Inf"}', values: 0+100x30}
      - {series: 'corbel_check_duration_seconds_bucket{instance="quick",class="core",le="0.025"}', values: 0+100x30}
      - {series: 'corbel_check_duration_seconds_bucket{instance="quick",class="core",le="+Inf"}', values: 0+100x30}
      - {series: 'corbel_jwks_fetch_failures_total{iss="gone"}', values: 0+1x30}
      - {series: 'corbel_jwks_fetch_failures_total{iss="blip"}', values: 0 1x29}
    alert_rule_test:
      - eval_time: 20m
        alertname: CorbelNodeRefusing
        exp_alerts:
          - exp_labels: {severity: critical, instance: failing}
            exp_annotations: {summary: failing refuses more than one request for each hundred that it answers.}
      - eval_time: 20m
        alertname: CorbelCallersRefused
        exp_alerts:
          - exp_labels: {severity: warning, class: unknown, trust_domain: td, code: caller_unknown}
            exp_annotations: {summary: Callers of the class unknown keep being refused as caller_unknown.}
      - {eval_time: 10m, alertname: CorbelCoreShed}
      - eval_time: 20m
        alertname: CorbelCoreShed
        exp_alerts:
          - exp_labels: {severity: critical, instance: busy}
            exp_annotations: {summary: busy is shedding core callers.}
      - eval_time: 20m
        alertname: CorbelCallerShed
        exp_alerts:
          - exp_labels: {severity: warning, caller: flood, limit: share}
            exp_annotations: {summary: flood keeps meeting its share.}
      - eval_time: 20m
        alertname: CorbelCoreSlow
        exp_alerts:
          - exp_labels: {severity: warning, instance: busy}
            exp_annotations: {summary: busy takes over 25 ms for one core request in a hundred.}
      - eval_time: 20m
        alertname: CorbelIssuerKeysUnreachable
        exp_alerts:
          - exp_labels: {severity: warning, iss: gone}
            exp_annotations: {summary: The keys of gone cannot be fetched.}

  - name: a walk, beside a busy service and one that is misconfigured
    interval: 1m
    input_series:
      - {series: 'corbel_caller_distinct_subjects{caller="walker"}', values: 900x10}
      - {series: 'corbel_caller_decisions_total{caller="walker",outcome="denied"}', values: 0+900x10}
      - {series: 'corbel_caller_decisions_total{caller="walker",outcome="allowed"}', values: 0+20x10}
      - {series: 'corbel_caller_distinct_subjects{caller="busy"}', values: 9000x10}
      - {series: 'corbel_caller_decisions_total{caller="busy",outcome="denied"}', values: 0+900x10}
      - {series: 'corbel_caller_decisions_total{caller="busy",outcome="allowed"}', values: 0+90000x10}
      - {series: 'corbel_caller_distinct_subjects{caller="misconfigured"}', values: 3x10}
      - {series: 'corbel_caller_decisions_total{caller="misconfigured",outcome="denied"}', values: 0+900x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: CorbelCallerWalkingTheGraph
        exp_alerts:
          - exp_labels: {severity: warning, caller: walker}
            exp_annotations: {summary: "walker asks about many users, and is mostly denied."}

  # Time starts at zero here. An SVID that is renewed is always an hour from its end.
  - name: certificates
    interval: 1h
    input_series:
      - {series: 'corbel_svid_expiry_timestamp_seconds{instance="ending"}', values: 864000x30}
      - {series: 'corbel_svid_expiry_timestamp_seconds{instance="lasting"}', values: 31536000x30}
      - {series: 'corbel_svid_expiry_timestamp_seconds{instance="renewed"}', values: 3600+3600x30}
      - {series: 'corbel_svid_expiry_timestamp_seconds{instance="stuck"}', values: 3600+3600x23 90600x6}
      - {series: 'corbel_client_svid_expiry_timestamp_seconds{instance="a",spiffe_id="ending"}', values: 864000x30}
      - {series: 'corbel_client_svid_expiry_timestamp_seconds{instance="a",spiffe_id="renewed"}', values: 3600+3600x30}
      - {series: 'corbel_client_svid_expiry_timestamp_seconds{instance="a",spiffe_id="retired"}', values: 3600x30}
      - {series: 'corbel_client_svid_expiry_timestamp_seconds{instance="a",spiffe_id="moved"}', values: 864000x30}
      - {series: 'corbel_client_svid_expiry_timestamp_seconds{instance="b",spiffe_id="moved"}', values: 31536000x30}
      - {series: 'corbel_ca_expiry_timestamp_seconds{job="ending",serial="1"}', values: 864000x30}
      - {series: 'corbel_ca_expiry_timestamp_seconds{job="rotated",serial="1"}', values: 864000x30}
      - {series: 'corbel_ca_expiry_timestamp_seconds{job="rotated",serial="2"}', values: 31536000x30}
    alert_rule_test:
      - eval_time: 25h
        alertname: CorbelNodeSVIDExpiring
        exp_alerts:
          - exp_labels: {severity: warning, instance: ending}
            exp_annotations: {summary: The SVID of ending expires soon.}
          - exp_labels: {severity: warning, instance: stuck}
            exp_annotations: {summary: The SVID of stuck expires soon.}
      - eval_time: 25h
        alertname: CorbelClientSVIDExpiring
        exp_alerts:
          - exp_labels: {severity: warning, spiffe_id: ending}
            exp_annotations: {summary: The SVID of ending expires within two weeks.}
      - eval_time: 25h
        alertname: CorbelCAExpiring
        exp_alerts:
          - exp_labels: {severity: warning, job: ending}
            exp_annotations: {summary: The newest trusted root expires within 90 days.}
