import static java.nio.charset.StandardCharsets.UTF_8;

import io.opentelemetry.api.trace.Span;
import io.opentelemetry.api.trace.SpanKind;
import io.opentelemetry.api.trace.Tracer;
import io.opentelemetry.api.trace.propagation.W3CTraceContextPropagator;
import io.opentelemetry.context.Context;
import io.opentelemetry.exporter.otlp.trace.OtlpGrpcSpanExporter;
import io.opentelemetry.sdk.trace.SdkTracerProvider;
import io.opentelemetry.sdk.trace.export.BatchSpanProcessor;
import io.opentelemetry.sdk.trace.samplers.Sampler;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.processor.api.ContextualFixedKeyProcessor;
import org.apache.kafka.streams.processor.api.FixedKeyRecord;

/**
 * Scores from topic to topic with Kafka Streams. Its arguments are the servers, the input, the output, which also names its
 * group, its guarantee and, to trace 1%, an OTLP endpoint. It traces by hand, which costs far less than the agent does.
 */
public final class Streams {
    private Streams() {}

    public static void main(String[] args) {
        var settings = new Properties();
        settings.put("bootstrap.servers", args[0]);
        settings.put("application.id", args[2]);
        settings.put("processing.guarantee", args[3]);
        settings.put("num.stream.threads", Runtime.getRuntime().availableProcessors());
        settings.put("commit.interval.ms", 1_000);
        settings.put("consumer.max.poll.records", 10_000);
        settings.put("consumer.receive.buffer.bytes", -1);
        settings.put("buffered.records.per.partition", 20_000);
        settings.put("producer.batch.size", 512 << 10);
        settings.put("producer.linger.ms", 20);
        settings.put("producer.send.buffer.bytes", -1);
        settings.put("enable.metrics.push", false);

        var tracers = SdkTracerProvider.builder().setSampler(Sampler.parentBased(Sampler.traceIdRatioBased(0.01)));
        if (args.length > 4) {
            var exporter = OtlpGrpcSpanExporter.builder().setEndpoint(args[4]).build();
            tracers.addSpanProcessor(BatchSpanProcessor.builder(exporter).setMaxQueueSize(1 << 17).build());
        }
        var provider = tracers.build();
        Tracer tracer = args.length > 4 ? provider.get("score") : null;

        var builder = new StreamsBuilder();
        var bytes = Serdes.ByteArray();
        builder.stream(args[1], Consumed.with(bytes, bytes)).processValues(() -> new Score(tracer)).to(args[2], Produced.with(bytes, bytes));
        var streams = new KafkaStreams(builder.build(), settings);
        Runtime.getRuntime().addShutdownHook(new Thread(() -> {
            streams.close();
            provider.close();
            Runtime.getRuntime().halt(0);
        }));
        streams.start();
    }

    private static final class Score extends ContextualFixedKeyProcessor<byte[], byte[], byte[]> {
        private final Tracer tracer;
        private Scorer scorer;

        Score(Tracer tracer) {
            this.tracer = tracer;
        }

        @Override
        public void process(FixedKeyRecord<byte[], byte[]> record) {
            Span span = tracer == null ? Span.getInvalid() : tracer.spanBuilder("Score").setSpanKind(SpanKind.CONSUMER).startSpan();
            if (span.isRecording()) {
                W3CTraceContextPropagator.getInstance()
                        .inject(Context.root().with(span), record.headers(), (to, name, value) -> to.add(name, value.getBytes(UTF_8)));
            }
            try {
                scorer = scorer == null ? new Scorer() : scorer;
                context().forward(record.withValue(scorer.score(record.value())));
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            } finally {
                span.end();
            }
        }
    }
}
