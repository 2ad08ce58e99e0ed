package chain

import (
	"fmt"
	"slices"

	"cdcd/internal/chain/quote"
)

// Queries holds the statements of sql/queries.sql, which make the views and functions beside a history.
type Queries struct {
	*Terms
	// Order holds the names of all the table's columns, in the order in which PostgreSQL has them.
	Order []string
	// PartTime holds, for each column that the source did not have throughout, the days on which it did, as a
	// datemultirange.
	PartTime map[string]string
	// Replace is false for a new history, which must not replace something of the user's that has one of the names.
	Replace bool
}

// CreateQueries makes the row type, the views and the functions of a new history.
func CreateQueries(t *Terms) []string {
	q := Queries{Terms: t}
	for _, column := range t.History.Columns {
		q.Order = append(q.Order, column.Name)
	}
	own := t.History.Schema.Options.Names
	for _, name := range []string{own.ValidFrom, own.ValidTo, own.IsCurrent, own.VersionID, "raw_values"} {
		if name != "" {
			q.Order = append(q.Order, name)
		}
	}
	return append([]string{render("create change type", DDL{t}), q.Views(false)}, q.Functions()...)
}

// Views makes _current and _recent. With invoker, they run with their caller's rights.
func (q Queries) Views(invoker bool) string {
	h := q.History
	// An open version may still carry the value of a dropped column, for the days before.
	today := listOf(q.Order, func(name string) string {
		i := slices.IndexFunc(h.Columns, func(c Column) bool { return c.Name == name && (c.Retired || c.Lapsed) })
		if i < 0 {
			return quote.Name(name)
		}
		if h.Merged() {
			return q.unlessAbsent("o", name, "'9999-12-31 00:00+00'::timestamptz") + " AS " + quote.Name(name)
		}
		// The CASE keeps the column's collation, which a view may not change.
		return fmt.Sprintf("CASE WHEN false THEN %s ELSE NULL::%s END AS %[1]s", quote.Name(name), h.Columns[i].Type)
	})
	firstRecentDay := fmt.Sprintf("(SELECT complete_through + 1 - %d FROM %s WHERE target = %d) + 1",
		h.Schema.Options.Recent, q.bounds(), h.ID)
	return render("create views", struct {
		Queries
		Invoker        bool
		Today          List
		FirstRecentDay string
	}{q, invoker, today, firstRecentDay})
}

// Functions makes _as_of, _changes and, below day grain, _at.
func (q Queries) Functions() []string {
	statements := []string{q.function("_as_of", "day date", q.Table, q.asOf())}
	if !q.Calendar.Dated() {
		statements = append(statements, q.function("_at", "moment timestamptz", q.Table, q.at()))
	}
	return append(statements, q.function("_changes", "day date", q.Beside("_change"), render("changes of a day", q)))
}

// lookBack is a query for the versions of one moment.
type lookBack struct {
	Queries
	Row List
	// Held raises an error unless the history has the moment.
	Held, Moment string
}

func (q Queries) asOf() string {
	return render("as of", lookBack{q, q.RowOn("o", "$1"), q.Holds("$1", "$1"), q.EndOfDay("$1")})
}

func (q Queries) at() string {
	h, day := q.History, q.DayOf("$1")
	held := q.Holds(day, day)
	if h.LoadedIn != 0 {
		// Imports end where the day of the load begins. Only a table that is known to be new was empty from then on.
		load := fmt.Sprintf("(SELECT %s FROM %s WHERE target = %d AND isfinite(known_from))",
			q.Bound(h.LoadedIn.Time()), q.bounds(), h.ID)
		held += fmt.Sprintf(" AND (%s <> '%s' OR cdcd.loaded($1, %s))", day, h.LiveFrom, load)
	}
	return render("as of", lookBack{q, q.rowAt("o", "$1"), held, "$1"})
}

func (q Queries) function(suffix, parameter, returns, body string) string {
	if !q.History.Loaded {
		body = render("no day yet", returns)
	}
	return render("create function", struct {
		Replace                        bool
		Name, Parameter, Returns, Body string
	}{q.Replace, q.Beside(suffix), parameter, returns, body})
}

// Holds is the condition that the history has a day, and still has the versions that ended on another. It raises
// an error if not. The first day is read in the caller's snapshot, which may be from before an import.
func (q Queries) Holds(day, ended string) string {
	begun := fmt.Sprintf("cdcd.begun(%s, (SELECT known_from FROM %s WHERE target = %d))", day, q.bounds(), q.History.ID)
	if q.History.KeptFrom == "" {
		return begun
	}
	return fmt.Sprintf("CASE WHEN cdcd.kept(%s, '%s') THEN %s END", ended, q.History.KeptFrom, begun)
}

// bounds is the view that has the history's first day and its last complete one.
func (q Queries) bounds() string {
	if q.History.Merged() {
		return "cdcd.merged_bounds"
	}
	return "cdcd.bounds"
}

// RowOn lists a version's columns as the source had them on a day: NULL in those that did not exist then.
func (q Queries) RowOn(version, day string) List {
	if q.History.Merged() {
		moment := q.EndOfDay(day)
		if q.Calendar.Dated() {
			moment = "(" + moment + "::timestamp AT TIME ZONE 'UTC')"
		}
		return q.shardRowAt(version, moment)
	}
	if len(q.PartTime) == 0 {
		return List{version + ".*"}
	}
	return listOf(q.Order, func(name string) string { return q.valueOn(version, name, day) })
}

// rowAt is RowOn for a moment. On a day when a column came or went, its periods decide.
func (q Queries) rowAt(version, moment string) List {
	h, day := q.History, q.DayOf(moment)
	if h.Merged() {
		return q.shardRowAt(version, moment)
	}
	timed := map[string]Column{}
	for _, column := range h.Columns {
		if column.AddedIn != 0 || column.RetiredIn != 0 {
			timed[column.Name] = column
		}
	}
	if len(timed) == 0 {
		return q.RowOn(version, day)
	}
	return listOf(q.Order, func(name string) string {
		value := q.valueOn(version, name, day)
		column, isTimed := timed[name]
		if !isTimed {
			return value
		}
		var days []string
		var existed List
		if column.AddedIn != 0 {
			days = append(days, h.Date(column.AddedIn))
			existed = append(existed, moment+" >= "+q.Bound(column.AddedIn.Time()))
		}
		if column.RetiredIn != 0 {
			days = append(days, h.Date(column.RetiredIn))
			existed = append(existed, moment+" < "+q.Bound(column.RetiredIn.Time()))
		}
		return fmt.Sprintf("CASE WHEN %s NOT IN (%s) THEN %s WHEN %s THEN %s.%s END",
			day, quote.Texts(days), value, allOf(existed), version, quote.Name(name))
	})
}

func (q Queries) valueOn(version, name, day string) string {
	value := version + "." + quote.Name(name)
	if days, limited := q.PartTime[name]; limited {
		return fmt.Sprintf("CASE WHEN %s::datemultirange @> (%s) THEN %s END", quote.Text(days), day, value)
	}
	return value
}

// shardRowAt is rowAt for a merged history, in which each shard has had a column for a time of its own.
func (q Queries) shardRowAt(version, moment string) List {
	if !slices.ContainsFunc(q.History.Columns, func(c Column) bool { return c.Uneven }) {
		return List{version + ".*"}
	}
	return listOf(q.Order, func(name string) string { return q.unlessAbsent(version, name, moment) })
}

// unlessAbsent is a version's column, or NULL if its shard lacked that at a moment.
func (q Queries) unlessAbsent(version, name, moment string) string {
	h, value := q.History, version+"."+quote.Name(name)
	j := slices.IndexFunc(h.Columns, func(c Column) bool { return c.Name == name && c.Uneven })
	if j < 0 {
		return value
	}
	// The ELSE keeps the column's precision, which a view may not change.
	return fmt.Sprintf("CASE WHEN %s.%s NOT IN (SELECT shard FROM cdcd.absence "+
		"WHERE (history, number) = (%d, %d) AND periods @> %s) THEN %s ELSE NULL::%s END",
		version, q.ShardColumn, h.ID, h.Columns[j].Number, moment, value, h.Columns[j].Type)
}
