# The thresholds are starting points: set them from `ct2serve bench` and your callers' needs.
groups:
  - name: ct2serve
    rules:
      - alert: Ct2serveDown
        expr: up{job="ct2serve"} == 0 or absent(up{job="ct2serve"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The server does not answer Prometheus, or refuses its key.

      - alert: Ct2serveNotReady
        expr: max by (instance) (ct2serve_ready) == 0
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: A start-up model is not loaded, or the temporary folder is full. /ready says which.

      - alert: Ct2serveModelFailed
        # A failed model is tried again, and meanwhile counts as loading.
        expr: |
          max by (instance, model) (max_over_time(ct2serve_model_state{state="failed"}[5m])) == 1
            unless on (instance, model) ct2serve_model_state{state="ready"} == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The model does not load. /v1/models has the cause.

      - alert: Ct2serveErrors
        expr: |
          sum by (instance) (rate(ct2serve_requests_total{status=~"5..", route!~".*/(ready|ping)"}[5m]))
            / sum by (instance) (rate(ct2serve_requests_total{route!~".*/(health|live|ready|ping|metrics)"}[5m]))
            > 0.05
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Over 5% of the requests fail on the server's side. Its log has their ids.

      - alert: Ct2serveRefusing
        expr: |
          sum by (instance) (rate(ct2serve_requests_total{status="429"}[5m]))
            / sum by (instance) (rate(ct2serve_requests_total{route!~".*/(health|live|ready|ping|metrics)"}[5m]))
            > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Over 10% of the requests get 429. The server is full, or a key is past its limit.

      - alert: Ct2serveSlow
        expr: |
          histogram_quantile(0.5, sum by (instance, model, le) (rate(ct2serve_model_request_seconds_bucket[5m]))) > 10
            and on (instance, model) sum by (instance, model) (rate(ct2serve_model_request_seconds_count[5m])) > 0.2
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Under steady traffic, half of the model's callers wait over 10 s.

      - alert: Ct2serveLiveLag
        expr: histogram_quantile(0.95, sum by (instance, model, le) (rate(ct2serve_live_lag_seconds_bucket[5m]))) > 3
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Live texts come over 3 s late. Admit fewer streams, or add cores.

      - alert: Ct2serveOutOfMemory
        expr: |
          sum by (instance, model) (increase(ct2serve_events_total{event="out_of_memory"}[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: Batches run out of memory and are halved. Lower the model's batch limits.

      # Ray's replicas all report the same jobs, hence `max`.
      - alert: Ct2serveJobsWaiting
        expr: max by (instance) (ct2serve_jobs_oldest_queued_seconds) > 3600
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A job is still queued an hour after it was submitted.

      - alert: Ct2serveJobsFailing
        expr: max by (instance) (increase(ct2serve_jobs_ended_total{status="failed"}[30m])) >= 5
        labels: { severity: warning }
        annotations:
          summary: Five jobs or more have failed within 30 minutes. The log has their error codes.

      - alert: Ct2serveJobsNearlyFull
        expr: max by (instance) (ct2serve_jobs_bytes / ct2serve_jobs_limit_bytes) > 0.9
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Jobs take 90% of server.max_jobs_size. Raise it, or lower server.job_lifetime.
