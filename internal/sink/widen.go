package sink

import (
	"context"
	"fmt"
	"strings"
	"time"

	"cdcd/internal/chain"
	"cdcd/internal/chain/quote"
	"cdcd/internal/change"
	"cdcd/internal/sink/pg"
)

// Widening a column.
//
// Invariant: readers find the history whole in any snapshot, and queue for it only during the swap.
//
// Order:
//  1. Writers are locked out. The feed is parked if the table is large, so the others go on.
//  2. Each table that holds rows gets a copy with the new types, and with its indexes.
//  3. Readers are locked out. The partitions are dropped, the empty parent is altered, and the copies take their names
//     and places, with all that users had given them. The parent stays, and so do its grants and publications.
//
// Reason: ALTER COLUMN TYPE would lock readers out for the whole rewrite. It would also write rows that belong to its
// own transaction, so that a reader with an older snapshot found the table empty.
//
// If something of the user's depends on what would be dropped or altered, the column stays narrow. The feed goes on
// while its values fit, and every inspection looks again.

// widening is one such change of a table.
type widening struct {
	table *Table
	// columns are as the table has them now, but with their new types.
	columns []chain.Column
	copies  []tableCopy
}

// widen gives some columns wider types. If it cannot yet, it has the table's notice say why.
func (t *Table) widen(ctx context.Context, tx *pg.Tx, wide []chain.Column) (done bool, err error) {
	if wide == nil {
		t.setNotice(tx, "")
		return false, nil
	}
	widened := t.history.Clone()
	w := &widening{table: t, columns: widened.Widen(wide)}
	obstacles, err := findDependents(ctx, tx, t.Terms(), w.columns)
	if err != nil {
		return false, err
	}
	if blockers := obstacles.blockers(t.history.Mode()); blockers != nil {
		t.setNotice(tx, fmt.Sprintf("its column %s must become %s, and cannot while %s needs it; drop that, "+
			"and create it again once cdcd has widened the column", wide[0].Name, wide[0].Type, strings.Join(blockers, " and ")))
		return false, nil
	}
	if err := t.unlessSlow(ctx, tx, "its columns are being widened"); err != nil {
		return false, err
	}
	if claimed, err := t.claimIfFree(ctx, tx); !claimed {
		return false, err
	}
	t.setNotice(tx, "")
	t.uninspected = true
	if t.pace.Waiting != nil {
		t.pace.Waiting(t.name, change.Slow, "its columns are being widened")
	}
	lockOf(t).lockOutWriters(tx)
	if len(obstacles) > 0 {
		return true, w.inPlace(ctx, tx)
	}
	return true, w.beside(ctx, tx)
}

func (t *Table) setNotice(tx *pg.Tx, notice string) {
	if notice != t.notice {
		t.notice = notice
		t.Ref().SetNotice(tx, notice)
	}
}

// beside builds the copies, and swaps them in.
func (w *widening) beside(ctx context.Context, tx *pg.Tx) error {
	t, began := w.table, time.Now()
	published, err := pg.PublishesNewTables(ctx, tx)
	if err != nil {
		return err
	}
	if published && t.writtenIn == tx { // another connection would not see those rows
		return w.inPlace(ctx, tx)
	}
	if w.copies, err = describeCopies(ctx, tx, t.Terms()); err != nil {
		return err
	}
	build := w.buildFrozen
	if published {
		build = w.buildUnpublished
	}
	if err := build(ctx, tx); err != nil {
		return err
	}
	// Giving up means building again, so the longer that took, the longer it is worth waiting.
	if err := lockOf(t).lockOutReaders(ctx, tx, pausesPerBuild*time.Since(began)); err != nil {
		return err
	}
	return w.alter(ctx, tx, w.swap)
}

const pausesPerBuild = 20

// buildFrozen fills the copies with rows that are visible in every snapshot.
func (w *widening) buildFrozen(ctx context.Context, tx *pg.Tx) error {
	for _, c := range w.copies {
		if err := c.create(ctx, tx, "", w.table.ddl().Widen(c.copy, w.columns)); err != nil {
			return err
		}
		if err := tx.CopyFrozen(ctx, c.Name, c.copy); err != nil {
			return err
		}
		c.finish(tx)
	}
	return tx.Run(ctx)
}

// buildUnpublished keeps the rows from subscribers, who have them already, and no table for the copy. Making a table
// logged does that, but its rows are not frozen. So they are committed first, and older snapshots are waited for.
func (w *widening) buildUnpublished(ctx context.Context, tx *pg.Tx) error {
	if w.table.pace.Hurried {
		return slowWork("its columns are being widened")
	}
	if err := tx.Run(ctx); err != nil { // writers must be locked out first
		return err
	}
	conn, err := tx.ConnectAgain(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	began, build := time.Now(), conn.Begin(pg.ReadCommitted)
	for _, c := range w.copies {
		if err := c.create(ctx, build, "UNLOGGED", w.table.ddl().Widen(c.copy, w.columns)); err != nil {
			return err
		}
		build.Queue(fmt.Sprintf("INSERT INTO %s (%s) SELECT %[2]s FROM %s", c.copy, c.Columns, c.Name),
			"ALTER TABLE "+c.copy+" SET LOGGED")
		c.finish(build)
	}
	if err := build.Commit(ctx); err != nil {
		return err
	}
	ended, err := pg.AwaitSnapshots(ctx, tx, time.Second+pausesPerBuild*time.Since(began))
	if err == nil && !ended {
		const reason = "waits to be widened until the transactions that are open in the database have ended"
		return &change.FeedError{Feed: w.table.name, Trouble: change.Blocked, Reason: reason}
	}
	return err
}

// swap puts the copies in the places of the tables that hold the rows.
func (w *widening) swap(tx *pg.Tx) {
	t := w.table
	for _, c := range w.copies {
		tx.Queue("DROP TABLE " + c.Name)
	}
	if t.history.Mode() != change.ModeCurrent {
		tx.Queue(t.ddl().Widen(t.Terms().Table, w.columns))
	}
	for _, c := range w.copies {
		c.takePlace(tx, t.Terms().Table)
	}
}

// inPlace is for a table that cannot be replaced. Its readers wait.
func (w *widening) inPlace(ctx context.Context, tx *pg.Tx) error {
	t := w.table
	if err := lockOf(t).lockOutReaders(ctx, tx, 0); err != nil {
		return err
	}
	// To triggers, foreign keys and subscribers, the rows would otherwise seem to go and come back.
	watched, err := tx.Exists(ctx, "SELECT FROM pg_publication UNION ALL SELECT FROM pg_trigger WHERE tgrelid = "+
		quote.Text(t.Terms().Table)+"::regclass")
	if err != nil {
		return err
	}
	table, narrow := t.Terms().Table, t.history.Internal("narrow")
	refreezes := !watched && t.history.Mode() == change.ModeCurrent
	err = w.alter(ctx, tx, func(tx *pg.Tx) {
		if refreezes {
			tx.Queue("CREATE UNLOGGED TABLE "+narrow+" AS TABLE "+table, "TRUNCATE "+table)
		}
		tx.Queue(t.ddl().Widen(table, w.columns))
	})
	if err != nil || !refreezes {
		return err
	}
	if err := tx.CopyFrozen(ctx, narrow, table); err != nil {
		return err
	}
	return tx.Run(ctx, "DROP TABLE "+narrow)
}

// alter runs the change of types with all out of the way that would refuse it, and is the table's own.
func (w *widening) alter(ctx context.Context, tx *pg.Tx, changeTypes func(*pg.Tx)) error {
	t := w.table
	own, err := describeOwn(ctx, tx, t.Terms().Table)
	if err != nil {
		return err
	}
	return definer{t}.remakeQueriesAround(ctx, tx, true, func() error {
		tx.Queue(own.Drop...)
		changeTypes(tx)
		tx.Queue(own.Create...)
		t.Edit().Widen(w.columns)
		t.history.Files = nil
		return nil
	})
}
