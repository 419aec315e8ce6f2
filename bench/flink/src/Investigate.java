import java.io.IOException;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichMapFunction;

/** A {@link Scorer} for each task. */
final class Investigate extends RichMapFunction<byte[], byte[]> {
    private static final long serialVersionUID = 1;

    private transient Scorer scorer;

    @Override
    public void open(OpenContext context) throws IOException {
        scorer = new Scorer();
    }

    @Override
    public byte[] map(byte[] transaction) throws IOException {
        return scorer.score(transaction);
    }
}
