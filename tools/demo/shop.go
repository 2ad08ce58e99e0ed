package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"cdcd/internal/testbed"
)

const (
	customers, products = 5000, 400
	days                = 42
	// PostgreSQL is down from the first of these days until the second.
	outageBegins, outageEnds = 30, 33
)

const shopSettings = `source: {url: %q}
sink: {url: %q}
timezone: UTC
kafka: {brokers: [%q]}
tables:
  - shop.*
  - {name: stock.depot_*, into: shop.stock_his}`

var cities = []string{"Beijing", "Chengdu", "Hangzhou", "Shijiazhuang", "Xi''an"}

// shop plays some weeks of a made-up shop, with the source's clock set to each day in turn.
func (d *demo) shop(ctx context.Context, hold bool) error {
	fmt.Println("Starting MySQL and an embedded Kafka …")
	source, err := testbed.StartMySQL("", "--sync-binlog=0", "--innodb-flush-log-at-trx-commit=2")
	if err != nil {
		return err
	}
	defer source.Remove()
	broker, err := kfake.NewCluster(kfake.NumBrokers(1))
	if err != nil {
		return err
	}
	defer broker.Close()

	first := time.Now().UTC().Truncate(24*time.Hour).AddDate(0, 0, -days).Add(12 * time.Hour)
	date := func(day int) string { return first.AddDate(0, 0, day).Format(time.DateOnly) }
	random := rand.New(rand.NewPCG(1, 1))
	settings := fmt.Sprintf(shopSettings, source.URL(), d.sink, broker.ListenAddrs()[0])
	err = errors.Join(source.SetClock(first), source.Exec(opening(random)...), d.configure(settings))
	if err != nil {
		return err
	}
	daemon, err := testbed.Start(d.command("run"))
	if err != nil {
		return err
	}
	defer daemon.End(syscall.SIGTERM)
	complete := func(day int) error {
		return d.await(ctx, daemon,
			"SELECT count(*) = 4 FROM cdcd.histories WHERE state = 'live' AND complete_through >= '"+date(day)+"'")
	}
	fmt.Printf("cdcd is running. Its status page is at http://%s (make demo HOLD=1 keeps it up).\n\n", d.page)
	fmt.Printf("%s  The shop has %d customers and %d products. cdcd loads them.\n", date(0), customers, products)

	for day := 1; day <= days; day++ {
		if day <= outageBegins || day > outageEnds {
			if err := complete(day - 2); err != nil {
				return err
			}
		}
		switch day {
		case 14:
			fmt.Printf("%s  A release adds the column customers.newsletter.\n", date(day))
		case 21:
			fmt.Printf("%s  A sale begins: a quarter of the prices drop for three days.\n", date(day))
		case 26:
			fmt.Printf("%s  A third depot opens, with a table of its own. It joins the merged history of stock.\n", date(day))
		case outageBegins:
			fmt.Printf("%s  PostgreSQL crashes. The changes wait in Kafka.\n", date(day))
			d.warehouse.Crash()
		case outageEnds:
			fmt.Printf("%s  PostgreSQL is back, and cdcd replays the three days.\n", date(day))
			err = d.warehouse.Start()
		}
		err = errors.Join(err, source.SetClock(first.AddDate(0, 0, day)), source.Exec(trade(random, day)...))
		if err != nil {
			return err
		}
	}
	fmt.Printf("%s  Today.\n", date(days))
	out, err := testbed.Run(d.command("run", "--once"))
	if err := errors.Join(err, complete(days-1)); err != nil {
		return fmt.Errorf("%s: %w", out, err)
	}

	err = errors.Join(
		d.show("show", "shop.customers", "42"),
		d.show("show", "shop.products", "8"),
		d.show("show", "shop.stock_his", "8"),
		d.ask("SELECT tier, count(*) FROM shop.customers_as_of('"+date(outageBegins+1)+"') GROUP BY 1 ORDER BY 1",
			"tier", "count"),
		d.show("verify"),
		d.savings(date(0), date(days)))
	if hold && err == nil {
		fmt.Printf("\nLook around until you interrupt this.\n  history:     psql '%s'\n  status page: http://%s\n",
			d.sink, d.page)
		<-ctx.Done()
	}
	return err
}

func (d *demo) savings(first, last string) error {
	fmt.Println("\nRows stored, against a full copy of each table every day:")
	for _, table := range []string{"customers", "products", "orders"} {
		rows, err := testbed.Query(d.sink, fmt.Sprintf(`SELECT versions, copies, round(copies::numeric / versions, 1) FROM
			(SELECT count(*) AS versions FROM shop.%s_his) v,
			(SELECT count(*) AS copies FROM generate_series('%s'::date, '%s', '1 day') day,
				shop.%[1]s_as_of(day::date)) c`, table, first, last))
		if err != nil {
			return err
		}
		r := rows.Strings()[0]
		fmt.Printf("  %-10s %6s instead of %7s, %s times fewer\n", table, r[0], r[1], r[2])
	}
	return nil
}

func values(n int, row func(i int) string) string {
	rows := make([]string, n)
	for i := range rows {
		rows[i] = "(" + row(i+1) + ")"
	}
	return strings.Join(rows, ", ")
}

// opening returns the statements that set the shop up.
func opening(r *rand.Rand) []string {
	customer := func(i int) string { return fmt.Sprintf("'%s', '139%08d'", cities[r.IntN(5)], i) }
	product := func(i int) string { return fmt.Sprintf("%d, 'tea no. %[1]d', %d", i, 10+r.IntN(90)) }
	return []string{"CREATE DATABASE shop", "USE shop",
		`CREATE TABLE customers (id INT PRIMARY KEY AUTO_INCREMENT, city VARCHAR(20), mobile CHAR(11),
			tier ENUM('basic','silver','gold') NOT NULL)`,
		"CREATE TABLE products (id INT PRIMARY KEY, name VARCHAR(40), price DECIMAL(8,2))",
		`CREATE TABLE orders (id INT PRIMARY KEY AUTO_INCREMENT, customer INT, product INT,
			status ENUM('placed','shipped','delivered') NOT NULL,
			FOREIGN KEY (customer) REFERENCES customers (id) ON DELETE CASCADE)`,
		"INSERT INTO customers (city, mobile) VALUES " + values(customers, customer),
		"INSERT INTO products VALUES " + values(products, product),
		"CREATE DATABASE stock",
		"CREATE TABLE stock.depot_1 (product INT PRIMARY KEY, boxes INT)",
		"CREATE TABLE stock.depot_2 LIKE stock.depot_1",
		"INSERT INTO stock.depot_1 SELECT id, 30 FROM products",
		"INSERT INTO stock.depot_2 SELECT id, 12 FROM products",
	}
}

// trade returns one day's statements.
func trade(r *rand.Rand, day int) []string {
	someone := func() int { return 100 + r.IntN(customers-100) }
	order := func(int) string { return fmt.Sprint(someone(), ", ", 1+r.IntN(products)) }
	city := func(int) string { return "'" + cities[r.IntN(5)] + "'" }
	statements := []string{"USE shop",
		"UPDATE orders SET status = status + 1 WHERE status <> 'delivered'",
		"INSERT IGNORE INTO orders (customer, product) VALUES " + values(20+r.IntN(30), order),
		"INSERT INTO customers (city) VALUES " + values(1+r.IntN(9), city),
		fmt.Sprint("DELETE FROM customers WHERE id = ", someone()),
		fmt.Sprint("UPDATE products SET price = price + 1 WHERE id = ", 9+r.IntN(products)),
	}
	for range 10 + r.IntN(40) {
		promotion := fmt.Sprintf("UPDATE customers SET tier = %d WHERE id = %d", 2+r.IntN(2), someone())
		statements = append(statements, promotion)
	}
	return append(statements, story[day]...)
}

// story holds, by day, the changes that the demo later points out.
var story = map[int][]string{
	5:  {"UPDATE customers SET tier = 'silver' WHERE id = 42"},
	9:  {"UPDATE customers SET city = 'Lhasa' WHERE id = 42", "UPDATE customers SET city = 'Kunming' WHERE id = 42"},
	14: {"ALTER TABLE customers ADD newsletter BOOL NOT NULL DEFAULT 0"},
	21: {"UPDATE products SET price = price - 5 WHERE id % 4 = 0"},
	24: {"UPDATE products SET price = price + 5 WHERE id % 4 = 0"},
	26: {"CREATE TABLE stock.depot_3 LIKE stock.depot_1", "INSERT INTO stock.depot_3 SELECT id, 10 FROM products",
		"UPDATE stock.depot_1 SET boxes = boxes - 10"},

	outageBegins + 1: {"UPDATE customers SET tier = 'gold', newsletter = 1 WHERE id = 42"},
}
