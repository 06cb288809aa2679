groups:
  - name: saccade
    rules:
      - alert: SaccadeNotReady
        expr: saccade_ready == 0 or up{job="saccade"} == 0
        for: 5m
      - alert: SaccadeCannotLoadModel
        expr: saccade_models_failing > 0
        for: 5m
      - alert: SaccadeFailsOrRefusesRequests
        expr: >
          sum by (instance) (rate(saccade_requests_total{route=~".*(infer|predict|invo).*", status=~"5.."}[5m]))
          / sum by (instance) (rate(saccade_requests_total{route=~".*(infer|predict|invo).*"}[5m])) > 0.01
        for: 10m
      - alert: SaccadeQueueIsSlow
        expr: histogram_quantile(0.95, rate(saccade_stage_duration_seconds_bucket{stage="queue"}[5m])) > 1
        for: 10m
      - alert: SaccadeMemoryIsShort
        expr: saccade_memory_live_bytes / saccade_memory_limit_bytes > 0.9
        for: 10m
