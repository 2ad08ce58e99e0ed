package sink

import (
	"context"
	"time"

	"cdcd/internal/sink/catalog"
	"cdcd/internal/sink/pg"
)

// Sharing a merged history.
//
// Its shards may belong to several lanes, of several sources, and parked ones are retried aside. All those write at
// once, since their rows never meet. What they share is the history's description.
//
// Invariant: a transaction writes by the latest description, which no other changes meanwhile in a way that matters
// to it.
//
// Order:
//  1. Before its first write, a transaction locks the table as any writer does, and then reads the description again if
//     its revision has moved (enter). Changing a column takes a stronger lock, so it comes before or waits.
//  2. Before it changes the description, it takes the history's pg.LayoutLock, and looks at the revision again (Claim).
//     A new month or variant needs only that, and holds up no writer who can do without.
//
// Reason: one writer at a time would be simpler, but the re-read of one shard would then stop all the others.

// sharing is what one applier knows of that.
type sharing struct {
	revision, forgotten int64
	// entered and claimed are the last transactions that have done so.
	entered, claimed *pg.Tx
	// discarded holds the tables that the open transaction no longer needs.
	discarded []string
	// back holds the shards that were dropped, and have been defined since.
	back catalog.Feeds
}

// claimWait outlasts another applier's usual batch.
const claimWait = 500 * time.Millisecond

// enter comes before a transaction's first write. It does nothing unless the table is merged.
func (t *Table) enter(ctx context.Context, tx *pg.Tx) error {
	if t.sharing == nil || t.sharing.entered == tx {
		return nil
	}
	for {
		exists := t.history.Schema != nil
		if exists {
			tx.Queue(pg.LockForWritingIfExists(t.Terms().Table))
		}
		id := t.history.ID
		if err := t.refresh(ctx, tx); err != nil || t.history.Schema == nil {
			return err
		}
		if exists && id == t.history.ID {
			t.sharing.entered = tx
			return nil
		}
	}
}

// refresh reads the description again if another applier has changed it.
func (t *Table) refresh(ctx context.Context, tx *pg.Tx) error {
	if t.sharing == nil || t.sharing.claimed == tx {
		return nil
	}
	newer, err := t.key.Newer(ctx, tx, t.sharing.revision)
	if newer != nil && err == nil {
		t.adopt(newer)
	}
	return err
}

// Claim lets a transaction edit the description, which may be another afterwards. It does nothing unless the table is
// merged.
func (t *Table) Claim(ctx context.Context, tx *pg.Tx) error {
	claimed, err := t.claimWithin(ctx, tx, claimWait)
	if err == nil && !claimed {
		return errBlocked
	}
	return err
}

func (t *Table) claimWithin(ctx context.Context, tx *pg.Tx, limit time.Duration) (claimed bool, err error) {
	if t.sharing == nil || t.sharing.claimed == tx {
		return true, nil
	}
	if refusal, err := tx.TryWithin(ctx, limit, t.key.Lock().Take()); refusal != nil || err != nil {
		return false, err
	}
	t.sharing.entered = nil
	if err := t.enter(ctx, tx); err != nil {
		return false, err
	}
	t.sharing.claimed = tx
	return true, nil
}

// claimIfFree is Claim for what can wait for another time. It also says no if the description has just changed, since
// the caller has gone by the old one.
func (t *Table) claimIfFree(ctx context.Context, tx *pg.Tx) (bool, error) {
	if t.sharing == nil {
		return true, nil
	}
	revision := t.sharing.revision
	claimed, err := t.claimWithin(ctx, tx, time.Millisecond)
	return claimed && revision == t.sharing.revision, err
}

// beforeSave counts the revision that is about to be stored. The sharing may be nil.
func (s *sharing) beforeSave(tx *pg.Tx) {
	if s == nil {
		return
	}
	if s.claimed != tx {
		panic("a merged history was edited without a claim, and would overwrite what another applier has stored")
	}
	s.revision++
}
