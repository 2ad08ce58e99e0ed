package main

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"cdcd/internal/testbed"
)

// year plays 365 days in which 1% of the rows change, and holds storage and queries against daily copies.
func (b *bench) year() {
	n, first := *rows/10, time.Date(2024, 1, 1, 12, 0, 0, 0, time.UTC)
	delete(b.config, "history")
	b.accounts(n)
	check(b.source.SetClock(first))
	b.catchUp("load", n)
	for day := 1; day < 365; day++ {
		check(b.source.SetClock(first.AddDate(0, 0, day)))
		b.exec(fmt.Sprintf("UPDATE accounts %s WHERE CRC32(CONCAT(id, ' %d')) %% 100 = 0", credit, day))
		if day == 1 || day == 363 || day == 364 {
			b.catchUp(fmt.Sprint("up to day ", day+1), n/100*map[int]int{1: 1, 363: 362, 364: 1}[day])
		}
	}
	ask(b.sink, "CREATE TABLE snapshot AS SELECT id, customer_id, name, email, mobile, status, balance, tier, opened, updated_at FROM bench.accounts_current")
	ask(b.sink, "VACUUM ANALYZE")
	history := must(strconv.ParseFloat(ask(b.sink, "SELECT sum(pg_total_relation_size(relid)) FROM pg_partition_tree('bench.accounts_his')"), 64))
	copies := 365 * must(strconv.ParseFloat(ask(b.sink, "SELECT pg_total_relation_size('snapshot')"), 64))
	fmt.Printf("%d rows: the history takes %.0f MiB with its indexes, and daily copies %.0f MiB without any: %.1fx\n", n, history/(1<<20), copies/(1<<20), copies/history)

	conn := must(pgconn.Connect(context.Background(), b.sink))
	defer func() { _ = conn.Close(context.Background()) }()
	median := func(sql string) float64 {
		var times []float64
		for range 21 {
			began := time.Now()
			must(testbed.QueryOn(conn, sql))
			times = append(times, time.Since(began).Seconds()*1000)
		}
		slices.Sort(times)
		return times[10]
	}
	const scan = "SELECT count(*), sum(balance) FROM "
	plain := median(scan + "snapshot")
	fmt.Printf("%-36s%7.1f ms\n", "a plain snapshot", plain)
	for _, from := range []string{"current", "as_of('2024-12-29')", "as_of('2024-11-30')", "as_of('2024-07-01')", "as_of('2024-01-02')", "changes('2024-12-01')"} {
		ms := median(scan + "bench.accounts_" + from)
		fmt.Printf("%-36s%7.1f ms %5.1fx\n", "_"+from, ms, ms/plain)
	}
	fmt.Printf("%-36s%7.2f ms\n", "a key's chain", median("SELECT * FROM bench.accounts_his WHERE id = 4242"))
}

// scale loads one large table, and plays an ordinary day and an interest day on it.
func (b *bench) scale() {
	n, first := *rows, time.Date(2024, 1, 1, 12, 0, 0, 0, time.UTC)
	b.accounts(n)
	for i, day := range []workload{
		{"load", func() int { return n }},
		{"ordinary", func() int { return b.share(n, 80, 4) }},
		{"interest", func() int { return b.share(n, 4, 3) }},
	} {
		check(b.source.SetClock(first.AddDate(0, 0, i)))
		b.catchUp(day.name, day.make())
	}
	b.agree(b.sink, "bench.accounts_current")
}

// commands times everything but run, on a small table and a large one.
func (b *bench) commands() {
	for _, n := range []int{1000, *rows} {
		fmt.Println(n, "rows")
		report := func(what string, command *exec.Cmd) cost {
			c := b.time(command)
			fmt.Printf("  %-24s%v\n", what, c)
			return c
		}
		today := time.Date(2024, 1, 10, 12, 0, 0, 0, time.UTC)
		b.reset()
		delete(b.config, "history")
		b.accounts(n)
		export := func(day string) string {
			file := filepath.Join(b.source.Dir, day+".tsv")
			must(testbed.Run(exec.Command("bash", "-c", b.client()+" -e 'SELECT * FROM bench.accounts' >"+file)))
			b.share(n, 100, must(strconv.Atoi(day[8:])))
			return file
		}
		older, newer := export("2024-01-08"), export("2024-01-09")
		b.exec("FLUSH BINARY LOGS", "PURGE BINARY LOGS BEFORE '2100-01-01'")
		check(b.source.SetClock(today))
		b.share(n, 100, 0)
		b.time(b.cdcd("run", "--once"))

		ask(b.sink, "CREATE TABLE plain ("+fmt.Sprintf(accountColumns, "timestamp(3)")+")")
		plain := report("a plain COPY", b.pg.Program.Beside("psql").Command(b.sink, "-c", `\copy plain FROM '`+older+`' (HEADER)`))
		for _, file := range []string{older, newer} {
			c := b.time(b.cdcd("import", "bench.accounts", file))
			fmt.Printf("  %-24s%v %9.1fx the COPY\n", "import "+filepath.Base(file), c, c.seconds/plain.seconds)
		}
		ask(b.sink, "VACUUM")
		check(b.source.SetClock(today.AddDate(0, 0, 1)))
		b.share(n, 4, 3)
		b.time(b.cdcd("run", "--once"))
		report("status", b.cdcd("status"))
		report("show", b.cdcd("show", "bench.accounts", "7"))
		report("verify", b.cdcd("verify"))
		report("rewind a quarter", b.cdcd("rewind", "--yes", "--to", "2024-01-11"))
		report("and replay", b.cdcd("run", "--once"))

		b.sink = must(b.pg.Database("cdcd"))
		b.config["history"] = object{"backfill": true}
		report("backfill of two days", b.cdcd("run", "--once"))
		b.agree(b.sink, "bench.accounts_current")
		b.exec("SET sql_log_bin = 0", "UPDATE accounts"+credit+"WHERE id <= 100", "SET sql_log_bin = 1")
		report("verify --repair", b.cdcd("verify", "--repair"))
		b.agree(b.sink, "bench.accounts_current")
		delete(b.config, "history")
		for _, mode := range []string{"current", "append"} {
			b.sink = must(b.pg.Database("cdcd"))
			b.config["tables"] = []any{object{"name": "bench.accounts", "mode": mode}}
			report(mode+": load", b.cdcd("run", "--once"))
			b.share(n, 4, 3)
			report(mode+": a quarter", b.cdcd("run", "--once"))
		}
	}
}
