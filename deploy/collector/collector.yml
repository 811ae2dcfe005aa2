# For the OpenTelemetry Collector's contrib build: otelcol-contrib --config collector.yml
#
# Tail sampling needs all of a trace's spans in one collector, so point the whole fleet at this one.

receivers:
  otlp:
    protocols:
      http:
        endpoint: ${env:OTLP_BIND:-127.0.0.1:4318}
  prometheus: # use this or deploy/prometheus/prometheus.yml: with both, everything is counted twice
    config:
      scrape_configs:
        - job_name: surgegate
          scrape_interval: 5s
          authorization:
            credentials: ${env:SURGEGATE_METRICS_TOKEN}
          static_configs:
            - targets: ["${env:SURGEGATE_ADDRESS:-127.0.0.1:8000}"]
  filelog:
    include: ["${env:SURGEGATE_LOGS:-/var/log/surgegate}/*.log"]
    operators:
      - type: json_parser
        if: body startsWith "{" # gunicorn's master writes plain lines
        severity:
          parse_from: attributes.level
        timestamp:
          parse_from: attributes.time
          layout_type: gotime
          layout: "2006-01-02T15:04:05.000-07:00"
      - type: trace_parser
        if: attributes.trace_id != nil
        trace_id:
          parse_from: attributes.trace_id
        span_id:
          parse_from: attributes.span_id

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 512
  resource: # spans bring their own; logs and scrapes get these
    attributes:
      - {action: insert, key: service.name, value: surgegate}
      - {action: insert, key: tenant.id, value: "${env:SURGEGATE_TENANT:-default}"}
  transform/tenant_label:
    metric_statements:
      - context: datapoint
        statements:
          - set(attributes["tenant"], resource.attributes["tenant.id"])
  tail_sampling:
    decision_wait: 20s # longer than an order's retries in the queue
    policies:
      - name: faults
        type: status_code
        status_code: {status_codes: [ERROR]}
      - name: slow
        type: latency
        latency: {threshold_ms: 800}
      - name: under-protection
        type: string_attribute
        string_attribute: {key: surgegate.circuit_state, values: [degraded, half-open, open]}
      - name: a-share-of-the-rest
        type: probabilistic
        probabilistic: {sampling_percentage: 25}
  batch: {}

exporters:
  otlp/jaeger:
    endpoint: ${env:JAEGER_ADDRESS:-127.0.0.1:4317}
    tls: {insecure: true}
  prometheusremotewrite: # Prometheus needs --web.enable-remote-write-receiver
    endpoint: ${env:PROMETHEUS_URL:-http://127.0.0.1:9090}/api/v1/write
  otlphttp/loki:
    endpoint: ${env:LOKI_URL:-http://127.0.0.1:3100}/otlp

service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter, resource, tail_sampling, batch]
      exporters: [otlp/jaeger]
    metrics:
      receivers: [prometheus]
      processors: [memory_limiter, resource, transform/tenant_label, batch]
      exporters: [prometheusremotewrite]
    logs:
      receivers: [filelog]
      processors: [memory_limiter, resource, batch]
      exporters: [otlphttp/loki]
