package sink

import (
	"context"
	"fmt"
	"time"

	"cdcd/internal/change"
	"cdcd/internal/sink/pg"
)

// Users can drop, detach or truncate what cdcd has written, and turn row-level security on. None of that makes a
// later statement fail, so the applier inspects its histories: at its start, every few seconds, before a snapshot
// goes in, and before a day completes.
//
// DELETE leaves no trace in PostgreSQL's catalog, so it takes a look at the rows. The inspections that come every few
// seconds leave that out, unless the history is damaged already.

const (
	inspectEvery = 5 * time.Second
	// With many tables, the pause between two inspections is at least so many times as long as one takes.
	pausePerInspection = 100
)

// inspector decides which of an applier's histories are inspected, and when.
type inspector struct {
	applier *Applier
	// next is when all are due.
	next time.Time
}

// inspectIfDue inspects all of the lane's histories, now and then.
func (i *inspector) inspectIfDue(ctx context.Context, tx *pg.Tx) error {
	a := i.applier
	began := time.Now()
	if began.Before(i.next) {
		return nil
	}
	feeds := a.writers()
	a.open.tidiesAll = true
	err := i.inspect(ctx, tx, feeds)
	if err == nil {
		err = i.widenNarrow(ctx, tx, feeds)
	}
	i.next = time.Now().Add(max(inspectEvery, pausePerInspection*time.Since(began)))
	return err
}

// widenNarrow tries again the widenings that something of the user's was in the way of.
func (i *inspector) widenNarrow(ctx context.Context, tx *pg.Tx, feeds []*feed) error {
	for _, f := range feeds {
		if f.table.history.Schema == nil || f.table.damage != "" || i.applier.open.isAhead(f) {
			continue
		}
		f.table.name = f.stored.Name
		if _, err := f.table.widen(ctx, tx, f.table.history.Narrow()); err != nil {
			return f.classify(err)
		}
		f.save(tx)
	}
	return nil
}

// inspectNow refuses to go on with a history that is damaged.
func (i *inspector) inspectNow(ctx context.Context, tx *pg.Tx, f *feed) error {
	f.save(tx)
	f.table.probed = false
	if err := i.inspect(ctx, tx, []*feed{f}); err != nil {
		return err
	}
	if f.table.damage != "" {
		return i.applier.holdBackAll(f, f.stopForDamage())
	}
	return nil
}

// refuseDamage keeps a transaction from committing while it shows a damaged history as anything but stopped.
func (i *inspector) refuseDamage(ctx context.Context, tx *pg.Tx) error {
	a := i.applier
	var due []*feed
	for _, f := range a.touchedWriters() {
		if f.table.uninspected {
			f.table.probed = false
			due = append(due, f)
		}
	}
	if err := i.inspect(ctx, tx, due); err != nil {
		return err
	}
	for _, feeds := range a.tables {
		if feeds[0].table.damage == "" {
			continue
		}
		for _, f := range feeds {
			if f.stored.State != change.Stopped && a.writes(f) {
				return a.holdBackAll(f, f.stopForDamage())
			}
		}
	}
	return nil
}

// inspect finds the damage to some feeds' histories, with one query for them all. Their tallies must be saved.
func (i *inspector) inspect(ctx context.Context, tx *pg.Tx, feeds []*feed) error {
	a := i.applier
	var loaded []*feed
	var tables []*Table
	for _, f := range feeds {
		f.table.uninspected, f.table.name = false, f.stored.Name
		if err := f.table.refresh(ctx, tx); err != nil {
			return fmt.Errorf("sink: %w", err)
		}
		if f.table.history.Loaded {
			loaded, tables = append(loaded, f), append(tables, f.table)
		}
	}
	if loaded == nil {
		return nil
	}
	relations, err := relationsOf(ctx, tx, tables)
	if err != nil {
		return err
	}
	for n, f := range loaded {
		whole, stores := relations[n][0], relations[n][1:]
		if !f.isShard() && whole.Lane != a.lane.Number { // it has moved since the applier began
			continue
		}
		// The rows that a pipelined transaction has applied ahead of their step are in no tally yet.
		probe := !f.table.probed && !a.open.isAhead(f)
		if err := (inspection{table: f.table, brief: a.aside == nil}).run(ctx, tx, whole, stores, probe); err != nil {
			return a.holdBackAll(f, err)
		}
	}
	return nil
}
