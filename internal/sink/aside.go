package sink

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"cdcd/internal/change"
	"cdcd/internal/sink/catalog"
	"cdcd/internal/sink/pg"
)

// NewAside returns an applier for some parked feeds of a lane. It takes its time, since nothing waits for it. The
// connection stays the caller's.
func NewAside(
	ctx context.Context, conn *pg.Conn, branch catalog.Branch, lane int, tickets catalog.Tickets,
) (*Applier, error) {
	a := newApplier(conn, branch, maxQueueing)
	a.lane, a.aside = catalog.Lane{Number: lane}, tickets
	// An earlier attempt whose connection was lost may still be about to commit.
	tx := conn.Begin(pg.ReadCommitted)
	if err := branch.CheckTickets(ctx, tx, tickets, false); err != nil {
		return nil, err
	}
	branch.EndRetries(tx, slices.Collect(maps.Keys(tickets)))
	if err := a.readFeeds(ctx, tx); err != nil {
		return nil, err
	}
	a.lockAside(tx)
	if err := a.readFeeds(ctx, tx); err != nil {
		return nil, err
	}
	return a, tx.Commit(ctx)
}

func (a *Applier) lockAside(tx *pg.Tx) {
	for _, name := range slices.Sorted(maps.Keys(a.feeds)) {
		tx.Defer(pg.AsideLock(int(a.feeds[name].stored.Ref)).Take())
	}
}

// asideLockWait is long enough for an autovacuum to give way.
const asideLockWait = 2 * time.Second

func (a *Applier) fenceAside(ctx context.Context) (*pg.Tx, error) {
	if a.open != nil {
		return a.open.tx, nil
	}
	tx := a.conn.Begin(pg.ReadCommitted)
	a.open = newTransaction(tx)
	tx.SetPlan(pg.ByIndex)
	a.lockAside(tx)
	if a.Pace.Queueing == 0 {
		tx.AllowWaiting()
	} else {
		tx.WaitAtMost(asideLockWait)
	}
	return tx, a.branch.CheckTickets(ctx, tx, a.aside, false)
}

// finishAside is what such an applier does in place of moving the checkpoint.
func (a *Applier) finishAside(ctx context.Context, tx *pg.Tx, batch *change.Batch) error {
	if err := a.branch.CheckTickets(ctx, tx, a.aside, true); err != nil || batch.Time.IsZero() {
		return err
	}
	a.refsOf(slices.Collect(maps.Keys(a.feeds))).SetParkedTime(tx, batch)
	if a.open.advanced {
		a.branch.SetCause(tx, a.aside, change.Slow, catchingUp)
	}
	if a.open.last {
		a.branch.VoidTickets(tx, a.aside)
	}
	return nil
}

// Inspect commits nothing but an inspection, which fails if a history is damaged, or locked against writes.
func (a *Applier) Inspect(ctx context.Context) error {
	if err := a.finishHistories(ctx); err != nil {
		return err
	}
	for _, f := range a.writers() {
		if f.table.history.Schema == nil || f.table.damage != "" {
			continue
		}
		if err := a.open.tx.Run(ctx, "LOCK "+f.table.Terms().Table+" IN ROW EXCLUSIVE MODE"); err != nil {
			return a.holdBackAll(f, err)
		}
	}
	return a.Commit(ctx, &change.Batch{}, nil)
}

// UseUpTickets makes the open transaction the last that they allow.
func (a *Applier) UseUpTickets(ctx context.Context) error {
	_, err := a.fence(ctx)
	if err == nil {
		a.open.last = true
	}
	return err
}

// DefineAhead commits the new columns of the snapshots that a batch ends, in a transaction of their own. Readers would
// otherwise be locked out for as long as it takes to compare the rows. No transaction may be open.
func (a *Applier) DefineAhead(ctx context.Context, steps []change.Step, mark json.RawMessage) error {
	changed := map[change.FeedID]bool{}
	for i := range steps {
		step, f := &steps[i], a.feeds[steps[i].Feed]
		endsStored := step.Kind == change.KindSnapshotEnd && f != nil && f.stored.Snapshot != nil && !changed[step.Feed]
		changed[step.Feed] = changed[step.Feed] || step.ChangesHistory()
		if !endsStored || !f.isShard() && (!f.loaded() || f.table.history.Appends()) {
			continue
		}
		tx, err := a.begin(ctx)
		if err != nil {
			return err
		}
		a.open.mark = mark
		if err := a.serve(ctx, tx, f, step); err != nil {
			return err
		}
		if err := cmp.Or(a.defineAhead(ctx, tx, f, step.Period), tx.Settle(ctx)); err != nil {
			return f.classify(err)
		}
		if err := a.Commit(ctx, &change.Batch{}, nil); err != nil {
			return err
		}
	}
	return nil
}

// defineAhead also does all else for which a shard must claim its history, which other shards may need meanwhile.
func (a *Applier) defineAhead(ctx context.Context, tx *pg.Tx, f *feed, period change.Period) error {
	switch {
	case f.isOrphan():
		return nil
	case !f.loaded():
		if err := f.table.readyFor(ctx, tx, period, f.stored.Joins == ""); err != nil || !f.table.history.Appends() {
			return err
		}
	case !f.table.history.Appends():
		if err := a.define(ctx, tx, f, f.stored.Snapshot.Schema, period); err != nil || !f.isShard() {
			return err
		}
	}
	return f.ensureMonthFor(ctx, tx, period)
}
