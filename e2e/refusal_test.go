package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"cdcd/internal/testbed"
)

func TestWrongSettingsAndGrants(t *testing.T) {
	t.Parallel()
	b := bedOn(t, ownSource(t), warehouse)
	b.bank()
	b.exec("CREATE TABLE bare (n INT)", "SET GLOBAL binlog_format = 'MIXED', GLOBAL binlog_row_image = 'MINIMAL'", "REVOKE REPLICATION CLIENT, REPLICATION SLAVE ON *.* FROM cdcd@'%'")
	b.query("CREATE SCHEMA app; CREATE TABLE app.t_his (mine int)")
	b.config["tables"] = []any{"app.*", "app.absent", "nothing.*"}
	says := []string{"binlog_format is MIXED, cdcd needs ROW; run SET", "binlog_row_image = 'FULL'", "GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT"}
	b.fails(1, "run --once", says...)
	b.fails(1, "check", append(says, `app.bare: no primary key or NOT NULL unique key; name one with "key:"`, "app.absent: no such table",
		"app.t_his already exists, and this pipeline does not own it", "nothing.*: matches no table yet", "6 problems")...)

	b.exec("SET GLOBAL binlog_format = 'ROW', GLOBAL binlog_row_image = 'FULL'", "GRANT REPLICATION CLIENT, REPLICATION SLAVE ON *.* TO cdcd@'%'")
	b.fails(3, "run --once", "app.bare is stopped: no primary key", "app.absent is stopped", `app.t is stopped: relation "t_his" already exists`)
	b.expect("SELECT count(mine) FROM app.t_his", "0")

	// Each resumes by itself once its cause is gone.
	b.query("DROP TABLE app.t_his")
	b.exec("ALTER TABLE bare ADD PRIMARY KEY (n)", "CREATE TABLE absent (id INT PRIMARY KEY)")
	b.once()
	b.judge(false)
	require.Contains(t, b.ok("check"), "ok       source")
}

func TestWrongPasswordsAreNeverPrinted(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	b.config["source"] = object{"url": b.source.URL() + "", "password": testbed.Password + "x"}
	b.fails(1, "run --once", "Access denied", "check the user and password")
	b.config["source"] = object{"url": "mysql://cdcd:" + testbed.Password + "@" + b.source.Address()}
	b.fails(2, "check", "source.url")
	b.config["source"] = object{"url": b.source.URL(), "password": []string{testbed.Password}}
	b.fails(2, "check", "source.password: must be a single value")
	b.config["source"] = object{"url": b.source.URL()}
	b.config["sink"] = object{"url": "postgres://cdcd:s3cr%40t@" + b.pg.Address() + "/dw?sslmode=nonsense&password=" + testbed.Password[:6]}
	b.fails(2, "run --once", "sink.url")
	b.config["sink"] = object{"url": "postgres://cdcd:s3cr%40t@" + b.pg.Address() + "/missing"}
	b.fails(1, "run --once", `database "missing" does not exist`, "CREATE DATABASE")
	require.NotContains(t, b.log.String(), "s3cr")
}

func TestUsageErrors(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	b.fails(2, "nonsense", "unknown command")
	b.fails(2, "run --twice", "unknown flag", "cdcd run --help")
	b.fails(2, "wait --day 31/01/2020", "YYYY-MM-DD")
	b.fails(2, "capture", "kafka:")
	b.fails(2, "run --config absent.yaml", "absent.yaml")
	b.fails(1, "status", "no history in the sink yet")
	b.config = nil
	b.write("cdcd.yaml", "source:\n  url: mysql://a@b\n  pasword: x\n")
	b.fails(2, "run", "cdcd.yaml: line 3: source.pasword: unknown key")
	require.Contains(t, b.ok("version"), "PostgreSQL format 2, Kafka format 2")
	require.Contains(t, b.ok("completion", "bash"), "complete -o default")
	for _, command := range strings.Fields("init check run capture apply status wait show verify import rewind version") {
		require.Contains(t, b.ok(command, "--help"), "Examples:\n  ")
	}
}

func TestWhatCannotChangeOnAHistory(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	b.bank()
	b.once()
	before := b.digest()
	for option, entry := range map[string]object{
		"grain": {"history": object{"grain": "hour"}}, "interval": {"history": object{"interval": "closed"}},
		"open_end": {"history": object{"open_end": "2999-01-01"}}, "columns": {"history": object{"columns": object{"valid_to": "until"}}},
		"into": {"into": "dws.t"}, "key": {"key": []string{"id", "n"}}, "mode": {"mode": "current"},
	} {
		entry["name"], b.config["tables"] = "app.t", []any{entry}
		b.fails(2, "run --once", `"`+option+`:" cannot change`, `another "into:"`)
	}
	b.config["tables"], b.config["timezone"] = []any{"app.*"}, "UTC"
	b.fails(2, "run --once", "was built with Asia/Shanghai")
	b.fails(1, "check", "was built with Asia/Shanghai")
	b.config["timezone"], b.config["name"] = "Asia/Shanghai", "second"
	b.fails(3, "run --once", "this pipeline does not own it")
	b.query("DELETE FROM cdcd.target WHERE branch = 'second'; UPDATE cdcd.format SET version = 3")
	b.fails(1, "run --once", "format 3", "newer release")
	require.Equal(t, before, b.digest())
}

func TestAnotherSourceIsRefused(t *testing.T) {
	t.Parallel()
	b := bedOn(t, ownSource(t), warehouse)
	b.bank()
	b.once()
	b.nextDay()
	b.nextDay()

	other := ownSource(t)
	b.source, b.config["source"] = other, object{"url": other.URL()}
	require.NoError(t, other.Exec("CREATE DATABASE app"))
	b.setDay(b.date(0))
	b.reconnect()
	b.exec("CREATE TABLE t (id INT PRIMARY KEY, n INT NOT NULL)", "INSERT INTO t VALUES (1, 0), (500, 5)")
	b.fails(1, "run --once", "not the server that the history came from", "--new-source")
	b.ok("run", "--once", "--new-source")
	b.judge(true)
	b.expect("SELECT first_day, last_day, reason FROM cdcd.gaps", "2020-02-27|2020-02-28|the source was replaced")
	b.expect("SELECT valid_from FROM app.t_current WHERE id = 1", "2020-02-27")

	// The same server, with its log begun anew.
	if b.session.Exec("RESET MASTER") != nil {
		b.exec("RESET BINARY LOGS AND GTIDS")
	}
	b.fails(1, "run --once", "not the server that the history came from")
}

func TestStoppedTablesResume(t *testing.T) {
	t.Parallel()
	bothRoutes(t, 1, func(b *bed) {
		b.exec("SET sql_mode = ''", "CREATE TABLE t (id INT PRIMARY KEY, n SMALLINT)", "INSERT INTO t VALUES (1, 0)",
			"CREATE TABLE dated (d DATE PRIMARY KEY, id INT NOT NULL)", "CREATE TABLE fine (id INT PRIMARY KEY)")
		b.once()
		b.query("CREATE VIEW public.report AS SELECT n FROM app.t_his; GRANT SELECT ON app.t_current TO PUBLIC")
		b.nextDay()
		b.exec("ALTER TABLE t MODIFY n INT", "UPDATE t SET n = 100000", "INSERT INTO dated VALUES ('0000-00-00', 1)", "INSERT INTO fine VALUES (1)")
		b.fails(3, "run --once", "app.t is stopped", "view public.report", "app.dated is stopped", `name another key with "key:"`)
		b.nextDay()
		b.exec("UPDATE t SET n = 7", "INSERT INTO dated VALUES ('2020-01-01', 2)", "INSERT INTO fine VALUES (2)")
		b.fails(3, "run --once", "view public.report")
		b.fails(3, "wait --day 2020-02-28", "app.t is stopped")
		b.ok("wait", "--day", "2020-02-28", "app.fine")
		b.expect("SELECT count(*) FROM public.report", "1")

		b.query("DROP VIEW public.report")
		b.config["tables"] = []any{"app.*", object{"name": "app.dated", "key": []string{"id"}}}
		b.once()
		b.judge(false)
		b.expect("SELECT has_table_privilege('public', 'app.t_current', 'SELECT')", "t")

		// Nothing at the source keeps this key unique, so cdcd does.
		b.exec("INSERT INTO dated VALUES ('2020-01-02', 2)")
		b.fails(3, "run --once", "app.dated is stopped: two rows have the same key")
		b.exec("DELETE FROM dated WHERE d = '2020-01-01'")
		b.ok("verify", "--repair")
		b.once()
		b.judge(false)
	})
}
