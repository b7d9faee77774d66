# Each alert fires for the instances that are named, and is quiet for the others.
rule_files: [alerts.yml]
tests:
  - name: GloveboxSessionStartsSlow
    interval: 1m
    input_series:
      - series: glovebox_session_start_seconds_bucket{instance="bad",start="cold",le="0.512"}
        values: 0+980x60
      - series: glovebox_session_start_seconds_bucket{instance="bad",start="cold",le="1.024"}
        values: 0+980x60
      - series: glovebox_session_start_seconds_bucket{instance="bad",start="cold",le="2.048"}
        values: 0+1000x60
      - series: glovebox_session_start_seconds_bucket{instance="bad",start="cold",le="+Inf"}
        values: 0+1000x60
      - series: glovebox_session_start_seconds_bucket{instance="good",start="cold",le="0.512"}
        values: 0+995x60
      - series: glovebox_session_start_seconds_bucket{instance="good",start="cold",le="1.024"}
        values: 0+995x60
      - series: glovebox_session_start_seconds_bucket{instance="good",start="cold",le="2.048"}
        values: 0+1000x60
      - series: glovebox_session_start_seconds_bucket{instance="good",start="cold",le="+Inf"}
        values: 0+1000x60
    alert_rule_test:
      - eval_time: 4m
        alertname: GloveboxSessionStartsSlow
        exp_alerts: []
      - eval_time: 30m
        alertname: GloveboxSessionStartsSlow
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad }
            exp_annotations:
              summary: The slowest 1% of sessions take over 1 s to start
              description: Raise sessions.pool, or look for a busy host.

  - name: GloveboxRunStartsSlow
    interval: 1m
    input_series:
      - series: glovebox_run_start_seconds_bucket{instance="bad",start="cold",le="0.512"}
        values: 0+980x60
      - series: glovebox_run_start_seconds_bucket{instance="bad",start="cold",le="1.024"}
        values: 0+980x60
      - series: glovebox_run_start_seconds_bucket{instance="bad",start="cold",le="2.048"}
        values: 0+1000x60
      - series: glovebox_run_start_seconds_bucket{instance="bad",start="cold",le="+Inf"}
        values: 0+1000x60
      - series: glovebox_run_start_seconds_bucket{instance="good",start="cold",le="0.512"}
        values: 0+995x60
      - series: glovebox_run_start_seconds_bucket{instance="good",start="cold",le="1.024"}
        values: 0+995x60
      - series: glovebox_run_start_seconds_bucket{instance="good",start="cold",le="2.048"}
        values: 0+1000x60
      - series: glovebox_run_start_seconds_bucket{instance="good",start="cold",le="+Inf"}
        values: 0+1000x60
    alert_rule_test:
      - eval_time: 4m
        alertname: GloveboxRunStartsSlow
        exp_alerts: []
      - eval_time: 30m
        alertname: GloveboxRunStartsSlow
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad }
            exp_annotations:
              summary: The slowest 1% of runs take over 1 s to start
              description: Raise exec.pool, or add the language to exec.warm.

  - name: GloveboxNetworkDenials
    interval: 1m
    input_series:
      - series: glovebox_network_denied_total{instance="bad",rule="a"}
        values: 0+3x60
      - series: glovebox_network_denied_total{instance="bad",rule="b"}
        values: 0+3x60
      - series: glovebox_network_requests_total{instance="bad"}
        values: 0+1000x60
      - series: glovebox_network_denied_total{instance="good",rule="a"}
        values: 0+4x60
      - series: glovebox_network_requests_total{instance="good"}
        values: 0+1000x60
      - series: glovebox_network_denied_total{instance="idle",rule="a"}
        values: 9x60
      - series: glovebox_network_requests_total{instance="idle"}
        values: 9x60
    alert_rule_test:
      - eval_time: 4m
        alertname: GloveboxNetworkDenials
        exp_alerts: []
      - eval_time: 30m
        alertname: GloveboxNetworkDenials
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad }
            exp_annotations:
              summary: Over 0.5% of requests to the proxy are denied
              description: The rule label of glovebox_network_denied_total says by which rule.

  - name: GloveboxSandboxLeaked
    interval: 1m
    input_series:
      - series: glovebox_sandboxes_leaked{instance="bad"}
        values: 0x24 1x35
      - series: glovebox_sandboxes_leaked{instance="good"}
        values: 0x60
    alert_rule_test:
      - eval_time: 4m
        alertname: GloveboxSandboxLeaked
        exp_alerts: []
      - eval_time: 30m
        alertname: GloveboxSandboxLeaked
        exp_alerts:
          - exp_labels: { severity: critical, instance: bad }
            exp_annotations:
              summary: A sandbox is not reclaimed 30 s after its end
              description: Look below the launcher for a process that cannot be killed.

  - name: GloveboxMessageAuthenticationFailed
    interval: 1m
    input_series:
      - series: glovebox_message_auth_failures_total{instance="bad"}
        values: 0x24 1x35
      - series: glovebox_message_auth_failures_total{instance="good"}
        values: 2x60
    alert_rule_test:
      - eval_time: 4m
        alertname: GloveboxMessageAuthenticationFailed
        exp_alerts: []
      - eval_time: 30m
        alertname: GloveboxMessageAuthenticationFailed
        exp_alerts:
          - exp_labels: { severity: critical, instance: bad }
            exp_annotations:
              summary: Code has sent the host a forged or replayed message
              description: Its run was ended, with the rule host_api.authentication.
      - eval_time: 50m
        alertname: GloveboxMessageAuthenticationFailed
        exp_alerts: []

  - name: GloveboxPoolEmpty
    interval: 1m
    input_series:
      - series: glovebox_pool_ready{instance="bad"}
        values: 0x60
      - series: glovebox_pool_size{instance="bad"}
        values: 2x60
      - series: glovebox_pool_ready{instance="refilling"}
        values: 2x27 0x3 2x29
      - series: glovebox_pool_size{instance="refilling"}
        values: 2x60
      - series: glovebox_pool_ready{instance="without"}
        values: 0x60
      - series: glovebox_pool_size{instance="without"}
        values: 0x60
    alert_rule_test:
      - eval_time: 4m
        alertname: GloveboxPoolEmpty
        exp_alerts: []
      - eval_time: 30m
        alertname: GloveboxPoolEmpty
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad }
            exp_annotations:
              summary: No browser is warm
              description: Sessions start cold. Raise sessions.pool, or look in the log for failed starts.

  - name: GloveboxAuditLogUnwritable
    interval: 1m
    input_series:
      - series: glovebox_audit_writable{instance="bad"}
        values: 1x24 0x35
      - series: glovebox_audit_writable{instance="good"}
        values: 1x60
    alert_rule_test:
      - eval_time: 4m
        alertname: GloveboxAuditLogUnwritable
        exp_alerts: []
      - eval_time: 30m
        alertname: GloveboxAuditLogUnwritable
        exp_alerts:
          - exp_labels: { severity: critical, instance: bad }
            exp_annotations:
              summary: The audit log cannot be written
              description: Check the space and the permissions of its disk.

  - name: GloveboxDatabaseUnreachable
    interval: 1m
    input_series:
      - series: glovebox_database_reachable{instance="bad"}
        values: 1 1 0x9
      - series: glovebox_database_reachable{instance="brief"}
        values: 1x3 0 1x6
    alert_rule_test:
      - eval_time: 2m
        alertname: GloveboxDatabaseUnreachable
        exp_alerts: []
      - eval_time: 4m
        alertname: GloveboxDatabaseUnreachable
        exp_alerts:
          - exp_labels: { severity: critical, instance: bad }
            exp_annotations:
              summary: A node cannot reach PostgreSQL
              description: It takes no new work until it can.

  - name: GloveboxArchiveBehind
    interval: 1m
    input_series:
      - series: glovebox_archive_backlog{instance="bad"}
        values: 1+1x20
      - series: glovebox_archive_backlog{instance="busy"}
        values: 2x5 0 3x5 0 1x7
    alert_rule_test:
      - eval_time: 9m
        alertname: GloveboxArchiveBehind
        exp_alerts: []
      - eval_time: 15m
        alertname: GloveboxArchiveBehind
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad }
            exp_annotations:
              summary: Ended sessions' files are not reaching blob storage
              description: They are on this node alone. The server's log says why.

  - name: GloveboxPolicyRefused
    interval: 1m
    input_series:
      - series: glovebox_policy_reloads_total{instance="bad",outcome="refused"}
        values: 0x24 1x35
      - series: glovebox_policy_reloads_total{instance="first",outcome="refused"}
        values: _x25 1x35
      - series: glovebox_policy_reloads_total{instance="good",outcome="refused"}
        values: 0x60
      - series: glovebox_policy_reloads_total{instance="good",outcome="applied"}
        values: 0+1x60
    alert_rule_test:
      - eval_time: 4m
        alertname: GloveboxPolicyRefused
        exp_alerts: []
      - eval_time: 30m
        alertname: GloveboxPolicyRefused
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad, outcome: refused }
            exp_annotations:
              summary: A changed policy was refused
              description: The server's log says what is wrong with it.
          - exp_labels: { severity: warning, instance: first, outcome: refused }
            exp_annotations:
              summary: A changed policy was refused
              description: The server's log says what is wrong with it.
      - eval_time: 50m
        alertname: GloveboxPolicyRefused
        exp_alerts: []
