import java.nio.charset.StandardCharsets;
import java.util.List;
import org.apache.beam.model.expansion.v1.ExpansionApi;
import org.apache.beam.model.expansion.v1.ExpansionServiceGrpc;
import org.apache.beam.model.pipeline.v1.ExternalTransforms.SchemaTransformPayload;
import org.apache.beam.model.pipeline.v1.SchemaApi;
import org.apache.beam.sdk.Pipeline;
import org.apache.beam.sdk.coders.RowCoder;
import org.apache.beam.sdk.io.TextIO;
import org.apache.beam.sdk.options.PipelineOptionsFactory;
import org.apache.beam.sdk.schemas.Schema;
import org.apache.beam.sdk.schemas.SchemaTranslation;
import org.apache.beam.sdk.transforms.MapElements;
import org.apache.beam.sdk.transforms.Redistribute;
import org.apache.beam.sdk.util.CoderUtils;
import org.apache.beam.sdk.util.construction.External;
import org.apache.beam.sdk.values.PCollection;
import org.apache.beam.sdk.values.Row;
import org.apache.beam.sdk.values.TypeDescriptors;
import org.apache.beam.vendor.grpc.v1p69p0.com.google.protobuf.ByteString;
import org.apache.beam.vendor.grpc.v1p69p0.io.grpc.ManagedChannel;
import org.apache.beam.vendor.grpc.v1p69p0.io.grpc.ManagedChannelBuilder;

/** `Score SERVICE FIRST SECOND INPUT OUTPUT OPTION…`: two plugins with a Redistribute between them, from Beam's Java SDK. */
public final class Score {
    private static final String IDENTIFIER = "beam:schematransform:dofn:wasm_dofn:v1";

    private Score() {}

    public static void main(String[] arguments) throws Exception {
        String service = arguments[0];
        String[] options = List.of(arguments).subList(5, arguments.length).toArray(String[]::new);
        Pipeline pipeline = Pipeline.create(PipelineOptionsFactory.fromArgs(options).create());
        Schema config = discover(service);
        Row first = Row.withSchema(config).withFieldValue("plugin", arguments[1]).withFieldValue("name", "Score").build();
        Row second = Row.fromRow(first)
                .withFieldValue("plugin", arguments[2])
                .withFieldValue("name", "Copy")
                .withFieldValue("after_shuffle", "Spread")
                .build();

        PCollection<Row> scores = plugin(pipeline.apply(TextIO.read().from(arguments[3])), first, service);
        plugin(scores.apply(Redistribute.arbitrarily()), second, service)
                .apply(MapElements.into(TypeDescriptors.strings())
                        .via((Row row) -> new String(row.getBytes("value"), StandardCharsets.UTF_8)))
                .apply(TextIO.write().to(arguments[4]).withoutSharding());
        System.exit(pipeline.run().waitUntilFinish().toString().equals("DONE") ? 0 : 1);
    }

    private static Schema discover(String service) {
        ManagedChannel channel = ManagedChannelBuilder.forTarget(service).usePlaintext().build();
        SchemaApi.Schema schema = ExpansionServiceGrpc.newBlockingStub(channel)
                .discoverSchemaTransform(ExpansionApi.DiscoverSchemaTransformRequest.getDefaultInstance())
                .getSchemaTransformConfigsOrThrow(IDENTIFIER)
                .getConfigSchema();
        channel.shutdown();
        return SchemaTranslation.schemaFromProto(schema);
    }

    private static <T> PCollection<Row> plugin(PCollection<T> input, Row config, String service) throws Exception {
        byte[] payload = SchemaTransformPayload.newBuilder()
                .setIdentifier(IDENTIFIER)
                .setConfigurationSchema(SchemaTranslation.schemaToProto(config.getSchema(), true))
                .setConfigurationRow(ByteString.copyFrom(CoderUtils.encodeToByteArray(RowCoder.of(config.getSchema()), config)))
                .build()
                .toByteArray();
        String urn = "beam:expansion:payload:schematransform:v1";
        return input.apply(config.getString("name"), External.<PCollection<T>, Row>of(urn, payload, service));
    }
}
