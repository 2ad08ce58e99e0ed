//go:build full

package e2e

import (
	"fmt"
	"io"
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func routes(t *testing.T, newBed func(*testing.T) *bed, test func(b *bed)) {
	t.Parallel()
	t.Run("direct", func(t *testing.T) { t.Parallel(); test(newBed(t)) })
	t.Run("kafka", func(t *testing.T) { t.Parallel(); test(newBed(t).withKafka(1)) })
}

func withOwnServers(t *testing.T) *bed {
	return bedOn(t, ownSource(t), ownWarehouse(t, "wal_level=logical"))
}

// awaitTable waits until a table has a state, and a reason with some text in it or, given "", none.
func (b *bed) awaitTable(table, state, says string) {
	b.Helper()
	reason := "reason IS NULL"
	if says != "" {
		reason = "strpos(reason, " + literal(says) + ") > 0"
	}
	b.await(fmt.Sprintf("SELECT CASE WHEN state = '%s' AND %s THEN 'yes' ELSE concat(state, ': ', reason) END FROM cdcd.tables WHERE source_table = 'app.%s'", state, reason, table), "yes")
}

// healthyGoesOn shows that the table ok takes large and small changes, and completes a day.
func (b *bed) healthyGoesOn() {
	b.Helper()
	b.nextDay()
	for _, rows := range []int{3000, 1} {
		mark := fmt.Sprint(time.Now().UnixNano())
		b.exec(fmt.Sprintf("UPDATE ok SET pad = REPEAT('%s', 8) WHERE id <= %d", mark, rows))
		b.await("SELECT count(*) FROM app.ok_current WHERE pad LIKE '"+mark+"%'", fmt.Sprint(rows))
	}
	b.await("SELECT state, complete_through FROM cdcd.tables WHERE source_table = 'app.ok'", "live|"+b.date(-1))
}

func TestFullNoTableWaitsForAnother(t *testing.T) {
	routes(t, withOwnServers, func(b *bed) {
		b.exec("CREATE TABLE ok (id INT PRIMARY KEY, pad TEXT)", "CREATE TABLE t (id INT PRIMARY KEY, n INT)", "CREATE TABLE big (id INT PRIMARY KEY, n INT, pad CHAR(200))")
		b.fill("ok", 3000, "i, ''")
		b.fill("t", 10, "i, 0")
		b.fill("big", 52_000, "i, 0, REPEAT('p', 200)")
		b.tables("app.ok", "app.t", "app.big")
		daemon := b.start("run")
		b.awaitLive()
		analyst := b.client()
		session := "session " + analyst("SELECT pg_backend_pid()")
		// Real snapshots of the large table would take most of the test's time, so verify judges that one.
		b.unjudged = "big"

		b.Log("a dump")
		dump := b.pg.Program.Beside("pg_dump").Command(b.pg.URL("postgres", b.name))
		out := must(dump.StdoutPipe())
		require.NoError(b, dump.Start())
		must(io.ReadFull(out, make([]byte, 100))) // it has its locks, and lasts until the rest is read
		b.healthyGoesOn()
		b.exec("UPDATE t SET n = 1", "SET binlog_format = STATEMENT", "UPDATE t SET n = 2 WHERE id = 1", "SET binlog_format = ROW")
		b.await("SELECT sum(n) FROM app.t_current", "11") // even a re-read ends
		b.healthyGoesOn()
		must(io.Copy(io.Discard, out))
		require.NoError(b, dump.Wait())
		b.await("SELECT count(*) FROM pg_tables WHERE tablename LIKE '%read%'", "0")

		b.Log("a held lock")
		analyst("BEGIN; LOCK app.t_his")
		b.exec("UPDATE t SET n = 3")
		b.awaitTable("t", "live", session)
		b.healthyGoesOn()
		b.exec("UPDATE t SET n = 4 WHERE id < 5")
		b.healthyGoesOn()
		analyst("COMMIT")
		b.awaitTable("t", "live", "")

		b.Log("a new column under a long query")
		analyst("BEGIN; SELECT FROM app.t_current")
		b.exec("ALTER TABLE t ADD added INT", "UPDATE t SET added = 1")
		b.awaitTable("t", "live", session)
		b.healthyGoesOn()
		b.expect("SET lock_timeout = '20s'; SELECT count(*) FROM app.t_current", "10")
		analyst("COMMIT")
		b.awaitTable("t", "live", "")

		b.Log("a widening, held up in the middle of its build")
		b.superuser(`CREATE FUNCTION public.hold() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN SET LOCAL lock_timeout = 0; PERFORM pg_advisory_xact_lock_shared(1); END';
			CREATE EVENT TRIGGER hold ON ddl_command_start WHEN TAG IN ('CREATE INDEX') EXECUTE FUNCTION public.hold()`)
		b.exec("UPDATE big SET n = 1 WHERE id = 1")
		b.await("SELECT sum(n) FROM app.big_current", "1")
		analyst("SELECT pg_advisory_lock(1)")
		b.exec("ALTER TABLE big MODIFY n BIGINT", "UPDATE big SET n = 1 << 40 WHERE id = 1")
		b.awaitTable("big", "live", "being widened")
		b.await("SELECT count(*) FROM pg_locks WHERE NOT granted", "1")
		b.healthyGoesOn()
		b.expect("SET lock_timeout = 1; SELECT count(*), sum(n) FROM app.big_current", "52000|1")
		analyst("SELECT pg_advisory_unlock(1)")
		b.await("SELECT sum(n) FROM app.big_current", fmt.Sprint(1<<40))

		b.Log("a publication")
		b.superuser("CREATE PUBLICATION everything FOR ALL TABLES")
		b.exec("UPDATE t SET n = 5", "DELETE FROM t WHERE id = 10")
		b.healthyGoesOn()
		b.await("SELECT sum(n) FROM app.t_current", "45")
		b.superuser("DROP PUBLICATION everything")

		b.Log("a stopped table")
		b.query("ALTER TABLE app.t_his ADD CONSTRAINT small CHECK (n < 100)")
		b.exec("UPDATE t SET n = 100 WHERE id = 1")
		b.awaitTable("t", "stopped", "small")
		b.healthyGoesOn()
		b.query("ALTER TABLE app.t_his DROP CONSTRAINT small")
		b.awaitTable("t", "live", "")

		b.Log("a table that the source cannot read")
		b.exec("CREATE TABLE part (id INT PRIMARY KEY)", "ALTER TABLE part DISCARD TABLESPACE")
		b.config["tables"] = append(b.config["tables"].([]any), "app.part")
		b.unjudged = "big part"
		b.reload(daemon)
		b.awaitTable("part", "stopped", "ablespace")
		b.healthyGoesOn()
		b.exec("DROP TABLE part", "CREATE TABLE part (id INT PRIMARY KEY)")
		b.awaitTable("part", "live", "")

		b.awaitLive()
		b.judge(false)
		b.ok("verify")
		b.stop(daemon)
		require.NotContains(b, daemon.Output.String(), `error="sink:`)
	})
}

// A reader that never ends must not cost the table its place in the binlog.
func TestFullAChangeOfColumnsTakesItsTurnBeforeExpiry(t *testing.T) {
	t.Parallel()
	b := bedOn(t, ownSource(t, "--loose-binlog-expire-logs-seconds=259200"), warehouse)
	b.exec("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
	daemon := b.start("run")
	b.awaitLive()
	first, second := b.client(), b.client()
	first("BEGIN; SELECT FROM app.t_his")
	b.exec("ALTER TABLE t ADD n INT")
	b.awaitTable("t", "live", "held by session")
	require.Contains(t, b.ok("status"), "held by session")
	require.NoError(t, b.source.SetClock(b.today.Add(80*time.Hour)))
	b.awaitTable("t", "live", "now waits in the queue")
	b.awaitLog(daemon, "now waits in the queue")
	b.eventually("a new reader queues", func() bool {
		_, err := b.try("SET lock_timeout = '2s'; SELECT FROM app.t_his")
		return err != nil
	})
	first("COMMIT")
	require.Equal(t, "NULL", second("SELECT n FROM app.t_current"))
}

func TestFullASingleRunNamesWhatItLeavesBehind(t *testing.T) {
	routes(t, newBed, func(b *bed) {
		b.exec("CREATE TABLE t (id INT PRIMARY KEY)", "CREATE TABLE ok (id INT PRIMARY KEY)")
		b.once()
		reader := b.client()
		reader("BEGIN; SELECT FROM app.t_his")
		b.exec("ALTER TABLE t ADD n INT", "INSERT INTO t VALUES (1, 1)", "INSERT INTO ok VALUES (1)")
		b.fails(3, "run --once", "app.t is left behind", "session "+reader("SELECT pg_backend_pid()"))
		b.expect("SELECT id FROM app.ok_current", "1")
		reader("COMMIT")
		b.nextDay()
		b.once()
		b.judge(false)
	})
}

// Tables are parked at random moments, amid cascades through three levels, changes of columns, crashes and reloads.
func TestFullParkingLosesNothing(t *testing.T) {
	routes(t, newBed, func(b *bed) {
		random := rand.New(rand.NewPCG(uint64(*firstSeed), 0))
		names := []string{"a", "b", "c", "lone"}
		b.exec("CREATE TABLE a (id INT PRIMARY KEY, n SMALLINT)", "CREATE TABLE lone (id INT PRIMARY KEY, n SMALLINT)",
			"CREATE TABLE b (id INT PRIMARY KEY, n SMALLINT, up INT, FOREIGN KEY (up) REFERENCES a (id) ON DELETE CASCADE)",
			"CREATE TABLE c (id INT PRIMARY KEY, n SMALLINT, up INT, FOREIGN KEY (up) REFERENCES b (id) ON DELETE CASCADE)")
		daemon := b.start("run")
		b.awaitLive()
		locker, locked := b.client(), false
		widths := map[string][]string{}
		for step := range 400 {
			table, id := names[random.IntN(len(names))], random.IntN(12)
			switch n := random.IntN(100); {
			case n < 8 && locked:
				locker("COMMIT")
				locked = false
			case n < 8:
				locker("BEGIN; LOCK app." + table + "_his IN " + []string{"ACCESS SHARE", "SHARE", "ACCESS EXCLUSIVE"}[random.IntN(3)] + " MODE")
				locked = true
			case n < 11:
				b.exec(fmt.Sprintf("ALTER TABLE %s ADD x%d INT", table, step))
			case n < 13 && len(widths[table]) < 2:
				widths[table] = append(widths[table], []string{"INT", "BIGINT"}[len(widths[table])])
				b.exec("ALTER TABLE " + table + " MODIFY n " + widths[table][len(widths[table])-1])
			case n < 14:
				daemon.End(syscall.SIGKILL)
				daemon = b.start("run")
			case n < 19:
				b.nextDay()
			case n < 30:
				b.exec(fmt.Sprintf("DELETE FROM %s WHERE id = %d", table, id))
			case n < 65:
				b.exec(fmt.Sprintf("INSERT IGNORE INTO a (id) VALUES (%d)", id), fmt.Sprintf("INSERT IGNORE INTO lone (id) VALUES (%d)", id),
					fmt.Sprintf("INSERT IGNORE INTO b (id, up) VALUES (%d, %d)", id, random.IntN(12)), fmt.Sprintf("INSERT IGNORE INTO c (id, up) VALUES (%d, %d)", id, random.IntN(12)))
			default:
				b.exec(fmt.Sprintf("UPDATE %s SET n = %d WHERE id >= %d", table, step, id))
			}
			time.Sleep(time.Duration(random.IntN(60)) * time.Millisecond)
		}
		locker("COMMIT")
		b.nextDay()
		b.awaitLive()
		b.stop(daemon)
		b.once()
		b.judge(false)
		b.ok("verify")
	})
}
