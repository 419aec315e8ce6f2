import java.io.IOException;
import java.util.Arrays;
import org.apache.flink.api.common.typeinfo.PrimitiveArrayTypeInfo;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.file.src.reader.StreamFormat;
import org.apache.flink.core.fs.FSDataInputStream;

/**
 * Reads the lines that start in a byte range. Flink's TextLineInputFormat cannot split a file, and decodes each line to
 * a String that Jackson does not need.
 */
final class LineFormat implements StreamFormat<byte[]> {
    private static final long serialVersionUID = 1;

    @Override
    public Reader<byte[]> createReader(Configuration config, FSDataInputStream stream, long fileLength, long splitEnd)
            throws IOException {
        if (stream.getPos() == 0) {
            return new LineReader(stream, splitEnd);
        }
        // The line that holds the byte before this range belongs to the range before.
        stream.seek(stream.getPos() - 1);
        var reader = new LineReader(stream, splitEnd);
        reader.read();
        return reader;
    }

    @Override
    public Reader<byte[]> restoreReader(
            Configuration config, FSDataInputStream stream, long offset, long fileLength, long splitEnd)
            throws IOException {
        stream.seek(offset);
        return createReader(config, stream, fileLength, splitEnd);
    }

    @Override
    public boolean isSplittable() {
        return true;
    }

    @Override
    public TypeInformation<byte[]> getProducedType() {
        return PrimitiveArrayTypeInfo.BYTE_PRIMITIVE_ARRAY_TYPE_INFO;
    }

    private static final class LineReader implements Reader<byte[]> {
        private final FSDataInputStream stream;
        private byte[] buffer = new byte[256 * 1024];
        private int start;
        private int end;
        /** From the start of the next line to the end of the range. */
        private long remaining;

        LineReader(FSDataInputStream stream, long splitEnd) throws IOException {
            this.stream = stream;
            this.remaining = splitEnd - stream.getPos();
        }

        @Override
        public byte[] read() throws IOException {
            while (remaining > 0) {
                for (int at = start; at < end; at++) {
                    if (buffer[at] == '\n') {
                        byte[] line = Arrays.copyOfRange(buffer, start, at);
                        remaining -= line.length + 1;
                        start = at + 1;
                        return line;
                    }
                }
                refill();
            }
            return null;
        }

        private void refill() throws IOException {
            System.arraycopy(buffer, start, buffer, 0, end - start);
            end -= start;
            start = 0;
            if (end == buffer.length) {
                buffer = Arrays.copyOf(buffer, 2 * end);
            }
            int count = stream.read(buffer, end, buffer.length - end);
            if (count <= 0) {
                throw new IOException("a line has no end");
            }
            end += count;
        }

        @Override
        public void close() throws IOException {
            stream.close();
        }
    }
}
