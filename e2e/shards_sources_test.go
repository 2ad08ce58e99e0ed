package e2e

import (
	"maps"
	"strings"
	"testing"

	"cdcd/internal/testbed"

	"github.com/stretchr/testify/require"
)

func TestASourceGainsASecond(t *testing.T) {
	t.Parallel()
	bothRoutes(t, 1, func(b *bed) {
		b.createOrders("orders_0", "users")
		entry := b.mergeOrders()
		b.tables(entry, "app.users")
		b.once()
		b.nextDay()
		west := b.addWest(sharedSource(b.T))
		west.createOrders("orders_0", "users")
		b.fails(2, "run --once", "app.users", `"from: [`)

		b.tables(entry, object{"name": "app.users", "from": []string{"east"}})
		b.once()
		require.Equal(b, 3, b.reads(), "a table was read twice")
		b.nextDay()
		b.createOrders("orders_1")
		b.exec("UPDATE orders_0 SET amount = 0", "DELETE FROM users WHERE id = 1")
		b.once()
		b.expect("SELECT DISTINCT shard FROM dw.orders_his ORDER BY 1", "app.orders_0; east/app.orders_1; west/app.orders_0")
		b.expect("SELECT DISTINCT valid_from FROM dw.orders_his WHERE shard LIKE 'west%'", b.date(-1))
		b.judge(false)
		b.judgeUnion("dw.orders_his", "orders_")
	})
}

func TestOneServerIsNotTwoSources(t *testing.T) {
	t.Parallel()
	b := bedOn(t, ownSource(t, withGTIDs...), warehouse)
	b.createOrders("orders_0")
	b.mergeOrders()
	replica, _ := b.replicate()
	delete(b.config, "source")
	for says, url := range map[string]string{
		"one server": strings.Replace(b.source.URL(), "127.0.0.1", "localhost", 1), "replica": replica.URL(),
	} {
		b.config["sources"] = object{"east": object{"url": b.source.URL()}, "west": object{"url": url}}
		b.fails(1, "check", "east and west", says)
		b.fails(2, "run --once", "east and west", says)
	}
	b.expect("SELECT to_regclass('dw.orders_his')", "NULL")
}

func TestARemovedSourceKeepsItsChains(t *testing.T) {
	t.Parallel()
	east := newBed(t)
	west := east.addWest(sharedSource(t))
	east.mergeOrders()
	east.createOrders("orders_0")
	west.createOrders("orders_0")
	east.once()
	sources := east.config["sources"].(object)
	east.config["sources"] = object{"east": sources["east"]}
	east.nextDay()
	west.exec("DELETE FROM orders_0 WHERE id = 1")
	east.nextDay()
	east.once()
	east.expect("SELECT source, state, complete_through FROM cdcd.tables ORDER BY 1", "east|live|2020-02-28; west|stopped|2020-02-26")
	east.expect("SELECT state, complete_through FROM cdcd.histories", "stopped|2020-02-26")
	east.expect("SELECT count(*) FROM dw.orders_current", "6")
	east.config["sources"] = sources
	east.once()
	east.judge(false)
}

func TestEachSourceIsCapturedByItself(t *testing.T) {
	t.Parallel()
	east := newBed(t).withKafka(2)
	west := east.addWest(sharedSource(t))
	east.mergeOrders()
	var daemons []*testbed.Process
	for _, b := range east.all() {
		b.createOrders("orders_0", "orders_1", "orders_2")
		daemons = append(daemons, east.start("capture", "--source", b.sourceName), east.start("apply"))
	}
	for day := range 3 {
		east.awaitHistories()
		east.nextDay()
		west.exec("UPDATE orders_1 SET amount = amount + 1", "UPDATE orders_2 SET amount = amount + 1")
		east.exec("ALTER TABLE orders_"+"012"[day:day+1]+" ADD note INT DEFAULT 7", "UPDATE orders_0 SET amount = amount + 1")
	}
	east.nextDay()
	east.awaitHistories()
	for _, daemon := range daemons {
		east.stop(daemon)
	}
	east.judge(false)
	east.judgeUnion("dw.orders_his", "orders_")

	// The topics alone give the same history.
	const all = "SELECT shard, id, amount, note, valid_from, valid_to FROM dw.orders_his ORDER BY 1, 2, 5"
	rebuilt := &bed{T: t, binary: binary, dir: t.TempDir(), sink: must(warehouse.Database(east.name + "_2")), config: maps.Clone(east.config)}
	rebuilt.config["sink"] = object{"url": rebuilt.sink}
	rebuilt.ok("apply", "--once")
	rebuilt.expect(all, east.query(all))
}
