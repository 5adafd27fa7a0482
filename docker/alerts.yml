# Example rules for a Prometheus job named raincast. docs/operations.md says what to do for each.
# Every API process reports the figures of the whole service, hence the max.
groups:
  - name: raincast
    rules:
      - alert: RaincastApiDown
        expr: up{job="raincast"} == 0
        for: 1m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.instance }} does not answer"}
      - alert: RaincastRedisDown
        expr: raincast_redis_up == 0
        for: 1m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.instance }} cannot reach Redis"}
      - alert: RaincastRedisFilling
        expr: max(raincast_redis_memory_bytes / (raincast_redis_memory_limit_bytes > 0)) > 0.8
        for: 5m
        labels: {severity: page}
        annotations: {summary: "Redis uses {{ $value | humanizePercentage }} of its memory"}
      - alert: RaincastNoWorker
        expr: max(raincast_workers) == 0
        for: 1m
        labels: {severity: page}
        annotations: {summary: No worker is alive}
      - alert: RaincastBacklog
        expr: max(raincast_queue_oldest_seconds) > 120
        for: 2m
        labels: {severity: page}
        annotations: {summary: "A job has waited {{ $value | humanizeDuration }}"}
      - alert: RaincastStaleForecast
        expr: max by (region) (raincast_stale) == 1
        for: 1m
        labels: {severity: page}
        annotations: {summary: "The forecast for {{ $labels.region }} is out of date"}
      - alert: RaincastJobSetAside
        expr: max by (region) (raincast_job_set_aside) == 1
        labels: {severity: page}
        annotations: {summary: "No forecast can be made for {{ $labels.region }}"}
      - alert: RaincastUnreadableRegion
        expr: max(raincast_regions_unreadable) > 0
        labels: {severity: page}
        annotations: {summary: "{{ $value }} regions cannot be read"}
      - alert: RaincastWebhookBacklog
        expr: max(raincast_webhook_oldest_seconds) > 300
        labels: {severity: page}
        annotations: {summary: "A warning has waited {{ $value | humanizeDuration }} for the webhook's receiver"}
      - alert: RaincastWarningsFailing
        expr: sum(increase(raincast_warning_failures_total[15m])) > 0
        labels: {severity: page}
        annotations: {summary: Some places are not being assessed}
      - alert: RaincastScansDisbelieved
        expr: sum by (region) (max by (region, fault) (raincast_scans_disbelieved{fault!="blind"})) > 1
        labels: {severity: ticket}
        annotations: {summary: "{{ $value }} of the last scans of {{ $labels.region }} cannot be believed"}
      - alert: RaincastGaugesFading
        expr: max by (region) (raincast_adjustment_strength) < 1
        labels: {severity: ticket}
        annotations: {summary: "Gauge readings for {{ $labels.region }} have stopped"}
      - alert: RaincastScansRefused
        expr: sum by (status) (increase(raincast_scans_refused_total[15m])) > 2
        labels: {severity: ticket}
        annotations: {summary: "Uploads are refused with {{ $labels.status }}"}
      - alert: RaincastArchiveFailing
        expr: >
          sum(increase(raincast_scan_archive_failures_total[15m])) > 0
          or sum(increase(raincast_forecast_archive_failures_total[15m])) > 0
        labels: {severity: ticket}
        annotations: {summary: Scans or forecasts are not being archived}
      - alert: RaincastNearLimit
        expr: raincast_in_flight / raincast_in_flight_limit > 0.8
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.instance }} is near its limit on {{ $labels.kind }}"}
      - alert: RaincastPoorSkill
        expr: >
          max by (region) (raincast_csi{method="model"})
          < 0.8 * (max by (region) (raincast_csi{method="extrapolation"}) > 0.2)
        for: 2h
        labels: {severity: ticket}
        annotations: {summary: "The model does worse than extrapolation in {{ $labels.region }}"}
