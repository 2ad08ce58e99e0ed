package sink

import (
	"context"
	"fmt"
	"time"

	"cdcd/internal/change"
)

// Relation is a table in the same database that old versions come from.
type Relation struct {
	name string
	// Columns are its columns' names.
	Columns []string
}

// Relation finds a table or view by the name that SQL would use.
func (m *Import) Relation(ctx context.Context, name string) (*Relation, error) {
	found, err := query[struct {
		Name    string
		Columns []string
	}](ctx, m.Sink, `SELECT format('%I.%I', nspname, relname), array_agg(attname::text ORDER BY attnum)
		FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace JOIN pg_attribute ON attrelid = c.oid
		WHERE c.oid = to_regclass($1) AND attnum > 0 AND NOT attisdropped GROUP BY 1`, name)
	if err != nil {
		return nil, err
	} else if len(found) == 0 {
		return nil, fmt.Errorf("%s is not a table in the sink's database", name)
	}
	return &Relation{found[0].Name, found[0].Columns}, nil
}

// asDate spells a day column, which may be a date, or text or a number such as 20240131.
func asDate(column string) string { return identifier(column) + "::text::date" }

// Partition is one day of a relation.
type Partition struct {
	Date string
	// Values are how its day column spells the day, so that only its own partition is read.
	Values []string
}

// Days lists the days in a relation's day column.
func (m *Import) Days(ctx context.Context, r *Relation, column string) ([]Partition, error) {
	m.begin("READ COMMITTED")
	m.queue("SET LOCAL TimeZone = " + literal(m.Shape.Options.Zone))
	days, err := query[Partition](ctx, m.Sink, fmt.Sprintf(`SELECT coalesce(%s::text, ''), array_agg(coalesce(%s::text, ''))
		FROM (SELECT DISTINCT %[2]s FROM %s) days GROUP BY 1 ORDER BY 1`, asDate(column), identifier(column), r.name))
	if err != nil {
		return nil, fmt.Errorf("%s: column %s: %w", r.name, column, err)
	} else if len(days) > 0 && days[0].Date == "" {
		return nil, fmt.Errorf("%s: column %s is NULL in some rows; give them a day, or remove them", r.name, column)
	}
	return days, m.run(ctx, "COMMIT")
}

// values spells the relation's columns that fill the given ones.
func (m *Import) values(from []string) string {
	return each(indexes(len(from)), ", ", func(n int) string {
		return identifier(from[n]) + "::text::" + string(m.Columns[m.given[n]].Type)
	})
}

// Select begins with one day of a relation. From names its columns that fill the given ones.
func (m *Import) Select(ctx context.Context, r *Relation, given []int, from []string, dayColumn string, day Partition) error {
	m.stageRows(given)
	selected, err := m.exec(ctx, fmt.Sprintf("INSERT INTO pg_temp.given (%s) SELECT %s FROM %s WHERE %s IN (%s)",
		m.givenList(), m.values(from), r.name, identifier(dayColumn), each(day.Values, ", ", literal)))
	m.Rows = selected.affected
	return err
}

// Zipper describes an existing zipper table.
type Zipper struct {
	*Relation
	From, To string
	// Interval is "half-open", "closed", or empty to tell from the chains.
	Interval string
}

// Adopt imports the versions of a zipper table that lie before the live history, unless it has broken chains.
func (m *Import) Adopt(ctx context.Context, z Zipper, given []int, from []string) (rows, added int64, faults []Fault, err error) {
	if !m.calendar.Dated() {
		return 0, 0, nil, fmt.Errorf("%s has %s grain, and only days and months can be adopted", m.name, m.calendar.Grain)
	}
	m.stageRows(given)
	m.queue(fmt.Sprintf(`INSERT INTO pg_temp.given (%s, "cdcd from", "cdcd until") SELECT %s, %s, coalesce(%s, '9999-12-31') FROM %s`,
		m.givenList(), m.values(from), asDate(z.From), asDate(z.To), z.name))
	const chain = `(SELECT *, concat_ws(', ', {key}) AS "cdcd key", lag("cdcd until") OVER (PARTITION BY {key} ORDER BY "cdcd from", "cdcd until") AS "cdcd previous"
		FROM pg_temp.given) chain`
	joints, err := m.exec(ctx, m.sql(`SELECT count(*) FILTER (WHERE "cdcd from" = "cdcd previous"), count(*) FILTER (WHERE "cdcd from" = "cdcd previous" + 1),
		count(*) FILTER (WHERE "cdcd until" < '2099-01-01'), count(*) FROM `+chain))
	if err != nil {
		return 0, 0, nil, err
	}
	halfOpen, closed := joints.number(0), joints.number(1)
	if z.Interval == "" && joints.number(2) > 0 && max(halfOpen, closed) <= 2*min(halfOpen, closed) {
		return 0, 0, nil, fmt.Errorf("%s: its chains do not show whether a version includes its last day; pass --interval half-open or --interval closed", z.name)
	} else if z.Interval == "closed" || z.Interval == "" && closed > halfOpen {
		m.queue(`UPDATE pg_temp.given SET "cdcd until" = "cdcd until" + 1 WHERE "cdcd until" < '2099-01-01'`)
	}
	faults, err = query[Fault](ctx, m.Sink, m.sql(`SELECT fault, count(*), min("cdcd key") FROM `+chain+`, LATERAL (SELECT CASE
		WHEN "cdcd from" IS NULL OR {null key} THEN 'NULL keys or beginnings'
		WHEN "cdcd from" >= "cdcd until" THEN 'empty versions'
		WHEN "cdcd previous" >= '2099-01-01' AND "cdcd until" >= '2099-01-01' THEN 'two open versions'
		WHEN "cdcd from" < "cdcd previous" THEN 'overlapping versions' END AS fault) f WHERE fault IS NOT NULL GROUP BY 1 ORDER BY 1`))
	if err != nil || len(faults) > 0 {
		return 0, 0, faults, err
	}
	if err := m.hold(ctx); err != nil {
		return 0, 0, nil, err
	}
	added, err = m.adopt(ctx)
	return joints.number(3), added, nil, err
}

func (m *Import) adopt(ctx context.Context) (int64, error) {
	// Versions are cut off where the live history begins, and equal neighbours become one.
	m.queue(m.sql(`
		WITH old AS (DELETE FROM pg_temp.given RETURNING *),
		grained AS (SELECT {all}, date_trunc({grain}, "cdcd from")::date AS "cdcd a", date_trunc({grain}, least("cdcd until", {first}))::date AS "cdcd b" FROM old),
		marked AS (
			SELECT *, ("cdcd a" = lag("cdcd b") OVER w AND ROW({all})::text = lag(ROW({all})::text) OVER w) IS NOT TRUE AS "cdcd new"
			FROM grained WHERE "cdcd a" < "cdcd b" WINDOW w AS (PARTITION BY {key} ORDER BY "cdcd a")),
		runs AS (SELECT *, count(*) FILTER (WHERE "cdcd new") OVER (PARTITION BY {key} ORDER BY "cdcd a") AS "cdcd run" FROM marked),
		ends AS (SELECT *, max("cdcd b") OVER (PARTITION BY {key}, "cdcd run") AS "cdcd end" FROM runs)
		INSERT INTO pg_temp.given ({all}, "cdcd from", "cdcd until") SELECT {all}, "cdcd a", "cdcd end" FROM ends WHERE "cdcd new"`,
		"{all}", m.everyColumn(""), "{first}", literal(m.First), "{grain}", literal(m.calendar.Grain)))
	bounds, err := m.exec(ctx, `SELECT min("cdcd from") FROM pg_temp.given UNION SELECT "cdcd until" FROM pg_temp.given ORDER BY 1`)
	if err != nil {
		return 0, err
	}
	days := bounds.texts()
	if days[0] == "" {
		return 0, fmt.Errorf("no version begins before %s, where the live history does", m.First)
	}
	from, err := m.period(days[0])
	if err != nil {
		return 0, err
	}
	var until change.Period
	for _, day := range append(days[1:], m.First) {
		date, _ := time.Parse(time.DateOnly, day)
		until = change.Period(date.Unix())
		m.month(m.end(until))
	}
	m.note(imported{First: days[0], Next: m.First})
	return splice{Import: m, from: from, until: until}.commit(ctx)
}
