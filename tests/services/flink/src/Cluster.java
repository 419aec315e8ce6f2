import java.io.IOException;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import org.apache.beam.model.pipeline.v1.RunnerApi;
import org.apache.beam.runners.flink.FlinkJobInvoker;
import org.apache.beam.runners.flink.FlinkJobServerDriver;
import org.apache.beam.runners.flink.FlinkJobServerDriver.FlinkServerConfiguration;
import org.apache.beam.runners.flink.FlinkPipelineOptions;
import org.apache.beam.runners.flink.FlinkPipelineRunner;
import org.apache.beam.runners.jobsubmission.JobInvocation;
import org.apache.beam.runners.jobsubmission.PortablePipelineRunner;
import org.apache.beam.sdk.io.FileSystems;
import org.apache.beam.sdk.options.PipelineOptionsFactory;
import org.apache.beam.vendor.guava.v32_1_2_jre.com.google.common.util.concurrent.ListeningExecutorService;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.GlobalConfiguration;
import org.apache.flink.configuration.RestOptions;
import org.apache.flink.runtime.entrypoint.StandaloneSessionClusterEntrypoint;
import org.apache.flink.runtime.taskexecutor.TaskManagerRunner;

/**
 * `Cluster FOLDER PORT`: Flink's job manager and Beam's job server, with two task managers in processes of their own.
 * The folder has Flink's `config.yaml`. The job server listens once both task managers have joined.
 */
public final class Cluster {
    private static final int TASK_MANAGERS = 2;

    private Cluster() {}

    public static void main(String[] arguments) throws Exception {
        String folder = arguments[0];
        Configuration settings = GlobalConfiguration.loadConfiguration(folder);
        List<Process> taskManagers = new ArrayList<>();
        for (int count = 0; count < TASK_MANAGERS; count++) {
            taskManagers.add(startTaskManager(folder));
        }
        new StandaloneSessionClusterEntrypoint(settings).startCluster();
        String master = "127.0.0.1:" + settings.get(RestOptions.PORT);
        while (!overview(master).contains("\"taskmanagers\":" + TASK_MANAGERS)) {
            if (!taskManagers.stream().allMatch(Process::isAlive)) {
                System.exit(1);
            }
            Thread.sleep(100);
        }
        FileSystems.setDefaultPipelineOptions(PipelineOptionsFactory.create());
        String[] options = {
            "--job-host=127.0.0.1", "--job-port=" + arguments[1], "--artifact-port=0", "--expansion-port=0",
            "--flink-master=" + master, "--artifacts-dir=" + folder + "/artifacts",
        };
        FlinkServerConfiguration server = FlinkJobServerDriver.parseArgs(options);
        FlinkJobServerDriver.fromConfig(server, () -> new Invoker(server)).run();
    }

    /** Sends no jars with a job, since the task managers have the same class path. */
    private static final class Invoker extends FlinkJobInvoker {
        Invoker(FlinkServerConfiguration server) {
            super(server);
        }

        @Override
        protected JobInvocation createJobInvocation(
                String id,
                String token,
                ListeningExecutorService executor,
                RunnerApi.Pipeline pipeline,
                FlinkPipelineOptions options,
                PortablePipelineRunner withJars) {
            PortablePipelineRunner runner = new FlinkPipelineRunner(options, null, List.of());
            return super.createJobInvocation(id, token, executor, pipeline, options, runner);
        }
    }

    private static Process startTaskManager(String folder) throws IOException {
        ProcessBuilder builder = new ProcessBuilder(
                ProcessHandle.current().info().command().orElse("java"),
                "-Xmx1g", "-XX:+UseSerialGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
                TaskManager.class.getName(), folder);
        builder.environment().put("CLASSPATH", System.getProperty("java.class.path"));
        return builder.inheritIO().redirectInput(ProcessBuilder.Redirect.PIPE).start();
    }

    private static String overview(String master) {
        try (var reply = URI.create("http://" + master + "/overview").toURL().openStream()) {
            return new String(reply.readAllBytes(), StandardCharsets.UTF_8);
        } catch (IOException notYet) {
            return "";
        }
    }

    /** It ends with its workers when its standard input does, however the cluster has ended. */
    public static final class TaskManager {
        private TaskManager() {}

        public static void main(String[] arguments) throws IOException {
            Configuration settings = GlobalConfiguration.loadConfiguration(arguments[0]);
            new Thread(() -> TaskManagerRunner.runTaskManagerProcessSecurely(settings)).start();
            System.in.readAllBytes();
            ProcessHandle.current().descendants().forEach(ProcessHandle::destroy);
            Runtime.getRuntime().halt(0);
        }
    }
}
