package sink

import (
	"context"
	"strings"

	"cdcd/internal/chain"
	"cdcd/internal/change"
	"cdcd/internal/sink/pg"
)

// SettleSnapshot takes the rows of a whole snapshot back to its position, and cuts them to the slice.
func SettleSnapshot(ctx context.Context, tx *pg.Tx, feed change.FeedID, sql chain.Collecting) error {
	snapshot := sql.Snapshot
	if snapshot.Corrected {
		removed, err := tx.Exec(ctx, sql.RemoveCorrected())
		if err != nil {
			return err
		}
		if duplicates := removed.Int(1); duplicates > 0 {
			return &change.FeedError{Feed: feed, Trouble: change.BadStep, Reason: duplicateKey(snapshot.Schema)}
		}
		restored, err := tx.Exec(ctx, sql.RestoreCorrected())
		if err != nil {
			return err
		}
		snapshot.Rows += restored.Affected - removed.Int(0)
	}
	if snapshot.Schema.Options.Where == "" {
		return nil
	}
	outside, err := tx.Exec(ctx, sql.CutToSlice())
	snapshot.Rows -= outside.Affected
	return err
}

func (a *Applier) beginSnapshot(ctx context.Context, tx *pg.Tx, f *feed, step *change.Step) error {
	f.dropSnapshot(tx)
	history, id := &f.table.history, int(f.stored.Ref)
	var err error
	if !f.loaded() { // so that users can see the table, and grant on it, while it loads
		err = a.define(ctx, tx, f, step.Schema, step.Period)
	} else if f.isShard() { // it need not be read to the end if it cannot fit
		_, err = chain.Fit(*history, f.stored.Binding, step.Schema, history.Date(step.Period), nil)
	}
	if err != nil {
		return err
	}
	published, err := pg.PublishesNewTables(ctx, tx)
	if err != nil {
		return err
	}
	snapshot := chain.NewPackedSnapshot(id, step.Schema, step.WholeRows)
	if !published {
		choice := 1
		for f.table.isLeftover(chain.SnapshotTable(id, choice)) {
			choice++
		}
		snapshot = chain.NewSnapshot(history, chain.SnapshotTable(id, choice), step.Schema, step.WholeRows)
	}
	snapshot.Shard = f.stored.ShardName
	f.stored.Snapshot, f.snapshotUnsaved = snapshot, true
	if !published {
		tx.Queue(f.inlet().Collecting(snapshot).Create(step.Period))
	}
	return nil
}

func (f *feed) collectSnapshot(ctx context.Context, tx *pg.Tx, step *change.Step) error {
	if f.stored.Snapshot.Packed {
		return f.stored.Ref.AddPiece(ctx, tx, step)
	}
	f.snapshotUnsaved = true
	return f.inlet().Receive(ctx, tx, step, f.stored.Snapshot)
}

func (f *feed) dropSnapshot(tx *pg.Tx) {
	snapshot := f.stored.Snapshot
	if snapshot == nil {
		return
	}
	tables := []string{snapshot.Table, snapshot.Corrections()}
	if snapshot.Packed {
		f.stored.Ref.DeletePieces(tx)
		tx.Queue("DROP TABLE IF EXISTS " + strings.Join(tables, ", "))
	} else {
		f.table.discard(tables...)
	}
	f.stored.Snapshot = nil
	f.snapshotUnsaved = true
}

// unpack fills the tables of a packed snapshot.
func (f *feed) unpack(ctx context.Context, tx *pg.Tx, period change.Period) error {
	tx.Queue(f.inlet().Collecting(f.stored.Snapshot).Create(period))
	return f.stored.Ref.EachPiece(ctx, tx, func(step *change.Step) error {
		return f.inlet().Receive(ctx, tx, step, f.stored.Snapshot)
	})
}

// endSnapshot makes the snapshot the feed's content from the step's period on.
func (a *Applier) endSnapshot(ctx context.Context, tx *pg.Tx, f *feed, step *change.Step) error {
	const work = slowWork("what has been read is being applied")
	snapshot := f.stored.Snapshot
	if f.table.pace.Hurried && (snapshot.Rows > slowRows || snapshot.Packed) {
		return work
	}
	if err := f.unlessSlow(ctx, tx, work); err != nil {
		return err
	}
	tx.SetPlan(pg.Freely)
	if snapshot.Packed {
		if err := f.unpack(ctx, tx, step.Period); err != nil {
			return err
		}
	}
	if err := SettleSnapshot(ctx, tx, f.stored.Name, f.inlet().Collecting(snapshot)); err != nil {
		return err
	}
	if err := a.applySnapshot(ctx, tx, f, step); err != nil {
		return err
	}
	// A duplicate key must show while the snapshot is still there to name its columns.
	if err := tx.Settle(ctx); err != nil {
		return err
	}
	f.dropSnapshot(tx)
	tx.SetPlan(pg.ByIndex)
	return nil
}

func (a *Applier) applySnapshot(ctx context.Context, tx *pg.Tx, f *feed, step *change.Step) error {
	snapshot, compares := f.stored.Snapshot, f.loaded() && !f.table.history.Appends()
	if compares || f.loaded() && f.isShard() {
		if err := a.define(ctx, tx, f, snapshot.Schema, step.Period); err != nil {
			return err
		}
		tx.SetPlan(pg.Freely)
	}
	if err := f.inlet().Conform(ctx, tx, snapshot.Table); err != nil {
		return err
	}
	switch {
	case compares:
		return f.diff(ctx, tx, step)
	case !f.isShard():
		return f.load(ctx, tx, step)
	}
	if err := a.shard(f).begin(ctx, tx, step.Period); err != nil {
		return err
	}
	return f.delivery().writer().add(ctx, tx, step.Period, snapshot.Table)
}

// load makes the snapshot the first content of a table that is not merged.
func (f *feed) load(ctx context.Context, tx *pg.Tx, step *change.Step) error {
	t := f.table
	t.Edit().NoteLoad(step.Period)
	t.uninspected = true
	f.stored.Ref.MoveOpenSpans(tx, t.history.Date(step.Period))
	return f.delivery().writer().load(ctx, tx, step.Period, f.stored.Snapshot)
}

// diff is the classic full comparison: old minus new closes, new minus old opens, and the rest gets no version.
func (f *feed) diff(ctx context.Context, tx *pg.Tx, step *change.Step) error {
	t, d, snapshot, period := f.table, f.delivery(), f.stored.Snapshot, step.Period
	sql := d.inlet.Collecting(snapshot)
	if snapshot.Schema.Unenforced {
		if err := f.refuseDuplicate(ctx, tx, sql.FindDuplicate()); err != nil {
			return err
		}
	}
	tx.Queue(sql.Index())
	tx.SetPlan(pg.InKeyOrder)

	gone, err := d.writer().end(ctx, tx, period, chain.Ending{NotIn: snapshot.Table, Shard: snapshot.Shard})
	if err != nil {
		return err
	}
	if err := f.followKey(ctx, tx, period); err != nil {
		return err
	}

	d.inlet.clearStage(tx, 0)
	staged, err := tx.Exec(ctx, sql.StageNew())
	if err != nil {
		return err
	}
	tx.Scratched(sql.Stage, int(staged.Affected)*stagedRowBytes)
	tx.SetPlan(pg.ByIndex)
	if step.Gap != nil { // no difference was expected
		gained, err := tx.Exists(ctx, sql.FindUnknownKey())
		if err != nil {
			return err
		}
		if gained || gone.rows > 0 {
			f.recordGapSinceLoad(tx, *step.Gap)
		}
	}
	f.stored.Ref.NoteChecked(tx, t.history.Date(period), t.history.Calendar().Dated())
	if err := d.merge(ctx, tx, period, stagedRows{upserts: staged.Affected}); err != nil || f.isShard() {
		return err
	}
	return t.writeOff(ctx, tx, snapshot.Rows)
}

// followKey indexes the present rows on the key that a snapshot has brought. That of a merged history never changes.
func (f *feed) followKey(ctx context.Context, tx *pg.Tx, period change.Period) error {
	t := f.table
	if f.isShard() {
		return nil
	}
	if !t.history.IndexedOnKey() {
		t.Edit().KeyedFrom = t.history.Date(period)
		if _, err := f.delivery().writer().end(ctx, tx, period, chain.Ending{Surplus: true}); err != nil {
			return err
		}
	}
	t.EnsureIndexes(tx)
	return nil
}

// recordGapSinceLoad lists those days of a gap that the live history has.
func (f *feed) recordGapSinceLoad(tx *pg.Tx, gap change.Gap) {
	if gap.First != "" {
		gap.First = max(gap.First, f.table.history.LiveFrom, f.stored.Began)
	}
	f.stored.Ref.RecordGap(tx, gap)
}
