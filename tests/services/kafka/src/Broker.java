import java.util.List;
import kafka.Kafka;
import kafka.tools.StorageTool;

/** Formats the storage that a file of settings names, unless that is done, and then is Apache Kafka's broker. */
public final class Broker {
    private Broker() {}

    public static void main(String[] args) {
        var format = List.of("format", "--ignore-formatted", "--cluster-id", "ZG9mbi10ZXN0cy1rYWZrYQ", "--config", args[0]);
        if (StorageTool.execute(format.toArray(String[]::new), System.err) != 0) {
            System.exit(1);
        }
        Kafka.main(args);
    }
}
