package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"cdcd/internal/testbed"

	"github.com/stretchr/testify/require"
)

func TestAShardThatDoesNotFitStopsAlone(t *testing.T) {
	t.Parallel()
	bothRoutes(t, 1, func(b *bed) {
		entry := b.mergeOrders()
		b.createOrders("orders_0", "orders_1", "orders_2")
		b.exec("ALTER TABLE orders_0 DROP PRIMARY KEY, ADD PRIMARY KEY (id, amount)")
		b.fails(1, "check", "app.orders_0", "its key is (id integer, amount integer)")
		b.fails(3, "run --once", "app.orders_0", "its key is (id integer, amount integer)")
		b.expect("SELECT shard, state FROM cdcd.tables ORDER BY 1", "app.orders_0|stopped; app.orders_1|live; app.orders_2|live")
		b.exec("ALTER TABLE orders_0 DROP PRIMARY KEY, ADD PRIMARY KEY (id)")
		b.once()

		b.exec("ALTER TABLE orders_2 DROP PRIMARY KEY, ADD PRIMARY KEY (id, fax)", "UPDATE orders_2 SET amount = 2")
		b.fails(3, "run --once", "app.orders_2")
		b.exec("ALTER TABLE orders_2 DROP PRIMARY KEY, ADD PRIMARY KEY (id)")
		b.once()

		b.nextDay()
		b.exec("ALTER TABLE orders_1 DROP PRIMARY KEY, ADD PRIMARY KEY (state, id)", "UPDATE orders_2 SET amount = 1")
		b.nextDay()
		b.fails(3, "run --once", "app.orders_1", "its key is (state text, id integer)")
		b.fails(3, "status", "app.orders_1", "its key is")
		b.expect("SELECT state, complete_through FROM cdcd.histories", "stopped|2020-02-27")
		entry["skip"] = []string{"app.orders_1"}
		b.once()
		b.expect("SELECT state, complete_through FROM cdcd.histories", "live|2020-02-28")
		b.expect("SELECT shard, first_day, last_day FROM cdcd.gaps", "app.orders_1|2020-02-28|2020-02-28")
		b.judge(true)
	})
}

func TestAFaultOfOneShardTouchesNoOther(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	b.misses = true
	b.tables(b.mergeOrders(), object{"name": "app.items_*", "into": "dw.items_his"})
	b.createOrders("orders_0", "orders_1", "orders_2")
	for _, n := range []string{"0", "1"} {
		b.exec("CREATE TABLE items_"+n+" (id INT PRIMARY KEY, o INT, FOREIGN KEY (o) REFERENCES orders_"+n+" (id) "+
			"ON DELETE CASCADE ON UPDATE CASCADE)", "INSERT INTO items_"+n+" VALUES (1, 1), (2, 2)")
	}
	b.once()
	b.nextDay()
	b.exec("DELETE FROM orders_0 WHERE id = 1", "UPDATE orders_1 SET id = 3 WHERE id = 2")
	b.once()
	require.Equal(t, 5, b.reads(), "a cascade was a re-read")
	b.judge(false)

	b.nextDay()
	b.unlogged("INSERT INTO orders_1 VALUES (7, 'unseen', 0, 0)", "UPDATE orders_2 SET fax = 0 WHERE id = 9")
	b.exec("UPDATE orders_0 SET amount = 1", "UPDATE orders_1 SET amount = 1")
	b.once()
	b.expect("SELECT DISTINCT shard FROM cdcd.gaps", "app.orders_1")
	b.fails(3, "verify dw.orders_his", "app.orders_2")
	b.ok("verify", "--repair", "dw.orders_his")
	b.once()
	b.expect("SELECT DISTINCT shard FROM cdcd.gaps ORDER BY 1", "app.orders_1; app.orders_2")
	b.ok("verify")
	b.judge(true)
}

func TestShardsOfEverySizeLoad(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	b.mergeOrders()
	for _, rows := range []int{0, 999, 1000, 1001, 9000} {
		table := fmt.Sprint("orders_", rows)
		b.exec("CREATE TABLE " + table + " (k VARCHAR(9) PRIMARY KEY, note TEXT)")
		b.fill(table, rows, "i, REPEAT('n', 600)")
	}
	b.once()
	b.judge(false)
}

func TestALockedHistoryHoldsUpOnlyItsShards(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	b.tables(b.mergeOrders(), "app.users")
	b.createOrders("orders_0", "orders_1", "users")
	daemon := b.start("run")
	b.awaitLive()
	reader := b.client()
	reader("BEGIN; LOCK dw.orders_his")
	b.nextDay()
	b.exec("UPDATE orders_0 SET amount = 1", "ALTER TABLE orders_1 ADD note INT DEFAULT 3", "UPDATE users SET amount = 1")
	b.nextDay()
	b.await("SELECT history_table, complete_through FROM cdcd.histories ORDER BY 1", "app.users_his|2020-02-28; dw.orders_his|2020-02-26")
	reader("COMMIT")
	b.awaitLive()
	b.stop(daemon)
	b.judge(false)
}

func TestRewindAndForgetAMergedHistory(t *testing.T) {
	t.Parallel()
	bothRoutes(t, 2, func(east *bed) {
		west := east.addWest(sharedSource(east.T))
		east.mergeOrders()
		east.createOrders("orders_0", "orders_1")
		west.createOrders("orders_0")
		east.once()
		for _, change := range []string{"UPDATE orders_0 SET amount = 1", "ALTER TABLE orders_0 ADD note INT DEFAULT 3, DROP fax", "UPDATE orders_0 SET note = id"} {
			east.nextDay()
			east.exec(change)
			west.exec(change)
			east.once()
		}
		east.nextDay()
		east.createOrders("orders_2")
		east.once()
		before := east.digest()
		east.fails(2, "rewind --to 2020-02-29 --yes east/app.orders_0", "dw.orders_his")
		east.ok("rewind", "--to", "2020-02-29", "--yes", "dw.orders_his")
		east.expect("SELECT max(valid_from) FROM dw.orders_his", "2020-02-28")
		east.once()
		require.Equal(east, before, east.digest())
		east.judge(false)
		east.judgeUnion("dw.orders_his", "orders_")

		east.ok("forget", "--yes", "dw.orders_his")
		east.once()
		east.expect("SELECT count(*), min(valid_from) FROM dw.orders_his", "12|"+east.date(0))
		east.ok("verify")
	})
}

func TestImportIntoAMergedHistory(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	b.mergeOrders()
	b.createOrders("orders_0", "orders_1")
	b.once()
	const header = "id,state,amount,fax\n"
	whole := b.write("orders_2020-02-24.csv", header+"1,old,10,1\n2,new,20,2\n3,gone,0,0\n")
	b.fails(1, "import dw.orders_his "+whole, "--shard")
	b.ok("import", "dw.orders_his", "--shard", "app.orders", whole)
	b.ok("import", "dw.orders_his", "--shard-column", "tbl",
		b.write("orders_2020-02-25.csv", "tbl,"+header+"app.orders_0,1,new,10,1\napp.orders_1,1,old,10,1\n"))
	b.ok("import", "dw.orders_his", "--shard", "app.orders_0", b.write("a_2020-02-26.csv", header+"1,new,10,1\n"))
	b.ok("import", "dw.orders_his", "--shard", "app.orders_1", b.write("b_2020-02-26.csv", header+"1,older,10,1\n"))
	b.expect("SELECT shard, state, valid_from, valid_to FROM dw.orders_his WHERE id = 1 ORDER BY 1, 3",
		"app.orders|old|2020-02-24|2020-02-25; app.orders_0|new|2020-02-25|9999-12-31; "+
			"app.orders_1|old|2020-02-25|2020-02-26; app.orders_1|older|2020-02-26|2020-02-27; app.orders_1|new|2020-02-27|9999-12-31")
	b.expect("SELECT count(*) FROM dw.orders_as_of('2020-02-24')", "3")
	b.nextDay()
	b.exec("DELETE FROM orders_0 WHERE id = 1")
	b.once()
	b.ok("verify")
	b.judge(false)
}

func TestInitProposesAMergedEntry(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	b.createOrders("orders_00", "orders_01", "orders_02", "users")
	b.exec("CREATE TABLE orders_99 (id INT PRIMARY KEY)")
	b.config = nil
	b.ok("init", "--source", b.source.URL(), "--sink", b.sink, "--timezone", "Asia/Shanghai")
	command := b.command(t.Context(), "run", "--once")
	command.Env = append(command.Env, "CDCD_SOURCE_PASSWORD="+testbed.Password)
	require.Zero(t, b.finish(command).code)
	b.expect("SELECT history_table, count(*) FROM cdcd.tables WHERE source_table LIKE 'app.%' GROUP BY 1 ORDER BY 2, 1",
		"app.orders_99_his|1; app.users_his|1; app.orders_his|3")
}

var metricsOfShards = []string{"cdcd_source_lag_seconds", "cdcd_history_complete_timestamp_seconds"}

func TestThePageFoldsShards(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	b.addWest(sharedSource(t)).createOrders("orders_0")
	b.mergeOrders()
	b.createOrders("orders_0", "orders_1")
	b.config["http"] = object{"listen": "127.0.0.1:0"}
	daemon := b.start("run")
	b.awaitHistories()
	address := regexp.MustCompile(`http://[\d.:]+`).FindString(daemon.Output.String())
	_, page := b.get(address)
	require.Equal(t, 1, strings.Count(page, `<section class="table">`))
	require.Contains(t, page, "2020-02-27: 9 opened")
	require.NotContains(t, page, "east/app.orders_1")
	_, page = b.get(address + "/?shards=dw.orders_his")
	require.Contains(t, page, "east/app.orders_1")
	_, metrics := b.get(address + "/metrics")
	for _, name := range metricsOfShards {
		require.Contains(t, metrics, "\n"+name+"{")
	}
	require.Contains(t, metrics, `source="west",state="live",table="app.orders_0",target="dw.orders_his"} 1`)
	require.NotContains(t, b.ok("status"), "east/app.orders_1")
	require.Contains(t, b.ok("status", "--shards"), "east/app.orders_1")
}
