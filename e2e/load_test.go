package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func churn(rows int) func(int) []string {
	return func(n int) []string {
		id := n * 7919 % rows
		return [][]string{
			{fmt.Sprintf("UPDATE t SET n = n + 1 WHERE id BETWEEN %d AND %d + 20", id, id)},
			{fmt.Sprint("DELETE FROM t WHERE id = ", id)},
			{fmt.Sprintf("UPDATE IGNORE t SET id = %d WHERE id = %d", -n, id)},
			{fmt.Sprintf("INSERT IGNORE INTO t (id, n) VALUES (%d, 0)", rows+n)},
		}[n%4]
	}
}

func TestLoadUnderWritesResumesAfterKills(t *testing.T) {
	t.Parallel()
	const rows = 60_000
	b := newBed(t)
	b.exec("CREATE TABLE t (id INT PRIMARY KEY, n INT, pad VARCHAR(1000))")
	b.fill("t", rows, "i, 0, REPEAT('p', 1000)")
	stop := b.writes(churn(rows))
	var began string
	for read := 0; read < rows/3; {
		daemon := b.start("run")
		b.await(fmt.Sprint("SELECT rows_read > ", read, " OR state = 'live' FROM cdcd.target"), "t")
		daemon.End(syscall.SIGKILL)
		if b.query("SELECT state FROM cdcd.tables") == "live" {
			break
		}
		b.expect("SELECT count(*) FROM app.t_his", "0") // nothing shows until all does
		if began == "" {
			began = b.query("SELECT 'cdcd.t1_read'::regclass::oid")
		}
		b.expect("SELECT 'cdcd.t1_read'::regclass::oid", began) // it went on, and did not start over
		read = must(strconv.Atoi(b.query("SELECT rows_read FROM cdcd.target")))
	}
	b.once()
	stop()
	b.once()
	b.judge(false)
}

func TestLoadPagesEveryKindOfKey(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	for n, key := range [][2]string{
		{"a ENUM('z','m','a'), b INT, PRIMARY KEY (a, b)", "1 + i % 3, i"},
		{"a VARCHAR(9) COLLATE utf8mb4_general_ci, b INT, PRIMARY KEY (a, b)", "ELT(1 + i % 5, 'a', 'B', 'é', 'A', 'Z '), i"},
		{"a VARCHAR(9) CHARACTER SET gbk, b DECIMAL(30,2), PRIMARY KEY (a, b)", "ELT(1 + i % 3, '链', '''', '\\\\'), 1e25 * 0 + i / 100"},
		{"a FLOAT, b BINARY(4), PRIMARY KEY (a, b)", "i / 7, UNHEX(HEX(i * 256))"},
		{"a DATETIME(6), b BIT(20), UNIQUE KEY (a, b)", "'2020-01-01' + INTERVAL (i % 9) MICROSECOND, i"},
		{"a BIGINT UNSIGNED, b TIME, PRIMARY KEY (b, a)", "18446744073709551615 - i, SEC_TO_TIME(i % 7 - 3)"},
	} {
		columns := strings.Replace(strings.Replace(key[0], ", b ", " NOT NULL, b ", 1), ", UNIQUE", " NOT NULL, UNIQUE", 1)
		b.exec(fmt.Sprintf("CREATE TABLE t%d (%s, pad VARCHAR(2000))", n, columns))
		b.fill(fmt.Sprint("t", n), 7000, key[1]+", REPEAT('p', 2000)")
	}
	b.once()
	for n := range 6 {
		b.expect(fmt.Sprintf("SELECT count(*), count(DISTINCT (a, b)) FROM app.t%d_current", n), "7000|7000")
	}
	b.ok("verify")
}

// A commit that is in the binlog but not yet visible must not fall between the read and the stream.
func TestLoadWithCommitsHeldBeforeVisibility(t *testing.T) {
	t.Parallel()
	if !sample.Modern() && sample.Family != "5.7" {
		t.Run("semi-sync", func(t *testing.T) {
			heldCommits(t, "mariadb", "SET GLOBAL rpl_semi_sync_master_wait_point = AFTER_SYNC, GLOBAL rpl_semi_sync_master_timeout = 1500",
				"SET GLOBAL rpl_semi_sync_master_enabled = 1")
		})
		return
	}
	for _, kind := range []string{sample.Family, sample.Family + "-stock"} {
		t.Run(kind, func(t *testing.T) {
			heldCommits(t, kind, "SET GLOBAL sync_binlog = 1, GLOBAL binlog_group_commit_sync_delay = 700000")
		})
	}
}

func heldCommits(t *testing.T, kind string, hold ...string) {
	source := must(startKind(kind))
	t.Cleanup(source.Remove)
	b := bedOn(t, source, warehouse)
	b.exec("CREATE TABLE t (id INT PRIMARY KEY, n INT)")
	b.exec(hold...)
	var writers sync.WaitGroup
	for id := range 6 {
		writers.Go(func() {
			time.Sleep(time.Duration(id) * 40 * time.Millisecond)
			require.NoError(t, source.Exec(fmt.Sprintf("INSERT INTO app.t VALUES (%d, 0)", id)))
		})
	}
	time.Sleep(60 * time.Millisecond)
	require.Equal(t, "0", *must(b.session.Query("SELECT count(*) FROM t"))[0][0], "the commits are not being held")
	b.once()
	writers.Wait()
	b.once()
	b.judge(false)
}

func TestLoadUnderCascadesAndPartialImages(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	b.exec("CREATE TABLE parent (id INT PRIMARY KEY)",
		"CREATE TABLE child (id INT PRIMARY KEY, p INT, n INT, pad VARCHAR(500), FOREIGN KEY (p) REFERENCES parent (id) ON DELETE CASCADE ON UPDATE CASCADE)",
		"CREATE TABLE grandchild (id INT PRIMARY KEY, c INT, pad VARCHAR(500), FOREIGN KEY (c) REFERENCES child (id) ON DELETE SET NULL)")
	b.fill("parent", 10_000, "i")
	b.fill("child", 20_000, "i, 1 + i % 10000, 0, REPEAT('p', 500)")
	b.fill("grandchild", 20_000, "i, i, REPEAT('p', 500)")
	stop := b.writes(func(n int) []string {
		time.Sleep(time.Duration(5+n/50) * time.Millisecond) // ever slower, so that a busy machine catches up
		return [][]string{
			{fmt.Sprint("DELETE FROM parent WHERE id = ", n*7919%10000)},
			{fmt.Sprintf("UPDATE parent SET id = -id WHERE id = %d", n*7919%10000)},
			{"SET binlog_row_image = MINIMAL", fmt.Sprint("UPDATE child SET n = n + 1 WHERE id = ", n*7919%20000), "SET binlog_row_image = FULL"},
		}[n%3]
	})
	daemon := b.start("run")
	b.await("SELECT count(*) FROM cdcd.tables WHERE state = 'live'", "3")
	b.ok("verify")
	stop()
	b.stop(daemon)
	b.once()
	b.judge(false)
}

func TestAddedTableLoadsWhileOthersStream(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	b.exec("CREATE TABLE t (id INT PRIMARY KEY, n INT)", "CREATE TABLE late (id INT PRIMARY KEY)", "INSERT INTO late VALUES (1)")
	b.config["tables"] = []any{"app.t"}
	b.once()

	blocker := must(b.source.Session())
	defer blocker.Close()
	b.config["tables"] = []any{"app.t", "app.late"}
	require.NoError(t, blocker.Exec("USE app", "CREATE TABLE big (id INT PRIMARY KEY)"))
	daemon := b.start("run")
	b.await("SELECT count(*) FROM app.late_current", "1")
	b.stop(daemon)

	// A table that leaves the configuration keeps its place, and misses no day when it returns.
	b.config["tables"] = []any{"app.t"}
	b.nextDay()
	b.exec("INSERT INTO late VALUES (2)", "INSERT INTO t VALUES (1, 1)")
	b.once()
	b.expect("SELECT state FROM cdcd.tables ORDER BY source_table", "stopped; live")
	b.config["tables"] = []any{"app.t", "app.late"}
	b.days[0] = day{b.days[0].date, map[string]*copied{"t": b.days[0].tables["t"], "late": {[]string{"id"}, []string{"int"}, map[string]string{"1/1 true": "1"}}}}
	b.nextDay()
	b.once()
	b.judge(false)

	// While one table's read waits in the sink, another's changes arrive.
	b.fill("big", 1000, "i")
	b.config["tables"] = []any{"app.*"}
	daemon = b.start("run")
	b.exec("INSERT INTO t VALUES (2, 2)")
	b.await("SELECT (SELECT count(*) FROM app.t_current), (SELECT count(*) FROM app.big_current)", "2|1000")
	b.stop(daemon)
}

func TestBackfill(t *testing.T) {
	t.Parallel()
	b := bedOn(t, ownSource(t), warehouse)
	b.config["history"] = object{"backfill": true}
	b.exec("CREATE TABLE t (id INT PRIMARY KEY, n INT)", "CREATE TABLE rounded (id INT PRIMARY KEY, d DECIMAL(5,2))",
		"INSERT INTO t VALUES (1,0), (2,0), (3,0)", "INSERT INTO rounded VALUES (1, 1.25)")
	b.purge()
	b.exec("UPDATE t SET n = 1 WHERE id = 1")
	b.nextDay()
	b.exec("DELETE FROM t WHERE id = 2", "UPDATE t SET id = 4 WHERE id = 3", "ALTER TABLE t ADD INDEX (n)", "CREATE TABLE born (id INT PRIMARY KEY)", "INSERT INTO born VALUES (1)")
	b.nextDay()
	b.exec("ALTER TABLE rounded MODIFY d DECIMAL(5,1)", "ALTER TABLE born ADD n INT DEFAULT 7")
	b.nextDay()
	b.exec("UPDATE t SET n = 5", "UPDATE rounded SET d = 9")
	b.once()
	b.judge(false, "app.rounded")
	b.expect("SELECT d, valid_from FROM app.rounded_his ORDER BY valid_from", "1.3|2020-02-29; 9.0|2020-03-01")
	require.Regexp(t, `backfill can go back no further.*app.rounded day=2020-02-29`, b.log.String())
}
