package sink

import (
	"context"

	"cdcd/internal/chain"
	"cdcd/internal/change"
	"cdcd/internal/sink/pg"
)

// historyWriter keeps a chain of versions for each key. It runs chain's sql/close.sql, open.sql and reopen.sql.
type historyWriter struct {
	table *Table
	inlet *Inlet
}

// statements also makes sure of the partition that they close versions into.
func (w historyWriter) statements(ctx context.Context, tx *pg.Tx, period change.Period) (*chain.Merge, error) {
	err := w.table.EnsureMonthFor(ctx, tx, period)
	return w.inlet.mergeSQL(period), err
}

func (w historyWriter) merge(ctx context.Context, tx *pg.Tx, period change.Period, rows stagedRows) (int64, error) {
	// Deleted rows close their versions.
	contradictions, err := endDeleted(ctx, tx, w, period, rows)
	if err != nil || rows.upserts == 0 {
		return contradictions, err
	}
	sql, err := w.statements(ctx, tx, period)
	if err != nil {
		return 0, err
	}

	// Changed rows close their old versions, and open new ones.
	updated, err := touch(ctx, tx, sql.Update())
	if err != nil {
		return 0, err
	}

	// New rows open their first.
	inserted, err := insertMissing(ctx, tx, sql, rows, updated)
	if err != nil {
		return 0, err
	}

	// A row that an earlier batch of this period changed or deleted may now be back to what it was.
	var reopened pg.Result
	if updated.closed < updated.rows || inserted.rows > 0 {
		reopened, err = tx.Exec(ctx, sql.Reopen())
		if err != nil {
			return 0, err
		}
	}

	tally := w.table.Tally(period)
	tally.Opened += updated.closed + inserted.rows - reopened.Affected
	tally.Closed += updated.closed - reopened.Affected
	return contradictions + inserted.contradictions, nil
}

func (w historyWriter) end(ctx context.Context, tx *pg.Tx, period change.Period, which chain.Ending) (touched, error) {
	sql, err := w.statements(ctx, tx, period)
	if err != nil {
		return touched{}, err
	}
	gone, err := touch(ctx, tx, sql.Close(which))
	tally := w.table.Tally(period)
	tally.Opened -= gone.rows - gone.closed // those began in this period, and leave no trace
	tally.Closed += gone.closed
	return gone, err
}

// load builds the indexes last, in one go.
func (w historyWriter) load(ctx context.Context, tx *pg.Tx, period change.Period, snapshot *chain.Snapshot) error {
	t := w.table
	published, err := pg.HasPublications(ctx, tx)
	switch {
	case err != nil:
		return err
	case !snapshot.BecomesOpen:
		t.ensureLoaded(tx)
		tx.Queue(w.inlet.mergeSQL(period).Load(snapshot.Table))
	case published:
		t.ensureLoaded(tx)
		tx.Queue(w.inlet.Collecting(snapshot).CopyToOpen())
	default:
		tx.Queue(w.inlet.Collecting(snapshot).BecomeOpen())
		t.Edit().Loaded = true
	}
	t.EnsureIndexes(tx)
	t.Tally(period).Opened += snapshot.Rows
	return t.ReplaceFunctions(ctx, tx)
}

func (w historyWriter) add(ctx context.Context, tx *pg.Tx, period change.Period, rows string) error {
	return addPresent(ctx, tx, w.inlet, period, rows)
}
