import java.io.IOException;
import java.util.List;
import org.apache.beam.fn.harness.ExternalWorkerService;
import org.apache.beam.sdk.expansion.service.ExpansionServer;
import org.apache.beam.sdk.expansion.service.ExpansionService;
import org.apache.beam.sdk.expansion.service.ExpansionServiceOptions;
import org.apache.beam.sdk.options.PipelineOptionsFactory;
import org.apache.beam.sdk.options.PortablePipelineOptions;
import org.apache.beam.sdk.transforms.DoFn;
import org.apache.beam.sdk.transforms.PTransform;
import org.apache.beam.sdk.transforms.ParDo;
import org.apache.beam.sdk.values.PCollection;

/** The score step, and an expansion service with workers of Beam's Java SDK for it, until standard input ends. */
public final class Worker extends PTransform<PCollection<byte[]>, PCollection<byte[]>> {
    private static final long serialVersionUID = 1;

    @Override
    public PCollection<byte[]> expand(PCollection<byte[]> transactions) {
        return transactions.apply(ParDo.of(new Score()));
    }

    static final class Score extends DoFn<byte[], byte[]> {
        private static final long serialVersionUID = 1;

        private transient Scorer scorer;

        @Setup
        public void setUp() throws IOException {
            scorer = new Scorer();
        }

        @ProcessElement
        public void process(@Element byte[] transaction, OutputReceiver<byte[]> out) throws IOException {
            out.output(scorer.score(transaction));
        }
    }

    public static void main(String[] arguments) throws Exception {
        ExpansionServiceOptions options =
                PipelineOptionsFactory.fromArgs("--javaClassLookupAllowlistFile=*").as(ExpansionServiceOptions.class);
        PortablePipelineOptions environment = options.as(PortablePipelineOptions.class);
        environment.setDefaultEnvironmentType("EXTERNAL");
        environment.setDefaultEnvironmentConfig(new ExternalWorkerService(options).start().getApiServiceDescriptor().getUrl());
        environment.setFilesToStage(List.of());
        ExpansionServer server = ExpansionServer.create(new ExpansionService(options), "127.0.0.1", 0);
        System.out.println("ready 127.0.0.1:" + server.getPort());
        System.in.readAllBytes();
        System.exit(0);
    }
}
