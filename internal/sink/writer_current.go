package sink

import (
	"context"

	"cdcd/internal/chain"
	"cdcd/internal/change"
	"cdcd/internal/sink/pg"
)

// currentWriter keeps only the present row of each key. Its tallies count the rows that come and go.
type currentWriter struct {
	table *Table
	inlet *Inlet
}

func (w currentWriter) merge(ctx context.Context, tx *pg.Tx, period change.Period, rows stagedRows) (int64, error) {
	contradictions, err := endDeleted(ctx, tx, w, period, rows)
	if err != nil || rows.upserts == 0 {
		return contradictions, err
	}
	sql := w.inlet.mergeSQL(period)
	updated, err := touch(ctx, tx, sql.Overwrite())
	if err != nil {
		return 0, err
	}
	inserted, err := insertMissing(ctx, tx, sql, rows, updated)
	w.table.Tally(period).Opened += inserted.rows
	return contradictions + inserted.contradictions, err
}

func (w currentWriter) end(ctx context.Context, tx *pg.Tx, period change.Period, which chain.Ending) (touched, error) {
	gone, err := touch(ctx, tx, w.inlet.mergeSQL(period).Delete(which))
	w.table.Tally(period).Closed += gone.rows
	return gone, err
}

func (w currentWriter) load(_ context.Context, tx *pg.Tx, period change.Period, snapshot *chain.Snapshot) error {
	t := w.table
	t.ensureLoaded(tx)
	tx.Queue(w.inlet.mergeSQL(period).Load(snapshot.Table))
	t.EnsureIndexes(tx)
	t.Tally(period).Opened += snapshot.Rows
	return nil
}

func (w currentWriter) add(ctx context.Context, tx *pg.Tx, period change.Period, rows string) error {
	return addPresent(ctx, tx, w.inlet, period, rows)
}
