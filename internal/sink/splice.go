package sink

import (
	"context"
	"fmt"
	"slices"

	"cdcd/internal/change"
)

// splice replaces what a history says about the periods [from, until) with the versions in hand.
type splice struct {
	*Import
	from, until change.Period
	// uniform is set when every version in hand spans all of those periods.
	uniform bool
}

// In these statements o is a version of the history and c one in hand, both with half-open bounds.

// A version that the new ones do not repeat keeps only its parts outside the periods. The later part keeps its surrogate key.
const cutSQL = `
	WITH cut AS (
		DELETE FROM {table} o WHERE {o overlaps} AND NOT EXISTS (SELECT FROM pg_temp.given c WHERE {c repeats o}) RETURNING o.*)
	INSERT INTO {table} ({all} {id}, {from}, {to}, {current})
	SELECT {all} {earlier id}, {from}, {a end}, false FROM cut o WHERE {from} < {a}
	UNION ALL
	SELECT {all} {id}, {b}, {to}, {current} FROM cut o WHERE {o ends} > {b}`

const freshSQL = `
	CREATE TEMPORARY TABLE pg_temp.fresh ON COMMIT DROP AS
	SELECT {all} {id}, {c from} AS "cdcd from", {c until} AS "cdcd until" FROM pg_temp.given c
	WHERE NOT EXISTS (SELECT FROM {table} o WHERE {o overlaps} AND {c repeats o})`

// A new version swallows an equal one that ends where it begins.
const joinEarlierSQL = `
	WITH earlier AS (
		DELETE FROM {table} o USING pg_temp.fresh c WHERE {c is o} AND c."cdcd from" = {a} AND o.{to} = {a end} AND {c equals o} RETURNING o.*)
	UPDATE pg_temp.fresh c SET "cdcd from" = o.{from} {take id} FROM earlier o WHERE {c is o} AND c."cdcd from" = {a}`

// An equal version that begins where a new one ends reaches back over it. The rest are added.
const joinLaterSQL = `
	WITH later AS (
		UPDATE {table} o SET {from} = {c from} FROM {fresh} c
		WHERE {c is o} AND {c until} = {b} AND o.{from} = {b} AND {o ends after b} AND {c equals o} AND {c has no id} RETURNING c.ctid AS joined)
	INSERT INTO {table} ({all} {id}, {from}, {to}, {current})
	SELECT {all} {new id}, {c from}, {c until} {to end}, false FROM {fresh} c WHERE NOT EXISTS (SELECT FROM later WHERE joined = c.ctid)`

func (s splice) commit(ctx context.Context) (added int64, err error) {
	if s.Shape.Options.Where != "" {
		s.queue("DELETE FROM pg_temp.given s WHERE NOT " + s.inSlice(s.Shape, func(i int) string { return identifier(s.live(i).Name) }))
	}
	s.month(s.end(s.from))
	s.month(s.end(s.until))
	s.queue("ANALYZE pg_temp.given")
	from, until := `c."cdcd from"`, `c."cdcd until"`
	if s.uniform {
		from, until = s.bound(s.from.Time()), s.bound(s.until.Time())
	}
	words := s.vocabulary(from, until, "pg_temp.given")
	// With nothing there yet, nothing is cut and nothing lies before.
	occupied, err := s.exec(ctx, fmt.Sprintf("SELECT FROM cdcd.day WHERE target = %d AND day < '%s' AND opened > 0 LIMIT 1", s.id, s.calendar.Day(s.until).Date()))
	if err != nil {
		return 0, err
	} else if occupied.affected > 0 {
		s.queue(s.sql(cutSQL, words...), s.sql(freshSQL, words...), "ANALYZE pg_temp.fresh", s.sql(joinEarlierSQL, words...))
		words = s.vocabulary(`c."cdcd from"`, `c."cdcd until"`, "pg_temp.fresh")
	}
	inserted, err := s.exec(ctx, s.sql(joinLaterSQL, words...))
	if err != nil {
		return 0, err
	}
	s.recount()
	s.recordGaps()
	for _, j := range s.given {
		s.queue(fmt.Sprintf(`UPDATE cdcd.span SET valid_from = '%s' WHERE (target, number) = (%d, %d) AND valid_from > '%[1]s' AND valid_from <= '%[4]s'`,
			s.calendar.Day(s.from).Date(), s.id, s.Columns[j].Number, s.First))
	}
	s.save()
	return inserted.affected, s.run(ctx, "COMMIT")
}

func (s splice) vocabulary(from, until, fresh string) []string {
	a, b := s.bound(s.from.Time()), s.bound(s.until.Time())
	// Columns that the input lacks are unknown for its days, so they do not keep two versions apart.
	equal := s.sql("NOT {c differs from o}")
	if len(s.given) < len(s.Columns) || slices.ContainsFunc(s.Columns, func(c column) bool { return c.Retired }) {
		equal = "true" + each(s.given, "", func(j int) string {
			return fmt.Sprintf(" AND c.%s IS NOT DISTINCT FROM o.%[1]s", identifier(s.Columns[j].Name))
		}) + " AND c.raw_values IS NOT DISTINCT FROM o.raw_values"
	}
	ends := s.exclusiveEnd("o")
	words := []string{"{a}", a, "{b}", b, "{a end}", s.bound(s.end(s.from)), "{to end}", s.closedStep("-"), "{fresh}", fresh,
		"{all}", s.everyColumn(""), "{c from}", from, "{c until}", until, "{c equals o}", equal, "{o ends}", ends,
		"{o ends after b}", s.endsAfter("o", b), "{o overlaps}", s.sql("o.{from} < ") + b + " AND " + s.endsAfter("o", a),
		"{c repeats o}", fmt.Sprintf("%s AND %s AND %s = greatest(o.%s, %s) AND %s = least(%s, %s)",
			s.sql("{c is o}"), equal, from, s.sql("{from}"), a, until, ends, b)}
	if s.Shape.Options.Names.VersionID == "" {
		return append(words, "{id}", "", "{earlier id}", "", "{take id}", "", "{new id}", "", "{c has no id}", "true")
	}
	id := identifier(s.Shape.Options.Names.VersionID)
	return append(words, "{id}", ", "+id, "{take id}", ", "+id+" = o."+id, "{c has no id}", "c."+id+" IS NULL",
		"{new id}", ", coalesce("+id+", gen_random_uuid())",
		"{earlier id}", fmt.Sprintf(", CASE WHEN %s > %s THEN gen_random_uuid() ELSE %s END", ends, b, id))
}

// recount tallies the days up to the live history's first again.
func (s splice) recount() {
	day := func(bound string) string {
		if s.calendar.Dated() {
			return bound
		}
		return "(" + bound + " AT TIME ZONE " + literal(s.Shape.Options.Zone) + ")::date"
	}
	s.queue(fmt.Sprintf("UPDATE cdcd.day SET opened = 0, closed = 0 WHERE target = %d AND day <= '%s'", s.id, s.First),
		s.sql(`INSERT INTO cdcd.day (target, day, opened, closed)
			SELECT {target}, day, sum(n * opened), sum(n * (1 - opened))
			FROM (SELECT {began} AS began, {ended} AS ended, count(*) AS n FROM {table} h GROUP BY 1, 2) spans,
				LATERAL (VALUES (began, 1), (ended, 0)) bound (day, opened)
			WHERE day <= {first} GROUP BY day
			ON CONFLICT (target, day) DO UPDATE SET opened = excluded.opened, closed = excluded.closed`,
			"{target}", s.key(), "{began}", day(s.sql("{from}")), "{ended}", day(s.exclusiveEnd("h")), "{first}", literal(s.First)))
}

const unimported = "no snapshot was imported; the day before stands in"

// recordGaps lists the days between imports, which are unknown.
func (s splice) recordGaps() {
	s.queue(fmt.Sprintf("DELETE FROM cdcd.gap WHERE target = %d AND reason = %s", s.id, literal(unimported)))
	for i, run := range s.Imported {
		next := s.First
		if i+1 < len(s.Imported) {
			next = s.Imported[i+1].First
		}
		if run.Next < next {
			s.queue(fmt.Sprintf("INSERT INTO cdcd.gap VALUES (%d, '%s', '%s'::date - 1, %s)", s.id, run.Next, next, literal(unimported)))
		}
	}
}
