package catalog

import (
	"context"
	"fmt"

	"cdcd/internal/chain/quote"
	"cdcd/internal/change"
	"cdcd/internal/sink/pg"
)

// Lock is held by a transaction that changes a merged history's description.
func (k HistoryKey) Lock() pg.Lock { return pg.LayoutLock(string(k)) }

// Newer returns the history if it has another revision than the given one, and otherwise nil.
func (k HistoryKey) Newer(ctx context.Context, tx *pg.Tx, revision int64) (*History, error) {
	// This takes the queue along, so that the usual answer costs one round trip.
	differs, err := tx.Exists(ctx, fmt.Sprintf("SELECT FROM cdcd.history WHERE history_key = %s AND revision <> %d",
		k.literal(), revision))
	if err != nil || !differs {
		return nil, err
	}
	found, err := readHistories(ctx, tx, []string{string(k)})
	return new(found[k]), err
}

const forgetMergedSQL = `
	DELETE FROM cdcd.absence WHERE history = %[1]d;
	DELETE FROM cdcd.imported WHERE history = %[1]d;
	DELETE FROM cdcd.day WHERE target IN (%[2]s);
	UPDATE cdcd.history SET history_table = NULL, layout = NULL, mode = NULL, first_day = NULL, live_from = NULL,
		kept_from = NULL, damaged = false, notice = NULL, revision = revision + 1, forgotten = %[3]d
	WHERE id = %[1]d`

// Forget notes that a merged history has been dropped, by a step with some Order.
func (h HistoryRef) Forget(tx *pg.Tx, order int64) {
	tx.Defer(fmt.Sprintf(forgetMergedSQL, h, h.feeds(), order))
}

// Variants returns those that a merged history's shards have, but for one shard and those that are gone. Some are back,
// although their status does not say so yet.
func (h HistoryRef) Variants(ctx context.Context, tx *pg.Tx, except FeedRef, back Feeds) (variants []int, err error) {
	rows, err := pg.Query[struct{ Variant int }](ctx, tx, `SELECT DISTINCT (binding -> 'Variant')::int FROM cdcd.target
		WHERE id IN (`+h.feeds()+`) AND (binding -> 'History')::int = $1 AND id <> $2
			AND (state <> 'dropped' OR id = ANY (`+back.String()+`))`, int(h), int(except))
	for _, row := range rows {
		variants = append(variants, row.Variant)
	}
	return variants, err
}

// Complete returns the last day that is complete in all of a merged history's shards, or "".
func (h HistoryRef) Complete(ctx context.Context, tx *pg.Tx) (string, error) {
	found, err := tx.Exec(ctx, fmt.Sprintf("SELECT max(complete_through) FROM cdcd.merged WHERE id = %d", h))
	if err != nil {
		return "", err
	}
	return found.Text(0), nil
}

// Periods is a run of them, from one up to, but without, another. A nil bound is no bound.
type Periods struct{ From, Until *change.Period }

func (p Periods) String() string {
	bound := func(period *change.Period) string {
		if period == nil {
			return "NULL"
		}
		return quote.Instant(period.Time())
	}
	return fmt.Sprintf("tstzmultirange(tstzrange(%s, %s))", bound(p.From), bound(p.Until))
}

const addAbsenceSQL = `
	INSERT INTO cdcd.absence AS a SELECT %d, %d, unnest(ARRAY[%s]::text[]), %s
	ON CONFLICT (history, number, shard) DO UPDATE SET periods = a.periods + excluded.periods`

// AddAbsence notes that some shards lacked a column in some periods.
func (h HistoryRef) AddAbsence(tx *pg.Tx, number int, periods Periods, shards ...string) {
	tx.Defer(fmt.Sprintf(addAbsenceSQL, h, number, quote.Texts(shards), periods))
}

// RemoveAbsence notes that they had it.
func (h HistoryRef) RemoveAbsence(tx *pg.Tx, number int, periods Periods, shards ...string) {
	tx.Defer(fmt.Sprintf(`UPDATE cdcd.absence SET periods = periods - %s
		WHERE (history, number) = (%d, %d) AND shard = ANY (ARRAY[%s]::text[])`, periods, h, number, quote.Texts(shards)))
}

// RewindAbsences has each shard go on from a period as it was just before.
func (h HistoryRef) RewindAbsences(tx *pg.Tx, from change.Period) {
	tx.Defer(fmt.Sprintf(`UPDATE cdcd.absence
		SET periods = CASE WHEN periods @> (%s - interval '1 second') THEN periods + %[2]s ELSE periods - %[2]s END
		WHERE history = %[3]d`, quote.Instant(from.Time()), Periods{From: &from}, h))
}

// noteImportSQL lists, for each shard of the first load, the imported days for which nothing has been said of it.
const noteImportSQL = `
	INSERT INTO cdcd.imported AS i VALUES (%[1]d, %[2]s, datemultirange(daterange('%[3]s', '%[4]s')))
	ON CONFLICT (history, shard) DO UPDATE SET days = i.days + excluded.days;
	INSERT INTO cdcd.gap (target, first_day, last_day, reason, unimported)
	SELECT t.id, lower(run), upper(run) - 1, 'other shards were imported, and this one was not', true
	FROM cdcd.target t, unnest(
		(SELECT range_agg(days) FROM cdcd.imported WHERE history = %[1]d) -
		(SELECT coalesce(range_agg(days), '{}') FROM cdcd.imported i WHERE history = %[1]d AND i.shard IN ('', t.shard))) run
	WHERE t.id IN (%[5]s) AND began IS NOT NULL AND joins IS NULL AND NOT created`

// NoteImport follows ReplaceImportGaps for an import of the days [first, next) of one shard or, given "", of all.
func (h HistoryRef) NoteImport(tx *pg.Tx, shard, first, next string) {
	tx.Defer(fmt.Sprintf(noteImportSQL, h, quote.Text(shard), first, next, h.feeds()))
}

// FindShards returns the feeds of a merged history that have some names as its shards.
func (h HistoryRef) FindShards(ctx context.Context, tx *pg.Tx, names []string) (found Feeds, err error) {
	rows, err := pg.Query[struct{ Ref FeedRef }](ctx, tx,
		"SELECT id FROM cdcd.target WHERE id IN ("+h.feeds()+") AND shard IN (SELECT unnest($1::text[]))", names)
	for _, row := range rows {
		found = append(found, row.Ref)
	}
	return found, err
}
