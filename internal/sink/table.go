package sink

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"cdcd/internal/chain"
	"cdcd/internal/change"
)

// table is one target table.
//
// A history is partitioned by the end of its versions. The open versions have one
// partition, indexed on the key and on no date, so that closing and opening is one
// insert and one heap-only update. The closed ones go by month, and are only added to.
type table struct {
	*Sink
	id, lane int
	name     string
	layout
	unsaved bool
	// borrowed is set on a copy for a head start, which has a stage of its own.
	borrowed bool

	calendar chain.Calendar
	words    *strings.Replacer
	// staged is about how many bytes of dead rows the stage holds, and filled is set while it has live ones.
	staged int
	filled bool
	// amended counts the passes that have left dead rows in the work table of amendments.
	amended int
	// day is the latest day noted, and tallies hold the changes not yet saved.
	day     string
	tallies map[string]*tally
}

// layout is what exists in PostgreSQL for a table.
type layout struct {
	// Shape is nil until the table is created.
	Shape *change.Shape
	// Columns holds every source column that the table has had, and Live those of Shape, by index.
	Columns []column
	Live    []int
	// Own names the columns that cdcd adds besides those in the options.
	Op, CommittedAt, ChangeNo string `json:",omitempty"`
	// Open is set once there is a place for open versions.
	Open bool
	// Indexes holds the numbers of the columns in each index on that place, the key's first.
	Indexes [][]int
	// Months holds the first day of each monthly partition.
	Months  []string
	Reading *reading `json:",omitempty"`
	// First is the day on which the live history begins, and KeptFrom the first that has not been pruned.
	First    string
	KeptFrom string `json:",omitempty"`
	// Changes counts the rows of an append table.
	Changes int64 `json:",omitempty"`
	// Keyed is the day since which the table has had its present key, if it has had another.
	Keyed string `json:",omitempty"`
	// Imported lists the runs of days that came from imports, in order.
	Imported []imported `json:",omitempty"`
}

// column is a history column that holds, or held, a source column.
type column struct {
	Number int
	Name   string
	Type   change.Type
	// Source is its name at the source and in raw_values.
	Source  string
	Retired bool `json:",omitempty"`
}

// tables returns the targets of some names, or all of them.
func (s *Sink) tables(ctx context.Context, names ...string) (map[string]*table, error) {
	rows, err := query[struct {
		ID, Lane int
		Name     string
		Layout   *layout
	}](ctx, s, "SELECT id, lane, name, layout FROM cdcd.target WHERE pipeline = $1 AND ($2::text[] IS NULL OR name = ANY ($2))", s.pipeline, names)
	tables := map[string]*table{}
	for _, row := range rows {
		t := &table{Sink: s, id: row.ID, lane: row.Lane, name: row.Name, staged: maxStaged}
		if tables[t.name] = t; row.Layout != nil {
			t.layout = *row.Layout
			if err := t.prepare(); err != nil {
				return nil, err
			}
		}
	}
	return tables, err
}

// table returns a target, and enters it in the catalog if it is new.
func (a *Applier) table(ctx context.Context, name string) (*table, error) {
	if a.tables[name] == nil {
		r, err := a.exec(ctx, fmt.Sprintf(`INSERT INTO cdcd.target (pipeline, name, lane) VALUES (%s, %s, %d)
			ON CONFLICT (pipeline, name) DO UPDATE SET lane = excluded.lane RETURNING id`, literal(a.pipeline), literal(name), a.Number))
		if err != nil {
			return nil, err
		}
		a.tables[name] = &table{Sink: a.Sink, id: int(r.number(0)), lane: a.Number, name: name}
	}
	return a.tables[name], nil
}

// save queues what has changed in the table's catalog rows.
func (t *table) save() {
	if t.emptyStage(); t.unsaved {
		t.queue(fmt.Sprintf("UPDATE cdcd.target SET layout = %s WHERE id = %d", t.literal(), t.id))
	}
	for day, n := range t.tallies {
		if *n != (tally{}) {
			t.queue(fmt.Sprintf(`INSERT INTO cdcd.day AS d VALUES (%d, '%s', %d, %d) ON CONFLICT (target, day)
				DO UPDATE SET opened = d.opened + excluded.opened, closed = d.closed + excluded.closed`, t.id, day, n.opened, n.closed))
		}
	}
	t.unsaved, t.tallies = false, nil
}

func (l *layout) literal() string {
	text, _ := json.Marshal(l) // plain data always marshals
	return literal(string(text))
}

// tally counts the versions that begin and end on a day.
type tally struct{ opened, closed int64 }

func (t *table) tally(period change.Period) *tally {
	day := t.calendar.Day(period).Date()
	if t.tallies == nil {
		t.tallies = map[string]*tally{}
	}
	if t.tallies[day] == nil {
		t.tallies[day] = &tally{}
	}
	return t.tallies[day]
}

// noteDay remembers where a day begins, for a rewind to it.
func (t *table) noteDay(step *change.Step, at json.RawMessage) {
	if t.Shape == nil || step.Kind == change.Report {
		return
	}
	if day := t.calendar.Day(step.Period).Date(); day != t.day {
		t.day = day
		t.queue(fmt.Sprintf("INSERT INTO cdcd.day (target, day, mark) VALUES (%d, '%s', %s) ON CONFLICT DO NOTHING", t.id, day, optional(string(at))))
	}
}

// key spells the table's ID in the catalog.
func (t *table) key() string { return fmt.Sprint(t.id) }

func (t *table) mode() string { return t.Shape.Options.Mode }

// live returns the history column of one of the shape's.
func (t *table) live(i int) *column { return &t.Columns[t.Live[i]] }

// own returns the name of one of the table's objects in cdcd's schema.
func (t *table) own(suffix string) string { return fmt.Sprintf("cdcd.t%d_%s", t.id, suffix) }

// beside returns the name of a view or function next to the table.
func (t *table) beside(suffix string) string {
	o := t.Shape.Options
	return identifier(fit(o.Schema, ""), fit(strings.TrimSuffix(o.Table, "_his"), suffix))
}

func (t *table) qualified() string {
	if strings.HasSuffix(t.Shape.Options.Table, "_his") {
		return t.beside("_his")
	}
	return t.beside("")
}

// maxName is the most bytes of a name that PostgreSQL keeps.
const maxName = 63

// fit joins a name and a suffix, and shortens a long name in a way that keeps it distinct.
func fit(name, suffix string) string {
	if len(name)+len(suffix) <= maxName {
		return name + suffix
	}
	hash := fmt.Sprintf("_%.3x", sha256.Sum256([]byte(name)))
	return strings.ToValidUTF8(name[:maxName-len(suffix)-len(hash)], "") + hash + suffix
}

func indexes(n int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	return all
}

// staged returns the name of one of a shape's columns in the stage.
func staged(i int) string { return fmt.Sprintf("c%d", i+1) }

// prepare derives the words that the statements are written in. There, o is an open
// version, c a closed one, and s a row from the stream.
func (t *table) prepare() (err error) {
	if t.Shape == nil {
		return nil
	}
	o := t.Shape.Options
	if t.calendar.Zone, err = time.LoadLocation(o.Zone); err != nil {
		return err
	}
	t.calendar.Grain = o.Grain
	all, history := indexes(len(t.Live)), o.Mode == change.History
	name := func(i int) string { return identifier(t.live(i).Name) }
	stored := func(prefix string) string {
		list := each(t.Columns, "", func(c column) string { return prefix + identifier(c.Name) + ", " }) + prefix + "raw_values"
		if o.Names.VersionID != "" {
			list += ", " + prefix + identifier(o.Names.VersionID)
		}
		return list
	}
	changeable := slices.DeleteFunc(slices.Clone(all), func(i int) bool {
		return slices.Contains(t.Shape.Key, i) && t.live(i).Type == t.Shape.Columns[i].Type && t.live(i).Type.Bytewise()
	})
	open, assign := t.qualified(), each(changeable, "", func(i int) string { return name(i) + " = " + t.value(i) + ", " })+"raw_values = s.raw_values"
	if history {
		open = t.own("open")
	}
	for _, c := range t.Columns {
		if c.Retired {
			assign += ", " + identifier(c.Name) + " = NULL"
		}
	}
	stage := t.own("stage")
	if t.borrowed {
		stage = "pg_temp." + strings.TrimPrefix(stage, "cdcd.")
	}
	t.words = strings.NewReplacer(
		"{table}", t.qualified(), "{open}", open, "{stage}", stage, "{amend}", t.own("amend"),
		"{from}", identifier(o.Names.ValidFrom), "{to}", identifier(o.Names.ValidTo), "{current}", identifier(o.Names.IsCurrent),
		"{open end}", t.openEnd(),
		"{staged}", each(all, ", ", staged)+", raw_values",
		"{columns}", each(all, ", ", name)+", raw_values",
		"{values}", each(all, ", ", t.value)+", s.raw_values",
		"{assign}", assign,
		"{key}", each(t.Shape.Key, ", ", name),
		"{stored}", stored(""), "{c stored}", stored("c."),
		"{o is s}", each(t.Shape.Key, " AND ", func(i int) string { return "o." + name(i) + " = " + t.value(i) }),
		"{old is s}", each(t.Shape.Key, " AND ", func(i int) string { return "old." + name(i) + " = " + t.value(i) }),
		"{c is o}", each(t.Shape.Key, " AND ", func(i int) string { return "c." + name(i) + " = o." + name(i) }),
		"{o differs from s}", t.differs("o", "s", t.value, false),
		"{o differs from s at all}", t.differs("o", "s", t.value, true),
		"{c differs from o}", t.differs("c", "o", func(i int) string { return "o." + name(i) }, false),
		"{in slice}", t.inSlice(t.Shape, staged),
	)
	return nil
}

// sql spells out a statement. Extra holds more words and their meanings.
func (t *table) sql(statement string, extra ...string) string {
	if extra == nil {
		return t.words.Replace(statement)
	}
	// Each piece is filled in once, so that a name which looks like a word stays a name.
	var out strings.Builder
	more := strings.NewReplacer(extra...)
	for statement != "" {
		end := strings.IndexByte(statement, '}') + 1
		if end == 0 {
			end = len(statement)
		}
		piece := statement[:end]
		if statement = statement[end:]; more.Replace(piece) != piece {
			out.WriteString(more.Replace(piece))
		} else {
			out.WriteString(t.words.Replace(piece))
		}
	}
	return out.String()
}

// value is a column of s as the history holds it.
func (t *table) value(i int) string {
	if stored := t.live(i).Type; stored != t.Shape.Columns[i].Type {
		return "s." + staged(i) + "::" + string(stored)
	}
	return "s." + staged(i)
}

// differs is the condition that two rows of one key are different versions.
func (t *table) differs(left, right string, value func(int) string, ignoredToo bool) string {
	var conditions, unheeded []string
	// The first difference ends the test, so what is cheap to compare, and apt to change, comes first.
	cost := map[change.Type]int{change.Timestamp: -1, change.Timestamptz: -1, change.Numeric: 1, change.Text: 2, change.Bytea: 2, change.JSONB: 3}
	for _, i := range slices.SortedStableFunc(slices.Values(indexes(len(t.Live))), func(i, j int) int { return cost[t.live(i).Type] - cost[t.live(j).Type] }) {
		c := t.Shape.Columns[i]
		switch a, b := left+"."+identifier(t.live(i).Name), value(i); {
		case c.Ignored && !ignoredToo:
			unheeded = append(unheeded, c.Name)
		case slices.Contains(t.Shape.Key, i):
		case c.Type == change.JSONB: // as text, where 1 and 1.0 differ
			conditions = append(conditions, fmt.Sprintf("%s::text IS DISTINCT FROM %s::text", a, b))
		case c.Type == change.Real || c.Type == change.Double: // and 0 and -0
			conditions = append(conditions, fmt.Sprintf("%s IS DISTINCT FROM %s OR (%[1]s = 0 AND %[1]s::text <> %[2]s::text) IS TRUE", a, b))
		default:
			conditions = append(conditions, a+" IS DISTINCT FROM "+b)
		}
	}
	for _, c := range t.Columns {
		if c.Retired {
			unheeded = append(unheeded, c.Source)
		}
	}
	conditions = append(conditions, without(left+".raw_values", unheeded)+" IS DISTINCT FROM "+without(right+".raw_values", unheeded))
	return "(" + strings.Join(conditions, " OR ") + ")"
}

// without is a raw_values column less some of its keys.
func without(raw string, keys []string) string {
	if keys == nil {
		return raw
	}
	return fmt.Sprintf("nullif(%s - ARRAY[%s], jsonb_build_object())", raw, each(keys, ", ", literal))
}

// inSlice is the table's where option, as a condition on s.
func (t *table) inSlice(shape *change.Shape, column func(int) string) string {
	return fmt.Sprintf("EXISTS (SELECT FROM (SELECT %s) source WHERE (%s\n))", each(indexes(len(shape.Columns)), ", ", func(i int) string {
		return "s." + column(i) + " AS " + identifier(fit(shape.Columns[i].Name, ""))
	}), shape.Options.Where)
}

func (t *table) boundType() string {
	if t.calendar.Dated() {
		return "date"
	}
	return "timestamptz"
}

func (t *table) bound(at time.Time) string {
	if t.calendar.Dated() {
		return "'" + at.Format(time.DateOnly) + "'::date"
	}
	return instant(at)
}

func (t *table) openEnd() string {
	end, _ := time.Parse(time.DateOnly, t.Shape.Options.OpenEnd)
	return t.bound(end)
}

// end returns the end of the versions that a period closes.
func (t *table) end(period change.Period) time.Time {
	switch {
	case !t.Shape.Options.Closed:
		return period.Time()
	case t.calendar.Dated():
		return period.Time().AddDate(0, 0, -1)
	}
	return period.Time().Add(-time.Microsecond)
}

// versionID is the surrogate key of a version, from its key and its beginning, so that a replay gives it again.
func (t *table) versionID(key func(int) string, from string) string {
	return fmt.Sprintf("md5(ROW(%s, %s)::text)::uuid", each(t.Shape.Key, ", ", key), from)
}
