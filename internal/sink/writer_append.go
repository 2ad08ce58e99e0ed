package sink

import (
	"context"

	"cdcd/internal/chain"
	"cdcd/internal/change"
	"cdcd/internal/sink/pg"
)

// appendWriter adds a row for each change, and never changes one.
type appendWriter struct {
	table    *Table
	delivery *delivery
}

func (w appendWriter) merge(ctx context.Context, tx *pg.Tx, day change.Period, _ stagedRows) (int64, error) {
	return 0, w.insert(ctx, tx, day, chain.Append.Changes)
}

// end has nothing to do: the table has no present rows, and learns of a truncation as of any other change.
func (appendWriter) end(context.Context, *pg.Tx, change.Period, chain.Ending) (touched, error) {
	return touched{}, nil
}

func (w appendWriter) load(ctx context.Context, tx *pg.Tx, day change.Period, snapshot *chain.Snapshot) error {
	w.table.ensureLoaded(tx)
	return w.add(ctx, tx, day, snapshot.Table)
}

func (w appendWriter) add(ctx context.Context, tx *pg.Tx, day change.Period, rows string) error {
	return w.insert(ctx, tx, day, func(sql chain.Append) string { return sql.Load(rows) })
}

// insert runs one of the statements, and counts its rows.
func (w appendWriter) insert(ctx context.Context, tx *pg.Tx, day change.Period, pick func(chain.Append) string) error {
	t := w.table
	if err := t.EnsureMonthFor(ctx, tx, day); err != nil {
		return err
	}
	sql := chain.Append{Terms: w.delivery.inlet.Terms(), Day: day, Counts: map[string]int64{}}
	shards := map[string]*feed{}
	for _, f := range w.delivery.feeds {
		shards[f.stored.ShardName], sql.Counts[f.stored.ShardName] = f, f.stored.Changes
	}
	added, err := tx.Exec(ctx, pick(sql))
	if t.sharing == nil {
		t.Edit().Changes += added.Affected
		t.Tally(day).Opened += added.Affected
		return err
	}
	for shard, count := range added.Counts() {
		shards[shard].stored.Changes += count
		shards[shard].shardUnsaved = true
		t.Tally(day).Opened += count
	}
	return err
}
