package sink

import (
	"context"

	"cdcd/internal/chain"
	"cdcd/internal/change"
	"cdcd/internal/sink/pg"
)

// writer puts rows into a table in the way of its mode, and tallies them.
type writer interface {
	// load makes a snapshot the table's first content, from a period on.
	load(ctx context.Context, tx *pg.Tx, period change.Period, snapshot *chain.Snapshot) error
	// add makes the rows of a table in the stream's form the first content of their shards, from a period on.
	add(ctx context.Context, tx *pg.Tx, period change.Period, rows string) error
	// merge applies the staged rows of a period. It counts as contradictions the keys that have a present row
	// though the source did not hold them, and the reverse.
	merge(ctx context.Context, tx *pg.Tx, period change.Period, rows stagedRows) (contradictions int64, err error)
	// end ends some present rows in a period.
	end(ctx context.Context, tx *pg.Tx, period change.Period, which chain.Ending) (touched, error)
}

func (d *delivery) writer() writer {
	switch t := d.inlet.table; t.history.Mode() {
	case change.ModeAppend:
		return appendWriter{t, d}
	case change.ModeCurrent:
		return currentWriter{t, d.inlet}
	default:
		return historyWriter{t, d.inlet}
	}
}

// addPresent is add for the modes that have present rows.
func addPresent(ctx context.Context, tx *pg.Tx, in *Inlet, period change.Period, rows string) error {
	added, err := tx.Exec(ctx, in.mergeSQL(period).Load(rows))
	in.table.Tally(period).Opened += added.Affected
	return err
}

// touched counts the present rows that a statement changed: all, those that it closed, and those whose key the
// source says that it held, and did not hold, before.
type touched struct{ rows, closed, present, absent int64 }

// touch runs a statement that returns those counts.
func touch(ctx context.Context, tx *pg.Tx, statement string) (touched, error) {
	counts, err := tx.Exec(ctx, statement)
	if err != nil {
		return touched{}, err
	}
	return touched{rows: counts.Int(0), closed: counts.Int(1), present: counts.Int(2), absent: counts.Int(3)}, nil
}

// endDeleted ends the rows whose keys the stage deletes, and counts the contradictions.
func endDeleted(ctx context.Context, tx *pg.Tx, w writer, period change.Period, rows stagedRows) (int64, error) {
	if rows.deletes == 0 {
		return 0, nil
	}
	gone, err := w.end(ctx, tx, period, chain.Ending{Deleted: true})
	if err != nil || !rows.claims {
		return 0, err
	}
	return gone.absent + max(0, rows.presentDeletes-gone.present), nil
}

// insertion counts the rows that insertMissing added, and the contradictions among all the staged upserts.
type insertion struct{ rows, contradictions int64 }

// insertMissing adds the staged rows whose keys the table lacks. It skips each statement for which the counts of the
// update before it show that there are none.
func insertMissing(
	ctx context.Context, tx *pg.Tx, sql *chain.Merge, rows stagedRows, updated touched,
) (insertion, error) {
	insert := func(which chain.KeyFilter, staged, found int64) (int64, error) {
		if found >= staged {
			return 0, nil
		}
		inserted, err := tx.Exec(ctx, sql.Insert(which))
		return inserted.Affected, err
	}
	if rows.presentUpserts+rows.absentUpserts == 0 {
		inserted, err := insert(chain.AllKeys, rows.upserts, updated.rows)
		if !rows.claims {
			return insertion{rows: inserted}, err
		}
		return insertion{rows: inserted, contradictions: updated.absent}, err
	}
	// The keys that the source held go apart from the rest, so that the two counts cannot make up for each other.
	missing, err := insert(chain.HeldKeys, rows.presentUpserts, updated.present)
	if err != nil {
		return insertion{}, err
	}
	fresh, err := insert(chain.OtherKeys, rows.upserts-rows.presentUpserts, updated.rows-updated.present)
	unexpected := max(updated.absent, rows.absentUpserts-fresh)
	return insertion{rows: missing + fresh, contradictions: missing + unexpected}, err
}
