package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"cdcd/internal/testbed"
)

// createOrders makes shards with equal keys. No test changes row 9, so it shows any false version.
func (b *bed) createOrders(names ...string) {
	for _, name := range names {
		b.exec("CREATE TABLE "+name+" (id INT PRIMARY KEY, state VARCHAR(20), amount INT, fax INT)",
			fmt.Sprintf("INSERT INTO %s VALUES (1, 'new', 10, 1), (2, 'new', 20, 2), (9, '%s%[1]s', 90, 9)", name, b.sourceName))
	}
}

// mergeOrders returns the entry, for the test to edit.
func (b *bed) mergeOrders() object {
	entry := object{"name": "app.orders_*", "into": "dw.orders_his"}
	b.tables(entry)
	return entry
}

// otherKind starts a server of another flavour than the usual one.
func otherKind(t *testing.T) *testbed.MySQL {
	kind := "mariadb"
	if sample.Family == kind {
		kind = "8.4"
	}
	server, err := startKind(kind)
	require.NoError(t, err)
	t.Cleanup(server.Remove)
	return server
}

func (b *bed) awaitHistories() {
	b.Helper()
	b.await("SELECT bool_and(state = 'live' AND complete_through = '"+b.date(-1)+"') FROM cdcd.histories", "t")
}

func TestShardsOnTwoKindsOfServer(t *testing.T) {
	t.Parallel()
	bothRoutes(t, 2, func(east *bed) {
		west := east.addWest(otherKind(east.T))
		line := must(testbed.NewProxy(west.source.Address()))
		defer line.Close()
		east.config["sources"].(object)["west"] = object{"url": strings.Replace(west.source.URL(), west.source.Address(), line.Address(), 1)}
		entry := east.mergeOrders()
		entry["skip"] = []string{"app.orders_new*"}
		others := []any{object{"name": "app.orders_*", "into": "dw.orders_now", "mode": "current", "skip": entry["skip"]},
			object{"name": "app.orders_*", "into": "dw.orders_log", "mode": "append", "skip": entry["skip"]}}
		east.tables(append(others, entry)...)
		east.createOrders("orders_0", "orders_1")
		west.createOrders("orders_0", "orders_1", "orders_2")
		east.ok("check")
		daemon := east.start("run")
		east.awaitHistories()
		nextDay := func() {
			east.nextDay()
			east.awaitHistories()
		}
		migrate := func(b *bed, table string) {
			b.exec("ALTER TABLE "+table+" ADD channel VARCHAR(9) DEFAULT 'web', DROP fax, CHANGE state status VARCHAR(20)",
				"ALTER TABLE "+table+" MODIFY amount BIGINT", "UPDATE "+table+" SET amount = 5000000000, channel = 'app' WHERE id = 2")
		}

		nextDay()
		east.exec("UPDATE orders_0 SET state = 'paid' WHERE id = 1", "DELETE FROM orders_1 WHERE id = 1")
		west.exec("TRUNCATE orders_2", "INSERT INTO orders_2 VALUES (1, 'again', 1, 1)")
		migrate(east, "orders_0")

		nextDay()
		migrate(west, "orders_1")
		east.exec("UPDATE orders_1 SET state = 'late', fax = 7 WHERE id = 2")
		east.createOrders("orders_2")
		west.exec("DROP TABLE orders_2")

		// West is out of reach for two days, in which its part of the migration ends.
		nextDay()
		line.Sever(true)
		heldAt := east.date(-1)
		for n := range 2 {
			west.exec(fmt.Sprintf("UPDATE orders_1 SET status = 'day %d' WHERE id = 1", n))
			migrate(east, fmt.Sprint("orders_", n+1))
			east.nextDay()
		}
		migrate(west, "orders_0")
		east.await("SELECT DISTINCT complete_through FROM cdcd.tables WHERE source = 'east'", east.date(-1))
		east.expect("SELECT DISTINCT complete_through FROM cdcd.histories", heldAt)
		require.Contains(east, east.cdcd("status").out, "west/app.orders_0")
		line.Sever(false)
		east.awaitHistories()

		// East's first shard is copied to two new ones in the west, and one edit cuts over.
		for n := range 2 {
			west.exec(fmt.Sprintf("CREATE TABLE orders_new%d LIKE orders_0", n))
		}
		west.exec("INSERT INTO orders_new0 VALUES (2, 'new', 5000000000, 'app')")
		nextDay()
		west.exec("INSERT INTO orders_new1 VALUES (1, 'paid', 10, 'web'), (9, 'eastorders_0', 90, 'web')")
		for _, entry := range east.config["tables"].([]any) {
			entry.(object)["skip"] = []string{"east/app.orders_0"}
		}
		east.reload(daemon)
		west.exec("UPDATE orders_new1 SET status = 'sent' WHERE id = 1")
		east.exec("UPDATE orders_0 SET status = 'stale'")
		nextDay()
		east.exec("DROP TABLE orders_0")
		nextDay()
		east.stop(daemon)

		east.judge(false)
		east.judgeUnion("dw.orders_his", "orders_")
		east.expect("SELECT max(n) FROM (SELECT count(*) AS n FROM dw.orders_his WHERE id = 9 GROUP BY shard) versions", "1")
		east.expect("SELECT string_agg(attname || ' ' || atttypid::regtype, ', ' ORDER BY attname) FROM pg_attribute "+
			"WHERE attrelid = 'dw.orders_now'::regclass AND attnum > 0 AND NOT attisdropped",
			"amount bigint, channel text, id integer, raw_values jsonb, shard text, status text")
		const columns = "SELECT shard, id, status, amount, channel FROM "
		present := east.query(columns + "dw.orders_current ORDER BY 1, 2")
		east.expect(columns+"dw.orders_now ORDER BY 1, 2", present)
		east.expect(`SELECT shard, id FROM (SELECT DISTINCT ON (shard, id) * FROM dw.orders_log l WHERE change_no > (
				SELECT coalesce(max(change_no), 0) FROM dw.orders_log WHERE shard = l.shard AND op = 'truncate')
			ORDER BY shard, id, change_no DESC) last WHERE op <> 'delete' ORDER BY 1, 2`,
			east.query("SELECT shard, id FROM dw.orders_now ORDER BY 1, 2"))
		require.Contains(east, east.ok("verify", "dw.orders_his"), "3 keys")
		chain := east.ok("show", "dw.orders_his", "1")
		require.Contains(east, chain, "east/app.orders_0")
		require.Contains(east, chain, "west/app.orders_new1")
	})
}
