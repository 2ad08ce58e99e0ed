package main

import (
	"fmt"
	"log"
	"strconv"

	"cdcd/internal/testbed"
)

// shards times the same rows in one table and in many, and then a history at the stated limits.
func (b *bench) shards() {
	for _, shape := range []struct{ shards, rows int }{{1000, 200_000}, {64, *rows}} {
		if wanted(strconv.Itoa(shape.shards)) {
			b.split(shape.shards, shape.rows)
		}
	}
	if wanted("sources") {
		b.manySources(64, 64)
	}
}

var merged = []any{object{"name": "bench.part_*", "into": "bench.parts_his"}}

func (b *bench) split(shards, n int) {
	b.reset()
	b.accounts(n)
	b.config["tables"] = []any{"bench.accounts"}
	b.catchUp("one table: load", n)
	b.catchUp("one table: a tenth", b.share(n, 10, 0))

	each := n / shards
	b.exec("SET sql_log_bin = 0")
	for i := range shards {
		b.exec(fmt.Sprintf("CREATE TABLE part_%d LIKE accounts", i),
			fmt.Sprintf("INSERT INTO part_%d SELECT * FROM accounts WHERE id > %d AND id <= %d", i, i*each, (i+1)*each))
	}
	b.exec("SET sql_log_bin = 1")
	b.share(n, 10, 1)
	b.sink = must(b.pg.Database("cdcd"))
	b.config["tables"] = merged
	b.catchUp(fmt.Sprint(shards, " shards: load"), n)
	for i := range shards {
		b.exec(fmt.Sprintf("UPDATE part_%d %s WHERE id %% 10 = 1", i, credit))
	}
	b.catchUp(fmt.Sprint(shards, " shards: a tenth"), n/10)
	b.agree(b.sink, "bench.parts_current")
	fmt.Printf("%-26s%v\n", fmt.Sprint(shards, " shards: verify"), b.time(b.cdcd("verify")))
}

// manySources takes MariaDB servers, which are small enough to run side by side.
func (b *bench) manySources(count, shards int) {
	const each = 50
	sources := object{}
	var servers []*testbed.MySQL
	for n := range count {
		server := must(testbed.StartMySQL("mariadb", "--innodb-buffer-pool-size=32M", "--innodb-log-file-size=8M",
			"--innodb-file-per-table=0", "--innodb-flush-log-at-trx-commit=0"))
		defer server.Remove()
		servers, sources[fmt.Sprint("s", n)] = append(servers, server), object{"url": server.URL()}
		check(server.Exec("CREATE DATABASE bench"))
	}
	onAll := func(format string) {
		var statements []string
		for i := range shards {
			statements = append(statements, fmt.Sprintf(format, fmt.Sprint("bench.part_", i)))
		}
		for _, server := range servers {
			check(server.Exec(statements...))
		}
	}
	onAll("CREATE TABLE %s (id INT PRIMARY KEY, balance INT, spare INT) " +
		"SELECT seq AS id, 0 AS balance FROM bench.seq_1_to_" + strconv.Itoa(each))
	b.reset()
	delete(b.config, "source")
	b.config["sources"], b.config["tables"] = sources, merged
	total := count * shards * each
	b.catchUp(fmt.Sprint(count, " sources: load"), total)
	onAll("UPDATE %s SET balance = 1 WHERE id <= 5")
	b.catchUp(fmt.Sprint(count, " sources: a tenth"), total/10)
	onAll("ALTER TABLE %s ADD tier INT DEFAULT 2")
	b.catchUp(fmt.Sprint(count, " sources: a column"), total)
	onAll("ALTER TABLE %s DROP spare")
	b.catchUp(fmt.Sprint(count, " sources: one less"), total)
	fmt.Printf("%-26s%v\n", fmt.Sprint(count, " sources: status"), b.time(b.cdcd("status")))
	got := ask(b.sink, "SELECT count(*), sum(balance), sum(tier) FROM bench.parts_current")
	if want := fmt.Sprint(total, total/10, 2*total); got != want {
		log.Panicf("the history holds %s, and the sources %s", got, want)
	}
}
