package catalog

import (
	"context"
	"encoding/json"
	"fmt"

	"cdcd/internal/chain/quote"
	"cdcd/internal/sink/pg"
)

// Tally counts the versions that begin and end on a day.
type Tally struct{ Opened, Closed int64 }

// AddTally adds to a day's tally of the feed's history.
func (f FeedRef) AddTally(tx *pg.Tx, day string, n Tally) {
	tx.Defer(fmt.Sprintf(`INSERT INTO cdcd.day AS d VALUES (%d, '%s', %d, %d) ON CONFLICT (target, day)
		DO UPDATE SET opened = d.opened + excluded.opened, closed = d.closed + excluded.closed`,
		f, day, n.Opened, n.Closed))
}

// SumTallies adds up the tallies of the days [first, next). An empty day is no bound.
func (h HistoryRef) SumTallies(ctx context.Context, tx *pg.Tx, first, next string) (Tally, error) {
	sums, err := tx.Exec(ctx, fmt.Sprintf(`SELECT sum(opened), sum(closed) FROM cdcd.day
		WHERE target IN (%s) AND day <@ daterange(%s::date, %s::date)`,
		h.feeds(), quote.TextOrNull(first), quote.TextOrNull(next)))
	if err != nil {
		return Tally{}, err
	}
	return Tally{Opened: sums.Int(0), Closed: sums.Int(1)}, nil
}

const retallySQL = `
	UPDATE cdcd.day SET opened = 0, closed = 0 WHERE target IN (%[1]s) AND day BETWEEN '%[2]s' AND '%[3]s';
	INSERT INTO cdcd.day (target, day, opened, closed)
	SELECT %[5]d, day, sum(versions * opens), sum(versions * (1 - opens))
	FROM %[4]s, LATERAL (VALUES (began, 1), (ended, 0)) bound (day, opens)
	WHERE day BETWEEN '%[2]s' AND '%[3]s'
	GROUP BY day
	ON CONFLICT (target, day) DO UPDATE SET opened = excluded.opened, closed = excluded.closed`

// Retally replaces the tallies of the days from first to last, and keeps them under one of the history's feeds.
// Counts is the table of RangeMerge.CountVersions.
func (h HistoryRef) Retally(tx *pg.Tx, under FeedRef, first, last, counts string) {
	tx.Defer(fmt.Sprintf(retallySQL, h.feeds(), first, last, counts, under))
}

// BeginDay remembers, for a rewind, where in Kafka a day's first step came from. Mark is nil without Kafka. A shard
// that catches up may bring an earlier step than those that have been noted for its history.
func (f FeedRef) BeginDay(tx *pg.Tx, day string, mark json.RawMessage) {
	tx.Defer(fmt.Sprintf(`INSERT INTO cdcd.day AS d (target, day, mark) VALUES (%d, '%s', %s) ON CONFLICT (target, day)
		DO UPDATE SET mark = excluded.mark WHERE excluded.mark -> 'Offset' < d.mark -> 'Offset'`, f, day, jsonOrNull(mark)))
}

// KeepForRewind remembers a history's layout, or a shard's binding, as it was before a day's first change of schema.
// The day must have been begun.
func (f FeedRef) KeepForRewind(tx *pg.Tx, day string, earlier any) {
	tx.Defer(fmt.Sprintf("UPDATE cdcd.day SET layout = %s WHERE (target, day) = (%d, '%s') AND layout IS NULL",
		jsonLiteral(earlier), f, day))
}

// ChangedDay is what BeginDay and KeepForRewind have remembered.
type ChangedDay struct {
	Feed   FeedRef
	Branch Branch
	Lane   int
	Day    string
	// Mark is from where Kafka has the day, and Offset orders the marks of a lane. It is -1 without one.
	Mark   json.RawMessage
	Offset int64
	// Earlier is nil unless the day has changed the feed's schema.
	Earlier []byte
}

// Since lists the days from one on on which anything has happened to the history, in order.
func (h HistoryRef) Since(ctx context.Context, tx *pg.Tx, day string) ([]ChangedDay, error) {
	return pg.Query[ChangedDay](ctx, tx, `SELECT target, branch, lane, day::text, mark,
			coalesce((mark -> 'Offset')::bigint, -1), d.layout
		FROM cdcd.day d JOIN cdcd.target ON id = target WHERE target IN (`+h.feeds()+`) AND day >= $1::date
		ORDER BY day`, day)
}

// ForgetDays removes a day and those after it.
func (h HistoryRef) ForgetDays(tx *pg.Tx, day string) {
	tx.Defer(fmt.Sprintf("DELETE FROM cdcd.day WHERE target IN (%s) AND day >= '%s'", h.feeds(), day))
}
