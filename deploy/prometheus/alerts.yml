# Alerts for Glovebox's /metrics. `promtool test rules alerts.test.yml` checks them.
groups:
  - name: glovebox
    rules:
      - alert: GloveboxSessionStartsSlow
        expr: |
          histogram_quantile(0.99,
            sum by (job, instance, le) (rate(glovebox_session_start_seconds_bucket[5m]))) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The slowest 1% of sessions take over 1 s to start
          description: Raise sessions.pool, or look for a busy host.

      - alert: GloveboxRunStartsSlow
        expr: |
          histogram_quantile(0.99,
            sum by (job, instance, le) (rate(glovebox_run_start_seconds_bucket[5m]))) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The slowest 1% of runs take over 1 s to start
          description: Raise exec.pool, or add the language to exec.warm.

      - alert: GloveboxNetworkDenials
        expr: |
          sum by (job, instance) (rate(glovebox_network_denied_total[5m]))
          / sum by (job, instance) (rate(glovebox_network_requests_total[5m])) > 0.005
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Over 0.5% of requests to the proxy are denied
          description: The rule label of glovebox_network_denied_total says by which rule.

      - alert: GloveboxSandboxLeaked
        expr: glovebox_sandboxes_leaked > 0
        labels: { severity: critical }
        annotations:
          summary: A sandbox is not reclaimed 30 s after its end
          description: Look below the launcher for a process that cannot be killed.

      - alert: GloveboxMessageAuthenticationFailed
        expr: increase(glovebox_message_auth_failures_total[15m]) > 0
        labels: { severity: critical }
        annotations:
          summary: Code has sent the host a forged or replayed message
          description: Its run was ended, with the rule host_api.authentication.

      - alert: GloveboxPoolEmpty
        expr: glovebox_pool_ready == 0 and glovebox_pool_size > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: No browser is warm
          description: Sessions start cold. Raise sessions.pool, or look in the log for failed starts.

      - alert: GloveboxAuditLogUnwritable
        expr: glovebox_audit_writable == 0
        labels: { severity: critical }
        annotations:
          summary: The audit log cannot be written
          description: Check the space and the permissions of its disk.

      - alert: GloveboxDatabaseUnreachable
        expr: glovebox_database_reachable == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: A node cannot reach PostgreSQL
          description: It takes no new work until it can.

      - alert: GloveboxArchiveBehind
        expr: glovebox_archive_backlog > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Ended sessions' files are not reaching blob storage
          description: They are on this node alone. The server's log says why.

      # A series may begin at 1, which increase() alone would miss.
      - alert: GloveboxPolicyRefused
        expr: |
          increase(glovebox_policy_reloads_total{outcome="refused"}[15m]) > 0
          or (glovebox_policy_reloads_total{outcome="refused"} > 0
            unless glovebox_policy_reloads_total{outcome="refused"} offset 15m)
        labels: { severity: warning }
        annotations:
          summary: A changed policy was refused
          description: The server's log says what is wrong with it.
