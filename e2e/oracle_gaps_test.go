package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"cdcd/internal/testbed"
)

// The oracle does not compare the days in a gap, so a gap that is too wide would hide any fault. This part of it
// works out, from the statements that a test runs, which gaps the docs allow. It shares no code with cdcd.
//
// There are two kinds:
//
//   - A change makes cdcd read a table again, and a second change keeps that read from looking back. Both must
//     concern the table, and cdcd must not have caught up between them. The gap runs from the day of the first
//     until the day before the second.
//   - A repair finds an unlogged write. The gap runs from the table's last load or repair until the day before.

// gapCauses follows the statements of one session.
type gapCauses struct {
	bed *bed
	// settings holds the session variables that the statements have set, in lower case.
	settings    map[string]string
	foreignKeys []foreignKey
	// rereads holds, by table, the days since cdcd last caught up on which it may have had to read the table again.
	rereads map[string][]string
	// formerly holds the earlier names of renamed tables, whose reads look back through the renaming.
	formerly map[string][]string
	// unlogged lists the tables with unlogged writes since checked, the day of the first load or the last repair.
	unlogged []string
	checked  string
	// allowed holds the gaps that have a cause, by table.
	allowed map[string][]dayRange
}

// dayRange includes its first and its last day.
type dayRange struct{ first, last string }

// foreignKey is one that cascades or sets NULL.
type foreignKey struct {
	child, parent string
	onText        bool
}

func (b *bed) watchGapCauses() *gapCauses {
	c := &gapCauses{bed: b, settings: map[string]string{}, rereads: map[string][]string{}, allowed: map[string][]dayRange{}}
	c.foreignKeys, c.formerly = c.readForeignKeys(), map[string][]string{}
	return c
}

// ask runs a query outside the test's session, which may be inside a transaction.
func (c *gapCauses) ask(sql string) [][]string {
	s := must(c.bed.source.Session())
	defer s.Close()
	return must(s.Query(sql)).Strings()
}

func (c *gapCauses) readForeignKeys() (keys []foreignKey) {
	for _, row := range c.ask(`SELECT r.table_name, r.referenced_table_name, c.collation_name IS NOT NULL
		FROM information_schema.referential_constraints r
		JOIN information_schema.key_column_usage k USING (constraint_schema, constraint_name, table_name)
		JOIN information_schema.columns c
			ON c.table_schema = 'app' AND c.table_name = k.table_name AND c.column_name = k.column_name
		WHERE r.constraint_schema = 'app'
			AND (update_rule IN ('CASCADE', 'SET NULL') OR delete_rule IN ('CASCADE', 'SET NULL'))`) {
		keys = append(keys, foreignKey{child: row[0], parent: row[1], onText: row[2] == "1"})
	}
	return keys
}

func (c *gapCauses) allTables() (names []string) {
	for _, row := range c.ask("SELECT table_name FROM information_schema.tables WHERE table_schema = 'app'") {
		names = append(names, row[0])
	}
	for name := range c.rereads { // those that have just been dropped
		names = append(names, name)
	}
	return names
}

var (
	settingStatement = regexp.MustCompile(`^set (?:session )?(\w+) *= *'?(\w+)`)
	writeStatement   = regexp.MustCompile(`^(insert|replace|update|delete)(?: ignore| into| from)* ([\w.]+)`)
	// These name the tables that DDL changes, and not those that it only refers to.
	ddlStatement = regexp.MustCompile(`^(create|alter|rename|drop|truncate)\b`)
	ddlTable     = regexp.MustCompile(`\b(?:table|truncate|rename to|index \w+ on)(?: table| if(?: not)? exists)* ([\w.]+)`)
	tableList    = regexp.MustCompile(`^(?:rename|drop) table (.*)`)
	plainRename  = regexp.MustCompile(`^rename table (\w+) to (\w+)$`)
	identifier   = regexp.MustCompile(`[\w.]+`)
)

// ran takes note of a statement that has succeeded.
func (c *gapCauses) ran(statement string) {
	sql := strings.ToLower(strings.ReplaceAll(statement, "`", ""))
	sql = strings.ReplaceAll(sql, " app.", " ")
	if match := settingStatement.FindStringSubmatch(sql); match != nil {
		c.settings[match[1]] = match[2]
	}
	if match := writeStatement.FindStringSubmatch(sql); match != nil {
		c.wrote(match[1], match[2])
	}
	if ddlStatement.MatchString(sql) {
		c.defined(sql)
	}
}

func (c *gapCauses) wrote(verb, table string) {
	if c.settings["sql_log_bin"] == "0" {
		c.unlogged = append(c.unlogged, table)
		return
	}
	if c.settings["binlog_format"] == "statement" { // a trigger may have written to any table
		c.changed(c.allTables(), true)
		return
	}
	partial := slices.Contains([]string{"minimal", "noblob"}, c.settings["binlog_row_image"])
	if partial {
		c.changed([]string{table}, true)
	}
	if verb == "insert" || c.settings["foreign_key_checks"] == "0" {
		return
	}
	// No cascade leaves before-images, but cdcd follows one without a re-read unless something is in its way.
	keys := reachedKeys(c.foreignKeys, table)
	hidden := slices.ContainsFunc(keys, func(k foreignKey) bool { return k.onText || !c.bed.tracks(k.child) })
	kafka, _ := c.bed.config["kafka"].(object)
	partitioned := kafka != nil && kafka["partitions"] != 1
	c.changed(children(keys), partial || hidden || partitioned)
}

// defined takes note of DDL, which concerns the tables that it changes and those that they cascade into.
func (c *gapCauses) defined(sql string) {
	var tables []string
	for _, match := range ddlTable.FindAllStringSubmatch(sql, -1) {
		tables = append(tables, match[1])
	}
	if match := tableList.FindStringSubmatch(sql); match != nil {
		tables = identifier.FindAllString(match[1], -1)
	}
	if match := plainRename.FindStringSubmatch(sql); match != nil {
		c.formerly[match[2]] = append(c.formerly[match[1]], match[1])
	}
	if strings.HasPrefix(sql, "drop database") {
		tables = c.allTables()
	}
	before := c.foreignKeys
	c.foreignKeys = c.readForeignKeys()
	keys := reachedKeys(slices.Concat(before, c.foreignKeys), tables...)
	empties := strings.HasPrefix(sql, "truncate") || strings.HasPrefix(sql, "drop table") ||
		strings.HasPrefix(sql, "drop database")
	c.changed(append(tables, children(keys)...), !empties)
}

// reachedKeys returns the foreign keys through which changes of some tables cascade, at any depth.
func reachedKeys(all []foreignKey, tables ...string) (reached []foreignKey) {
	for queue := slices.Clone(tables); len(queue) > 0; queue = queue[1:] {
		for _, key := range all {
			if key.parent == queue[0] && !slices.Contains(reached, key) {
				reached = append(reached, key)
				queue = append(queue, key.child)
			}
		}
	}
	return reached
}

func children(keys []foreignKey) (names []string) {
	for _, key := range keys {
		names = append(names, key.child)
	}
	return names
}

// changed takes note of a change that a read cannot look back past, and that may itself call for a read.
func (c *gapCauses) changed(tables []string, mayReread bool) {
	for _, table := range tables {
		for _, name := range append([]string{table}, c.formerly[table]...) {
			for _, first := range c.rereads[name] {
				c.allowFrom(name, first)
			}
		}
		if today := c.bed.date(0); mayReread && !slices.Contains(c.rereads[table], today) {
			c.rereads[table] = append(c.rereads[table], today)
		}
	}
}

// allowFrom allows a gap from a day until yesterday.
func (c *gapCauses) allowFrom(table, first string) {
	gap := dayRange{first, c.bed.date(-1)}
	if gap.first <= gap.last && !slices.Contains(c.allowed[table], gap) {
		c.allowed[table] = append(c.allowed[table], gap)
	}
}

// caughtUp takes note that cdcd has applied everything so far.
func (c *gapCauses) caughtUp() {
	clear(c.rereads)
	if c.checked == "" {
		c.checked = c.bed.date(0)
	}
}

// repaired takes note of a verify --repair of all tables.
func (c *gapCauses) repaired() {
	for _, table := range c.unlogged {
		c.allowFrom(table, c.checked)
	}
	c.unlogged = nil
	c.checked = c.bed.date(0)
}

// check fails a gap unless it is exactly an allowed one, or several that overlap or touch.
func (c *gapCauses) check(table string, gap dayRange) error {
	inside := slices.DeleteFunc(slices.Clone(c.allowed[table]), func(r dayRange) bool {
		return r.first < gap.first || r.last > gap.last
	})
	for at := must(time.Parse(time.DateOnly, gap.first)); ; at = at.AddDate(0, 0, 1) {
		date := at.Format(time.DateOnly)
		if !slices.ContainsFunc(inside, func(r dayRange) bool { return r.first <= date && date <= r.last }) {
			return fmt.Errorf("%s has the gap %v, and its statements explain only %v", table, gap, c.allowed[table])
		}
		if date == gap.last {
			return nil
		}
	}
}

// judgeGaps fails each gap that is wider than its cause.
func (b *bed) judgeGaps(causes *gapCauses, except ...string) {
	b.Helper()
	gaps := must(testbed.Query(b.sink, "SELECT source_table, first_day, last_day, reason FROM cdcd.gaps WHERE "+b.ofSource()))
	for _, gap := range gaps.Strings() {
		if !slices.Contains(except, gap[0]) {
			table := strings.ToLower(strings.TrimPrefix(gap[0], "app."))
			require.NoError(b, causes.check(table, dayRange{gap[1], gap[2]}), "its reason: %s", gap[3])
		}
	}
}

func TestOracleRejectsAGapWiderThanItsCause(t *testing.T) {
	t.Parallel()
	const statements = sqlCase(`
		CREATE TABLE t (id INT PRIMARY KEY, d DECIMAL(6,3))
		CREATE TABLE other (id INT PRIMARY KEY)
		INSERT INTO t VALUES (1, 1.255)
		-- SNAPSHOT
		-- DAY 2020-02-28
		UPDATE t SET d = 2.255
		-- DAY 2020-02-29
		ALTER TABLE t MODIFY d DECIMAL(6,2)
		-- DAY 2020-03-01
		INSERT INTO other VALUES (1)
		-- DAY 2020-03-02
		ALTER TABLE t MODIFY d DECIMAL(6,1)
		-- DAY 2020-03-03`)
	exact := dayRange{"2020-02-29", "2020-03-01"}

	lagging := newBed(t)
	causes := lagging.play(statements, "backlog")
	lagging.expect("SELECT source_table, first_day, last_day FROM cdcd.gaps", "app.t|"+exact.first+"|"+exact.last)
	lagging.judgeGaps(causes)
	require.Error(t, causes.check("t", dayRange{"2020-02-28", exact.last}), "it begins before the first change")
	require.Error(t, causes.check("t", dayRange{exact.first, "2020-03-02"}), "the day of the second change is exact")
	require.Error(t, causes.check("other", exact), "the changes are another table's")

	causes = newBed(t).play(statements, "daily")
	require.Error(t, causes.check("t", exact), "cdcd caught up between the changes")
}
