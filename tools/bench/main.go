// Command bench times cdcd on private servers, beside its peers, and checks each result.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"cdcd/internal/testbed"
)

var (
	rows     = flag.Int("rows", 2_000_000, "the size of the main table")
	duration = flag.Duration("duration", time.Hour, "how long the steady suite runs")
	only     = flag.String("only", "", "the only shapes or peers to run, with commas between")
	suites   = map[string]func(*bench){
		"peers": (*bench).peers, "capture": (*bench).capture, "fresh": (*bench).fresh, "steady": (*bench).steady,
		"year": (*bench).year, "commands": (*bench).commands, "shapes": (*bench).shapes, "scale": (*bench).scale,
		"isolation": (*bench).isolation, "shards": (*bench).shards,
	}
)

type object = map[string]any

// bench is a source, a warehouse, and a pipeline between them.
type bench struct {
	source  *testbed.MySQL
	session *testbed.Session
	pg      *testbed.Postgres
	binary  string
	sink    string
	config  object
}

// must ends the benchmark on an error. The panic lets the servers be removed.
func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func wanted(name string) bool { return *only == "" || strings.Contains(","+*only+",", ","+name+",") }

func main() {
	flag.Parse()
	names := flag.Args()
	if len(names) == 0 {
		names = []string{"peers", "fresh", "isolation"}
	}
	for _, name := range names {
		if suites[name] == nil {
			log.Fatalf("no suite %q; there are %s", name, strings.Join(slices.Sorted(maps.Keys(suites)), ", "))
		}
	}
	for _, name := range names {
		run(name)
	}
}

func run(name string) {
	b := &bench{source: must(testbed.StartMySQL("8.4", "--innodb-buffer-pool-size=4G", "--innodb-redo-log-capacity=2G",
		"--sync-binlog=0", "--innodb-flush-log-at-trx-commit=0"))}
	defer b.source.Remove()
	autovacuum := "off"
	if name == "steady" {
		autovacuum = "on"
	}
	// The warehouse keeps its durability. Its checkpoints are taken between measurements.
	b.pg = must(testbed.StartPostgres("18", "shared_buffers=3GB", "max_wal_size=16GB", "checkpoint_timeout=1h",
		"autovacuum="+autovacuum, "max_connections=250"))
	defer b.pg.Remove()
	b.binary = must(testbed.Build(b.source.Dir))
	b.session = must(b.source.Session())
	fmt.Printf("\n== %s (%d cores)\n", name, runtime.NumCPU())
	b.reset()
	suites[name](b)
}

// reset empties both databases.
func (b *bench) reset() {
	b.exec("SET foreign_key_checks = 0", "DROP DATABASE IF EXISTS bench", "CREATE DATABASE bench", "USE bench",
		"SET foreign_key_checks = 1, cte_max_recursion_depth = 1000000000")
	b.sink = must(b.pg.Database("cdcd"))
	b.config = object{"source": object{"url": b.source.URL()}, "sink": object{"url": b.sink}, "timezone": "UTC",
		"history": object{"first_day": "2020-01-01"}, "tables": []any{"bench.*"}}
}

func (b *bench) exec(statements ...string) { check(b.session.Exec(statements...)) }

// fill inserts n rows, given as expressions of n, without logging them.
func (b *bench) fill(table string, n int, values string) {
	b.exec("SET sql_log_bin = 0")
	for from := 1; from <= n; from += 1_000_000 {
		b.exec(fmt.Sprintf("INSERT INTO %s "+
			"WITH RECURSIVE r (n) AS (SELECT %d UNION ALL SELECT n + 1 FROM r WHERE n < %d) SELECT %s FROM r",
			table, from, min(n, from+999_999), values))
	}
	b.exec("SET sql_log_bin = 1")
}

func ask(url, sql string) string {
	return strings.Join(append(must(testbed.Query(url, sql)).Strings(), nil)[0], " ")
}

func (b *bench) cdcd(args ...string) *exec.Cmd {
	file := filepath.Join(b.source.Dir, "cdcd.yaml")
	check(os.WriteFile(file, must(json.Marshal(b.config)), 0o600))
	return exec.Command(b.binary, append(args, "--config", file)...)
}

// cost is what a command took.
type cost struct {
	seconds float64
	mib     int64
}

func (c cost) String() string { return fmt.Sprintf("%8.2f s %5d MiB", c.seconds, c.mib) }

func (b *bench) time(command *exec.Cmd) cost {
	check(b.pg.Admin("CHECKPOINT"))
	began := time.Now()
	must(testbed.Run(command))
	peak := command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss >> 10
	if runtime.GOOS == "darwin" { // which counts bytes
		peak >>= 10
	}
	return cost{time.Since(began).Seconds(), peak}
}

// catchUp times run --once.
func (b *bench) catchUp(what string, changes int) cost {
	c := b.time(b.cdcd("run", "--once"))
	fmt.Printf("%-26s%v %10.0f rows/s\n", what, c, float64(changes)/c.seconds)
	return c
}

const accountColumns = `id BIGINT NOT NULL, customer_id INT NOT NULL, name VARCHAR(64) NOT NULL, email VARCHAR(128),
	mobile VARCHAR(20), status VARCHAR(12) NOT NULL, balance DECIMAL(18,2) NOT NULL, tier SMALLINT NOT NULL,
	opened DATE NOT NULL, updated_at %s NOT NULL`

const credit = " SET balance = balance + 1, updated_at = NOW(3) "

func (b *bench) accounts(n int) {
	b.exec("CREATE TABLE accounts (" + fmt.Sprintf(accountColumns, "DATETIME(3)") + ", PRIMARY KEY (id))")
	b.fill("accounts", n, `n, n DIV 3, CONCAT('name-', LEFT(SHA2(n, 256), 10)),
		CONCAT(LEFT(SHA2(-n, 256), 12), '@example.com'), CONCAT('139', LPAD(n, 8, '0')),
		ELT(1 + n % 3, 'active', 'frozen', 'closed'), n * 37 % 1000000 / 100, n % 5,
		DATE '2015-01-01' + INTERVAL n % 3000 DAY, '2026-01-01'`)
}

// share updates one row in so many, in bulk, and returns how many that is.
func (b *bench) share(n, of, which int) int {
	for from := 1; from <= n; from += 2000 * of {
		b.exec(fmt.Sprintf("UPDATE accounts %s WHERE id BETWEEN %d AND %d AND id %% %d = %d",
			credit, from, from+2000*of-1, of, which))
	}
	return n / of
}

// repeat runs a statement, in which i counts from 0, in so many transactions.
func (b *bench) repeat(times int, statement string) int {
	const procedure = `CREATE PROCEDURE again() BEGIN
		DECLARE i INT DEFAULT 0;
		WHILE i < %d DO %s; SET i = i + 1; END WHILE;
	END`
	b.exec("DROP PROCEDURE IF EXISTS again", fmt.Sprintf(procedure, times, statement), "CALL again()")
	return times
}

// agree checks a copy of accounts against the source.
func (b *bench) agree(url, table string) {
	const totals = "SELECT count(*), sum(balance) FROM "
	want := strings.Join(must(b.session.Query(totals + "accounts")).Strings()[0], " ")
	got := ask(url, totals+table)
	if got != want {
		log.Panicf("%s holds %s, and the source %s", table, got, want)
	}
}
