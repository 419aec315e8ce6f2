# OTLP in, on loopback; one OTLP/JSON request a line out. A test may override any key with a second --config.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: 127.0.0.1:${env:COLLECTOR_GRPC_PORT}
      http:
        endpoint: 127.0.0.1:${env:COLLECTOR_HTTP_PORT}

exporters:
  file:
    path: ${env:COLLECTOR_OUTPUT}
    flush_interval: 100ms

service:
  telemetry:
    logs: {level: warn}
    metrics: {level: none} # otherwise the Collector opens a port for its own metrics
  pipelines:
    traces: &to_file
      receivers: [otlp]
      exporters: [file]
    metrics: *to_file
    logs: *to_file
