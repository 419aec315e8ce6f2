package main

import (
	"context"
	"os"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/sdk/trace"
)

var traces = os.Getenv("TRACES")

// startTracing exports the client's spans if TRACES is set. The function that it returns flushes them.
func startTracing(service string) func() {
	if traces == "" {
		return func() {}
	}
	background := context.Background()
	exporter := must(otlptracehttp.New(background,
		otlptracehttp.WithEndpointURL("http://"+traces+"/v1/traces"),
		otlptracehttp.WithCompression(otlptracehttp.NoCompression),
	))
	provider := trace.NewTracerProvider(
		// A full queue would otherwise drop spans that a test counts.
		trace.WithBatcher(exporter, trace.WithBlocking()),
		trace.WithSampler(trace.AlwaysSample()),
		trace.WithResource(resource.NewSchemaless(attribute.String("service.name", service))),
	)
	otel.SetTracerProvider(provider)
	return func() {
		check(provider.ForceFlush(background))
		check(provider.Shutdown(background))
	}
}
