# Prometheus alert rules. docs/monitoring.md says what to do about each.
groups:
  - name: cdcd
    rules:
      # A pipeline is expected for a week after it last reported.
      - alert: CdcdDown
        expr: |
          (group by (pipeline) (last_over_time(cdcd_lag_seconds[7d])) unless on (pipeline) cdcd_lag_seconds)
          or absent_over_time(cdcd_lag_seconds[7d])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No cdcd process is reporting{{ with $labels.pipeline }} for {{ . }}{{ end }}."
      # A process that only captures does not report cdcd_sink_readable.
      - alert: CdcdApplyDown
        expr: |
          (group by (pipeline) (last_over_time(cdcd_sink_readable[7d])) unless on (pipeline) cdcd_sink_readable)
          and on (pipeline) cdcd_lag_seconds
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} is captured to Kafka, but no process applies it."
      - alert: CdcdTableStopped
        expr: max by (pipeline, source, table) (cdcd_table_state{state="stopped"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ with $labels.source }}{{ . }}/{{ end }}{{ $labels.table }} is stopped. cdcd status gives the cause and the fix."
      # A process that starts while the sink is down cannot know the expiry, so the last one reported stands in.
      - alert: CdcdPositionExpiring
        expr: |
          (
            min by (pipeline) (cdcd_position_expires_seconds)
            or (
              last_over_time((min by (pipeline) (cdcd_position_expires_seconds) + time())[7d:5m]) - time()
              and on (pipeline) cdcd_sink_readable == 0
            )
          ) < 86400
          and on (pipeline) (cdcd_lag_seconds > 600 or cdcd_table_lag_seconds > 600)
        labels: {severity: critical}
        annotations:
          summary: The log drops the position of {{ $labels.pipeline }} within a day. Lengthen its retention, or days will be lost.
      - alert: CdcdInterrupted
        expr: cdcd_interrupted == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} cannot reach a server. The status page and the log name it."
      - alert: CdcdLagging
        expr: max by (pipeline) (cdcd_lag_seconds) > 300
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} is {{ $value | humanizeDuration }} behind the source."
      # While the whole pipeline lags, one alert is enough.
      - alert: CdcdTableLagging
        expr: |
          max by (pipeline, source, table) (
            cdcd_table_lag_seconds and on (pipeline, source, table, target) cdcd_table_state{state="live"} == 1
          ) > 300
          unless on (pipeline) cdcd_lag_seconds > 300
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ with $labels.source }}{{ . }}/{{ end }}{{ $labels.table }} is {{ $value | humanizeDuration }} behind the source. cdcd status gives the cause."
      - alert: CdcdTableWaiting
        expr: max by (pipeline, source, table) (cdcd_table_waiting) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ with $labels.source }}{{ . }}/{{ end }}{{ $labels.table }} waits for another session. cdcd status names it."
      - alert: CdcdContradicted
        expr: max by (pipeline, source, table) (increase(cdcd_table_contradictions_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "The binlog contradicts the history of {{ $labels.table }}. Find what writes unlogged, or to the history."
      - alert: CdcdNewGap
        expr: max by (pipeline, source, table) (delta(cdcd_table_gaps[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ with $labels.source }}{{ . }}/{{ end }}{{ $labels.table }} has new approximate days. See cdcd.gaps."
