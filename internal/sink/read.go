package sink

import (
	"context"
	"slices"
	"strings"

	"cdcd/internal/change"
)

// reading is a full read of the source table that is being collected. It stays out of
// readers' sight until it is whole.
type reading struct {
	Shape *change.Shape
	// Adopted is set when the collected table will itself be the open partition. Its columns then have their final names.
	Adopted bool
	Undone  bool
	Rows    int64
	// Place is the table that holds the rows, and Place_undo holds their corrections.
	Place string
}

func (r *reading) column(t *table) func(int) string {
	if r.Adopted {
		return func(i int) string { return identifier(t.live(i).Name) }
	}
	return staged
}

// sql spells out a statement on the read, whose shape the table may not have yet.
func (r *reading) sql(t *table, statement string) string {
	all, column := indexes(len(r.Shape.Columns)), r.column(t)
	return strings.NewReplacer(
		"{read}", r.Place, "{undo}", r.Place+"_undo", "{list}", stagedColumns(r.Shape),
		"{read columns}", each(all, ", ", column)+", raw_values", "{staged}", each(all, ", ", staged)+", raw_values",
		"{key}", each(r.Shape.Key, ", ", staged),
		"{s is u}", each(r.Shape.Key, " AND ", func(i int) string { return "s." + column(i) + " = u." + staged(i) }),
		"{in slice}", t.inSlice(r.Shape, column),
	).Replace(statement)
}

func (t *table) beginRead(ctx context.Context, shape *change.Shape, period change.Period) error {
	t.dropRead()
	if !t.Open { // so that users can see the table, and grant on it, while it loads
		if err := t.define(ctx, shape, period); err != nil {
			return err
		}
	}
	r := &reading{Shape: shape, Place: t.own("read")}
	r.Adopted = !t.Open && t.mode() == change.History && shape.Options.Names.VersionID == "" &&
		!slices.ContainsFunc(indexes(len(t.Live)), func(i int) bool { return t.live(i).Type != shape.Columns[i].Type })
	if t.Reading, t.unsaved = r, true; r.Adopted {
		t.queue("CREATE TABLE "+r.Place+t.sql(" (LIKE {table}) "+openStorage), "ALTER TABLE "+r.Place+t.sql(
			" ALTER {from} SET DEFAULT {period}, ALTER {to} SET DEFAULT {open end}, ALTER {current} SET DEFAULT true, "+addOpenCheck, "{period}", t.bound(period.Time())))
	} else {
		t.queue(r.sql(t, "CREATE TABLE {read} ({list})"))
	}
	t.queue(r.sql(t, "CREATE TABLE {undo} ({list}, op smallint, number bigint, seq bigserial)"))
	return nil
}

// collect adds a step's rows, or its corrections.
func (r *reading) collect(ctx context.Context, t *table, step *change.Step) error {
	if step.Kind == change.ReadRows {
		copied, err := t.copyRows(ctx, r.sql(t, "{read} ({read columns})"), step.Rows)
		r.Rows += copied
		return err
	}
	r.Undone = true
	_, err := t.copyRows(ctx, r.sql(t, "{undo} ({staged}, op, number)"), step.Rows)
	return err
}

func (t *table) dropRead() {
	if t.Reading != nil {
		t.queue(t.Reading.sql(t, "DROP TABLE IF EXISTS {read}, {undo}"))
		t.Reading, t.unsaved = nil, true
	}
}

// settle takes the collected rows back to the read's position, and cuts them to the slice.
func (r *reading) settle(ctx context.Context, t *table) error {
	for _, step := range []struct {
		due  bool
		sign int64
		sql  string
	}{
		{r.Undone, -1, "ANALYZE {undo} ({key}); DELETE FROM {read} s USING {undo} u WHERE {s is u}"},
		{r.Undone, +1, `INSERT INTO {read} ({read columns})
			SELECT {staged} FROM (SELECT DISTINCT ON ({key}) * FROM {undo} ORDER BY {key}, seq) first WHERE op <> 2`},
		{r.Shape.Options.Where != "", -1, "DELETE FROM {read} s WHERE NOT {in slice}"},
	} {
		if step.due {
			done, err := t.exec(ctx, r.sql(t, step.sql))
			if r.Rows += step.sign * done.affected; err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *table) endRead(ctx context.Context, period change.Period) (err error) {
	r := t.Reading
	t.plan(freely)
	if err := r.settle(ctx, t); err != nil {
		return err
	}
	if t.Open && t.mode() != change.Append {
		err = t.diff(ctx, r, period)
	} else {
		err = t.load(ctx, r, period)
	}
	t.dropRead()
	t.plan(byIndex)
	return err
}

// load makes a read the table's first content. The indexes are built last, in one go.
func (t *table) load(ctx context.Context, r *reading, period change.Period) error {
	t.First, t.unsaved = t.calendar.Day(period).Date(), true
	t.queue(t.sql("UPDATE cdcd.span SET valid_from = '{day}' WHERE valid_to = '9999-12-31' AND target = {id}", "{day}", t.First, "{id}", t.key()))
	switch {
	case t.mode() == change.Append:
		t.Open = true
		return t.appendFrom(ctx, period, "(SELECT *, 'load' AS verb, "+instant(t.calendar.Midnight(period))+" AS at FROM "+r.Place+")", "")
	case r.Adopted:
		t.queue("ALTER TABLE "+r.Place+" RENAME TO "+strings.TrimPrefix(t.own("open"), "cdcd."),
			t.sql("ALTER TABLE {open} ALTER {from} DROP DEFAULT, ALTER {to} DROP DEFAULT, ALTER {current} DROP DEFAULT"),
			t.sql(attachOpenSQL), t.sql(dropOpenCheck))
		t.Open = true
	default:
		t.ensureOpen()
		t.queue(t.sql("INSERT INTO {open} ({columns} {bounds}) SELECT {values} {opening} FROM {read} s", append(t.opening(period), "{read}", r.Place)...))
	}
	t.ensureIndexes()
	t.tally(period).opened += r.Rows
	return nil
}

// An index gives a read's key order for less than sorting its rows would take.
const indexReadSQL = "CREATE INDEX ON {read} ({key}); ANALYZE {read} ({key})"

// diff is the classic full comparison: old minus new closes, new minus old opens, and the rest gets no version.
func (t *table) diff(ctx context.Context, r *reading, period change.Period) error {
	if err := t.define(ctx, r.Shape, period); err != nil {
		return err
	}
	words := []string{"{read}", r.Place}
	if t.Shape.Unenforced {
		twice, err := t.exec(ctx, r.sql(t, "SELECT FROM {read} GROUP BY {key} HAVING count(*) > 1 LIMIT 1"))
		if err != nil {
			return err
		} else if twice.affected > 0 {
			return &change.TableError{Table: t.name, Reason: errDuplicate}
		}
	}
	t.queue(r.sql(t, indexReadSQL))
	t.plan(inKeyOrder)
	if err := t.close(ctx, period, "WHERE NOT EXISTS (SELECT FROM {read} s WHERE {o is s} AND NOT {o differs from s})", words...); err != nil {
		return err
	}
	if !t.keyed() { // rows that only the old key told apart
		t.Keyed = t.calendar.Day(period).Date()
		if err := t.close(ctx, period, "USING {open} c WHERE {c is o} AND c.ctid < o.ctid"); err != nil {
			return err
		}
	}
	t.ensureIndexes()
	t.emptyStage()
	opened, err := t.exec(ctx, t.sql(`INSERT INTO {stage} ({staged}, op) SELECT {staged}, 0 FROM {read} s
		WHERE NOT EXISTS (SELECT FROM {open} o WHERE {o is s} AND NOT {o differs from s at all})`, words...))
	if err != nil {
		return err
	}
	t.filled, t.staged = true, maxStaged
	t.plan(byIndex)
	return t.merge(ctx, period, opened.affected, 0)
}
