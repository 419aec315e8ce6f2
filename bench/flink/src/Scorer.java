import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.StreamReadFeature;
import com.fasterxml.jackson.core.io.SerializedString;
import com.fasterxml.jackson.core.util.ByteArrayBuilder;
import java.io.IOException;

/** Scores one JSON transaction, with Jackson's streaming API: no tree, no reflection. */
final class Scorer {
    private static final SerializedString ID = new SerializedString("id");
    private static final SerializedString ACCOUNT = new SerializedString("account");
    private static final SerializedString SCORE = new SerializedString("score");
    private static final SerializedString TS = new SerializedString("ts");

    private final JsonFactory json;
    private final ByteArrayBuilder line;
    private final JsonGenerator generator;

    Scorer() throws IOException {
        json = JsonFactory.builder().enable(StreamReadFeature.USE_FAST_DOUBLE_PARSER).build();
        line = new ByteArrayBuilder();
        generator = json.createGenerator(line).setRootValueSeparator(null);
    }

    byte[] score(byte[] transaction) throws IOException {
        String id = null;
        String account = null;
        String country = null;
        double amount = Double.NaN;
        long ts = Long.MIN_VALUE;
        try (JsonParser parser = json.createParser(transaction)) {
            parser.nextToken();
            for (String field; (field = parser.nextFieldName()) != null; ) {
                parser.nextToken();
                switch (field) {
                    case "id" -> id = parser.getText();
                    case "account" -> account = parser.getText();
                    case "amount" -> amount = parser.getDoubleValue();
                    case "country" -> country = parser.getText();
                    case "ts" -> ts = parser.getLongValue();
                    default -> parser.skipChildren();
                }
            }
        }
        if (id == null || account == null || country == null || Double.isNaN(amount) || ts == Long.MIN_VALUE) {
            throw new IOException("a transaction lacks a field");
        }
        return write(id, account, (long) Math.floor(amount / 100) + (country.equals("US") ? 0 : 20), ts);
    }

    private byte[] write(String id, String account, long score, long ts) throws IOException {
        line.reset();
        generator.writeStartObject();
        generator.writeFieldName(ID);
        generator.writeString(id);
        generator.writeFieldName(ACCOUNT);
        generator.writeString(account);
        generator.writeFieldName(SCORE);
        generator.writeNumber(score);
        generator.writeFieldName(TS);
        generator.writeNumber(ts);
        generator.writeEndObject();
        generator.flush();
        return line.toByteArray();
    }
}
