package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

var (
	seeds      = flag.Int("seeds", 12, "how many random histories to try")
	firstSeed  = flag.Int("first-seed", 1, "the seed of the first")
	fuzzBroker = flag.String("kafka", "", "the address of a running broker for them, such as that of make kafka")
)

// TestRandomHistories plays random schemas, writes, DDL, options and crashes, and judges the result by daily snapshots.
func TestRandomHistories(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			f := &fuzzer{bed: newBed(t), Rand: rand.New(rand.NewPCG(uint64(seed), 0))}
			f.causes = f.watchGapCauses()
			f.reportOnFailure()
			f.run()
		})
	}
}

type fuzzer struct {
	*bed
	*rand.Rand
	script []string
	names  int
	causes *gapCauses
	// lagged is set if cdcd was behind at a midnight, which is the only excuse for a gap.
	lagged bool
	// gentle rules crashes out.
	gentle bool
}

func pick[T any](f *fuzzer, from ...T) T { return from[f.IntN(len(from))] }

// Few values, so that rows often change back.
var fuzzValues = map[string][]string{
	"INT": {"0", "1", "-2147483648"}, "TINYINT UNSIGNED": {"0", "1", "255"}, "BIGINT UNSIGNED": {"1", "18446744073709551615"}, "BIGINT": {"1", "-5000000000"},
	"DECIMAL(12,3)": {"0", "1.255", "-999999999.001"}, "DECIMAL(20,1)": {"1.5", "7"}, "FLOAT": {"0.1", "7654321"}, "DOUBLE": {"0.1", "1e300"}, "BIT(9)": {"0", "511"},
	"VARCHAR(8)": {"''", "'a'", "'a '", "'链🚀'", "'x\\0y'", "'1'"}, "VARCHAR(300)": {"'a'", "REPEAT('é',300)"}, "CHAR(4) CHARACTER SET latin1": {"'a'", "'€ '"},
	"TEXT CHARACTER SET gbk": {"'链'", "'\\\\N'"}, "VARBINARY(4)": {"x''", "x'00FF'"}, "BINARY(3)": {"x'01'", "x'000000'"}, "BLOB": {"x'00'", "REPEAT('b',9000)"},
	"ENUM('b','a','')": {"'a'", "'b'", "''"}, "ENUM('z','a','b','')": {"'z'", "'a'"}, "SET('x','y')": {"''", "'y,x'"}, "JSON": {"'null'", `'{"a":[1,2.5],"b":"long enough"}'`, `'["\\u0000"]'`},
	"DATE": {"'2020-02-29'", "'0000-00-00'"}, "DATETIME(3)": {"'2020-01-01 23:59:59.999'", "'2020-00-00'"}, "TIMESTAMP(6) NULL": {"'2001-02-03 04:05:06.000007'"},
	"TIME(2)": {"'-00:00:00.01'", "'838:00:00'"}, "YEAR": {"0", "2155"},
}

var fuzzTypes = func() (types []string) {
	for name := range fuzzValues {
		types = append(types, name)
	}
	slices.Sort(types)
	return types
}()

// attempt runs a statement that may well be refused, as random ones are.
func (f *fuzzer) attempt(format string, args ...any) bool {
	sql := fmt.Sprintf(format, args...)
	err := f.session.Exec(sql)
	if err == nil {
		f.script = append(f.script, sql+";")
		f.causes.ran(sql)
	}
	return err == nil
}

func (f *fuzzer) name(prefix string) string {
	f.names++
	return fmt.Sprint(prefix, f.names)
}

func (f *fuzzer) tables() (names []string) {
	for _, row := range must(f.session.Query("SHOW TABLES")).Strings() {
		names = append(names, row[0])
	}
	if names == nil {
		f.create()
		return f.tables()
	}
	return names
}

// columns returns the columns of a table that hold data.
func (f *fuzzer) columns(table string) []string {
	var names []string
	for _, row := range must(f.session.Query("SHOW COLUMNS FROM " + table)).Strings() {
		if row[0][0] == 'c' {
			names = append(names, row[0])
		}
	}
	return append(names, "n")
}

// value suits the column if its type is one of the fuzzer's; otherwise the server makes of it what it can.
func (f *fuzzer) value(table, column string) string {
	declared := must(f.session.Query(fmt.Sprintf("SHOW COLUMNS FROM %s LIKE '%s'", table, column))).Strings()[0][1]
	for _, name := range fuzzTypes {
		if strings.HasPrefix(strings.ToLower(name), declared) && f.IntN(6) > 0 {
			return pick(f, fuzzValues[name]...)
		}
	}
	return pick(f, "NULL", "1", "0")
}

func (f *fuzzer) definition() string {
	name := pick(f, fuzzTypes...)
	switch f.IntN(4) {
	case 0:
		return name + " DEFAULT " + pick(f, fuzzValues[name]...)
	case 1:
		return strings.TrimSuffix(name, " NULL") + " NOT NULL"
	}
	return name
}

func (f *fuzzer) create() {
	parts := []string{"id INT NOT NULL", "k " + pick(f, "INT", "VARCHAR(4)", "ENUM('2','1')", "DECIMAL(3,1)", "BINARY(2)") + " NOT NULL DEFAULT '1'", "n INT", "up INT"}
	for range f.IntN(4) {
		parts = append(parts, f.name("c")+" "+f.definition())
	}
	parts = append(parts, pick(f, "PRIMARY KEY (id)", "PRIMARY KEY (k, id), UNIQUE (id)", "UNIQUE KEY (id)"))
	name := f.name("t")
	if parents := must(f.session.Query("SHOW TABLES")).Strings(); f.IntN(3) > 0 {
		action := func() string { return pick(f, "CASCADE", "CASCADE", "SET NULL") }
		parts = append(parts, fmt.Sprintf("FOREIGN KEY (up) REFERENCES %s (id) ON DELETE %s ON UPDATE %s", pick(f, append(parents, []string{name})...)[0], action(), action()))
	}
	if f.attempt("CREATE TABLE %s (%s)", name, strings.Join(parts, ", ")) {
		for id := range 5 {
			_ = f.attempt("INSERT INTO %s (id, up) VALUES (%d, %d)", name, id, f.IntN(5)) || f.attempt("INSERT INTO %s (id) VALUES (%d)", name, id)
		}
	}
}

func (f *fuzzer) change() {
	table := pick(f, f.tables()...)
	column, id := pick(f, f.columns(table)...), f.IntN(8)
	switch f.IntN(10) {
	case 0, 1:
		f.attempt("%s INTO %s (id, up, %s) VALUES (%d, %s, %s)", pick(f, "INSERT", "REPLACE"), table, column, id, pick(f, "NULL", "1", "2", "3"), f.value(table, column))
	case 2:
		f.attempt("DELETE FROM %s WHERE id %s %d", table, pick(f, "=", "=", ">"), id)
	case 3:
		f.attempt("UPDATE %s SET %s WHERE id = %d", table, pick(f, fmt.Sprint("id = ", f.IntN(8)), "k = '2'", "k = '1'", fmt.Sprint("up = ", f.IntN(5))), id)
	case 4:
		f.attempt("UPDATE %s SET %s = JSON_SET(%[2]s, '$.b', 'x', '$.a[0]', %d)", table, column, id)
	default:
		f.attempt("UPDATE %s SET %s = %s WHERE id %s %d", table, column, f.value(table, column), pick(f, "=", "<"), id)
	}
}

func (f *fuzzer) transaction() {
	setting := pick(f, "", "", "", "", "", "binlog_row_image = 'MINIMAL'", "binlog_row_image = 'NOBLOB'", "foreign_key_checks = 0",
		"binlog_row_value_options = 'PARTIAL_JSON'", "binlog_transaction_compression = ON", "binlog_format = 'STATEMENT'")
	if setting != "" && f.attempt("SET %s", setting) {
		defer f.attempt("SET %s = DEFAULT", strings.Fields(setting)[0])
	}
	xa := f.IntN(8) == 0 && !strings.Contains(setting, "STATEMENT")
	f.attempt("%s", map[bool]string{true: "XA START 'x'", false: "BEGIN"}[xa])
	for range 1 + f.IntN(5) {
		if f.change(); f.IntN(8) == 0 {
			f.attempt("SAVEPOINT s")
			f.change()
			f.attempt("ROLLBACK TO SAVEPOINT s")
		}
	}
	if ending := pick(f, "COMMIT", "COMMIT", "COMMIT", "ROLLBACK"); xa {
		f.attempt("XA END 'x'")
		f.attempt("XA PREPARE 'x'")
		f.attempt("XA %s 'x'", ending)
	} else {
		f.attempt("%s", ending)
	}
}

func (f *fuzzer) ddl() {
	table := pick(f, f.tables()...)
	column := pick(f, f.columns(table)...)
	if column == "n" {
		column = "none"
	}
	place := pick(f, "", "", " FIRST", " AFTER id")
	switch f.IntN(14) {
	case 0, 1, 2:
		f.attempt("ALTER TABLE %s ADD %s %s%s", table, pick(f, f.name("c"), "c0"), f.definition(), place)
	case 3:
		f.attempt("ALTER TABLE %s DROP %s", table, column)
	case 4, 5:
		f.attempt("ALTER TABLE %s CHANGE %s %s %s%s", table, column, pick(f, column, f.name("c"), "c0"), f.definition(), place)
	case 6:
		f.attempt("ALTER TABLE %s RENAME COLUMN %s TO %s", table, column, pick(f, f.name("c"), "c0"))
	case 7:
		f.attempt("%s %s", pick(f, "TRUNCATE", "DROP TABLE"), table)
	case 8:
		f.attempt("RENAME TABLE %s TO swap, %s TO %[1]s, swap TO %[2]s", table, pick(f, f.tables()...))
	case 9:
		f.attempt("RENAME TABLE %s TO %s", table, f.name("t"))
	case 10:
		f.attempt("ALTER TABLE %s %s", table, pick(f, "CONVERT TO CHARACTER SET utf8mb4", "CONVERT TO CHARACTER SET latin1", "DROP FOREIGN KEY "+table+"_ibfk_1", "ADD INDEX (n)", "FORCE"))
	case 11:
		f.attempt("ALTER TABLE %s DROP PRIMARY KEY, ADD PRIMARY KEY (%s)", table, pick(f, "id", "id, k"))
	default:
		f.create()
	}
}

func (f *fuzzer) catchUp() {
	f.script = append(f.script, "-- catch up")
	f.once()
	f.causes.caughtUp()
}

func (f *fuzzer) chooseOptions() {
	if f.IntN(3) == 0 {
		partitions := pick(f, 1, 1, 1, 3)
		if *fuzzBroker != "" {
			f.withKafka(partitions, *fuzzBroker)
		} else {
			// The embedded broker never drops a group member that dies while it joins.
			f.withKafka(partitions)
			f.gentle = partitions > 1 || f.others != nil
		}
	}
	if f.IntN(3) == 0 {
		f.config["history"] = object{"columns": object{"version_id": "sk"}}
	}
}

func (f *fuzzer) run() {
	f.exec("SET sql_mode = ''")
	f.chooseOptions()
	for range 2 + f.IntN(3) {
		f.create()
	}
	f.catchUp()
	lag := f.IntN(3) // never, sometimes, or always behind at midnight
	for range 4 {
		for range 2 + f.IntN(10) {
			switch f.IntN(12) {
			case 0, 1, 2:
				f.ddl()
			case 3:
				if lag < 2 && !f.gentle {
					f.crash()
				}
			default:
				f.transaction()
			}
		}
		if behind := f.IntN(2) < lag; behind {
			f.lagged = true
		} else {
			f.catchUp()
		}
		f.script = append(f.script, "-- DAY")
		f.nextDay()
	}
	f.catchUp()
	f.judge(f.lagged)
	f.judgeGaps(f.causes)
	f.ok("verify")
}

// crash runs the daemon for a moment, and ends it.
func (f *fuzzer) crash() {
	f.script = append(f.script, "-- crash")
	daemon := f.start("run")
	time.Sleep(time.Duration(f.IntN(400)) * time.Millisecond)
	daemon.End(pick(f, syscall.SIGKILL, syscall.SIGTERM))
}
