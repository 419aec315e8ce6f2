import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.opentelemetry.api.common.AttributeKey;
import io.opentelemetry.api.common.Attributes;
import io.opentelemetry.api.trace.propagation.W3CTraceContextPropagator;
import io.opentelemetry.context.propagation.ContextPropagators;
import io.opentelemetry.exporter.otlp.http.trace.OtlpHttpSpanExporter;
import io.opentelemetry.instrumentation.kafkaclients.v2_6.KafkaTelemetry;
import io.opentelemetry.sdk.OpenTelemetrySdk;
import io.opentelemetry.sdk.resources.Resource;
import io.opentelemetry.sdk.trace.SdkTracerProvider;
import io.opentelemetry.sdk.trace.export.BatchSpanProcessor;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * Kafka's own Java client, as the other end for the tests. It answers each line of JSON with one. A command with
 * `traces`, the URL of an OTLP receiver, runs under OpenTelemetry's instrumentation.
 */
public final class Client {
    private static final ObjectMapper JSON = new ObjectMapper();

    private final String servers;
    private final Admin admin;

    private Client(String servers) {
        this.servers = servers;
        admin = Admin.create(Map.<String, Object>of("bootstrap.servers", servers));
    }

    public static void main(String[] args) throws Exception {
        var client = new Client(args[0]);
        var out = new PrintStream(System.out, true, UTF_8);
        var lines = new BufferedReader(new InputStreamReader(System.in, UTF_8));
        try {
            for (String line; (line = lines.readLine()) != null; ) {
                out.println(JSON.writeValueAsString(client.answer(JSON.readTree(line))));
            }
        } finally {
            client.admin.close(Duration.ZERO);
        }
    }

    private Object answer(JsonNode command) throws Exception {
        String name = command.path("name").asText();
        return switch (command.get("do").asText()) {
            case "create" -> {
                var topic = new NewTopic(name, command.get("partitions").asInt(), (short) 1).configs(settings(command));
                yield admin.createTopics(List.of(topic)).all().get();
            }
            case "produce" -> produce(name, command);
            case "read" -> read(name, command);
            case "committed" -> {
                var offsets = admin.listConsumerGroupOffsets(name).partitionsToOffsetAndMetadata().get();
                yield offsets.values().stream().mapToLong(offset -> offset == null ? 0 : offset.offset()).sum();
            }
            default -> throw new IllegalArgumentException(command.toString());
        };
    }

    private static Map<String, String> settings(JsonNode command) {
        var settings = new HashMap<String, String>();
        command.path("config").properties().forEach(entry -> settings.put(entry.getKey(), entry.getValue().asText()));
        return settings;
    }

    private Map<String, Object> clientSettings(JsonNode command) {
        var settings = new HashMap<String, Object>(settings(command));
        settings.put("bootstrap.servers", servers);
        return settings;
    }

    private static OpenTelemetrySdk telemetry(JsonNode command, String service) {
        var resource = Resource.create(Attributes.of(AttributeKey.stringKey("service.name"), service));
        var tracers = SdkTracerProvider.builder().setResource(resource);
        if (command.has("traces")) {
            var exporter = OtlpHttpSpanExporter.builder().setEndpoint(command.get("traces").asText() + "/v1/traces");
            tracers.addSpanProcessor(BatchSpanProcessor.builder(exporter.build()).build());
        }
        var propagators = ContextPropagators.create(W3CTraceContextPropagator.getInstance());
        return OpenTelemetrySdk.builder().setTracerProvider(tracers.build()).setPropagators(propagators).build();
    }

    private static byte[] bytes(JsonNode text) {
        return text.isTextual() ? text.asText().getBytes(UTF_8) : null;
    }

    private static String text(byte[] bytes) {
        return bytes == null ? null : new String(bytes, UTF_8);
    }

    /** With a `transactional.id`, it commits, or aborts if told to. */
    private Object produce(String topic, JsonNode command) throws Exception {
        var serializer = new ByteArraySerializer();
        try (var sdk = telemetry(command, "producer");
                var plain = new KafkaProducer<>(clientSettings(command), serializer, serializer)) {
            Producer<byte[], byte[]> producer = command.has("traces") ? KafkaTelemetry.create(sdk).wrap(plain) : plain;
            boolean isTransaction = command.path("config").has("transactional.id");
            if (isTransaction) {
                producer.initTransactions();
                producer.beginTransaction();
            }
            var sent = new ArrayList<Future<?>>();
            for (JsonNode given : command.get("records")) {
                Integer partition = given.has("partition") ? given.get("partition").asInt() : null;
                Long time = given.has("timestamp") ? given.get("timestamp").asLong() : null;
                var record = new ProducerRecord<>(topic, partition, time, bytes(given.path("key")), bytes(given.path("value")));
                given.path("headers").forEach(header -> record.headers().add(header.get(0).asText(), bytes(header.get(1))));
                sent.add(producer.send(record));
            }
            producer.flush();
            for (Future<?> each : sent) {
                each.get();
            }
            if (command.path("abort").asBoolean()) {
                producer.abortTransaction();
            } else if (isTransaction) {
                producer.commitTransaction();
            }
            return sent.size();
        }
    }

    /** All that is committed in a topic, with each partition in order. */
    private ArrayNode read(String topic, JsonNode command) {
        var settings = clientSettings(command);
        settings.putAll(Map.of("isolation.level", "read_committed", "max.poll.records", 10_000, "fetch.max.wait.ms", 20));
        var deserializer = new ByteArrayDeserializer();
        try (var sdk = telemetry(command, "consumer");
                var plain = new KafkaConsumer<>(settings, deserializer, deserializer)) {
            Consumer<byte[], byte[]> consumer = command.has("traces") ? KafkaTelemetry.create(sdk).wrap(plain) : plain;
            var partitions = consumer.partitionsFor(topic).stream().map(it -> new TopicPartition(topic, it.partition())).toList();
            consumer.assign(partitions);
            consumer.seekToBeginning(partitions);
            var ends = consumer.endOffsets(partitions);
            ArrayNode records = JSON.createArrayNode();
            while (partitions.stream().anyMatch(partition -> consumer.position(partition) < ends.get(partition))) {
                for (var record : consumer.poll(Duration.ofMillis(50))) {
                    describe(record, records.addObject());
                }
            }
            return records;
        }
    }

    private static void describe(ConsumerRecord<byte[], byte[]> record, ObjectNode out) {
        out.put("partition", record.partition()).put("timestamp", record.timestamp());
        ArrayNode headers = out.put("key", text(record.key())).put("value", text(record.value())).putArray("headers");
        record.headers().forEach(header -> headers.addArray().add(header.key()).add(text(header.value())));
    }
}
