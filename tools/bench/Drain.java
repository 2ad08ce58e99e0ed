import io.debezium.embedded.Connect;
import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.ChangeEventFormat;
import java.util.Properties;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicLong;

/** Runs Debezium's MySQL connector until it has given so many records, and discards them unserialized. */
public class Drain {
    public static void main(String[] args) throws Exception {
        Properties settings = new Properties();
        String[][] pairs = {
            {"name", "bench"}, {"topic.prefix", "bench"},
            {"connector.class", "io.debezium.connector.mysql.MySqlConnector"},
            {"database.hostname", "127.0.0.1"}, {"database.port", args[0]}, {"database.user", "root"},
            {"database.server.id", "18889"}, {"database.connectionTimeZone", "UTC"},
            {"table.include.list", "bench.accounts"}, {"include.schema.changes", "false"},
            {"offset.storage.file.filename", args[1] + "/offsets"},
            {"schema.history.internal", "io.debezium.storage.file.history.FileSchemaHistory"},
            {"schema.history.internal.file.filename", args[1] + "/schemas"},
            // The manual's settings for throughput.
            {"max.batch.size", "8192"}, {"max.queue.size", "65536"}, {"poll.interval.ms", "10"},
        };
        for (String[] pair : pairs) {
            settings.setProperty(pair[0], pair[1]);
        }
        AtomicLong left = new AtomicLong(Long.parseLong(args[2]));
        CountDownLatch done = new CountDownLatch(1);
        DebeziumEngine<?> engine = DebeziumEngine.create(ChangeEventFormat.of(Connect.class)).using(settings)
            .notifying((records, committer) -> {
                committer.markProcessed(records.get(records.size() - 1));
                committer.markBatchFinished();
                if (left.addAndGet(-records.size()) <= 0) {
                    done.countDown();
                }
            })
            .using((boolean succeeded, String message, Throwable error) -> {
                if (!succeeded) {
                    System.err.println(message);
                    Runtime.getRuntime().halt(1);
                }
            }).build();
        long began = System.nanoTime();
        new Thread(engine).start();
        done.await();
        double seconds = (System.nanoTime() - began) / 1e9;
        engine.close();
        System.out.println(seconds);
        System.exit(0);
    }
}
