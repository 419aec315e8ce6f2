// Package jaeger pins the Jaeger that the tests send traces to. It has no code of its own.
//
//	go build -buildvcs=false -o FILE github.com/jaegertracing/jaeger/cmd/all-in-one
//
// It also traces itself, to port 4317 of localhost, unless it is run with OTEL_TRACES_SAMPLER=always_off.
package jaeger
