package e2e

import "testing"

func TestOptionsFollowARenameIntoEveryShard(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	entry := object{"name": "app.t_*", "into": "dw.t_his", "exclude": []string{"ssn*"}, "ignore": []string{"seen"},
		"key": []string{"id"}, "where": "n > 0"}
	b.tables(entry)
	b.unjudged = "t_0 t_1 t_2 t_3"
	create := func(b *bed, table, columns string) {
		b.exec("CREATE TABLE "+table+" "+columns, "INSERT INTO "+table+" VALUES (1, 'secret', 0, 1), (2, 'secret', 0, 0)")
	}
	const old, renamed = "(id INT, ssn TEXT, seen INT, n INT)", "(oid INT, tax TEXT, seen_at INT, m INT)"
	create(b, "t_0", old)
	create(b, "t_1", old)
	b.once()

	// Nothing tells yet that tax is ssn.
	create(b, "t_2", "(id INT, tax TEXT, seen INT, n INT)")
	b.fails(3, "run --once", "it has tax where other shards have the excluded column ssn")
	b.exec("ALTER TABLE t_0 CHANGE id oid INT, CHANGE ssn tax TEXT, CHANGE seen seen_at INT, CHANGE n m INT")
	create(b, "t_3", renamed)
	b.once()
	entry["where"], entry["key"] = "m > 0", []string{"oid"}
	b.once()
	west := b.addWest(sharedSource(t))
	create(west, "t_0", renamed)
	b.once()

	b.nextDay()
	b.exec("UPDATE t_0 SET seen_at = 1", "UPDATE t_1 SET seen = 1", "UPDATE t_3 SET seen_at = 1")
	west.exec("UPDATE t_0 SET seen_at = 1")
	b.once()
	b.expect("SELECT count(*), count(DISTINCT shard), max(oid) FROM dw.t_his", "5|5|1")
	b.expect("SELECT count(*) FROM dw.t_his h WHERE h::text LIKE '%secret%'", "0")
	b.expect("SELECT count(*) FROM cdcd.gaps", "0")
}

func TestANewShardOutsideTheSliceStopsAlone(t *testing.T) {
	t.Parallel()
	bothRoutes(t, 1, func(b *bed) {
		b.mergeOrders()["where"] = "fax > 0"
		b.createOrders("orders_0", "orders_1")
		b.once()
		b.nextDay()
		b.exec("CREATE TABLE orders_2 (id INT PRIMARY KEY, state VARCHAR(20), amount INT)",
			"INSERT INTO orders_2 VALUES (1, 'new', 1)", "UPDATE orders_0 SET amount = 2")
		b.fails(3, "run --once", "app.orders_2", `column "fax" does not exist`, "cdcd verify --repair")
		b.expect("SELECT shard FROM cdcd.tables WHERE state <> 'live'", "app.orders_2")
		b.exec("ALTER TABLE orders_2 ADD fax INT DEFAULT 1")
		b.ok("verify", "--repair", "app.orders_2")
		b.once()
		b.judge(false)
	})
}

func TestAShardThatIsBackIsListedAgain(t *testing.T) {
	t.Parallel()
	bothRoutes(t, 1, func(b *bed) {
		entry := b.mergeOrders()
		entry["mode"] = "append"
		b.createOrders("orders_0", "orders_1")
		b.once()
		entry["skip"] = []string{"app.orders_0"}
		b.once()
		b.exec("DELETE FROM orders_0 WHERE id = 9", "ALTER TABLE orders_0 ADD note INT DEFAULT 4")
		b.nextDay()
		delete(entry, "skip")
		b.once()
		b.exec("UPDATE orders_0 SET note = 5 WHERE id = 1")
		b.once()
		b.expect("SELECT op, note FROM dw.orders_his WHERE shard = 'app.orders_0' AND change_no > 3 ORDER BY change_no",
			"truncate|NULL; load|4; load|4; update|5")
	})
}
