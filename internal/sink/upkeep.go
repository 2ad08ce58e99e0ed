package sink

import (
	"context"
	"slices"
	"strings"
	"time"

	"cdcd/internal/chain"
	"cdcd/internal/change"
	"cdcd/internal/sink/catalog"
	"cdcd/internal/sink/pg"
)

// Dropping a table takes its exclusive lock and, for a partition, that of the history. A reader or a dump may hold
// either for hours, so a table that is no longer needed becomes a leftover, which goes when nobody is in the way.

// discard makes leftovers of some tables.
func (t *Table) discard(tables ...string) {
	if t.sharing != nil {
		t.sharing.discarded = append(t.sharing.discarded, tables...)
	} else {
		t.Edit().Leftovers = append(t.history.Leftovers, tables...)
	}
}

// isLeftover reports whether a table of some name may still be there.
func (t *Table) isLeftover(name string) bool {
	return slices.Contains(t.history.Leftovers, name) || t.sharing != nil && slices.Contains(t.sharing.discarded, name)
}

// upkeep drops a table's expired months and leftovers.
type upkeep struct{ table *Table }

// dropDiscarded comes before the commit. A merged table lists only the leftovers that cannot be dropped at once, which
// spares each shard's snapshot a claim.
func (u upkeep) dropDiscarded(ctx context.Context, tx *pg.Tx) error {
	t := u.table
	if t.sharing == nil || t.sharing.discarded == nil {
		return nil
	}
	tables := t.sharing.discarded
	t.sharing.discarded = nil
	if dropped, err := tryDropping(ctx, tx, tables); dropped || err != nil {
		return err
	}
	if err := t.Claim(ctx, tx); err != nil || t.history.Schema == nil {
		return err
	}
	t.Edit().Leftovers = append(t.history.Leftovers, tables...)
	return nil
}

func tryDropping(ctx context.Context, tx *pg.Tx, tables []string) (dropped bool, err error) {
	refusal, err := tx.TryWithin(ctx, time.Millisecond, "DROP TABLE IF EXISTS "+strings.Join(tables, ", "))
	return refusal == nil && err == nil, err
}

// tidy is the last thing before a commit, so that any lock that it gets is soon let go. complete is the last complete
// day, or empty.
func (u upkeep) tidy(ctx context.Context, tx *pg.Tx, complete string) (err error) {
	t := u.table
	if t.sharing != nil {
		if complete, err = t.Ref().Complete(ctx, tx); err != nil || !u.isDue(complete) {
			return err
		}
		if claimed, err := t.claimIfFree(ctx, tx); !claimed {
			return err
		}
	}
	if complete != "" {
		if err := u.prune(ctx, tx, chain.ParseDay(complete)); err != nil {
			return err
		}
	}
	if len(t.history.Leftovers) == 0 {
		return nil
	}
	dropped, err := tryDropping(ctx, tx, t.history.Leftovers)
	if dropped {
		t.Edit().Leftovers = nil
	}
	return err
}

// isDue reports whether tidy may have something to do.
func (u upkeep) isDue(complete string) bool {
	t := u.table
	if t.history.Schema == nil {
		return false
	}
	_, expired := t.history.ExpiredMonth(chain.ParseDay(complete))
	return len(t.history.Leftovers) > 0 || complete != "" && expired
}

// prune gives up the months in which every version ended longer before a complete day than the table keeps.
func (u upkeep) prune(ctx context.Context, tx *pg.Tx, complete change.Period) error {
	t := u.table
	month, expired := t.history.ExpiredMonth(complete)
	if !expired || complete.Time().After(time.Now()) { // that came from a clock that was ahead
		return nil
	}
	// An import or a rewind may be counting on the month.
	refusal, err := tx.TryWithin(ctx, time.Millisecond, "LOCK "+t.Terms().Table+" IN ROW EXCLUSIVE MODE")
	if refusal != nil || err != nil {
		return err
	}
	published, err := pg.HasPublications(ctx, tx)
	if err != nil {
		return err
	}
	for ; expired; month, expired = t.history.ExpiredMonth(complete) {
		table := t.history.MonthTable(month)
		if published { // a subscriber learns nothing of a table that is dropped
			if err := t.unlessSlow(ctx, tx, "its oldest month is being deleted"); err != nil {
				return err
			}
			tx.Queue("DELETE FROM " + table)
		}
		t.Edit().DropFirstMonth()
		t.Edit().Leftovers = append(t.history.Leftovers, table)
	}
	return t.ReplaceFunctions(ctx, tx)
}

// LockForDrop waits a while for the table's readers to end.
func (t *Table) LockForDrop(ctx context.Context, tx *pg.Tx) error {
	if t.history.Schema == nil {
		return nil
	}
	exists, err := pg.Exists(ctx, tx, t.Terms().Table)
	if err != nil || !exists {
		return err
	}
	return lockOf(t).lockOutReaders(ctx, tx, dropPatience)
}

// drop makes a table that is not merged one that has yet to be created.
func (t *Table) drop(ctx context.Context, tx *pg.Tx) error {
	if err := t.dropObjects(ctx, tx); err != nil || t.history.Schema == nil {
		return err
	}
	t.scribe.DeleteSpans(tx)
	*t.Edit() = chain.History{ID: t.history.ID}
	return nil
}

// dropObjects removes the table with all that cdcd has made for it. One that a user has renamed stays, with its
// partitions.
func (t *Table) dropObjects(ctx context.Context, tx *pg.Tx) error {
	if err := t.LockForDrop(ctx, tx); err != nil || t.history.Schema == nil {
		return err
	}
	if t.history.Versioned() {
		tx.Queue(t.ddl().DropQueries())
	}
	tables := append([]string{t.Terms().Table}, t.history.Leftovers...)
	return tx.Run(ctx, "DROP TABLE IF EXISTS "+strings.Join(tables, ", "))
}

const dropPatience = 20 * time.Second

// Forget drops a feed's history, and all that the catalog says of the two. order is as in a change.KindForget step.
func Forget(ctx context.Context, tx *pg.Tx, entry *catalog.Entry, order int64) error {
	f := newFeed(entry, tx.Version(), nil)
	if !f.isShard() {
		return f.forget(ctx, tx)
	}
	if err := (shard{feed: f, books: &books{}}).forget(ctx, tx, order); err != nil {
		return err
	}
	return upkeep{f.table}.dropDiscarded(ctx, tx)
}

func (f *feed) forget(ctx context.Context, tx *pg.Tx) error {
	f.dropSnapshot(tx)
	if err := f.table.drop(ctx, tx); err != nil {
		return err
	}
	ref, err := f.stored.Ref.Reset(ctx, tx)
	*f = *newFeed(&catalog.Entry{Feed: f.stored.Afresh(ref)}, tx.Version(), f.table.pace)
	return err
}
