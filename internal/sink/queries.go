package sink

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// The views and functions beside a history. The functions are single SELECTs, so the
// planner inlines them and skips the partitions that ended too early.

func (t *table) createQueries() {
	columns := []string{}
	for _, c := range t.Columns {
		columns = append(columns, c.Name)
	}
	n := t.Shape.Options.Names
	own := []string{n.ValidFrom, n.ValidTo, n.IsCurrent, n.VersionID, "raw_values"}
	types := []string{t.boundType(), t.boundType(), "boolean", "uuid", "jsonb"}
	attributes := identifier(t.Op) + " text, " + each(indexes(len(t.Columns)), "", func(i int) string {
		return identifier(t.Columns[i].Name) + " " + declare(t.Shape, i, t.Columns[i].Type) + ", "
	})
	var rest []string
	for i, name := range own {
		if name != "" {
			columns, rest = append(columns, name), append(rest, identifier(name)+" "+types[i])
		}
	}
	t.queue("CREATE TYPE " + t.beside("_change") + " AS (" + attributes + strings.Join(rest, ", ") + ")")
	t.queueViews("CREATE", columns)
	t.queueFunctions("CREATE")
}

// replaceQueries follows a change of the table's columns or options.
func (t *table) replaceQueries(ctx context.Context) error {
	columns, err := t.columnNames(ctx)
	t.queueViews("CREATE OR REPLACE", columns)
	t.queueFunctions("CREATE OR REPLACE")
	return err
}

// columnNames returns the table's columns in the order in which PostgreSQL has them.
func (t *table) columnNames(ctx context.Context) ([]string, error) {
	r, err := t.exec(ctx, fmt.Sprintf("SELECT attname FROM pg_attribute WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
		literal(t.qualified())))
	return r.texts(), err
}

func (t *table) dropQueries() {
	t.queue("DROP VIEW "+t.beside("_current")+", "+t.beside("_recent"),
		"DROP FUNCTION IF EXISTS "+t.beside("_as_of")+", "+t.beside("_changes")+", "+t.beside("_at"), "DROP TYPE "+t.beside("_change"))
}

func (t *table) queueViews(create string, columns []string) {
	// An open version may still carry the value of a dropped column, for the days before.
	today := each(columns, ", ", func(name string) string {
		if i := slices.IndexFunc(t.Columns, func(c column) bool { return c.Name == name && c.Retired }); i >= 0 {
			// The CASE keeps the column's collation, which a view may not change.
			return fmt.Sprintf("CASE WHEN false THEN %s ELSE NULL::%s END AS %[1]s", identifier(name), t.Columns[i].Type)
		}
		return identifier(name)
	})
	first := fmt.Sprintf("(SELECT complete_through + 1 - %d FROM cdcd.target WHERE id = %d)", t.Shape.Options.Recent, t.id)
	t.queue(
		t.sql(create+" VIEW {name} AS SELECT {list} FROM {table} WHERE {to} >= {open end}", "{name}", t.beside("_current"), "{list}", today),
		t.sql(create+" VIEW {name} AS SELECT * FROM {table} h WHERE {lasts}", "{name}", t.beside("_recent"), "{lasts}", t.endsAfter("h", t.endOf(first+" + 1"))))
}

// endOf spells the last moment of a day in the type of the bounds.
func (t *table) endOf(day string) string {
	if t.calendar.Dated() {
		return "(" + day + ")"
	}
	return fmt.Sprintf("(((%s + 1)::timestamp - interval '1 microsecond') AT TIME ZONE %s)", day, literal(t.Shape.Options.Zone))
}

func (t *table) endsAfter(alias, moment string) string {
	return t.sql(alias+".{to} ") + map[bool]string{false: "> ", true: ">= "}[t.Shape.Options.Closed] + moment
}

// valid is the condition that a version holds at a moment, in either interval convention.
func (t *table) valid(alias, moment string) string {
	return t.sql(alias+".{from} <= ") + moment + " AND " + t.endsAfter(alias, moment)
}

func (t *table) queueFunctions(create string) {
	day, eve := t.endOf("$1"), t.endOf("$1 - 1")
	kept := func(day string) string {
		if t.KeptFrom == "" {
			return "true"
		}
		return fmt.Sprintf("cdcd.kept(%s, '%s')", day, t.KeptFrom)
	}
	function := func(suffix, parameter, returns, body string, words ...string) {
		t.queue(fmt.Sprintf("%s FUNCTION %s(%s) RETURNS SETOF %s LANGUAGE sql STABLE PARALLEL SAFE AS %s",
			create, t.beside(suffix), parameter, returns, literal(t.sql(body, words...))))
	}
	const asOf = "SELECT * FROM {table} o WHERE {kept} AND {valid}"
	function("_as_of", "day date", t.qualified(), asOf, "{kept}", kept("$1"), "{valid}", t.valid("o", day))
	if !t.calendar.Dated() {
		function("_at", "moment timestamptz", t.qualified(), asOf,
			"{kept}", kept("($1 AT TIME ZONE "+literal(t.Shape.Options.Zone)+")::date"), "{valid}", t.valid("o", "$1"))
	}
	function("_changes", "day date", t.beside("_change"), `
		SELECT CASE WHEN EXISTS (SELECT FROM {table} c WHERE {c is o} AND {c ended}) THEN 'update' ELSE 'insert' END, o.*
		FROM {table} o WHERE {kept} AND {o began}
		UNION ALL
		SELECT 'delete', c.* FROM {table} c WHERE {c ended} AND NOT EXISTS (SELECT FROM {table} o WHERE {c is o} AND {o began})`,
		"{kept}", kept("$1 - 1"),
		"{c ended}", t.valid("c", eve)+" AND NOT "+t.endsAfter("c", day),
		"{o began}", t.valid("o", day)+t.sql(" AND o.{from} > ")+eve)
}
