package sink

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"cdcd/internal/change"
	"cdcd/internal/sink/pg"
)

// One batch may have steps for thousands of shards. Those that differ only in their shards form a cohort, whose rows
// take one set of statements.
//
// Invariant: the outcome is that of applying the steps in their order.
//
// Order: a step waits in its cohort until another comes for its feed, or the batch ends. Shards share no rows, so
// their steps may pass each other. If a cohort's rows are refused or contradict the history, it is undone and its
// halves are applied in turn, until the shard is found that has the fault.

// cohortKey is what its steps have in common.
type cohortKey struct {
	inlet  *Inlet
	kind   change.Kind
	period change.Period
	patch  string
}

type cohort struct {
	delivery
	steps []*change.Step
}

// waitingRows holds the cohorts that have yet to be applied.
type waitingRows struct {
	cohorts []*cohort
	byKey   map[cohortKey]*cohort
	feeds   map[change.FeedID]bool
}

// canWait reports whether a step may be applied together with other shards'.
func canWait(f *feed, step *change.Step) bool {
	switch step.Kind {
	case change.KindChanges, change.KindEvents, change.KindLoad:
		return f.isShard()
	case change.KindPatch:
		return f.isShard() && step.Patch.Links == nil
	}
	return false
}

func (w *waitingRows) add(f *feed, step *change.Step) {
	key := cohortKey{inlet: f.inlet(), kind: step.Kind, period: step.Period}
	if step.Patch != nil {
		key.patch = fmt.Sprint(*step.Patch)
	}
	if w.byKey == nil {
		w.byKey, w.feeds = map[cohortKey]*cohort{}, map[change.FeedID]bool{}
	}
	c := w.byKey[key]
	if c == nil {
		c = &cohort{delivery: delivery{inlet: key.inlet}}
		w.byKey[key], w.cohorts = c, append(w.cohorts, c)
	}
	c.feeds, c.steps = append(c.feeds, f), append(c.steps, step)
	w.feeds[step.Feed] = true
}

// mustPrecede reports whether the waiting rows must be applied before a step.
func (w *waitingRows) mustPrecede(f *feed, step *change.Step) bool {
	switch {
	case len(w.cohorts) == 0 || step.Kind == change.KindSetStatus:
		return false
	case step.Kind == change.KindForget, step.Kind == change.KindSnapshotEnd, step.Kind == change.KindDefine && f.loaded():
		return true // these may change what the whole history is, or rely on its tallies
	}
	return slices.ContainsFunc(step.Feeds(), func(name change.FeedID) bool { return w.feeds[name] })
}

// applyWaiting applies the cohorts of the open transaction.
func (a *Applier) applyWaiting(ctx context.Context, tx *pg.Tx) error {
	cohorts := a.open.waiting.cohorts
	a.open.waiting = waitingRows{}
	for _, c := range cohorts {
		if err := a.applyCohort(ctx, tx, c); err != nil {
			return err
		}
	}
	return nil
}

func (a *Applier) applyCohort(ctx context.Context, tx *pg.Tx, c *cohort) error {
	lead, period := c.lead(), c.steps[0].Period
	if err := c.prepare(ctx, tx); err != nil {
		return a.holdBackAll(lead, err)
	}
	several, tally := len(c.feeds) > 1, *lead.table.Tally(period)
	if several {
		tx.Defer("SAVEPOINT cohort")
	}
	err := a.applyRows(ctx, tx, &c.delivery, c.join(c.steps...))
	if err == nil {
		err = tx.Settle(ctx)
	}
	switch {
	case err != nil && !liesInRows(lead, err):
		return a.holdBackAll(lead, err)
	case !several && err != nil:
		return lead.classify(err)
	case !several:
		return a.finishStep(ctx, tx, lead, c.steps[0])
	case err == nil && lead.contradictions == 0:
		tx.Defer("RELEASE cohort")
		return nil
	}

	if err := tx.RollbackTo(ctx, "cohort"); err != nil {
		return fmt.Errorf("sink: %w", err)
	}
	lead.contradictions, *lead.table.Tally(period) = 0, tally
	half := len(c.feeds) / 2
	if err := a.applyCohort(ctx, tx, &cohort{delivery{c.inlet, c.feeds[:half]}, c.steps[:half]}); err != nil {
		return err
	}
	return a.applyCohort(ctx, tx, &cohort{delivery{c.inlet, c.feeds[half:]}, c.steps[half:]})
}

// prepare makes the tables that the cohort needs, which must outlast its being undone.
func (c *cohort) prepare(ctx context.Context, tx *pg.Tx) error {
	step, t := c.steps[0], c.inlet.table
	t.name = c.lead().stored.Name
	if step.Kind != change.KindLoad || t.history.Appends() {
		if err := c.lead().ensureMonthFor(ctx, tx, step.Period); err != nil {
			return err
		}
	}
	c.inlet.clearStage(tx, 0)
	if step.Patch != nil {
		tx.Scratch(patchesTable, 0)
	}
	return tx.Run(ctx)
}

// liesInRows reports whether an error may be the fault of one shard, rather than of the history.
func liesInRows(f *feed, err error) bool {
	if other, ok := errors.AsType[*otherFeedsError](err); ok {
		err = other.err
	}
	cause, ok := errors.AsType[*change.FeedError](f.classify(err))
	return ok && cause.Trouble == change.BadStep || errors.As(err, new(unfitValue)) || pg.Is(err, pg.IntegrityViolation)
}
