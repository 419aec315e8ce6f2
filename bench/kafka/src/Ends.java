import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedOutputStream;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.IntStream;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** What stands at the two ends of a measured job. Its arguments are the servers, a command, a topic, and the command's own. */
public final class Ends {
    private static final int PARTITIONS = 4;
    private static final int RATE = 10_000;
    private static final int WARM_SECONDS = 10;
    private static final int TIMED_SECONDS = 15;
    private static final Duration PATIENCE = Duration.ofMinutes(5);

    private final String servers;
    private final String topic;

    private Ends(String servers, String topic) {
        this.servers = servers;
        this.topic = topic;
    }

    public static void main(String[] args) throws Exception {
        var ends = new Ends(args[0], args[2]);
        try (var admin = Admin.create(Map.<String, Object>of("bootstrap.servers", args[0]))) {
            switch (args[1]) {
                case "create" -> admin.createTopics(List.of(new NewTopic(args[2], PARTITIONS, (short) 1))).all().get();
                case "load" -> ends.load(Path.of(args[3]));
                case "await" -> System.out.println(ends.await(admin, Long.parseLong(args[3])));
                case "drain" -> {
                    ends.dump(Path.of(args[3]));
                    admin.deleteTopics(List.of(args[2])).all().get();
                }
                case "copy" -> ends.copy(args[3]);
                case "latency" -> System.out.println(ends.latency(args[3], args[4].getBytes(UTF_8)));
                default -> throw new IllegalArgumentException(args[1]);
            }
        }
    }

    private KafkaProducer<byte[], byte[]> producer(int linger) {
        var settings = Map.<String, Object>of("bootstrap.servers", servers, "linger.ms", linger, "batch.size", linger > 0 ? 256 << 10 : 16 << 10);
        return new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
    }

    private static List<TopicPartition> partitions(String topic) {
        return IntStream.range(0, PARTITIONS).mapToObj(partition -> new TopicPartition(topic, partition)).toList();
    }

    private KafkaConsumer<byte[], byte[]> consumer(String topic, String isolation) {
        var settings = new HashMap<String, Object>(Map.of("bootstrap.servers", servers, "isolation.level", isolation));
        settings.putAll(Map.of("auto.offset.reset", "earliest", "max.poll.records", 10_000, "receive.buffer.bytes", -1));
        var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer());
        consumer.assign(partitions(topic));
        return consumer;
    }

    /** A record for each line, under one of a thousand keys. */
    private void load(Path file) throws Exception {
        try (var producer = producer(50); var lines = Files.newBufferedReader(file)) {
            long count = 0;
            for (String line; (line = lines.readLine()) != null; ) {
                producer.send(new ProducerRecord<>(topic, ("key-" + count++ % 1_000).getBytes(UTF_8), line.getBytes(UTF_8)));
            }
        }
    }

    /** Waits until the group of the topic's name has committed so many records. Gives the seconds in which the topic grew. */
    private double await(Admin admin, long records) throws Exception {
        try (var consumer = consumer(topic, "read_uncommitted")) {
            long deadline = System.nanoTime() + PATIENCE.toNanos();
            long first = 0;
            for (long size = 0; size < records; Thread.sleep(50)) {
                size = consumer.endOffsets(partitions(topic)).values().stream().mapToLong(Long::longValue).sum();
                first = size > 0 && first == 0 ? System.nanoTime() : first;
                check(deadline);
            }
            double seconds = (System.nanoTime() - first) / 1e9;
            for (long committed = 0; committed < records; Thread.sleep(100)) {
                var offsets = admin.listConsumerGroupOffsets(topic).partitionsToOffsetAndMetadata().get();
                committed = offsets.values().stream().mapToLong(offset -> offset.offset()).sum();
                check(deadline);
            }
            return seconds;
        }
    }

    private static void check(long deadline) {
        if (System.nanoTime() > deadline) {
            throw new IllegalStateException("the job did not finish");
        }
    }

    private void dump(Path file) throws Exception {
        try (var consumer = consumer(topic, "read_committed"); var out = new BufferedOutputStream(Files.newOutputStream(file), 1 << 20)) {
            var ends = consumer.endOffsets(partitions(topic));
            while (ends.keySet().stream().anyMatch(partition -> consumer.position(partition) < ends.get(partition))) {
                for (var record : consumer.poll(Duration.ofMillis(100))) {
                    out.write(record.value());
                    out.write('\n');
                }
            }
        }
    }

    /** The plain loop, which sends each record on at once, until it is stopped. */
    private void copy(String output) {
        Runtime.getRuntime().addShutdownHook(new Thread(() -> Runtime.getRuntime().halt(0)));
        try (var consumer = consumer(topic, "read_committed"); var producer = producer(0)) {
            while (true) {
                consumer.poll(Duration.ofSeconds(1)).forEach(it -> producer.send(new ProducerRecord<>(output, it.key(), it.value())));
            }
        }
    }

    /** Sends a value at a steady rate, under the time at which each is due. Gives the 99th percentile of their delays, in ms. */
    private double latency(String output, byte[] value) throws Exception {
        long[] delays = new long[RATE * (WARM_SECONDS + TIMED_SECONDS)];
        try (var consumer = consumer(output, "read_committed"); var producer = producer(0)) {
            long start = System.nanoTime();
            var sender = new Thread(() -> {
                for (int at = 0; at < delays.length; at++) {
                    // Ten at a time, since a thread cannot sleep for much under a millisecond.
                    long due = start + at / 10 * 10 * (1_000_000_000L / RATE);
                    LockSupport.parkNanos(due - System.nanoTime());
                    producer.send(new ProducerRecord<>(topic, ByteBuffer.allocate(12).putInt(at).putLong(due).array(), value));
                }
            });
            sender.start();
            for (int count = 0; count < delays.length; check(start + PATIENCE.toNanos())) {
                for (var record : consumer.poll(Duration.ofSeconds(1))) {
                    var key = ByteBuffer.wrap(record.key());
                    int at = key.getInt();
                    count += delays[at] == 0 ? 1 : 0;
                    delays[at] = System.nanoTime() - key.getLong();
                }
            }
            sender.join();
        }
        long[] timed = Arrays.stream(delays).skip(RATE * WARM_SECONDS).sorted().toArray();
        return timed[timed.length * 99 / 100] / 1e6;
    }
}
